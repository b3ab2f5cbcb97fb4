//! The addresses of a unit, a function or an inline instance.

use std::ops::Range;

use gimli::{Attribute, AttributeValue, RawRngListEntry};

use super::Slice;
use super::unit::UnitRef;

/// The attributes that say which code an entry covers.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent<'a> {
    pub low: Option<AttributeValue<Slice<'a>>>,
    high: Option<AttributeValue<Slice<'a>>>,
    list: Option<AttributeValue<Slice<'a>>>,
}

impl<'a> Extent<'a> {
    #[inline]
    pub fn note(&mut self, attribute: &Attribute<Slice<'a>>) {
        match attribute.name() {
            gimli::DW_AT_low_pc => self.low = Some(attribute.value()),
            gimli::DW_AT_high_pc => self.high = Some(attribute.value()),
            gimli::DW_AT_ranges => self.list = Some(attribute.value()),
            _ => {}
        }
    }

    /// Where the code is entered, unless the linker discarded it. `stated` is a `DW_AT_entry_pc`.
    pub fn entry(&self, unit_ref: UnitRef<'_, 'a>, stated: Option<AttributeValue<Slice<'a>>>) -> Option<u64> {
        let address = |value| unit_ref.units.dwarf.attr_address(&unit_ref.root.unit, value).ok()?;
        let base = || self.low.map_or_else(|| self.first_listed(unit_ref), address);
        let entry = match stated {
            Some(stated) => address(stated).or_else(|| base()?.checked_add(stated.udata_value()?)),
            None => base(),
        };
        entry.filter(|&entry| unit_ref.units.elf.is_code(entry))
    }

    /// The start of the first listed range, even an empty one. The lowest range may be a cold part.
    fn first_listed(&self, unit_ref: UnitRef<'_, 'a>) -> Option<u64> {
        let mut ranges = unit_ref.units.dwarf.attr_ranges(&unit_ref.root.unit, self.list?).ok()??;
        loop {
            let mut raw = ranges.next_raw().ok()??;
            // gimli drops an empty range.
            match &mut raw {
                RawRngListEntry::AddressOrOffsetPair { begin, end }
                | RawRngListEntry::OffsetPair { begin, end }
                | RawRngListEntry::StartEnd { begin, end } => *end = begin.saturating_add(1),
                RawRngListEntry::StartLength { length, .. }
                | RawRngListEntry::StartxLength { length, .. } => *length = 1,
                _ => {}
            }
            if let Some(range) = ranges.convert_raw(raw).ok()? {
                return Some(range.begin);
            }
        }
    }

    /// Visits the ranges in their listed order, without those of code that the linker discarded.
    pub fn ranges(&self, unit_ref: UnitRef<'_, 'a>, mut visit: impl FnMut(Range<u64>)) -> Option<()> {
        let dwarf = &unit_ref.units.dwarf;
        let unit = &unit_ref.root.unit;
        let mut visit = |range: Range<u64>| {
            if unit_ref.units.elf.is_code(range.start) {
                visit(range);
            }
        };
        if let Some(list) = self.list {
            let mut ranges = dwarf.attr_ranges(unit, list).ok()??;
            while let Some(range) = ranges.next().ok()? {
                visit(range.begin..range.end);
            }
            return Some(());
        }
        let start = dwarf.attr_address(unit, self.low?).ok()??;
        let end = match self.high? {
            AttributeValue::Udata(len) => start.checked_add(len)?,
            high => dwarf.attr_address(unit, high).ok()??,
        };
        visit(start..end);
        Some(())
    }
}
