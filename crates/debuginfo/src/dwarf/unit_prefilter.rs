//! Tells, without reading its entries, whether a unit can hold a function of some name.
//!
//! LLVM's `.debug_names` says so directly. Otherwise, a unit that names its functions itself has to
//! hold the name's bytes or its offset into `.debug_str`, which a vector search finds at the speed
//! of memory. `.gdb_index` is not used, since a linker may write one that lacks names.

use gimli::{DebugNames, NameIndex, Reader, Section};

use super::Slice;
use super::abbrev_scan::{AbbrevScan, NameStorage};
use super::name_refs::NameRefs;
use super::unit::{LazyUnit, Units};
use crate::query::spelling::stem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NamePresence {
    Absent,
    /// In C, no other function of the name can follow a real one.
    Single,
    Unknown,
}

pub(super) struct UnitPrefilter {
    /// For each unit that an index covers, whether it lists the name.
    indexed: Vec<Option<bool>>,
    name_refs: NameRefs,
}

impl UnitPrefilter {
    pub fn new(units: &Units<'_>, leaf: &[u8]) -> Self {
        let mut indexed = vec![None; units.list.len()];
        let names = DebugNames::new(units.elf.data(".debug_names"), units.elf.endian);
        for header in names.headers().map_while(Result::ok) {
            // Other writers do not promise to list inline instances.
            let is_complete = header.augmentation_string().is_some_and(|writer| writer.starts_with(b"LLVM"));
            let index = Some(header).filter(|_| is_complete).and_then(|header| header.index().ok());
            for (offset, has_name) in
                index.and_then(|index| look_up(&index, units, leaf).ok()).unwrap_or_default()
            {
                if let Some(position) = units.position_of(offset) {
                    indexed[position] = Some(has_name || indexed[position] == Some(true));
                }
            }
        }
        Self { indexed, name_refs: NameRefs::new(leaf, *units.dwarf.debug_str.reader()) }
    }

    pub fn presence<'a>(&self, units: &Units<'a>, position: usize) -> NamePresence {
        match self.indexed[position] {
            Some(false) => NamePresence::Absent,
            _ => self.by_name_refs(units, &units.list[position]).unwrap_or(NamePresence::Unknown),
        }
    }

    fn by_name_refs<'a>(&self, units: &Units<'a>, lazy_unit: &LazyUnit<'a>) -> Option<NamePresence> {
        let abbrev_scan = AbbrevScan::of(units, lazy_unit)
            .filter(|abbrev_scan| abbrev_scan.storage != NameStorage::Elsewhere)?;
        // The search is for four bytes, which need not be the first of a longer offset.
        if lazy_unit.header.format() != gimli::Format::Dwarf32 {
            return None;
        }
        let entries = lazy_unit.header.range_from(lazy_unit.header.root_offset()..).ok()?.slice();
        let in_entries = self.name_refs.count(entries, |at| abbrev_scan.may_name_function(&entries[..at]));
        let is_indexed = abbrev_scan.storage == NameStorage::ByIndex
            && self.name_refs.count(string_offsets(units, lazy_unit)?, |_| true) > 0;
        // A second function of the name may be a nested or an `extern inline` one, which only GCC has.
        match (in_entries, is_indexed) {
            (0, false) => Some(NamePresence::Absent),
            (1, false) => Some(NamePresence::Single),
            (_, true) if !units.open(lazy_unit)?.root.is_by_gcc => Some(NamePresence::Single),
            _ => None,
        }
    }
}

/// The offsets of the index's units, and again those of the units that have the name.
fn look_up(
    index: &NameIndex<Slice<'_>>,
    units: &Units<'_>,
    leaf: &[u8],
) -> gimli::Result<Vec<(usize, bool)>> {
    let covered = (0..index.compile_unit_count()).map(|unit| Ok((index.compile_unit(unit)?.0, false)));
    let mut found = covered.collect::<gimli::Result<Vec<_>>>()?;
    let strings = units.dwarf.debug_str.reader().slice();
    // The hash table would miss `name<int>`.
    for name in index.names() {
        let is_close =
            strings.get(index.name_string_offset(name)?.0..).is_some_and(|text| text.starts_with(leaf));
        if !is_close || stem(index.name_string(name, &units.dwarf.debug_str)?.slice()) != leaf {
            continue;
        }
        let mut entries = index.name_entries(name)?;
        while let Some(entry) = entries.next()? {
            let unit = entry.compile_unit(index)?.or(index.default_compile_unit()?);
            found.extend(unit.map(|offset| (offset.0, true)));
        }
    }
    Ok(found)
}

/// The unit's table of string offsets. Its length, a version and padding lie just before it.
fn string_offsets<'a>(units: &Units<'a>, lazy_unit: &LazyUnit<'a>) -> Option<&'a [u8]> {
    let base = units.open(lazy_unit)?.root.unit.str_offsets_base.0;
    let mut rest = *units.dwarf.debug_str_offsets.reader();
    rest.skip(base.checked_sub(usize::from(lazy_unit.header.format().initial_length_size()) + 4)?).ok()?;
    let (len, _) = rest.read_initial_length().ok()?;
    rest.slice().get(..len)
}
