//! JFR's integers and strings, and the framing of its events.

use std::borrow::Cow;

/// The most bytes that an event's size and type take together.
pub(super) const MAX_EVENT_PREFIX: usize = 18;

/// Takes an integer of any width. Each byte gives 7 bits, low bits first, except that the ninth gives 8.
#[inline]
pub(super) fn integer(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..56).step_by(7) {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    Some(value | u64::from(*rest.split_off_first()?) << 56)
}

/// Takes the number of some items that follow. Each takes a byte at least, so the number is safe to loop over.
#[inline]
pub(super) fn count(rest: &mut &[u8]) -> Option<usize> {
    usize::try_from(integer(rest)?).ok().filter(|&count| count <= rest.len())
}

/// A string as it is stored.
#[derive(Clone, Copy, Debug)]
pub(super) enum StoredText<'a> {
    Null,
    /// A key into the pool of strings.
    Key(u64),
    /// Java's kind of UTF-8, which has 3 bytes for each half of a surrogate pair, and 2 for NUL.
    Utf8(&'a [u8]),
    /// An integer for each unit.
    Utf16(&'a [u8]),
    Latin1(&'a [u8]),
}

impl<'a> StoredText<'a> {
    #[inline]
    pub fn take(rest: &mut &'a [u8]) -> Option<Self> {
        let counted_bytes = |rest: &mut &'a [u8]| count(rest).and_then(|len| rest.split_off(..len));
        Some(match *rest.split_off_first()? {
            0 => Self::Null,
            1 => Self::Utf8(b""),
            2 => Self::Key(integer(rest)?),
            3 => Self::Utf8(counted_bytes(rest)?),
            4 => {
                let units = count(rest)?;
                let start = *rest;
                for _ in 0..units {
                    integer(rest)?;
                }
                Self::Utf16(&start[..start.len() - rest.len()])
            }
            5 => Self::Latin1(counted_bytes(rest)?),
            _ => return None,
        })
    }

    /// The text in standard UTF-8, unless it is null or stored elsewhere.
    pub fn decode(self) -> Option<Cow<'a, [u8]>> {
        Some(match self {
            Self::Null | Self::Key(_) => return None,
            Self::Utf8(bytes) => standard_utf8(bytes),
            Self::Utf16(bytes) | Self::Latin1(bytes) if bytes.is_ascii() => bytes.into(),
            Self::Utf16(mut bytes) => {
                let units = Vec::from_iter(std::iter::from_fn(|| Some(integer(&mut bytes)? as u16)));
                String::from_utf16_lossy(&units).into_bytes().into()
            }
            Self::Latin1(bytes) => {
                String::from_iter(bytes.iter().map(|&byte| char::from(byte))).into_bytes().into()
            }
        })
    }
}

fn standard_utf8(mut rest: &[u8]) -> Cow<'_, [u8]> {
    if str::from_utf8(rest).is_ok() {
        return rest.into();
    }
    let unit = |high: u8, low: u8| 0xd000 | u16::from(high & 0x3f) << 6 | u16::from(low & 0x3f);
    let mut text = Vec::with_capacity(rest.len());
    loop {
        rest = match *rest {
            [0xed, a @ 0xa0..=0xaf, b, 0xed, c @ 0xb0..=0xbf, d, ref after @ ..] => {
                text.extend(String::from_utf16_lossy(&[unit(a, b), unit(c, d)]).into_bytes());
                after
            }
            [0xc0, 0x80, ref after @ ..] => {
                text.push(0);
                after
            }
            [byte, ref after @ ..] => {
                text.push(byte);
                after
            }
            [] => return text.into(),
        };
    }
}

/// One event of a chunk.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record<'a> {
    pub type_id: u64,
    /// All of it, with its size and type.
    pub bytes: &'a [u8],
    pub fields: &'a [u8],
}

impl<'a> Record<'a> {
    pub const METADATA: u64 = 0;
    pub const CHECKPOINT: u64 = 1;

    /// Takes the next event, if it is whole.
    #[inline]
    pub fn take(rest: &mut &'a [u8]) -> Option<Self> {
        let mut after = *rest;
        let size = usize::try_from(integer(&mut after)?).ok()?;
        let type_id = integer(&mut after)?;
        let fields = rest.get(rest.len() - after.len()..size)?;
        Some(Self { type_id, bytes: rest.split_off(..size)?, fields })
    }

    pub fn all(mut rest: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || Self::take(&mut rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ninth_byte_of_an_integer_gives_eight_bits() {
        let cases: [(&[u8], _); 4] = [
            (&[0x85, 0x80, 0x80, 0], Some(5)),
            (&[0xac, 0x02], Some(300)),
            (&[0xff; 9], Some(u64::MAX)),
            (&[0xff; 8], None),
        ];
        for (mut bytes, expected) in cases {
            assert_eq!(integer(&mut bytes), expected);
        }
    }

    #[test]
    fn every_encoding_of_a_string_gives_standard_utf8() {
        let cases: [(&[u8], _); 5] = [
            (b"\x03\x09a\xed\xa0\xbd\xed\xb8\x80\xc0\x80", Some("a\u{1f600}\0")),
            (b"\x04\x03a\xbd\xb0\x03\x80\xbc\x03", Some("a\u{1f600}")),
            (b"\x05\x02a\xdf", Some("aß")),
            (b"\x01", Some("")),
            (b"\x00", None),
        ];
        for (mut bytes, expected) in cases {
            assert_eq!(
                StoredText::take(&mut bytes).unwrap().decode().as_deref(),
                expected.map(str::as_bytes)
            );
            assert!(bytes.is_empty());
        }
    }
}
