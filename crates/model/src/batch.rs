//! The boundary between a decoder's sequential part and the workers.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Sample, SiteTable, Stack};

/// Where in the input something lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    Byte(u64),
    /// Lines are numbered from 1. A batch counts from its own first line, and the pipeline adds the lines
    /// before. A line of an earlier batch has a number of 0 or less, in two's complement.
    Line(u64),
}

impl Place {
    pub fn after_lines(self, lines: u64) -> Self {
        match self {
            Self::Line(line) => Self::Line(lines.wrapping_add(line)),
            Self::Byte(_) => self,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Byte(offset) => write!(f, "byte {offset}"),
            Self::Line(line) => write!(f, "line {line}"),
        }
    }
}

/// A stretch of samples that can be decoded on any thread, any number of times.
pub trait Batch: Send + Sync {
    /// The bytes of input that the batch keeps alive.
    fn byte_size(&self) -> usize;

    /// Shows each sample to the visitor, in order.
    fn decode(&self, visitor: &mut dyn Visitor);
}

/// Receives a batch's samples. Each one ends in `admit` refusing it, in `keep` or in `reject`.
pub trait Visitor {
    /// Whether the sample passes the filters. If not, its stack need not be read.
    /// An interval is clipped to the time window.
    fn admit(&mut self, sample: &mut Sample<'_>) -> bool;

    fn keep(&mut self, sample: &Sample<'_>, stack: Stack<'_>);

    /// Counts a record that cannot be read.
    fn reject(&mut self, place: Place, cause: &str);

    /// The table that interns the frames that the trace itself names.
    fn sites(&mut self) -> &mut SiteTable;

    /// Tells in which line of a batch of text the next sample lies, for what that line's envelope says of it.
    fn enter_line(&mut self, _line: u64) {}

    /// Counts lines that look like frames, but that belong to no stack that was read.
    fn note_unread_frames(&mut self, _lines: u64, _first: Place, _first_text: &[u8]) {}

    /// Tells how many lines a batch of text held, and how many of them belong to no record.
    fn count_lines(&mut self, _all: u64, _skipped: u64) {}

    /// Counts something that is no damage but that the user should know, for a warning that reads "`what`: 3".
    fn remark(&mut self, _what: &str, _count: u64) {}
}
