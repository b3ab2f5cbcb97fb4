//! Finds a name in undecoded DWARF, spelled out or as an offset into `.debug_str`.

use gimli::Endianity;
use memchr::memmem::Finder;

use super::Slice;

/// Up to so many offsets, a vector search for each beats one pass for all.
const MAX_SEPARATE: usize = 8;

pub(super) struct NameRefs {
    name: Finder<'static>,
    offsets: Offsets,
}

/// A linker may store a name as the tail of any longer one, so it can have many offsets.
enum Offsets {
    Few(Vec<Finder<'static>>),
    Many { sorted: Vec<[u8; 4]>, by_low_half: Box<[bool; 1 << 16]>, low_half: usize },
}

/// The start of each match. Unlike with `find_iter`, matches may overlap.
fn starts<'a>(needle: &'a Finder<'_>, bytes: &'a [u8]) -> impl Iterator<Item = usize> {
    std::iter::successors(needle.find(bytes), |&last| Some(last + 1 + needle.find(&bytes[last + 1..])?))
}

/// Where a name, or the stem of one with template arguments, lies in some bytes.
fn places<'a>(name: &'a Finder<'_>, bytes: &'a [u8]) -> impl Iterator<Item = usize> {
    starts(name, bytes)
        .filter(|start| matches!(bytes.get(start + name.needle().len()), Some(0 | b'<' | b'[' | b' ')))
}

fn half(word: &[u8; 4], start: usize) -> usize {
    u16::from_ne_bytes([word[start & 2], word[(start & 2) + 1]]).into()
}

impl NameRefs {
    /// Finds the offsets of `name`, which is not empty, in `.debug_str`.
    pub fn new(name: &[u8], strings: Slice<'_>) -> Self {
        let name = Finder::new(name).into_owned();
        let is_big = gimli::Reader::endian(&strings).is_big_endian();
        let encode = if is_big { u32::to_be_bytes } else { u32::to_le_bytes };
        let mut sorted: Vec<_> = places(&name, strings.slice()).map(|offset| encode(offset as u32)).collect();
        if sorted.len() <= MAX_SEPARATE {
            let finders = sorted.iter().map(|offset| Finder::new(offset).into_owned());
            return Self { name, offsets: Offsets::Few(finders.collect()) };
        }
        sorted.sort_unstable();
        let low_half = if is_big { 2 } else { 0 };
        let mut by_low_half = Box::new([false; 1 << 16]);
        for offset in &sorted {
            by_low_half[half(offset, low_half)] = true;
        }
        Self { name, offsets: Offsets::Many { sorted, by_low_half, low_half } }
    }

    /// Counts the references at chosen positions: 0, 1, or 2 for more. Other bytes may look like one,
    /// so the count can be too high, but never too low.
    pub fn count(&self, bytes: &[u8], is_chosen: impl Fn(usize) -> bool) -> usize {
        let is_chosen = |at: &usize| is_chosen(*at);
        let by_offset = match &self.offsets {
            Offsets::Few(finders) => {
                finders.iter().flat_map(|finder| starts(finder, bytes)).filter(is_chosen).take(2).count()
            }
            Offsets::Many { sorted, by_low_half, low_half } => {
                let likely =
                    bytes.array_windows().enumerate().filter(|(_, word)| by_low_half[half(word, *low_half)]);
                let found = likely.filter(|(_, word)| sorted.binary_search(word).is_ok());
                found.map(|(at, _)| at).filter(is_chosen).take(2).count()
            }
        };
        by_offset + places(&self.name, bytes).filter(is_chosen).take(2 - by_offset).count()
    }
}

#[cfg(test)]
mod tests {
    use gimli::RunTimeEndian;

    use super::*;

    #[test]
    fn a_name_is_found_as_the_tail_of_any_number_of_others() {
        for tails in [1, 50] {
            let strings = [b"?", &b"aaa\0aab\0".repeat(tails)[..]].concat();
            let last = strings.len() as u32 - 7;
            for (endian, offset) in
                [(RunTimeEndian::Little, last.to_le_bytes()), (RunTimeEndian::Big, last.to_be_bytes())]
            {
                let name_refs = NameRefs::new(b"aa", Slice::new(&strings, endian));
                assert_eq!(name_refs.count(b"..aab\0..", |_| true), 0);
                assert_eq!(name_refs.count(&[b"...", &offset[..]].concat(), |_| true), 1);
                assert_eq!(name_refs.count(&[&offset[..], b".aa<int>\0"].concat(), |_| true), 2);
            }
        }
    }
}
