//! The table of input formats.

use crate::{DecodeError, Decoder, Trace, perf};

type Open = fn(Trace) -> Result<Box<dyn Decoder>, DecodeError>;

pub struct Format {
    pub name: &'static str,
    /// Whether the first bytes of an input are of this format.
    pub recognises: fn(&[u8]) -> bool,
    /// Whether an input that starts like this has to be readable in any order.
    pub needs_seeking: fn(&[u8]) -> bool,
    pub open: Open,
}

/// In the order in which they are tried.
pub static FORMATS: &[Format] = &[perf::FORMAT];

impl Format {
    pub fn named(name: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.name.eq_ignore_ascii_case(name))
    }

    pub fn of(head: &[u8]) -> Option<&'static Self> {
        FORMATS.iter().find(|format| (format.recognises)(head))
    }

    /// All names, for messages.
    pub fn list() -> String {
        FORMATS.iter().map(|format| format.name).collect::<Vec<_>>().join(", ")
    }
}
