//! The helpers that the grammars of logs have in common.

use bstr::ByteSlice;
use stackmill_model::text::{Decimal, MAX_DECIMALS};

pub const LOST_INDENTATION: &str = "the line has lost its indentation";

/// The lines of a text, without their ends, each with its offset.
#[derive(Clone)]
pub struct Lines<'a> {
    text: &'a [u8],
    /// Where the next line starts.
    pub at: usize,
    /// How many lines have been taken.
    pub count: u64,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0, count: 0 }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.text.get(self.at..).unwrap_or_default()
    }

    /// Whether the last line taken was the text's last, and had no newline.
    pub fn ended_abruptly(&self) -> bool {
        self.at > self.text.len()
    }
}

impl<'a> Iterator for Lines<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let rest = Some(self.rest()).filter(|rest| !rest.is_empty())?;
        let line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
        self.at += line.len() + 1;
        self.count += 1;
        Some(line.strip_suffix(b"\r").unwrap_or(line))
    }
}

#[inline]
pub fn is_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

#[inline]
pub fn number(text: &[u8]) -> Option<u64> {
    let append =
        |sum: u64, byte: &u8| sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into());
    text.iter().try_fold(0, append).filter(|_| !text.is_empty())
}

/// Whether a word stands where a count would, but is none: negative, too large, or damaged.
pub fn is_bad_count(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    digits.first().is_some_and(u8::is_ascii_digit)
        && !text.starts_with(b"0x")
        && !text.iter().any(|byte| b" `".contains(byte))
        && number(text).is_none()
}

/// A whole number whose digits may be grouped, as in `1,000`, `1.000` or `1 000`.
pub fn grouped_number(text: &[u8]) -> Option<u64> {
    let is_separator = |c| matches!(c, ',' | '.' | ' ' | '\'' | '\u{a0}' | '\u{202f}');
    let mut groups = text.to_str().ok()?.trim().split(is_separator);
    let first = number(groups.next()?.as_bytes())?;
    groups.try_fold(first, |sum, group| {
        sum.checked_mul(1000)?.checked_add(number(group.as_bytes()).filter(|_| group.len() == 3)?)
    })
}

/// Hexadecimal digits, with or without `0x`.
#[inline]
pub fn hex(text: &[u8]) -> Option<u64> {
    let digits = text.strip_prefix(b"0x").or(text.strip_prefix(b"0X")).unwrap_or(text);
    let append = |sum: u64, byte: &u8| Some(sum << 4 | u64::from(char::from(*byte).to_digit(16)?));
    digits.iter().try_fold(0, append).filter(|_| (1..=16).contains(&digits.len()))
}

/// Hexadecimal digits after `0x`.
#[inline]
pub fn prefixed_hex(text: &[u8]) -> Option<u64> {
    if text.starts_with(b"0x") { hex(text) } else { None }
}

/// A thread's id, in decimal, or in hexadecimal after `0x`.
pub fn thread_id(text: &[u8]) -> Option<i64> {
    prefixed_hex(text).or_else(|| number(text)).map(u64::cast_signed)
}

/// `12`, `1.5` or `1.2e+06`, rounded to nine places.
#[inline]
pub fn decimal(text: &[u8]) -> Option<Decimal> {
    if let Some(units) = number(text) {
        return Some(Decimal { units, decimals: 0 });
    }
    let (mantissa, exponent) = match text.find_byteset(b"eE") {
        Some(at) => (&text[..at], text[at + 1..].to_str().ok()?.parse::<i8>().ok()?),
        None => (text, 0),
    };
    let (whole, fraction) = mantissa.split_once_str(".").unwrap_or((mantissa, b""));
    let fraction = &fraction[..if is_digits(fraction) { fraction.len().min(18) } else { fraction.len() }];
    let digits: u128 =
        Some([whole, fraction].concat()).filter(|digits| is_digits(digits))?.to_str().ok()?.parse().ok()?;
    let shift = i32::from(MAX_DECIMALS) + i32::from(exponent) - fraction.len() as i32;
    let scale = 10u128.checked_pow(shift.unsigned_abs())?;
    let mut units =
        if shift < 0 { digits.checked_add(scale / 2)? / scale } else { digits.checked_mul(scale)? };
    let mut decimals = MAX_DECIMALS;
    while decimals > 0 && units % 10 == 0 {
        units /= 10;
        decimals -= 1;
    }
    Some(Decimal { units: units.try_into().ok()?, decimals })
}

/// Seconds as nanoseconds.
pub fn nanoseconds(seconds: Decimal) -> Option<u64> {
    seconds.units.checked_mul(10u64.pow(u32::from(MAX_DECIMALS - seconds.decimals)))
}

/// The text before a final `+0x1f` or `+31`.
pub fn without_offset(symbol: &[u8]) -> &[u8] {
    let is_offset = |text: &[u8]| is_digits(text) || prefixed_hex(text).is_some();
    memchr::memrchr(b'+', symbol)
        .map(|plus| (&symbol[..plus], &symbol[plus + 1..]))
        .filter(|(name, offset)| !name.is_empty() && is_offset(offset))
        .map_or(symbol, |(name, _)| name)
}

/// Splits `text(inner)` at the parenthesis that matches the final one.
pub fn last_group(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let inner = text.strip_suffix(b")")?;
    let mut depth = 1;
    let open = inner.iter().rposition(|&byte| {
        depth += i64::from(byte == b')') - i64::from(byte == b'(');
        depth == 0
    })?;
    Some((&inner[..open], &inner[open + 1..]))
}

/// Splits `name (inner)`. A C++ parameter list has no space before it.
pub fn name_and_group(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    match last_group(text) {
        Some((name @ ([] | [.., b' ']), inner)) => (name.trim_ascii_end(), Some(inner)),
        _ => (text, None),
    }
}

pub fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// The first word and what follows the spaces after it.
#[inline]
pub fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

pub fn indent(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

/// A capture group's text; empty if it took no part in the match.
pub fn group<'a>(captures: &regex::bytes::Captures<'a>, index: usize) -> &'a [u8] {
    captures.get(index).map_or(b"", |found| found.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_exact() {
        let cases = [
            ("1.50", "1.5"),
            ("0.30000000000000004", "0.3"),
            ("1.2e+06", "1200000"),
            (".5", "0.5"),
            ("3.", "3"),
            ("25e-3", "0.025"),
        ];
        for (text, expected) in cases {
            assert_eq!(decimal(text.as_bytes()).unwrap().to_string(), expected);
        }
        for text in ["", ".", "-1", "1,5", "1.2.3", "e5", "18446744073709551616", "+1", "0x10"] {
            assert_eq!(decimal(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn a_fraction_is_not_taken_for_a_grouped_number() {
        assert_eq!(
            [b"2,893,824".as_slice(), b"1.000", b"1.5"].map(grouped_number),
            [Some(2_893_824), Some(1000), None]
        );
    }
}
