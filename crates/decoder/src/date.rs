//! The dates that traces give.

use bstr::ByteSlice;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use stackmill_model::Clock;

/// The clock of a trace that says at which date it showed `time`.
pub(crate) fn recorded_clock(time: u64, unix_ns: i64) -> Clock {
    Clock { time, unix_ns, is_estimated: false }
}

/// A date with an offset from UTC, such as `2026-12-25T14:05:00Z` or `2026-12-25 14:05:00.5 -0600`.
pub(crate) fn date_with_offset(text: &[u8]) -> Option<i64> {
    let text = text.to_str().ok()?.trim().replace(" +", "+").replace(" -", "-");
    text.parse::<Timestamp>().ok()?.as_nanosecond().try_into().ok()
}

/// A date that names no zone is taken to be in the local one, as those on the command line are.
pub(crate) fn local_date(date: DateTime) -> Option<i64> {
    TimeZone::system().to_timestamp(date).ok()?.as_nanosecond().try_into().ok()
}

/// Whether a time in nanoseconds is a date between 2001 and 2096. No machine has been up for that long.
pub(crate) fn is_date(time: i64) -> bool {
    (1_000_000_000_000_000_000..4_000_000_000_000_000_000).contains(&time)
}
