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

/// Appends `count` numbers of `width` bits, which are runs of one number and groups of eight packed ones.
#[inline]
pub fn read_runs<T: Copy>(
    mut rest: &[u8],
    width: usize,
    count: usize,
    numbers: &mut Vec<T>,
    narrow: impl Fn(u32) -> T,
) -> Option<()> {
    let mask = (width <= 32).then(|| (1u64 << width) - 1)?;
    let end = numbers.len() + count;
    numbers.reserve(count);
    while numbers.len() < end {
        let header = varint(&mut rest)?;
        let (len, wanted) = (usize::try_from(header >> 1).ok()?, end - numbers.len());
        if header & 1 == 0 {
            let bytes = rest.split_off(..width.div_ceil(8))?;
            let number = bytes.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
            numbers.resize(numbers.len() + len.min(wanted), narrow(number));
            continue;
        }
        // The last group may end with its last number.
        let packed = len.saturating_mul(8).min(wanted);
        if (packed * width).div_ceil(8) > rest.len() {
            return None;
        }
        let number_at = |bit: usize| narrow((word_at(&rest[bit / 8..]) >> (bit % 8) & mask) as u32);
        numbers.extend((0..packed).map(|index| number_at(index * width)));
        rest = &rest[len.saturating_mul(width).min(rest.len())..];
    }
    Some(())
}

/// The first eight bytes, with zeros for those that are missing.
#[inline]
fn word_at(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The packed numbers are the example in Parquet's `Encodings.md`.
    #[test]
    fn runs_and_packed_groups_give_their_numbers() {
        let read = |bytes: &[u8], width, count| {
            let mut numbers = Vec::new();
            read_runs(bytes, width, count, &mut numbers, |number| number).map(|()| numbers)
        };
        let bytes = [0b11, 0b1000_1000, 0b1100_0110, 0b1111_1010, 3 << 1, 5];
        assert_eq!(read(&bytes, 3, 11), Some(vec![0, 1, 2, 3, 4, 5, 6, 7, 5, 5, 5]));
        assert_eq!(read(&bytes, 3, 12), None);
        assert_eq!(read(&bytes[..3], 3, 5), Some(vec![0, 1, 2, 3, 4]));
        assert_eq!(read(&bytes[..3], 3, 6), None);
        assert_eq!(read(&[0b11], 0, 2), Some(vec![0, 0]));
        assert_eq!(read(&[0b11, 1, 0, 0, 0x80], 32, 1), Some(vec![0x8000_0001]));
    }
}
