//! The units of one file, each opened at its first use.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use gimli::{
    AttributeValue, DebugLineOffset, DwAt, DwForm, Dwarf, Reader, Section, Unit, UnitHeader, UnitType,
};

use super::Slice;
use super::extent::Extent;
use super::functions::FunctionIndex;
use super::lines::{FileTable, LineTable};
use super::scopes::ScopeTree;
use super::split::SplitUnit;
use crate::elf::Elf;

pub(super) struct Units<'a> {
    pub dwarf: Dwarf<Slice<'a>>,
    /// Tells which addresses are code, and holds the line tables.
    pub elf: &'a Elf,
    /// The units, sorted by offset.
    pub list: Vec<LazyUnit<'a>>,
    /// The units that dwz moved to another file.
    pub supplement: Option<Box<Units<'a>>>,
    /// The offset of a header that cannot be read, and hides the units after it.
    pub damage: Option<usize>,
}

/// A unit, and what has been worked out about it.
pub(super) struct LazyUnit<'a> {
    pub header: UnitHeader<Slice<'a>>,
    pub root: OnceLock<Option<Box<RootEntry<'a>>>>,
    pub functions: OnceLock<FunctionIndex>,
    pub files: OnceLock<Option<Box<FileTable<'a>>>>,
    pub lines: OnceLock<Option<LineTable>>,
    pub split: OnceLock<Option<SplitUnit>>,
    pub scopes: OnceLock<ScopeTree>,
    /// Whether a search has read the unit. A search keeps no index.
    pub is_walked: AtomicBool,
}

/// What a unit's first entry says.
pub(super) struct RootEntry<'a> {
    /// The unit without its line program, which would mean loading `.debug_line`.
    pub unit: Unit<Slice<'a>>,
    pub line_offset: Option<DebugLineOffset>,
    pub extent: Extent<'a>,
    pub mangles: bool,
    pub is_c: bool,
    pub is_by_gcc: bool,
    pub is_skeleton: bool,
}

/// An open unit, with the other units of its file.
#[derive(Clone, Copy)]
pub(super) struct UnitRef<'s, 'a> {
    pub units: &'s Units<'a>,
    pub lazy_unit: &'s LazyUnit<'a>,
    pub root: &'s RootEntry<'a>,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: Dwarf<Slice<'a>>, elf: &'a Elf, supplement: Option<Box<Self>>) -> Self {
        let mut list = Vec::new();
        let mut end = 0;
        for header in dwarf.units().map_while(Result::ok) {
            end += header.length_including_self();
            if !matches!(header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. }) {
                list.push(LazyUnit::new(header));
            }
        }
        let damage =
            dwarf.debug_info.reader().get(end..).is_some_and(|rest| rest.iter().any(|&byte| byte != 0));
        Self { dwarf, elf, list, supplement, damage: damage.then_some(end) }
    }

    /// The last unit that starts at or before an offset into `.debug_info`.
    pub fn position_of(&self, offset: usize) -> Option<usize> {
        self.list.partition_point(|lazy_unit| lazy_unit.header.offset().0 <= offset).checked_sub(1)
    }

    /// Whether a unit's first entry states any addresses. Opening it would parse all its abbreviations,
    /// and a C library has a thousand units of nothing but data.
    pub fn has_extent(&self, lazy_unit: &LazyUnit<'a>) -> gimli::Result<bool> {
        let wanted = lazy_unit.header.range_from(lazy_unit.header.root_offset()..)?.read_uleb128()?;
        let mut table = *self.dwarf.debug_abbrev.reader();
        table.skip(lazy_unit.header.debug_abbrev_offset().0)?;
        loop {
            let code = table.read_uleb128()?;
            let _tag = table.read_uleb128()?;
            let _has_children = table.read_u8()?;
            let mut has_extent = false;
            while let (name @ 1.., form) = (table.read_uleb128_u16()?, table.read_uleb128_u16()?) {
                has_extent |= matches!(DwAt(name), gimli::DW_AT_high_pc | gimli::DW_AT_ranges);
                if DwForm(form) == gimli::DW_FORM_implicit_const {
                    table.skip_leb128()?;
                }
            }
            if code == wanted || code == 0 {
                return Ok(has_extent);
            }
        }
    }

    pub fn open<'s>(&'s self, lazy_unit: &'s LazyUnit<'a>) -> Option<UnitRef<'s, 'a>> {
        let root =
            lazy_unit.root.get_or_init(|| RootEntry::read(&self.dwarf, lazy_unit.header).ok().map(Box::new));
        Some(UnitRef { units: self, lazy_unit, root: root.as_ref()? })
    }
}

impl<'a> LazyUnit<'a> {
    fn new(header: UnitHeader<Slice<'a>>) -> Self {
        Self {
            header,
            root: OnceLock::new(),
            functions: OnceLock::new(),
            files: OnceLock::new(),
            lines: OnceLock::new(),
            split: OnceLock::new(),
            scopes: OnceLock::new(),
            is_walked: AtomicBool::new(false),
        }
    }

    pub fn is_indexed(&self) -> bool {
        self.is_walked.load(Ordering::Relaxed)
            || self.functions.get().is_some()
            || self.split.get().is_some_and(Option::is_some)
    }
}

impl<'a> RootEntry<'a> {
    pub fn read(dwarf: &Dwarf<Slice<'a>>, header: UnitHeader<Slice<'a>>) -> gimli::Result<Self> {
        let encoding = header.encoding();
        let file_type = dwarf.file_type;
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
        let mut line_offset = None;
        let mut extent = Extent::default();
        let mut language = None;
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
        let is_by_gcc = text(gimli::DW_AT_producer).is_some_and(|producer| producer.starts_with(b"GNU "));
        let name = text(gimli::DW_AT_name);
        unit.comp_dir = text(gimli::DW_AT_comp_dir);
        unit.name = name;
        unit.low_pc = extent.low.and_then(|low| dwarf.attr_address(&unit, low).ok()?).unwrap_or(0);
        let is_skeleton = entry.has_attr(gimli::DW_AT_dwo_name) || entry.has_attr(gimli::DW_AT_GNU_dwo_name);
        let c = [
            gimli::DW_LANG_C,
            gimli::DW_LANG_C89,
            gimli::DW_LANG_C99,
            gimli::DW_LANG_C11,
            gimli::DW_LANG_C17,
        ];
        let is_c = language.is_some_and(|language| c.contains(&language));
        let mangles = !is_c && language != Some(gimli::DW_LANG_Go);
        Ok(Self { unit, line_offset, extent, mangles, is_c, is_by_gcc, is_skeleton })
    }
}
