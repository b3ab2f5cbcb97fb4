//! Profiles on disk, by date and label: a folder of Parquet files that many processes add to and read.
//!
//! Samples lie in *segments*. A segment is three files of one name, which hold samples of one date, their stacks and
//! their frames, and it needs no other file. Files never change. A [`Change`] adds and removes any number of them at once.
//!
//! This crate is internal to stackmill and has no stable interface.

mod change;
mod compaction;
mod file_name;
mod folder;
mod parquet_file;
mod sample_table;
mod segment;
mod snapshot;
mod stack_table;
mod traces;

pub use change::Change;
pub use compaction::{Compaction, Effort};
pub use file_name::FileName;
pub use folder::{Lock, Store};
pub use sample_table::SampleTable;
pub use segment::{Detail, Segment, SegmentBatch, Summary};
pub use snapshot::Snapshot;
pub use traces::TraceRecord;

/// The version of a store, and of each of its files.
pub const VERSION: u32 = 1;
/// Dates are rounded down to this many nanoseconds.
pub const RESOLUTION: i64 = 1_000_000_000;
pub const DAY: i64 = 86_400 * RESOLUTION;
