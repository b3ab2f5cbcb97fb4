//! Turns files, pipes, archives and compressed streams into chunks of bytes. It knows no trace format.
//!
//! This crate is internal to stackmill and has no stable interface.

mod archive;
mod decompress;
mod file;
mod input;
mod live;
mod nuls;
mod padded;
mod pipe;
mod progress;
mod stream;
mod tar_header;

pub use archive::{Archive, Content, Member};
pub use input::{Input, is_stream, read_text};
pub use live::{Feed, FeedChunk, FileHandle, Fingerprint, LiveContent, RotatedName, is_compression_ending};
pub use pipe::PipeWriter;
pub use progress::Progress;
