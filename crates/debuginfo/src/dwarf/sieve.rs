//! Tells, without reading its entries, whether a unit can hold a function of some name.
//!
//! LLVM's `.debug_names` says so directly. Otherwise, a unit that names its functions itself has to
//! hold the name's bytes or its offset into `.debug_str`, which a vector search finds at the speed
//! of memory. `.gdb_index` is not used, since it need not list a unit's inlined functions.

use gimli::{DebugNames, NameIndex, Reader, Section};

use super::Slice;
use super::mentions::Mentions;
use super::unit::{Slot, Units};
use crate::query::spelling::stem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Absent,
    /// In C, no other function of the name can follow a real one.
    Single,
    Unknown,
}

pub(super) struct Sieve {
    /// For each unit that an index covers, whether it lists the name.
    indexed: Vec<Option<bool>>,
    mentions: Mentions,
}

/// How a unit's entries get their names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Naming {
    Directly,
    /// Through the unit's part of `.debug_str_offsets`.
    ByIndex,
    /// From other units or files, as with LTO, dwz and split DWARF.
    Elsewhere,
}

impl Sieve {
    pub fn new(units: &Units<'_>, leaf: &[u8]) -> Self {
        let mut indexed = vec![None; units.slots.len()];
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
        Self { indexed, mentions: Mentions::new(leaf, *units.dwarf.debug_str.reader()) }
    }

    pub fn verdict<'a>(&self, units: &Units<'a>, position: usize) -> Verdict {
        let slot = &units.slots[position];
        let count = |bytes: &[u8]| self.mentions.count(bytes);
        let in_entries = || Some(count(slot.header.range_from(slot.header.root_offset()..).ok()?.slice()));
        if self.indexed[position] == Some(false) {
            return Verdict::Absent;
        }
        match naming(units, slot) {
            // A second mention may be a nested function, or an `extern inline` one.
            Some(Naming::Directly) => match in_entries() {
                Some(0) => Verdict::Absent,
                Some(1) => Verdict::Single,
                _ => Verdict::Unknown,
            },
            Some(Naming::ByIndex)
                if string_offsets(units, slot).map(count) == Some(0) && in_entries() == Some(0) =>
            {
                Verdict::Absent
            }
            // Only GCC has those.
            Some(Naming::ByIndex) if units.view(slot).is_some_and(|view| !view.root.is_by_gcc) => {
                Verdict::Single
            }
            _ => Verdict::Unknown,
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

/// Reads the unit's abbreviations without keeping them, which is far quicker than opening it.
fn naming(units: &Units<'_>, slot: &Slot<'_>) -> Option<Naming> {
    let mut rest = *units.dwarf.debug_abbrev.reader();
    rest.skip(slot.header.debug_abbrev_offset().0).ok()?;
    let mut naming = Naming::Directly;
    while rest.read_uleb128().ok()? != 0 {
        let tag = gimli::DwTag(rest.read_uleb128_u16().ok()?);
        let is_function = matches!(tag, gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine);
        rest.skip(1).ok()?;
        loop {
            let name = gimli::DwAt(rest.read_uleb128_u16().ok()?);
            let form = gimli::DwForm(rest.read_uleb128_u16().ok()?);
            if form == gimli::DW_FORM_implicit_const {
                rest.skip_leb128().ok()?;
            }
            match name {
                gimli::DW_AT_null => break,
                gimli::DW_AT_dwo_name | gimli::DW_AT_GNU_dwo_name => return Some(Naming::Elsewhere),
                gimli::DW_AT_name
                | gimli::DW_AT_linkage_name
                | gimli::DW_AT_MIPS_linkage_name
                | gimli::DW_AT_abstract_origin
                | gimli::DW_AT_specification
                    if is_function =>
                {
                    naming = naming.max(naming_by(form));
                }
                _ => {}
            }
        }
    }
    Some(naming)
}

fn naming_by(form: gimli::DwForm) -> Naming {
    match form {
        gimli::DW_FORM_string | gimli::DW_FORM_strp | gimli::DW_FORM_ref_udata => Naming::Directly,
        gimli::DW_FORM_ref1 | gimli::DW_FORM_ref2 | gimli::DW_FORM_ref4 | gimli::DW_FORM_ref8 => {
            Naming::Directly
        }
        gimli::DW_FORM_strx | gimli::DW_FORM_strx1 | gimli::DW_FORM_strx2 => Naming::ByIndex,
        gimli::DW_FORM_strx3 | gimli::DW_FORM_strx4 => Naming::ByIndex,
        _ => Naming::Elsewhere,
    }
}

/// The unit's table of string offsets. Its length, a version and padding lie just before it.
fn string_offsets<'a>(units: &Units<'a>, slot: &Slot<'a>) -> Option<&'a [u8]> {
    let base = units.view(slot)?.root.unit.str_offsets_base.0;
    let mut rest = *units.dwarf.debug_str_offsets.reader();
    rest.skip(base.checked_sub(usize::from(slot.header.format().initial_length_size()) + 4)?).ok()?;
    let (len, _) = rest.read_initial_length().ok()?;
    rest.slice().get(..len)
}
