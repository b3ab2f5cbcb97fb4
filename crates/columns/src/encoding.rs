//! The encodings of levels and values. The library's own decoders panic on damaged pages.

use bytes::Bytes;
use parquet::basic::Type;

use crate::pages::varint;

/// A type of column.
pub trait Value: Sized {
    const TYPE: Type;

    /// Appends `count` values that lie one after another.
    fn read_plain(bytes: &Bytes, count: usize, values: &mut Vec<Self>) -> Option<()>;
}

impl Value for i64 {
    const TYPE: Type = Type::INT64;

    fn read_plain(bytes: &Bytes, count: usize, values: &mut Vec<Self>) -> Option<()> {
        values.extend(bytes.as_chunks().0.get(..count)?.iter().map(|&word| Self::from_le_bytes(word)));
        Some(())
    }
}

impl Value for bool {
    const TYPE: Type = Type::BOOLEAN;

    fn read_plain(bytes: &Bytes, count: usize, values: &mut Vec<Self>) -> Option<()> {
        let bytes = bytes.get(..count.div_ceil(8))?;
        values.extend((0..count).map(|index| bytes[index / 8] >> (index % 8) & 1 == 1));
        Some(())
    }
}

impl Value for Bytes {
    const TYPE: Type = Type::BYTE_ARRAY;

    fn read_plain(bytes: &Bytes, count: usize, values: &mut Vec<Self>) -> Option<()> {
        let mut rest = &bytes[..];
        for _ in 0..count {
            values.push(bytes.slice_ref(split_sized(&mut rest)?));
        }
        Some(())
    }
}

/// Takes off a length of four bytes, and as many bytes as that says.
pub fn split_sized<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
    rest.split_off(..len as usize)
}

/// Reads `count` numbers of `width` bits, which are runs of one number and groups of eight packed ones.
pub fn read_runs(mut rest: &[u8], width: usize, count: usize) -> Option<Vec<u32>> {
    let mask = (width <= 32).then(|| (1u64 << width) - 1)?;
    let mut numbers = Vec::with_capacity(count);
    while numbers.len() < count {
        let header = varint(&mut rest)?;
        let (len, wanted) = (usize::try_from(header >> 1).ok()?, count - numbers.len());
        if header & 1 == 0 {
            let bytes = rest.split_off(..width.div_ceil(8))?;
            let number = bytes.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
            numbers.resize(numbers.len() + len.min(wanted), number);
            continue;
        }
        // The last group may end with its last number.
        let mut bytes = rest.split_off(..len.saturating_mul(width).min(rest.len()))?.iter();
        let (mut bits, mut held) = (0u64, 0);
        for _ in 0..len.saturating_mul(8).min(wanted) {
            while held < width {
                (bits, held) = (bits | u64::from(*bytes.next()?) << held, held + 8);
            }
            numbers.push((bits & mask) as u32);
            (bits, held) = (bits >> width, held - width);
        }
    }
    Some(numbers)
}
