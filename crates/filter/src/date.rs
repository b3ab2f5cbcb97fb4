//! Dates as users and paths write them. One without an offset is in the local zone.

use jiff::fmt::friendly::SpanParser;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, civil};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{text}` is not a date: {cause}; write 2026-12-25, '2026-12-25 14:05', 2026-12-25T14:05:00Z, or an age such as 2h or 7d"
)]
pub struct DateSyntaxError {
    text: String,
    cause: String,
}

fn unix_ns(date: Timestamp) -> i64 {
    date.as_nanosecond().clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// Reads a date, or an age that counts back from `now`.
pub fn parse_date_or_age(text: &str, now: i64) -> Result<i64, DateSyntaxError> {
    let error = |cause: jiff::Error| DateSyntaxError { text: text.to_owned(), cause: cause.to_string() };
    match SpanParser::new().parse_span(text.trim()) {
        // An age reaches back with or without its `ago`.
        Ok(age) => {
            let vague = || DateSyntaxError {
                text: text.to_owned(),
                cause: "months and years have no fixed length".to_owned(),
            };
            let age = Span::abs(age).to_duration(SpanRelativeTo::days_are_24_hours()).map_err(|_| vague())?;
            Ok((i128::from(now) - age.as_nanos()).max(i64::MIN.into()) as i64)
        }
        Err(_) => parse_iso(text.trim(), TimeZone::system).map_err(error),
    }
}

fn parse_iso(text: &str, local_zone: impl Fn() -> TimeZone) -> Result<i64, jiff::Error> {
    let pieces = Pieces::parse(text)?;
    let zone = pieces.to_numeric_offset().map_or_else(local_zone, TimeZone::fixed);
    zone.to_timestamp(pieces.date().to_datetime(pieces.time().unwrap_or_default())).map(unix_ns)
}

/// Reads a date from a part of a path, in any of the usual spellings.
pub fn parse_date(text: &str) -> Option<i64> {
    // ISO 8601 would take the `-05` of `T14-05` for an offset, so it gets only what clearly has one, or a fraction.
    let has_offset = text.contains('+') || text.split_once(':').is_some_and(|(_, rest)| rest.contains('-'));
    if has_offset || text.contains('.') {
        return parse_iso(text, TimeZone::system).ok();
    }
    let zone = if text.ends_with(['Z', 'z']) { TimeZone::UTC } else { TimeZone::system() };
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    // `perf record --switch-output` ends its names in hundredths of a second.
    let is_whole = matches!(digits.len(), 8 | 10 | 12 | 14 | 16);
    parse_in(&format!("{digits:0<16}"), "%Y%m%d%H%M%S%f", &zone).filter(|_| is_whole)
}

/// Whether a format of `strftime` says enough to give a date.
pub fn is_date_format(format: &str) -> bool {
    let example = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
    jiff::fmt::strtime::format(format, &example).is_ok_and(|text| parse_date_as(&text, format).is_some())
}

/// Reads a date in a format of `strftime`.
pub fn parse_date_as(text: &str, format: &str) -> Option<i64> {
    parse_in(text, format, &TimeZone::system())
}

/// A date for people, to the second, in the local zone.
pub fn format_date(unix_ns: i64) -> String {
    let date = jiff::Timestamp::from_nanosecond(unix_ns.into()).unwrap_or_default();
    date.to_zoned_datetime(TimeZone::system()).strftime("%F %T %Z").to_string()
}

fn parse_in(text: &str, format: &str, zone: &TimeZone) -> Option<i64> {
    let parts = BrokenDownTime::parse(format, text).ok()?;
    if let Ok(date) = parts.to_timestamp() {
        return Some(unix_ns(date));
    }
    let date: civil::DateTime = parts.to_datetime().ok()?;
    zone.to_timestamp(date).ok().map(unix_ns)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `date -u -d 2026-12-25T14:05:00Z +%s`
    const DATE: i64 = 1_798_207_500 * 1_000_000_000;
    const HOUR: i64 = 3_600_000_000_000;

    #[test]
    fn dates_and_ages_are_exact() {
        let cases = [
            ("2026-12-25T14:05:00Z", DATE),
            ("2026-12-25 15:05:00.5+01:00", DATE + 500_000_000),
            ("2h", DATE - 2 * HOUR),
            ("7d", DATE - 168 * HOUR),
            ("1h30m ago", DATE - 3 * HOUR / 2),
        ];
        for (text, expected) in cases {
            assert_eq!(parse_date_or_age(text, DATE), Ok(expected), "{text}");
        }
        for text in ["", "5", "yesterday", "2026-13-01", "2026-02-30", "25.12.2026", "1 month"] {
            assert!(parse_date_or_age(text, DATE).is_err(), "{text}");
        }
    }

    #[test]
    fn a_date_without_an_offset_is_local() {
        let east = || TimeZone::fixed(jiff::tz::offset(2));
        assert_eq!(parse_iso("2026-12-25 16:05", east).unwrap(), DATE);
        assert_eq!(parse_iso("2026-12-25", east).unwrap(), DATE - 16 * HOUR - HOUR / 12);
    }

    #[test]
    fn paths_spell_dates_in_several_ways() {
        for text in [
            "2026-12-25T14-05Z",
            "2026-12-25_14-05-00Z",
            "20261225T140500Z",
            "20261225-140500Z",
            "2026122514050000Z",
            "20261225_1405Z",
            "2026-12-25_14:05Z",
            "2026-12-25T09:05:00-05:00",
        ] {
            assert_eq!(parse_date(text), Some(DATE), "{text}");
        }
        assert_eq!(parse_date_as("1798207500", "%s"), Some(DATE));
        assert_eq!(parse_date("2026-12-25-14Z"), Some(DATE - HOUR / 12));
        assert_eq!(["%Y/%m/%d", "%s", "%Q", "%H"].map(is_date_format), [true, true, false, false]);
        assert_eq!(parse_date("latest"), None);
    }
}
