//! The units of one file, each opened at its first use.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{Attribute, AttributeValue, DebugLineOffset, Dwarf, Unit, UnitHeader, UnitType};

use super::Slice;
use super::functions::Functions;
use super::lines::{FileTable, Lines};
use super::split::SplitUnit;
use crate::elf::Elf;

pub(super) struct Units<'a> {
    pub dwarf: Dwarf<Slice<'a>>,
    /// Tells which addresses are code, and holds the line tables.
    pub elf: &'a Elf,
    /// By offset.
    pub slots: Vec<Slot<'a>>,
    /// The units that dwz moved to another file.
    pub supplement: Option<Box<Units<'a>>>,
}

/// A unit, and what has been worked out about it.
pub(super) struct Slot<'a> {
    pub header: UnitHeader<Slice<'a>>,
    pub root: OnceLock<Option<Box<Root<'a>>>>,
    pub functions: OnceLock<Functions>,
    pub files: OnceLock<Option<Box<FileTable<'a>>>>,
    pub lines: OnceLock<Option<Lines>>,
    pub split: OnceLock<Option<SplitUnit>>,
}

/// What a unit's first entry says.
pub(super) struct Root<'a> {
    /// Without its line program, which would mean loading `.debug_line`.
    pub unit: Unit<Slice<'a>>,
    pub line_offset: Option<DebugLineOffset>,
    pub extent: Extent<'a>,
    pub mangles: bool,
    pub is_skeleton: bool,
}

/// An open unit among its neighbours.
#[derive(Clone, Copy)]
pub(super) struct View<'s, 'a> {
    pub units: &'s Units<'a>,
    pub slot: &'s Slot<'a>,
    pub root: &'s Root<'a>,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: Dwarf<Slice<'a>>, elf: &'a Elf, supplement: Option<Box<Self>>) -> Self {
        let slot = |header| {
            let (root, functions, files, lines, split) = Default::default();
            Slot { header, root, functions, files, lines, split }
        };
        let is_types = |header: &UnitHeader<_>| {
            matches!(header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. })
        };
        let slots =
            dwarf.units().map_while(Result::ok).filter(|header| !is_types(header)).map(slot).collect();
        Self { dwarf, elf, slots, supplement }
    }

    /// The last unit that starts at or before an offset into `.debug_info`.
    pub fn position_of(&self, offset: usize) -> Option<usize> {
        self.slots.partition_point(|slot| slot.header.offset().0 <= offset).checked_sub(1)
    }

    pub fn view<'s>(&'s self, slot: &'s Slot<'a>) -> Option<View<'s, 'a>> {
        let root = slot.root.get_or_init(|| Root::read(&self.dwarf, slot.header).ok().map(Box::new));
        Some(View { units: self, slot, root: root.as_ref()? })
    }
}

impl Slot<'_> {
    pub fn is_indexed(&self) -> bool {
        self.functions.get().is_some() || self.split.get().is_some_and(Option::is_some)
    }
}

impl<'a> Root<'a> {
    pub fn read(dwarf: &Dwarf<Slice<'a>>, header: UnitHeader<Slice<'a>>) -> gimli::Result<Self> {
        let (encoding, file_type) = (header.encoding(), dwarf.file_type);
        let abbreviations = dwarf.abbreviations(&header)?;
        let entry = header.entry(&abbreviations, header.root_offset())?;
        let mut unit = Unit {
            header,
            abbreviations,
            name: None,
            comp_dir: None,
            low_pc: 0,
            str_offsets_base: gimli::DebugStrOffsetsBase::default_for_encoding_and_file(encoding, file_type),
            addr_base: gimli::DebugAddrBase(0),
            loclists_base: gimli::DebugLocListsBase::default_for_encoding_and_file(encoding, file_type),
            rnglists_base: gimli::DebugRngListsBase::default_for_encoding_and_file(encoding, file_type),
            line_program: None,
            dwo_id: match header.type_() {
                UnitType::Skeleton(id) | UnitType::SplitCompilation(id) => Some(id),
                _ => None,
            },
        };
        let (mut line_offset, mut extent, mut language) = (None, Extent::default(), None);
        for attribute in entry.attrs() {
            extent.note(attribute);
            match attribute.value() {
                AttributeValue::DebugStrOffsetsBase(base) => unit.str_offsets_base = base,
                AttributeValue::DebugAddrBase(base) => unit.addr_base = base,
                AttributeValue::DebugRngListsBase(base) => unit.rnglists_base = base,
                AttributeValue::DwoId(id) => unit.dwo_id = Some(id),
                AttributeValue::DebugLineRef(offset) => line_offset = Some(offset),
                AttributeValue::Language(found) => language = Some(found),
                _ => {}
            }
        }
        let text = |name| dwarf.attr_string(&unit, entry.attr_value(name)?).ok();
        (unit.name, unit.comp_dir) = (text(gimli::DW_AT_name), text(gimli::DW_AT_comp_dir));
        unit.low_pc = extent.low.and_then(|low| dwarf.attr_address(&unit, low).ok()?).unwrap_or(0);
        let is_skeleton = entry.has_attr(gimli::DW_AT_dwo_name) || entry.has_attr(gimli::DW_AT_GNU_dwo_name);
        let plain =
            [gimli::DW_LANG_C, gimli::DW_LANG_C89, gimli::DW_LANG_C99, gimli::DW_LANG_C11, gimli::DW_LANG_Go];
        let mangles = language.is_none_or(|language| !plain.contains(&language));
        Ok(Self { unit, line_offset, extent, mangles, is_skeleton })
    }
}

/// The attributes that say which code an entry covers.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent<'a> {
    low: Option<AttributeValue<Slice<'a>>>,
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
