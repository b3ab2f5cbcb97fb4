//! Parsers for the values of options.

use serde::de::value::{Error, StrDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer};

/// A decimal or `0x…` number. Thread ids that are addresses can use all 64 bits.
pub fn id(text: &str) -> Result<i64, String> {
    let text = text.trim();
    let number = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).map(u64::cast_signed),
        None => text.parse().or_else(|_| text.parse().map(u64::cast_signed)),
    };
    number.map_err(|_| "write a decimal number, or a hexadecimal one after 0x".to_owned())
}

pub fn cpu(text: &str) -> Result<u32, String> {
    id(text)?.try_into().map_err(|_| "there is no such CPU number".to_owned())
}

/// A value that is spelled as in a pipeline file.
pub fn word<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    let text = text.trim().to_lowercase();
    let deserializer: StrDeserializer<'_, Error> = text.as_str().into_deserializer();
    T::deserialize(deserializer)
}

/// Splits values at their commas, except between `open` and `close`.
pub fn split(values: &[String], open: &[char], close: &[char]) -> Vec<String> {
    let mut parts = Vec::new();
    for value in values {
        let mut is_inside = false;
        let is_separator = |c: char| {
            is_inside = if is_inside { !close.contains(&c) } else { open.contains(&c) };
            c == ',' && !is_inside
        };
        parts.extend(value.split(is_separator).map(str::to_owned));
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_inside_an_event_or_a_glob_do_not_separate() {
        let events = ["cpu/event=0x3c,umask=0/u,cycles".to_owned()];
        assert_eq!(split(&events, &['/'], &['/']), ["cpu/event=0x3c,umask=0/u", "cycles"]);
        assert_eq!(split(&["{a,b}*,c".to_owned(), "d".to_owned()], &['{'], &['}']), ["{a,b}*", "c", "d"]);
    }

    #[test]
    fn ids_are_decimal_or_hexadecimal() {
        assert_eq!([id("17"), id("0x1F"), id("-1")], [Ok(17), Ok(31), Ok(-1)]);
        assert!(id("1f").is_err());
    }
}
