//! What a unit's abbreviations tell about how it names its functions. They are read without being
//! kept, which is far quicker than opening the unit.

use gimli::{AttributeSpecification, Reader, Section};

use super::unit::{LazyUnit, Units};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NameStorage {
    #[default]
    Directly,
    /// Through the unit's part of `.debug_str_offsets`.
    ByIndex,
    /// From other units or files, as with LTO, dwz and split DWARF.
    Elsewhere,
}

#[derive(Default)]
pub(super) struct AbbrevScan<'a> {
    pub storage: NameStorage,
    prefixes: Vec<DiePrefix<'a>>,
    /// Some function takes its name from its declaration.
    has_specifications: bool,
}

/// How a function's entry starts, up to one of its names.
struct DiePrefix<'a> {
    code: &'a [u8],
    /// The bytes between the code and the name, unless they vary.
    gap: Option<usize>,
    is_mere_declaration: bool,
}

impl<'a> AbbrevScan<'a> {
    pub fn of(units: &Units<'a>, lazy_unit: &LazyUnit<'a>) -> Option<Self> {
        let mut abbrev_scan = Self::default();
        let mut rest = *units.dwarf.debug_abbrev.reader();
        rest.skip(lazy_unit.header.debug_abbrev_offset().0).ok()?;
        loop {
            let start = rest.slice();
            if rest.read_uleb128().ok()? == 0 {
                return Some(abbrev_scan);
            }
            let code = &start[..start.len() - rest.len()];
            let tag = gimli::DwTag(rest.read_uleb128_u16().ok()?);
            let is_function = matches!(tag, gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine);
            rest.skip(1).ok()?;
            let first_prefix = abbrev_scan.prefixes.len();
            let mut gap = Some(0);
            let mut is_declared = false;
            let mut is_defined = false;
            loop {
                let name = gimli::DwAt(rest.read_uleb128_u16().ok()?);
                let form = gimli::DwForm(rest.read_uleb128_u16().ok()?);
                let implicit = if form == gimli::DW_FORM_implicit_const {
                    Some(rest.read_sleb128().ok()?)
                } else {
                    None
                };
                match name {
                    gimli::DW_AT_null => break,
                    gimli::DW_AT_dwo_name | gimli::DW_AT_GNU_dwo_name => {
                        abbrev_scan.storage = NameStorage::Elsewhere
                    }
                    _ if !is_function => continue,
                    gimli::DW_AT_name | gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                        abbrev_scan.storage = abbrev_scan.storage.max(storage_by(form));
                        abbrev_scan.prefixes.push(DiePrefix { code, gap, is_mere_declaration: false });
                    }
                    gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                        abbrev_scan.storage = abbrev_scan.storage.max(storage_by(form));
                        abbrev_scan.has_specifications |= name == gimli::DW_AT_specification;
                    }
                    gimli::DW_AT_declaration => is_declared = form == gimli::DW_FORM_flag_present,
                    gimli::DW_AT_inline | gimli::DW_AT_low_pc | gimli::DW_AT_ranges => is_defined = true,
                    _ => {}
                }
                let size = AttributeSpecification::new(name, form, implicit).size(&lazy_unit.header);
                gap = gap.zip(size).map(|(gap, size)| gap + size);
            }
            for prefix in &mut abbrev_scan.prefixes[first_prefix..] {
                prefix.is_mere_declaration = is_declared && !is_defined;
            }
        }
    }

    /// Whether a name after these bytes could be that of a function with code, and not that of a
    /// member, a variable or a function that is only called.
    pub fn may_name_function(&self, before: &[u8]) -> bool {
        let mut prefixes =
            self.prefixes.iter().filter(|prefix| self.has_specifications || !prefix.is_mere_declaration);
        prefixes.any(|prefix| {
            prefix.gap.is_none_or(|gap| before[..before.len().saturating_sub(gap)].ends_with(prefix.code))
        })
    }
}

fn storage_by(form: gimli::DwForm) -> NameStorage {
    match form {
        gimli::DW_FORM_string | gimli::DW_FORM_strp | gimli::DW_FORM_ref_udata => NameStorage::Directly,
        gimli::DW_FORM_ref1 | gimli::DW_FORM_ref2 | gimli::DW_FORM_ref4 | gimli::DW_FORM_ref8 => {
            NameStorage::Directly
        }
        gimli::DW_FORM_strx | gimli::DW_FORM_strx1 | gimli::DW_FORM_strx2 => NameStorage::ByIndex,
        gimli::DW_FORM_strx3 | gimli::DW_FORM_strx4 => NameStorage::ByIndex,
        _ => NameStorage::Elsewhere,
    }
}
