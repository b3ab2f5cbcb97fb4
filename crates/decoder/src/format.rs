//! The table of input formats.

use std::ops::Range;

use crate::{
    DecodeError, Decoder, Dialect, Trace, heaptrack, jfr, json, legacy_pprof, mono, perf, pprof, sysprof,
    text,
};

type Open = fn(Trace) -> Result<Box<dyn Decoder>, DecodeError>;

pub struct Format {
    pub name: &'static str,
    /// Whether the first bytes of an input are of this format.
    pub recognises: fn(&[u8]) -> bool,
    /// Whether an input that starts like this has to be readable in any order.
    pub needs_seeking: fn(&[u8]) -> bool,
    pub open: Open,
    /// The length from which an input is refused, so that no more of a stream need be copied.
    pub max_bytes: u64,
    /// Whether perf recorded it, so that advice about perf's options applies.
    pub is_from_perf: bool,
    /// Whether any text is of this format, so that text without a stack is no result.
    pub is_service_log: bool,
    /// Whether it can be read while it is being written.
    pub can_grow: bool,
    /// Whether a recording may be several files, as after `perf record --threads` or `--switch-output`.
    pub has_parts: bool,
    /// Whether its recorder goes back to the start of the file when it finishes.
    pub rewrites_header: bool,
    /// Set if its recorder goes back to other places too: the bytes that tell its files apart, and never change.
    pub identity: Option<Range<u64>>,
    /// Whether roots, such as the thread's name, may already be frames of its stacks.
    pub has_roots_as_frames: bool,
    /// Whether a head that `recognises` accepts could as well be no trace at all.
    pub is_doubtful: fn(&[u8]) -> bool,
    /// The file extensions, without the dot, that settle such a doubt.
    pub extensions: &'static [&'static str],
    /// How `collapse` reads it.
    pub dialect: Option<Dialect>,
    /// Whether messages name it among the formats that can be read.
    pub is_listed: bool,
}

/// A store is a folder, which the library opens itself. This recognises the file that marks it.
pub const STORE: Format = Format {
    can_grow: false,
    is_listed: false,
    ..Format::new(
        "store",
        |head| head.starts_with(b"{\"stackmill_store\":"),
        |_| Err(DecodeError::Unreadable("it marks a store; name the folder that it lies in".to_owned())),
    )
};

/// In the order in which they are tried. The text formats come after them.
static FORMATS: &[&[Format]] = &[
    &[STORE, perf::FORMAT, mono::FORMAT, sysprof::FORMAT, jfr::FORMAT, pprof::FORMAT],
    #[cfg(feature = "parquet")]
    &[crate::parquet::FORMAT],
    json::FORMATS,
    &[heaptrack::FORMAT],
    legacy_pprof::FORMATS,
];

/// How much of an input decides its format: no more than any reader brings at once.
pub const WINDOW: usize = 256 << 10;

impl Format {
    /// An entry whose other properties are those of most formats.
    pub(crate) const fn new(name: &'static str, recognises: fn(&[u8]) -> bool, open: Open) -> Self {
        Self {
            name,
            recognises,
            needs_seeking: |_| false,
            open,
            max_bytes: u64::MAX,
            is_from_perf: false,
            is_service_log: false,
            can_grow: true,
            has_parts: false,
            rewrites_header: false,
            identity: None,
            has_roots_as_frames: false,
            is_doubtful: |_| false,
            extensions: &[],
            dialect: None,
            is_listed: true,
        }
    }

    fn all() -> impl Iterator<Item = &'static Self> {
        FORMATS.iter().copied().chain(text::recognition::FORMATS).flatten()
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|format| format.name.eq_ignore_ascii_case(name))
    }

    pub fn of(head: &[u8]) -> Option<&'static Self> {
        let head = &head[..head.len().min(WINDOW)];
        let mut others = FORMATS.iter().copied().flatten();
        others.find(|format| (format.recognises)(head)).or_else(|| text::recognition::recognise(head, false))
    }

    /// Recognises whole lines of a log in whose earlier lines nothing was found.
    pub fn of_later_lines(lines: &[u8]) -> Option<&'static Self> {
        text::recognition::recognise(&lines[..lines.len().min(WINDOW)], true)
    }

    /// All names, for messages.
    pub fn list() -> String {
        Self::all().filter(|format| format.is_listed).map(|format| format.name).collect::<Vec<_>>().join(", ")
    }
}
