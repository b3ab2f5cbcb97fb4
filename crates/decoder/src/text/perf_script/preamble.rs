//! What `perf script` says about the whole recording: the comments of `--header`, and the dates of `-F +tod`.

use bstr::ByteSlice;
use jiff::civil::DateTime;
use stackmill_model::Clock;

use super::header::Header;
use crate::date::{local_date, recorded_clock};
use crate::text::pattern;
use crate::text::syntax::{Lines, decimal, group, nanoseconds};
use crate::{TraceHeader, labels};

/// How many lines that are no comments may precede the first sample.
const MAX_OTHER_LINES: usize = 1000;

#[derive(Default)]
pub struct Preamble {
    pub header: TraceHeader,
    /// Whether the samples have dates but no times, so that no clock can give their dates.
    pub has_only_dates: bool,
    other_lines: usize,
    pub has_ended: bool,
}

impl Preamble {
    /// As it is after the first sample.
    pub fn ended(has_only_dates: bool) -> Self {
        Self { has_only_dates, has_ended: true, ..Self::default() }
    }

    /// Reads the lines up to the first sample. It may take several chunks to get there.
    pub fn read(&mut self, text: &[u8]) {
        for line in Lines::new(text) {
            if self.has_ended {
                return;
            }
            if line.starts_with(b"# ") {
                self.read_comment(line);
                continue;
            }
            let time = Header::with_time(line).and_then(|header| header.time);
            let date = time_of_day(line);
            if let Some(date) = date {
                self.header.clock.get_or_insert(recorded_clock(time.unwrap_or(0), date));
                self.has_only_dates = time.is_none();
            }
            self.other_lines += 1;
            self.has_ended = time.is_some() || date.is_some() || self.other_lines == MAX_OTHER_LINES;
        }
    }

    fn read_comment(&mut self, line: &[u8]) {
        if let Some(name) = line.strip_prefix(b"# hostname :") {
            self.header.labels = labels::of_host(name.trim_ascii());
        } else if let Some(time) = line.strip_prefix(b"# time of last sample :") {
            self.header.last_time = seconds(time.trim_ascii()).filter(|&time| time > 0);
        } else if let Some(clock) = reference_time(line) {
            self.header.clock = Some(clock);
        }
    }
}

fn seconds(text: &[u8]) -> Option<u64> {
    nanoseconds(decimal(text)?)
}

fn reference_time(line: &[u8]) -> Option<Clock> {
    let found = pattern!(r"^# reference time: .* = ([\d.]+) \(TOD\) = ([\d.]+) ").captures(line)?;
    Some(recorded_clock(seconds(group(&found, 2))?, seconds(group(&found, 1))?.try_into().ok()?))
}

/// The date in a sample's first line.
pub fn time_of_day(line: &[u8]) -> Option<i64> {
    // A tracepoint's payload can hold dates too. It comes after a colon and a space.
    let fields = line.split_once_str(": ").map_or(line, |(fields, _)| fields);
    let found = pattern!(r"\b\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6,9}\b").find(fields)?;
    local_date(found.as_bytes().to_str().ok()?.parse::<DateTime>().ok()?)
}
