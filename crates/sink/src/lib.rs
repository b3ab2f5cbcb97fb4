//! Output formats, one module each, and the files that they are written to.
//!
//! This crate is internal to stackmill and has no stable interface.

// For the Firefox Profiler's many tables in one `json!`.
#![recursion_limit = "256"]

mod callgrind;
pub mod chart;
mod destination;
mod families;
mod firefox;
mod folded;
mod format;
mod gzip;
mod jsonl;
#[cfg(feature = "parquet")]
mod parquet;
mod pprof;
mod sample_table;
mod speedscope;
mod svg;
pub mod table;
mod terminal;
mod writer;

pub use destination::{Destination, FinishedFile};
pub use format::{FORMATS, Format, MARKDOWN, PPROF};
pub use terminal::TerminalWriter;
pub use writer::{Caption, RowWriter, Writer};
