//! What a format's writer is given, and how it is called.

use std::io::{self, Write};

use stackmill_model::{Comparison, LocationTree, Notice, ProfileHeader, RowBlock, StackTree};

/// What a format is made from.
#[derive(Clone, Copy)]
pub enum Writer {
    /// The tree of names, or two of them. With `is_folded`, no name may hold `;` or a line break.
    Names {
        write: fn(&StackTree, &Caption, &mut dyn Write) -> io::Result<()>,
        compare: fn(&Comparison, &Caption, &mut dyn Write) -> io::Result<()>,
        is_folded: bool,
        /// Whether the output is a picture, which shows where stacks lack their callers.
        marks_cuts: bool,
        /// Set if the format shows no node that is lighter than `total / max_parts`.
        max_parts: Option<u64>,
    },
    /// The tree of addresses, under a root for each event and set of labels.
    Addresses(fn(&LocationTree, &mut dyn Write) -> io::Result<()>),
    /// The timeline, which the viewer writes.
    Page,
    /// Every sample, as it comes.
    Samples(fn() -> Box<dyn RowWriter>),
    /// The answer of a command, which that command writes itself.
    Answer,
    /// This build lacks the Cargo feature that writes the format.
    Disabled { feature: &'static str },
}

/// Receives the kept samples in order.
pub trait RowWriter: Send {
    fn rows(&mut self, block: &RowBlock, out: &mut dyn Write) -> io::Result<()>;

    /// Writes the rows that it holds back, to free their memory.
    fn flush(&mut self, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn finish(&mut self, _header: &ProfileHeader, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

/// The title and the notes of the formats that are meant to be looked at.
#[derive(Clone, Debug, Default)]
pub struct Caption {
    pub title: String,
    /// What the picture alone would hide, such as stacks that were cut short.
    pub subtitle_parts: Vec<String>,
    /// What is missing from the profile, in words that hold no folder of this machine.
    pub warnings: Vec<String>,
    /// For a format with room for them, the summary's lines and notices.
    pub summary_lines: Vec<String>,
    pub notices: Vec<Notice>,
}
