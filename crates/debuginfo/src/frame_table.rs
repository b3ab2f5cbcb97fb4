//! The frames of some addresses of one binary, in a flat form that is searched where it lies.
//!
//! A table is a header, the look-ups in order, their frames, and the text. The first three are records of
//! little-endian 32-bit words.

use std::array;

use bytes::Bytes;
use foldhash::HashMap;

use crate::binary::{Detail, NameSource, SourceFrame};
use crate::elf::LinkAddr;

/// The name source, and the numbers of units, look-ups and frames.
type Header = [u32; 4];
/// The address in two halves, the detail, the unit, and the start and the end of the frames.
type LookupRecord = [u32; 6];
/// The start and the end of the name and of the file, the line, and whether it is inlined.
type FrameRecord = [u32; 6];

/// In place of a unit, or of a file's start.
const NONE: u32 = u32::MAX;
/// A table of this size takes no more. By then it has what most traces hit.
const MAX_BYTES: usize = 32 << 20;
const NAME_SOURCES: [NameSource; 5] = [
    NameSource::Dwarf,
    NameSource::GoTable,
    NameSource::Symbols,
    NameSource::ExportedSymbols,
    NameSource::Nothing,
];

/// What was asked of a binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lookup([u32; 3]);

impl Lookup {
    pub fn new(LinkAddr(address): LinkAddr, detail: Detail) -> Self {
        Self([
            (address >> 32) as u32,
            address as u32,
            u32::from(detail.inlines) | u32::from(detail.lines) << 1,
        ])
    }

    fn of([high, low, detail, ..]: LookupRecord) -> Self {
        Self([high, low, detail])
    }
}

/// What a look-up gave.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Found<'a> {
    pub frames: Vec<SourceFrame<'a>>,
    /// The position of the DWARF unit that had to be indexed.
    pub unit: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct FrameTable {
    pub name_source: NameSource,
    /// The number of the binary's DWARF units.
    pub units: u32,
    lookups: Bytes,
    frames: Bytes,
    text: Bytes,
}

impl FrameTable {
    pub fn parse(mut bytes: Bytes) -> Option<Self> {
        let mut take = |count: u32, size: usize| {
            let len = (count as usize).checked_mul(size).filter(|&len| len <= bytes.len())?;
            Some(bytes.split_to(len))
        };
        let [name_source, units, lookups, frames]: Header = words(&take(1, size_of::<Header>())?);
        Some(Self {
            name_source: *NAME_SOURCES.get(name_source as usize)?,
            units,
            lookups: take(lookups, size_of::<LookupRecord>())?,
            frames: take(frames, size_of::<FrameRecord>())?,
            text: bytes,
        })
    }

    fn lookups(&self) -> &[[u8; size_of::<LookupRecord>()]] {
        self.lookups.as_chunks().0
    }

    pub fn get(&self, lookup: Lookup) -> Option<Found<'_>> {
        let lookups = self.lookups();
        let index = lookups.binary_search_by_key(&lookup, |record| Lookup::of(words(record))).ok()?;
        self.found(words(&lookups[index]))
    }

    fn found(&self, [.., unit, start, end]: LookupRecord) -> Option<Found<'_>> {
        let text = |start: u32, end: u32| self.text.get(start as usize..end as usize);
        let records =
            self.frames.as_chunks::<{ size_of::<FrameRecord>() }>().0.get(start as usize..end as usize)?;
        let mut frames = Vec::with_capacity(records.len());
        for record in records {
            let [name_start, name_end, file_start, file_end, line, inlined]: FrameRecord = words(record);
            let file = if file_start == NONE { None } else { Some(text(file_start, file_end)?.to_vec()) };
            frames.push(SourceFrame { name: text(name_start, name_end)?, file, line, inlined: inlined != 0 });
        }
        Some(Found { frames, unit: Some(unit).filter(|&unit| unit != NONE) })
    }
}

#[derive(Debug, Default)]
pub struct FrameTableBuilder {
    lookups: HashMap<Lookup, [u32; 3]>,
    frames: Vec<u8>,
    text: Vec<u8>,
    /// Each name is kept once, so that callers can tell equal names by their address, as they can in DWARF.
    starts: HashMap<Box<[u8]>, u32>,
}

impl FrameTableBuilder {
    pub fn is_empty(&self) -> bool {
        self.lookups.is_empty()
    }

    pub fn len_in_bytes(&self) -> usize {
        self.lookups.len() * size_of::<LookupRecord>() + self.frames.len() + self.text.len()
    }

