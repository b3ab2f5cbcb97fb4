//! Dates, which are nanoseconds since 1970 in UTC, and how a trace's own clock maps to them.

use serde::{Deserialize, Serialize};

/// One moment, both on a trace's clock and as a date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    pub time: u64,
    /// Samples without times count at this date.
    pub unix_ns: i64,
    /// Whether the date is a guess from the trace's path or file, and was not recorded.
    pub is_estimated: bool,
}

impl Clock {
    #[inline]
    pub fn date_of(self, time: Option<u64>) -> i64 {
        let elapsed = time.map_or(0, |time| i128::from(time) - i128::from(self.time));
        (i128::from(self.unix_ns) + elapsed).clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// The time on the trace's clock at a date, or the nearest that the clock can show.
    pub fn time_of(self, unix_ns: i64) -> u64 {
        let elapsed = i128::from(unix_ns) - i128::from(self.unix_ns);
        (i128::from(self.time) + elapsed).clamp(0, u64::MAX.into()) as u64
    }
}

/// The stretch of time that a profile covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DateRange {
    pub start: i64,
    pub end: i64,
    /// Whether any part of the range rests on an estimated [`Clock`].
    pub is_estimated: bool,
}

impl DateRange {
    /// The shortest range that holds both ranges.
    pub fn union(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        let (Some(a), Some(b)) = (a, b) else { return a.or(b) };
        Some(Self {
            start: a.start.min(b.start),
            end: a.end.max(b.end),
            is_estimated: a.is_estimated || b.is_estimated,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_dates_convert_both_ways_and_never_wrap() {
        let clock = Clock { time: 500, unix_ns: 1_000_000, is_estimated: false };
        assert_eq!(
            [Some(400), None, Some(u64::MAX)].map(|time| clock.date_of(time)),
            [999_900, 1_000_000, i64::MAX]
        );
        assert_eq!([999_900, i64::MIN].map(|date| clock.time_of(date)), [400, 0]);
    }
}
