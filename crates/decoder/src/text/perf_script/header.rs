//! A sample's first line: `[COMM] [[PID/]TID] [[CPU]] [MISC] [SECS.FRAC:] [PERIOD] [EVENT:] [payload]`.
//!
//! A thread's name can hold spaces and digits, so fields are found from the time outwards.

use std::ops::Range;

use bstr::ByteSlice;

use crate::text::syntax::{first_word, hex, is_digits, number};

/// perf pads the period to this width, which tells it from an id.
const PERIOD_WIDTH: usize = 10;
/// With this many decimal places, a time makes a line a header whatever else it holds.
pub const DECISIVE_DECIMALS: usize = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header<'a> {
    pub comm: Option<&'a [u8]>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<u32>,
    pub time: Option<u64>,
    pub period: Option<u64>,
    pub event: &'a [u8],
    /// The rest of the line, with the spaces before it.
    pub payload: &'a [u8],
}

/// Android's simpleperf puts tabs between some of the fields.
#[inline]
pub fn is_gap(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

/// What comes before the last word, and that word.
#[inline]
fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_end();
    text.split_at(text.iter().rposition(is_gap).map_or(0, |gap| gap + 1))
}

#[inline]
fn id(text: &[u8]) -> Option<i64> {
    if text == b"-1" { Some(-1) } else { number(text)?.try_into().ok() }
}

#[inline]
fn ids(word: &[u8]) -> Option<(Option<i64>, i64)> {
    match word.iter().position(|&byte| byte == b'/') {
        Some(slash) => Some((Some(id(&word[..slash])?), id(&word[slash + 1..])?)),
        None => Some((None, id(word)?)),
    }
}

#[inline]
fn cpu(word: &[u8]) -> Option<u32> {
    number(word.strip_prefix(b"[")?.strip_suffix(b"]")?)?.try_into().ok()
}

/// The end of the word before the first address that is padded to 16 columns.
fn before_address(line: &[u8]) -> Option<usize> {
    let mut start = 0;
    let mut previous_end = 0;
    for word in line.split_str(" ") {
        let end = start + word.len();
        if previous_end > 0 && end - previous_end > 16 && hex(word).is_some() {
            return Some(previous_end);
        }
        previous_end = if word.is_empty() { previous_end } else { end };
        start = end + 1;
    }
    None
}

impl<'a> Header<'a> {
    #[inline]
    pub fn with_time(line: &'a [u8]) -> Option<Self> {
        Self::around_time(line).map(|(header, _)| header)
    }

    /// The header, and where its time stands in the line.
    #[inline]
    pub fn around_time(line: &'a [u8]) -> Option<(Self, Range<usize>)> {
        memchr::memchr_iter(b':', line).take(4).find_map(|colon| {
            let (before, time) = last_word(&line[..colon]);
            let place = before.len()..before.len() + time.len();
            let (seconds, fraction) = time.split_at(time.iter().position(|&byte| byte == b'.')?);
            let places = Some(fraction.len() as u32 - 1)
                .filter(|&places| places <= 9 && line.get(colon + 1).is_none_or(is_gap))?;
            let time = number(seconds)?
                .checked_mul(1_000_000_000)?
                .checked_add(number(&fraction[1..])? * 10u64.pow(9 - places))?;
            let mut header = Self { time: Some(time), ..Self::default() };
            header.read_thread_fields(before);
            header.read_event_fields(&line[colon + 1..]);
            // Prose can hold "1.5:" as well.
            (header.tid.is_some() && !(header.event.is_empty() && header.period.is_none())
                || places as usize >= DECISIVE_DECIMALS)
                .then_some((header, place))
        })
    }

    /// Nearly any text passes for a header without a time, so the caller has to know that a header is due.
    pub fn without_time(line: &'a [u8]) -> Self {
        let mut header = Self::default();
        let ends_event = |&colon: &usize| line.get(colon + 1).is_none_or(is_gap);
        let mut thread_fields;
        (thread_fields, header.payload) = line.split_at(before_address(line).unwrap_or(line.len()));
        if let Some(colon) = memchr::memchr_iter(b':', thread_fields).find(ends_event) {
            (thread_fields, header.event) = last_word(&line[..colon]);
            header.payload = &line[colon + 1..];
        }
        let (before, word) = last_word(thread_fields);
        let (earlier, previous) = last_word(before);
        let width = thread_fields.trim_ascii_end().len() - earlier.len() - previous.len();
        let follows_owner = cpu(previous).is_some() || previous.contains(&b'/') && ids(previous).is_some();
        if is_digits(word) && (width >= PERIOD_WIDTH || follows_owner) {
            header.period = number(word);
            thread_fields = before;
        }
        header.read_thread_fields(thread_fields);
        header
    }

    /// Reads the fields before the time, from the right.
    #[inline]
    fn read_thread_fields(&mut self, mut text: &'a [u8]) {
        let (mut before, mut word) = last_word(text);
        // `-F +tod` adds a date and a time of day.
        if word.get(2) == Some(&b':') && last_word(before).1.get(4) == Some(&b'-') {
            text = last_word(before).0;
            (before, word) = last_word(text);
        }
        let is_misc = !word.is_empty() && word.iter().all(|byte| b"KUHGgMEFSp".contains(byte));
        if is_misc && (cpu(last_word(before).1).is_some() || ids(last_word(before).1).is_some()) {
            text = before;
            (before, word) = last_word(text);
        }
        if let Some(cpu) = cpu(word) {
            self.cpu = Some(cpu);
            text = before;
            (before, word) = last_word(text);
        }
        if let Some((pid, tid)) = ids(word) {
            self.pid = pid;
            self.tid = Some(tid);
            text = before;
        }
        self.comm = Some(text.trim_ascii()).filter(|comm| !comm.is_empty());
    }

    /// Reads the fields after the time.
    #[inline]
    pub fn read_event_fields(&mut self, mut text: &'a [u8]) {
        self.period = None;
        self.event = b"";
        let (word, rest) = first_word(text);
        let next = first_word(rest).0;
        // An address can be all digits, but then a symbol follows it.
        if is_digits(word) && (next.is_empty() || next.ends_with(b":") || hex(next).is_some()) {
            self.period = number(word);
            text = &text.trim_ascii_start()[word.len()..];
        }
        let word = first_word(text).0;
        if let Some(event) = word.strip_suffix(b":") {
            self.event = event;
            text = &text.trim_ascii_start()[word.len()..];
        }
        self.payload = text;
    }

    /// Whether the line reports some other record, as `--show-task-events` and its kin print them.
    pub fn is_side_band(&self) -> bool {
        self.event.starts_with(b"PERF_RECORD_")
            || self.payload.trim_ascii_start().starts_with(b"PERF_RECORD_")
    }

    /// The frame of a sample without a call chain. It comes last, its address padded to 16 columns.
    pub fn own_frame(&self) -> Option<&'a [u8]> {
        let payload = self.payload;
        let mut found = None;
        let mut previous_end = 0;
        let mut start = 0;
        for word in payload.split_str(" ") {
            if !word.is_empty() {
                let is_address = !word.starts_with(b"0x") && hex(word).is_some();
                if is_address
                    && (start + word.len() - previous_end > 16
                        || previous_end == 0 && payload.trim_ascii_end().ends_with(b")"))
                {
                    found = Some(&payload[start..]);
                }
                previous_end = start + word.len();
            }
            start += word.len() + 1;
        }
        found
    }
}
