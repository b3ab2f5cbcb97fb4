//! Turns files, pipes, archives and compressed streams into chunks of bytes. It knows no trace format.
//!
//! This crate is internal to stackmill and has no stable interface.

mod archive;
mod conveyor;
mod file;
mod input;
mod live;
mod progress;
mod stream;
mod succession;
mod unwrap;

pub use archive::{Archive, Content, Member};
pub use conveyor::Conveyor;
pub use input::{Input, is_stream, read_text};
pub use live::{Gauge, Live, POLL, rewound};
pub use progress::Progress;
pub use succession::{Succession, fingerprint};
