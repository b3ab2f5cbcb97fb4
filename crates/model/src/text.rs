//! Names and numbers as they are shown. Names from a trace are bytes, not UTF-8.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bstr::ByteSlice;

/// A shared name or path.
pub type Text = Arc<[u8]>;

/// The name of a frame outside any module, and of a stack without frames.
pub const UNKNOWN: &[u8] = b"[unknown]";

/// The part of a path after its last slash.
pub fn base_name(path: &[u8]) -> &[u8] {
    path.rfind_byte(b'/').map_or(path, |slash| &path[slash + 1..])
}

/// A name as one frame of folded text, which has no escapes.
pub fn foldable(name: &[u8]) -> Cow<'_, [u8]> {
    if name.find_byteset(b";\n\r").is_none() {
        return Cow::Borrowed(name);
    }
    let replace = |&byte: &u8| match byte {
        b';' => b':',
        b'\n' | b'\r' => b' ',
        other => other,
    };
    Cow::Owned(name.iter().map(replace).collect())
}

/// Text that can neither steer a terminal nor break an XML document.
pub fn printable(name: &[u8]) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let unfit = |c: char| c.is_control() || reorders(c) || matches!(c, '\u{fffe}' | '\u{ffff}');
    name.chars().map(|c| if unfit(c) { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

/// A count with thousands separators.
#[derive(Clone, Copy, Debug)]
pub struct Grouped(pub u64);

impl fmt::Display for Grouped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = self.0.to_string();
        let mut grouped = String::new();
        for (index, digit) in digits.char_indices() {
            if index > 0 && (digits.len() - index).is_multiple_of(3) {
                grouped.push(',');
            }
            grouped.push(digit);
        }
        f.pad(&grouped)
    }
}

/// A count and its noun, as in "1 sample" and "2,048 samples".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Grouped(count), if count == 1 { "" } else { "s" })
}

/// The fixed-point number `units / 10^decimals`, shown without trailing zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    pub units: u64,
    pub decimals: u8,
}

impl Decimal {
    pub fn to_f64(self) -> f64 {
        self.units as f64 / 10f64.powi(self.decimals.into())
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = 10u64.pow(self.decimals.into());
        write!(f, "{}", self.units / scale)?;
        match self.units % scale {
            0 => Ok(()),
            fraction => {
                let digits = format!("{fraction:0width$}", width = self.decimals.into());
                write!(f, ".{}", digits.trim_end_matches('0'))
            }
        }
    }
}

/// `part` as a percentage of `whole`; 0 when there is no whole.
pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// A percentage that is 0 or 100 only when it really is.
pub fn share(part: u64, whole: u64) -> String {
    match percent(part, whole) {
        _ if part == 0 => "0%".to_owned(),
        _ if part >= whole => "100%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        share => format!("{:.1}%", share.min(99.9)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_one_folded_frame() {
        assert_eq!(&*foldable(b"[u8; 4]\r\nx"), b"[u8: 4]  x");
    }

    #[test]
    fn control_characters_never_reach_the_terminal() {
        assert_eq!(printable(b"a\x1b[2J\xff\xc2\x9b"), "a\u{fffd}[2J\u{fffd}\u{fffd}");
    }

    #[test]
    fn numbers_read_as_people_write_them() {
        assert_eq!(counted(1, "sample"), "1 sample");
        assert_eq!(counted(1_234_567, "sample"), "1,234,567 samples");
        assert_eq!(Decimal { units: 1050, decimals: 3 }.to_string(), "1.05");
        assert_eq!(Decimal { units: 3000, decimals: 3 }.to_string(), "3");
    }
}
