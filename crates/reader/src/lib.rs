//! Turns files, pipes and compressed streams into chunks of bytes. It knows no trace format.
//!
//! This crate is internal to stackmill and has no stable interface.

mod file;
mod input;
mod live;
mod stream;
mod succession;
mod unwrap;

pub use input::{Input, Progress, read_text};
pub use live::{Gauge, Live, POLL, rewound};
pub use succession::{Succession, fingerprint};
