//! The addresses of a unit, a function or an inline instance.

use std::ops::Range;

use gimli::{Attribute, AttributeValue, RawRngListEntry};

use super::Slice;
use super::unit::View;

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
    pub fn entry(&self, view: View<'_, 'a>, stated: Option<AttributeValue<Slice<'a>>>) -> Option<u64> {
        let address = |value| view.units.dwarf.attr_address(&view.root.unit, value).ok()?;
        let base = || self.low.map_or_else(|| self.first_listed(view), address);
        let entry = match stated {
            Some(stated) => address(stated).or_else(|| base()?.checked_add(stated.udata_value()?)),
            None => base(),
        };
        entry.filter(|&entry| view.units.elf.is_code(entry))
    }

    /// Not the lowest, which may be a cold part; and it counts even if it is empty.
    fn first_listed(&self, view: View<'_, 'a>) -> Option<u64> {
        let mut ranges = view.units.dwarf.attr_ranges(&view.root.unit, self.list?).ok()??;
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
    pub fn ranges(&self, view: View<'_, 'a>, mut visit: impl FnMut(Range<u64>)) -> Option<()> {
        let (dwarf, unit) = (&view.units.dwarf, &view.root.unit);
        let mut visit = |range: Range<u64>| {
            if view.units.elf.is_code(range.start) {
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
