//! The table of input formats.

use crate::{DecodeError, Decoder, Trace, mono, perf, pprof, sysprof, text};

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
static FORMATS: &[Format] = &[
    perf::FORMAT,
    mono::FORMAT,
    sysprof::FORMAT,
    pprof::FORMAT,
    text::xctrace::FORMAT,
    text::vsprof::FORMAT,
    text::vtune::FORMAT,
    text::macos_sample::FORMAT,
    text::ghcprof::FORMAT,
    text::massif::FORMAT,
    text::valgrind::FORMAT,
    text::bpftrace::JSON_FORMAT,
    text::bpftrace::FORMAT,
    text::jstack::FORMAT,
    text::go::FORMAT,
    text::python::FORMAT,
    text::eu_stack::FORMAT,
    text::gdb::FORMAT,
    text::bcc::FORMAT,
    text::systemtap::FORMAT,
    text::dtrace::FORMAT,
    text::perf_script::FORMAT,
    text::folded::DIFFERENTIAL,
    text::folded::FORMAT,
];

/// How much of an input decides its format: no more than any reader brings at once.
pub const WINDOW: usize = 256 << 10;

impl Format {
    pub fn named(name: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.name.eq_ignore_ascii_case(name))
    }

    pub fn of(head: &[u8]) -> Option<&'static Self> {
        FORMATS.iter().find(|format| (format.recognises)(&head[..head.len().min(WINDOW)]))
    }

    /// The length from which an input is refused, so that no more of a stream need be copied.
    pub fn refused_from(&self) -> u64 {
        if self.name == pprof::FORMAT.name { pprof::MAX_BYTES as u64 } else { u64::MAX }
    }

    /// All names, for messages.
    pub fn list() -> String {
        FORMATS
            .iter()
            .map(|format| format.name)
            .filter(|&name| name != text::folded::DIFFERENTIAL.name)
            .collect::<Vec<_>>()
            .join(", ")
    }
}