    pub fn add(&mut self, lookup: Lookup, found: &Found<'_>) {
        let most_bytes = |frame: &SourceFrame<'_>| {
            size_of::<FrameRecord>() + frame.name.len() + frame.file.as_ref().map_or(0, Vec::len)
        };
        let most_bytes = self.len_in_bytes() + found.frames.iter().map(most_bytes).sum::<usize>();
        if most_bytes > MAX_BYTES || self.lookups.contains_key(&lookup) {
            return;
        }
        let start = self.frame_count();
        for frame in &found.frames {
            let [name_start, name_end] = self.add_text(frame.name);
            let [file_start, file_end] = frame.file.as_ref().map_or([NONE; 2], |file| self.add_text(file));
            let record: FrameRecord =
                [name_start, name_end, file_start, file_end, frame.line, frame.inlined.into()];
            self.frames.extend_from_slice(record.map(u32::to_le_bytes).as_flattened());
        }
        self.lookups.insert(lookup, [found.unit.unwrap_or(NONE), start, self.frame_count()]);
    }

    /// Adds as much of an earlier table as there is room for.
    pub fn add_table(&mut self, table: &FrameTable) {
        for record in table.lookups().iter().map(|record| words(record)) {
            if let Some(found) = table.found(record) {
                self.add(Lookup::of(record), &found);
            }
        }
    }

    fn frame_count(&self) -> u32 {
        (self.frames.len() / size_of::<FrameRecord>()) as u32
    }

    fn add_text(&mut self, text: &[u8]) -> [u32; 2] {
        let start = self.starts.get(text).copied().unwrap_or_else(|| {
            let start = self.text.len() as u32;
            self.text.extend_from_slice(text);
            self.starts.insert(text.into(), start);
            start
        });
        [start, start + text.len() as u32]
    }

    /// The parts of the table, in order.
    pub fn finish(self, name_source: NameSource, units: u32) -> Vec<Bytes> {
        let name_source =
            NAME_SOURCES.iter().position(|&known| known == name_source).map_or(NONE, |at| at as u32);
        let header: Header = [name_source, units, self.lookups.len() as u32, self.frame_count()];
        let mut lookups =
            Vec::from_iter(self.lookups.into_iter().map(|(Lookup(asked), found)| [asked, found]));
        lookups.sort_unstable();
        let start = header.iter().chain(lookups.as_flattened().as_flattened());
        let start = Vec::from_iter(start.flat_map(|word| word.to_le_bytes()));
        vec![start.into(), self.frames.into(), self.text.into()]
    }
}

/// `record` has exactly `N` words.
fn words<const N: usize>(record: &[u8]) -> [u32; N] {
    let words = record.as_chunks().0;
    array::from_fn(|index| u32::from_le_bytes(words[index]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const DETAIL: Detail = Detail { inlines: true, lines: true, indexed: true };

    fn table_of(builder: FrameTableBuilder) -> FrameTable {
        FrameTable::parse(builder.finish(NameSource::Symbols, 7).concat().into()).unwrap()
    }

    fn found(name: &[u8]) -> Found<'_> {
        let inner = SourceFrame { name: b"inner", file: Some(Vec::new()), line: 3, inlined: true };
        Found { frames: vec![inner, SourceFrame { name, ..SourceFrame::default() }], unit: Some(2) }
    }

    #[test]
    fn a_table_grows_by_what_later_runs_find() {
        let [low, high, unnamed] = [u32::MAX.into(), 1 << 32, 5].map(|at| Lookup::new(LinkAddr(at), DETAIL));
        let (mut first, mut second) = (FrameTableBuilder::default(), FrameTableBuilder::default());
        first.add(high, &found(b"high"));
        first.add(unnamed, &Found::default());
        second.add(low, &found(b"low"));
        second.add_table(&table_of(first));
        let table = table_of(second);
        assert_eq!((table.name_source, table.units), (NameSource::Symbols, 7));
        let expected = [found(b"low"), found(b"high"), Found::default()].map(Some);
        assert_eq!([low, high, unnamed].map(|lookup| table.get(lookup)), expected);
        assert_eq!(table.get(Lookup::new(LinkAddr(5), Detail { lines: false, ..DETAIL })), None);
    }

    #[test]
    fn a_full_table_takes_no_more() {
        let (mut builder, lookup) = (FrameTableBuilder::default(), Lookup::new(LinkAddr(1), DETAIL));
        builder.add(lookup, &found(&vec![b'x'; MAX_BYTES]));
        assert_eq!(table_of(builder).get(lookup), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_table_gives_only_text_that_it_holds(at: prop::sample::Index, byte: u8) {
            let (mut builder, lookup) = (FrameTableBuilder::default(), Lookup::new(LinkAddr(1), DETAIL));
            builder.add(lookup, &found(b"outer"));
            let mut bytes = builder.finish(NameSource::Dwarf, 1).concat();
            *at.get_mut(&mut bytes) = byte;
            let table = FrameTable::parse(bytes.clone().into());
            for frame in table.iter().filter_map(|table| table.get(lookup)).flat_map(|found| found.frames) {
                prop_assert!(memchr::memmem::find(&bytes, frame.name).is_some());
            }
        }
    }
}
