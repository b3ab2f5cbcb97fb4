//! Times and ranges of time as users write them, exact to the nanosecond.
//!
//! The `stackmill` library exports both types, so they have to stay compatible.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use stackmill_model::text::Decimal;

/// Why a time or a range of times cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TimeSyntaxError(String);

/// The half-open range `FROM..TO`, where either end may be left out.
///
/// A bare number is seconds, and the units are `ns`, `us`, `ms`, `s`, `m` and `h`. Serde spells it as that text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub struct TimeRange {
    /// In nanoseconds; a sample at this time is inside.
    pub from: u64,
    /// In nanoseconds; a sample at this time is outside.
    pub to: Option<u64>,
}

/// Reads `1.5`, `200ms` or `1m30s`.
pub fn parse_nanoseconds(text: &str) -> Result<u64, TimeSyntaxError> {
    let error = |cause: &str| TimeSyntaxError(format!("`{text}` {cause}"));
    let malformed = || error("is not a time: write seconds, such as 1.5, or use ns, us, ms, s, m, h, d or w");
    let mut rest = text.trim();
    let mut total = 0u128;
    loop {
        let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len()));
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let scale: u128 = match unit.trim().to_lowercase().as_str() {
            "ns" => 1,
            "us" | "µs" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "" if rest.len() == text.trim().len() && after.is_empty() => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            "d" => 86_400_000_000_000,
            "w" => 604_800_000_000_000,
            _ => return Err(malformed()),
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = [whole, fraction].concat().parse().map_err(|_| malformed())?;
        let divisor = 10u128.checked_pow(fraction.len() as u32).ok_or_else(malformed)?;
        let scaled = digits.checked_mul(scale).ok_or_else(|| error("is too long a time"))?;
        if scaled % divisor != 0 {
            return Err(error("is finer than a nanosecond"));
        }
        total = total.saturating_add(scaled / divisor);
        rest = after;
        if rest.is_empty() {
            return total.try_into().map_err(|_| error("is too long a time"));
        }
    }
}

impl FromStr for TimeRange {
    type Err = TimeSyntaxError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let error = |cause: &str| TimeSyntaxError(format!("`{text}` {cause}"));
        let (from, to) = (text.split_once("..").filter(|_| !text.contains("...")))
            .ok_or_else(|| error("is not a range: write FROM..TO, such as 1.5..3, 200ms.. or ..1m"))?;
        let end = |text: &str| (!text.trim().is_empty()).then(|| parse_nanoseconds(text)).transpose();
        let range = Self { from: end(from)?.unwrap_or(0), to: end(to)? };
        if range.to.is_some_and(|to| to < range.from) {
            Err(error("ends before it starts"))
        } else {
            Ok(range)
        }
    }
}

impl fmt::Display for TimeRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = |units| Decimal { units, decimals: 9 };
        write!(f, "{}..", seconds(self.from))?;
        if let Some(to) = self.to {
            seconds(to).fmt(f)?;
        }
        Ok(())
    }
}

impl TryFrom<String> for TimeRange {
    type Error = TimeSyntaxError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<TimeRange> for String {
    fn from(range: TimeRange) -> Self {
        range.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_exact_to_the_nanosecond() {
        let cases = [
            ("1.5..2", 1_500_000_000, Some(2_000_000_000)),
            ("..200ms", 0, Some(200_000_000)),
            ("86399.999999999..", 86_399_999_999_999, None),
            ("7ns..1.25US", 7, Some(1_250)),
            ("1m30s..0.5h", 90_000_000_000, Some(1_800_000_000_000)),
            (".5..1", 500_000_000, Some(1_000_000_000)),
            ("..", 0, None),
        ];
        for (text, from, to) in cases {
            let range: TimeRange = text.parse().unwrap();
            assert_eq!((range.from, range.to), (from, to), "{text}");
            assert_eq!(range.to_string().parse(), Ok(range), "{text}");
        }
    }

    #[test]
    fn anything_doubtful_is_refused() {
        for text in [
            "1",
            "1-2",
            "2..1",
            "1...2",
            "1,5..2",
            "-1..2",
            "1y..",
            "0.5ns..",
            "1m30..",
            "1.2.3..",
            "99999999h..",
        ] {
            assert!(text.parse::<TimeRange>().is_err(), "{text}");
        }
    }
}
