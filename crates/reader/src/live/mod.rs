//! Inputs that are still being written, and that may be renamed, copied and compressed meanwhile.

mod content;
mod feed;
mod fingerprint;
mod handle;
mod rotation;
mod sequential;
mod threaded;

pub use content::LiveContent;
pub use feed::{Feed, FeedChunk};
pub use fingerprint::Fingerprint;
pub use handle::FileHandle;
pub use rotation::{RotatedName, is_compression_ending};
