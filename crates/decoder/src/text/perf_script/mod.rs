//! The output of `perf script`, in any of its field layouts.

mod evidence;
mod frame;
mod header;
mod header_cache;
mod preamble;
mod reader;

use bytes::Bytes;
use stackmill_model::{Batch, Visitor};
use stackmill_sys::Newlines;

use self::frame::{has_module, is_frame};
use self::header::Header;
use self::preamble::Preamble;
use super::chunks::{self, Splitter, after_last_line};
use super::late_nuls;
use super::syntax::{Lines, first_word};
use crate::{Dialect, Format, TraceHeader};

pub const FORMAT: Format = Format {
    is_from_perf: true,
    dialect: Some(Dialect::Perf),
    ..Format::new("perf-script", recognises, |trace| Ok(chunks::decoder(trace, PerfScript::default)))
};

fn recognises(head: &[u8]) -> bool {
    head.starts_with(b"# ========") || Layout::of(head).is_some() && evidence::is_enough_in(head)
}

/// What the first record shows about all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    Timed,
    Untimed,
    /// Only frames were asked for.
    Headless,
}

impl Layout {
    fn of(text: &[u8]) -> Option<Self> {
        // A line with a time decides, even after a first record that has lost its header.
        let mut untimed = None;
        let mut previous: &[u8] = b"";
        for line in Lines::new(text).take_while(|line| !line.contains(&0)) {
            if !line.starts_with(b"\t") && Header::with_time(line).is_some() {
                return Some(Self::Timed);
            }
            let is_perf_frame =
                is_frame(line) && (has_module(line) || line.starts_with(b"\t") && line.len() >= 17);
            if untimed.is_none() && (is_perf_frame || is_whole_untimed(line)) {
                untimed =
                    Some(if is_perf_frame && previous.trim_ascii().is_empty() && !is_whole_untimed(line) {
                        Self::Headless
                    } else {
                        Self::Untimed
                    });
            }
            previous = line;
        }
        untimed
    }
}

/// Whether a line without a time is a sample all by itself.
fn is_whole_untimed(line: &[u8]) -> bool {
    let header = Header::without_time(line);
    // With no event to go by, the sign is a name that is padded to 16 columns, and then an id.
    let is_aligned = matches!(line.get(15..17), Some([last, b' ']) if *last != b' ')
        && header.comm.is_some()
        && header.tid.is_some();
    (!header.event.is_empty() || is_aligned && !line.starts_with(b"\t"))
        && (header.tid.is_some() || header.period.is_some())
        && header.own_frame().is_some()
}

/// The length of what precedes the first sample with a time, if none of that is a frame.
pub fn banner_len(text: &[u8]) -> usize {
    let mut lines = Lines::new(text);
    let mut start = 0;
    while let Some(line) = lines.next().filter(|line| !is_frame(line)) {
        if Header::with_time(line).is_some() {
            return start;
        }
        start = lines.at;
    }
    0
}

/// The end of the last whole record: after a blank line, or else before a line that starts one.
pub fn split_point(text: &[u8]) -> usize {
    let whole = after_last_line(text);
    let lines_backwards = || {
        let span_before = |end: usize| (end > 0).then(|| after_last_line(&text[..end - 1])..end);
        std::iter::successors(span_before(whole), move |later| span_before(later.start))
    };
    let is_header =
        |line: &[u8]| !line.starts_with(b"\t") && Header::with_time(line.trim_ascii_end()).is_some();
    let has_chains =
        || lines_backwards().any(|span| is_frame(&text[span.clone()]) && !is_lone_frame(&text[span]));
    if let Some(blank) = lines_backwards().find(|span| text[span.clone()].trim_ascii().is_empty()) {
        return blank.end;
    }
    if let Some(header) = lines_backwards().find(|span| is_header(&text[span.clone()])) {
        return header.start;
    }
    match lines_backwards().next() {
        Some(last) if !has_chains() => last.start,
        _ => 0,
    }
}

/// The start of the first line that is not one of a call chain's, which start with a tab.
pub fn resume_point(text: &[u8]) -> Option<usize> {
    let mut starts = memchr::memchr_iter(b'\n', text).map(|newline| newline + 1);
    starts.find(|&start| text.get(start).is_some_and(|&first| first != b'\t'))
}

/// Without headers and call chains, each line is a sample: an address in 16 columns, and no tab.
fn is_lone_frame(line: &[u8]) -> bool {
    let address = first_word(line).0;
    !line.starts_with(b"\t") && matches!(line.len() - line.trim_ascii_start().len() + address.len(), 16 | 17)
}

#[derive(Default)]
struct PerfScript {
    layout: Option<Layout>,
    preamble: Preamble,
    has_text: bool,
}

impl Splitter for PerfScript {
    fn split_point(&self, text: &[u8]) -> usize {
        split_point(text)
    }

    fn resume_point(&self, text: &[u8]) -> Option<usize> {
        resume_point(text)
    }

    fn batch(&mut self, text: Bytes) -> Option<Box<dyn Batch>> {
        self.layout = self
            .layout
            .or_else(|| Layout::of(&text[..text.len().min(crate::WINDOW)]))
            .or_else(|| Layout::of(&text));
        if self.layout.is_none() {
            // Headers alone look like any table, so they are read only when the format is named.
            let lines = || Lines::new(&text).filter(|line| !line.trim_ascii().is_empty() && line[0] != b'#');
            let has_text = lines().next().is_some();
            let is_header = |line: &[u8]| line.ends_with(b" ") && Header::without_time(line).tid.is_some();
            self.layout = (has_text && lines().all(is_header)).then_some(Layout::Untimed);
            self.has_text |= has_text;
        }
        self.preamble.read(&text);
        Some(Box::new(TextChunk {
            text,
            layout: self.layout.unwrap_or(Layout::Timed),
            has_only_dates: self.preamble.has_only_dates,
        }))
    }

    fn batches_find_nuls(&self) -> bool {
        self.layout == Some(Layout::Timed) && self.preamble.has_ended
    }

    /// Without times, the layout depends on the first records.
    fn replay_len(&self) -> Option<u64> {
        (self.layout == Some(Layout::Timed)).then_some(0)
    }

    fn header(&self) -> TraceHeader {
        self.preamble.header.clone()
    }

    fn failure(&self) -> Option<String> {
        (self.has_text && self.layout.is_none())
            .then(|| "no line of it is a sample of `perf script`".to_owned())
    }
}

struct TextChunk {
    text: Bytes,
    layout: Layout,
    has_only_dates: bool,
}

impl Batch for TextChunk {
    fn byte_size(&self) -> usize {
        self.text.len()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let newlines = Newlines::of(&self.text);
        // Zeros at the end are those of a file that has been cut short since, which the reader reports.
        if newlines.has_nul && self.text.last() != Some(&0) {
            let splitter = PerfScript {
                layout: Some(self.layout),
                preamble: Preamble::ended(self.has_only_dates),
                has_text: true,
            };
            return late_nuls::decode(self.text.clone(), splitter, visitor);
        }
        reader::read(&self.text, newlines, self.layout, self.has_only_dates, visitor);
    }
}
