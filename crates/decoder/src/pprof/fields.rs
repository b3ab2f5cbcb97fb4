//! The outermost fields of a profile, found without decoding them.

use std::ops::Range;

use prost::encoding::decode_varint;

const SAMPLE_FIELD: u64 = 2;

/// The fields of a profile, as far as they are whole.
pub(super) struct Fields<'a> {
    bytes: &'a [u8],
    pub at: usize,
    /// Whether they end in a sound one that is cut.
    pub is_cut: bool,
}

pub(super) struct Field<'a> {
    /// With its key.
    pub place: Range<usize>,
    /// The content, if it is a sample.
    pub sample: Option<&'a [u8]>,
}

impl<'a> Fields<'a> {
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at, is_cut: false }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        let mut rest = &self.bytes[self.at..];
        let key = decode_varint(&mut rest).ok()?;
        let content = match (key >> 3, key & 7) {
            (7..=10 | 12..=31, 0) => decode_varint(&mut rest).ok().map(|_| &[][..]),
            (1..=6 | 11 | 13 | 16..=31, 2) => {
                decode_varint(&mut rest).ok().and_then(|size| rest.split_off(..size.try_into().ok()?))
            }
            _ => return None,
        };
        self.is_cut = content.is_none();
        let sample = Some(content?).filter(|_| key >> 3 == SAMPLE_FIELD);
        let start = std::mem::replace(&mut self.at, self.bytes.len() - rest.len());
        Some(Field { place: start..self.at, sample })
    }
}
