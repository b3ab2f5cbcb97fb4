//! Output formats, one module each, and the files that they are written to.
//!
//! This crate is internal to stackmill and has no stable interface.

// For the Firefox Profiler's many tables in one `json!`.
#![recursion_limit = "256"]

mod callgrind;
mod destination;
mod firefox;
mod folded;
mod format;
mod jsonl;
#[cfg(feature = "parquet")]
mod parquet;
mod pprof;
mod sample_table;
mod speedscope;
mod svg;
pub mod table;

use std::io::{self, Write};

use stackmill_model::{Comparison, LocationTree, Notice, RowBlock, StackTree};

pub use destination::{Destination, Finished};
pub use format::{FORMATS, Format, PPROF};

/// What a format is made from.
#[derive(Clone, Copy)]
pub enum Writer {
    /// The tree of names, or two of them. With `is_folded`, no name may hold `;` or a line break.
    Names {
        write: fn(&StackTree, &Caption, &mut dyn Write) -> io::Result<()>,
        compare: fn(&Comparison, &Caption, &mut dyn Write) -> io::Result<()>,
        is_folded: bool,
        /// Set if it shows no node that has less than one part in this many.
        finest: Option<u64>,
    },
    /// The tree of addresses, under a root for each event and set of labels.
    Addresses(fn(&LocationTree, &mut dyn Write) -> io::Result<()>),
    /// The timeline, which the viewer writes.
    Page,
    /// Every sample, as it comes.
    Samples(fn() -> Box<dyn RowWriter>),
    /// This build lacks the Cargo feature that writes it.
    Disabled { feature: &'static str },
}

/// Receives the kept samples in order.
pub trait RowWriter: Send {
    fn rows(&mut self, block: &RowBlock, out: &mut dyn Write) -> io::Result<()>;

    fn finish(&mut self, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

/// Words for the formats that are meant to be looked at.
#[derive(Clone, Debug, Default)]
pub struct Caption {
    pub title: String,
    /// What the picture alone would hide, such as stacks that were cut short.
    pub remarks: Vec<String>,
    /// What is missing from the profile, in words that hold no folder of this machine.
    pub warnings: Vec<String>,
    /// For a format with room for them, the summary's lines and notices.
    pub accounts: Vec<String>,
    pub notices: Vec<Notice>,
}
