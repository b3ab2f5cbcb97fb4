//! The dates that loggers and collectors put on lines.

use bstr::ByteSlice;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::search::LineSearch;
use crate::date::local_date;

const SECOND: i64 = 1_000_000_000;
const DAY: i64 = 86_400 * SECOND;
const MONTHS: [&[u8; 3]; 12] =
    [b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec"];
const WEEKDAYS: [&[u8; 4]; 7] = [b"Mon ", b"Tue ", b"Wed ", b"Thu ", b"Fri ", b"Sat ", b"Sun "];
/// What each digit of a second's fraction is worth.
const DIGIT_UNITS: [i64; 9] = [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
/// Stands in for a missing year, since it has every day.
const LEAP_YEAR: i64 = 2000;
/// How far into a line its time of day may lie.
const MAX_TIME_OFFSET: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stamp {
    /// Nanoseconds since 1970.
    Exact(i64),
    /// A date as if the local zone were UTC. It is converted only if a sample needs it.
    Local(i64),
    /// As `Local`, in [`LEAP_YEAR`].
    WithoutYear(i64),
}

/// The text of a stamp that is being read.
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    #[inline]
    fn take(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    #[inline]
    fn digits(&mut self, count: usize) -> Option<i64> {
        let (digits, rest) = self.0.split_at_checked(count)?;
        let mut value = 0;
        for digit in digits {
            value = value * 10 + i64::from(Some(digit.wrapping_sub(b'0')).filter(|&digit| digit < 10)?);
        }
        self.0 = rest;
        Some(value)
    }

    fn month_name(&mut self) -> Option<i64> {
        let (name, rest) = self.0.split_first_chunk()?;
        let month = MONTHS.iter().position(|&month| month == name)?;
        self.0 = rest;
        Some(month as i64 + 1)
    }

    /// `20:41:18`, with any fraction, in nanoseconds.
    #[inline]
    fn time(&mut self) -> Option<i64> {
        let hour = self.digits(2).or_else(|| self.digits(1))?;
        let (clock @ [b':', _, _, b':', _, _], rest) = self.0.split_first_chunk()? else { return None };
        let (minute, second) = (two_digits(clock, 1)?, two_digits(clock, 4)?);
        let mut time = ((hour * 60 + minute) * 60 + second) * SECOND;
        self.0 = rest;
        if let [b'.' | b',', b'0'..=b'9', ..] = rest {
            let digits = rest[1..].iter().take_while(|byte| byte.is_ascii_digit());
            let units = DIGIT_UNITS.iter().chain(std::iter::repeat(&0));
            let mut count = 0;
            for (digit, unit) in digits.zip(units) {
                time += i64::from(digit - b'0') * unit;
                count += 1;
            }
            self.0 = &rest[1 + count..];
        }
        (hour < 24 && minute < 60 && second <= 60).then_some(time)
    }

    /// `+01:00` or `-0500`, in nanoseconds.
    fn offset(&mut self) -> Option<i64> {
        let sign = if self.take(b"+-")? == b'-' { -1 } else { 1 };
        let hours = self.digits(2).filter(|&hours| hours <= 14)?;
        self.take(b":");
        let minutes = self.digits(2).filter(|minutes| minutes % 15 == 0)?;
        Some(sign * (hours * 60 + minutes) * 60 * SECOND)
    }

    /// Takes the zone that follows a time, if there is one.
    #[inline]
    fn with_zone(&mut self, civil: i64) -> Option<Stamp> {
        if let [b'Z', rest @ ..] = self.0 {
            self.0 = rest;
            return Some(Stamp::Exact(civil));
        }
        let mut ahead = Reader(self.0.strip_prefix(b" ").unwrap_or(self.0));
        let stamp = if let Some(rest) = ahead.0.strip_prefix(b"UTC").or(ahead.0.strip_prefix(b"GMT")) {
            ahead.0 = rest;
            let offset = if matches!(rest, [b'+' | b'-', ..]) { ahead.offset()? } else { 0 };
            Stamp::Exact(civil.checked_sub(offset)?)
        } else if let Some(offset) = ahead.offset() {
            Stamp::Exact(civil.checked_sub(offset)?)
        } else {
            return Some(Stamp::Local(civil));
        };
        self.0 = ahead.0;
        Some(stamp)
    }

    /// `2026-12-26T20:41:18Z` and its like.
    #[inline]
    fn year_first(&mut self) -> Option<Stamp> {
        let (date, rest) = self.0.split_first_chunk::<11>()?;
        if !matches!(date[4], b'-' | b'/' | b'.')
            || date[7] != date[4]
            || !matches!(date[10], b'T' | b' ' | b'_')
        {
            return None;
        }
        let year = two_digits(date, 0)? * 100 + two_digits(date, 2)?;
        self.0 = rest.strip_prefix(b"- ").unwrap_or(rest);
        let civil = civil(year, two_digits(date, 5)?, two_digits(date, 8)?, self.time()?)?;
        self.with_zone(civil)
    }

    /// `26-Dec-2026 20:41:18 Europe/Paris`, as PHP and Tomcat write, or `26/Dec/2026:20:41:18 +0100`.
    fn day_first(&mut self) -> Option<Stamp> {
        let day = self.digits(2)?;
        self.take(b"-/ ")?;
        let month = self.month_name()?;
        self.take(b"-/ ")?;
        let year = self.digits(4)?;
        self.take(b" :")?;
        let civil = civil(year, month, day, self.time()?)?;
        let name = self.0.around_first("]").and_then(|(name, _)| name.strip_prefix(b" ")?.to_str().ok());
        match name.filter(|name| name.contains('/')).and_then(|name| TimeZone::get(name).ok()) {
            Some(zone) => {
                Some(Stamp::Exact(zone.to_timestamp(date_time(civil)?).ok()?.as_nanosecond() as i64))
            }
            None => self.with_zone(civil),
        }
    }

    /// syslog's `Dec 26 20:41:18`, C's `Dec 26 20:41:18 2026`, or Java's `Dec 26, 2026 8:41:18 PM`.
    fn month_first(&mut self) -> Option<Stamp> {
        let month = self.month_name()?;
        self.take(b" ")?;
        self.take(b" ");
        let day = self.digits(2).or_else(|| self.digits(1))?;
        if self.take(b",").is_some() {
            self.take(b" ")?;
            let year = self.digits(4)?;
            self.take(b" ")?;
            let time = self.time()?;
            let time = match self.0 {
                [b' ', b'A', b'M', ..] | [0xe2, 0x80, 0xaf, b'A', ..] => time % (DAY / 2),
                [b' ', b'P', b'M', ..] | [0xe2, 0x80, 0xaf, b'P', ..] => time % (DAY / 2) + DAY / 2,
                _ => time,
            };
            return Some(Stamp::Local(civil(year, month, day, time)?));
        }
        self.take(b" ")?;
        let time = self.time()?;
        if let [b' ', b'1' | b'2', _, _, _] | [b' ', b'1' | b'2', _, _, _, b']' | b' ', ..] = self.0 {
            let mut ahead = Reader(&self.0[1..]);
            if let Some(year) = ahead.digits(4) {
                self.0 = ahead.0;
                return Some(Stamp::Local(civil(year, month, day, time)?));
            }
        }
        Some(Stamp::WithoutYear(civil(LEAP_YEAR, month, day, time)?))
    }

    /// glog's and klog's `E1226 20:41:18.123456`.
    fn level_first(&mut self) -> Option<Stamp> {
        self.take(b"IWEF")?;
        let (month, day) = (self.digits(2)?, self.digits(2)?);
        self.take(b" ")?;
        Some(Stamp::WithoutYear(civil(LEAP_YEAR, month, day, self.time()?)?))
    }
}

#[inline(always)]
fn two_digits<const LEN: usize>(text: &[u8; LEN], at: usize) -> Option<i64> {
    let (tens, ones) = (text[at].wrapping_sub(b'0'), text[at + 1].wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| i64::from(tens * 10 + ones))
}

/// Nanoseconds since 1970 of a date in UTC.
#[inline]
fn civil(year: i64, month: i64, day: i64, time: i64) -> Option<i64> {
    if !(1..=12).contains(&month) || !(1..=31).contains(&day) || !(1970..2262).contains(&year) {
        return None;
    }
    // With years that start in March, the leap day comes last.
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    let days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719_469;
    Some(days * DAY + time)
}

fn date_time(civil: i64) -> Option<DateTime> {
    Some(Offset::UTC.to_datetime(Timestamp::from_nanosecond(civil.into()).ok()?))
}

/// Where the time of day lies in a line that starts a record of a log.
fn time_offset(line: &[u8]) -> Option<usize> {
    let start = &line[..line.len().min(MAX_TIME_OFFSET)];
    let is_time = |&colon: &usize| {
        matches!(
            line[colon - 1..],
            [b'0'..=b'9', _, b'0'..=b'5', b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9', ..]
        )
    };
    if line.first().is_none_or(|first| first.is_ascii_whitespace() || matches!(first, b'#' | b':' | b'=')) {
        return None;
    }
    let colon = memchr::memchr_iter(b':', start).find(is_time)?;
    // A date in an error's message is not that of a record.
    let before = &line[..colon];
    (colon < 24 || !before.has("Error") && !before.has("Exception")).then_some(colon)
}

/// Whether a line has a time near its start or is JSON, and so cannot be part of the message before it.
pub fn starts_record(line: &[u8]) -> bool {
    line.starts_with(b"{\"") || time_offset(line).is_some()
}

impl Stamp {
    /// The stamp that `text` starts with, and what follows it.
    #[inline]
    pub fn at_start(text: &[u8]) -> Option<(Self, &[u8])> {
        let has_weekday = text.first_chunk().is_some_and(|start| WEEKDAYS.contains(&start));
        let mut reader = Reader(if has_weekday { &text[4..] } else { text });
        let stamp = match reader.0 {
            [b'0'..=b'9', _, b'0'..=b'9', ..] => reader.year_first(),
            [b'0'..=b'9', ..] => reader.day_first(),
            [_, b'0'..=b'9', ..] => reader.level_first(),
            _ => reader.month_first(),
        }?;
        Some((stamp, reader.0))
    }

    /// The stamp near the start of a line, where a level or a bracket may come before it.
    pub fn of_line(line: &[u8]) -> Option<Self> {
        let is_word_start = |&at: &usize| at == 0 || !line[at - 1].is_ascii_alphanumeric();
        let mut starts = (0..time_offset(line)?).filter(is_word_start);
        starts.find_map(|at| Self::at_start(&line[at..])).map(|(stamp, _)| stamp)
    }

    /// A time since 1970, whose unit its size tells: seconds, or thousandths of them down to nanoseconds.
    pub fn of_number(number: f64) -> Option<Self> {
        let is_recent = |ns: &f64| (1e17..9e18).contains(ns);
        let ns = [1e9, 1e6, 1e3, 1.0].into_iter().map(|unit| number * unit).find(is_recent)?;
        // A double holds such a time to a fraction of a microsecond.
        Some(Self::Exact((ns / 1e3).round() as i64 * 1000))
    }

    /// A stamp without a zone is local, and one without a year is of the last twelve months.
    pub fn unix_ns(self) -> Option<i64> {
        match self {
            Self::Exact(unix_ns) => Some(unix_ns),
            Self::Local(civil) => local_date(date_time(civil)?),
            Self::WithoutYear(civil) => {
                let now = Timestamp::now();
                let (date, this_year) = (date_time(civil)?, Offset::UTC.to_datetime(now).year());
                let in_year = |year| local_date(date.with().year(year).build().ok()?);
                let is_past = |&date: &i64| i128::from(date - DAY) <= now.as_nanosecond();
                (this_year - 8..=this_year + 1).rev().filter_map(in_year).find(is_past)
            }
        }
    }

    /// The date of a record in an envelope with this stamp. The record's own may be that of an earlier line,
    /// so it counts only where it supplies a missing zone or year.
    pub fn or_better(self, own: Option<i64>) -> Option<i64> {
        const ZONE_STEP: i64 = 15 * 60 * SECOND;
        match (self, own) {
            (Self::Local(civil) | Self::WithoutYear(civil), Some(own))
                if (own % ZONE_STEP - civil % ZONE_STEP + 2 * SECOND).rem_euclid(ZONE_STEP) < 4 * SECOND =>
            {
                Some(own)
            }
            _ => self.unix_ns(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loggers_layouts_give_the_same_moment() {
        // `date -ud '2026-12-26 20:41:18' +%s`
        let moment = 1_798_317_678 * SECOND;
        let cases = [
            ("2026-12-26T20:41:18Z x", Stamp::Exact(moment)),
            ("[2026-12-26T21:41:18.5+01:00] x", Stamp::Exact(moment + SECOND / 2)),
            ("level=error ts=2026-12-26T15:41:18-0500 x", Stamp::Exact(moment)),
            ("2026-12-26 22:41:18.000 +02:00 [ERR] x", Stamp::Exact(moment)),
            ("[26-Dec-2026 20:41:18 UTC] x", Stamp::Exact(moment)),
            ("[26/Dec/2026:21:41:18 +0100] x", Stamp::Exact(moment)),
            ("2026-12-26 20:41:18,250 - ERROR", Stamp::Local(moment + SECOND / 4)),
            ("E, [2026-12-26T20:41:18.000000 #7] x", Stamp::Local(moment)),
            ("2026/12/26 20:41:18 x", Stamp::Local(moment)),
            ("[Sat Dec 26 20:41:18.000 2026] x", Stamp::Local(moment)),
            ("Dec 26, 2026 8:41:18 PM x", Stamp::Local(moment)),
        ];
        for (line, expected) in cases {
            assert_eq!(Stamp::of_line(line.as_bytes()), Some(expected), "{line}");
        }
        for line in ["  2026-12-26 20:41:18", "ValueError: 2026-12-26 20:41:18 is late", "20:41:18 x", ":"] {
            assert_eq!(Stamp::of_line(line.as_bytes()), None, "{line}");
        }
    }

    #[test]
    fn days_are_counted_as_jiff_counts_them() {
        for days in (0..100_000).step_by(7) {
            let date = date_time(days * DAY).unwrap();
            let ours = civil(date.year().into(), date.month().into(), date.day().into(), 0);
            assert_eq!(ours, Some(days * DAY), "{date}");
        }
    }

    #[test]
    fn a_stamp_without_a_year_is_of_the_last_twelve_months() {
        let now = Timestamp::now().as_nanosecond() as i64;
        for line in ["Jan  1 00:00:01 x", "Jul 15 12:00:00 x", "E1231 23:59:59.000000 x"] {
            let date = Stamp::of_line(line.as_bytes()).unwrap().unix_ns().unwrap();
            assert!((now - 366 * DAY..=now + DAY).contains(&date), "{line}");
        }
    }
}
