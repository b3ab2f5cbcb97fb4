//! Steps through a unit's entries as fast as their encoding allows.
//!
//! Most entries describe types and variables. Their size follows from their abbreviation, often
//! without a look at the entry, so each abbreviation is compiled once into a plan for skipping.

use gimli::{Abbreviation, Attribute, EntriesRaw, Reader, UnitOffset};
use stackmill_sys::prefetch_value;

use super::Slice;
use super::unit::UnitRef;

/// Abbreviation codes are small and dense; larger ones are stepped over the slow way.
const MAX_PLANNED_CODE: u64 = 1 << 14;
const PREFETCH_DISTANCE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DieKind {
    /// A function that has code.
    Function,
    /// A function without code: a declaration, or the description that inlined instances share.
    AbstractFunction,
    Inlined,
    Namespace,
    /// A type that can have member functions.
    Type,
    Other,
}

#[derive(Clone, Copy, Debug)]
enum Stride {
    Leb128,
    /// Bytes after their count, in LEB128.
    Counted,
    CString,
    /// A rare form; gimli skips the whole entry.
    Unplanned,
}

#[derive(Clone, Debug)]
struct SkipPlan {
    kind: DieKind,
    has_children: bool,
    /// Each attribute of variable size, after so many bytes of fixed size.
    variable: Box<[(u32, Stride)]>,
    tail: u32,
}

#[derive(Debug, Default)]
pub(super) struct SkipPlans(Vec<Option<SkipPlan>>);

#[derive(Clone, Copy, Debug)]
pub(super) struct Die {
    pub offset: usize,
    pub kind: DieKind,
    /// The depth below the first entry of the scan.
    pub depth: isize,
}

pub(super) struct DieScanner<'s, 'a> {
    unit_ref: UnitRef<'s, 'a>,
    plans: &'s SkipPlans,
    rest: &'a [u8],
    end: usize,
    depth: isize,
    unreadable: Option<usize>,
}

impl SkipPlans {
    pub fn of(unit_ref: UnitRef<'_, '_>) -> Self {
        let unit = &unit_ref.root.unit;
        let codes = (1..MAX_PLANNED_CODE).map_while(|code| unit.abbreviations.get(code));
        // Code 0 ends a list of children, and has no abbreviation.
        let mut plans = vec![None];
        plans.extend(codes.map(|abbreviation| Some(SkipPlan::of(abbreviation, unit_ref))));
        Self(plans)
    }
}

impl SkipPlan {
    fn of(abbreviation: &Abbreviation, unit_ref: UnitRef<'_, '_>) -> Self {
        let mut variable = Vec::new();
        let mut fixed = 0u32;
        for attribute in abbreviation.attributes() {
            if let Some(size) = attribute.size(&unit_ref.root.unit.header) {
                fixed = fixed.saturating_add(size as u32);
                continue;
            }
            let stride = match attribute.form() {
                gimli::DW_FORM_udata
                | gimli::DW_FORM_sdata
                | gimli::DW_FORM_ref_udata
                | gimli::DW_FORM_strx => Stride::Leb128,
                gimli::DW_FORM_addrx | gimli::DW_FORM_rnglistx | gimli::DW_FORM_loclistx => Stride::Leb128,
                gimli::DW_FORM_exprloc | gimli::DW_FORM_block => Stride::Counted,
                gimli::DW_FORM_string => Stride::CString,
                _ => Stride::Unplanned,
            };
            variable.push((std::mem::take(&mut fixed), stride));
        }
        let mut names = abbreviation.attributes().iter().map(|attribute| attribute.name());
        let kind = match abbreviation.tag() {
            gimli::DW_TAG_subprogram
                if names.any(|name| matches!(name, gimli::DW_AT_low_pc | gimli::DW_AT_ranges)) =>
            {
                DieKind::Function
            }
            gimli::DW_TAG_subprogram => DieKind::AbstractFunction,
            gimli::DW_TAG_inlined_subroutine => DieKind::Inlined,
            gimli::DW_TAG_namespace => DieKind::Namespace,
            gimli::DW_TAG_class_type | gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type => {
                DieKind::Type
            }
            _ => DieKind::Other,
        };
        Self { kind, has_children: abbreviation.has_children(), variable: variable.into(), tail: fixed }
    }

    /// What follows the attributes that `rest` starts with.
    #[inline(always)]
    fn skip<'a>(&self, mut rest: &'a [u8]) -> Option<&'a [u8]> {
        for &(fixed, stride) in &self.variable {
            rest = rest.get(fixed as usize..)?;
            rest = match stride {
                Stride::Leb128 => &rest[rest.iter().position(|&byte| byte < 0x80)? + 1..],
                Stride::Counted => leb128(rest).and_then(|(len, rest)| rest.get(len as usize..))?,
                Stride::CString => &rest[memchr::memchr(0, rest)? + 1..],
                Stride::Unplanned => return None,
            };
        }
        rest.get(self.tail as usize..)
    }
}

/// A number, and what follows it.
#[inline(always)]
fn leb128(bytes: &[u8]) -> Option<(u64, &[u8])> {
    if let [small @ ..0x80, rest @ ..] = bytes {
        return Some(((*small).into(), rest));
    }
    let mut reader = gimli::EndianSlice::new(bytes, gimli::LittleEndian);
    Some((reader.read_uleb128().ok()?, reader.slice()))
}

impl<'s, 'a> DieScanner<'s, 'a> {
    pub fn new(unit_ref: UnitRef<'s, 'a>, plans: &'s SkipPlans, offset: usize) -> Self {
        let rest = unit_ref.root.unit.range_from(UnitOffset(offset)..).map_or(&[][..], |rest| rest.slice());
        Self { unit_ref, plans, rest, end: offset + rest.len(), depth: 0, unreadable: None }
    }

    /// Once the scan has ended, the offset at which it did if that is too early.
    pub fn damage(&self) -> Option<usize> {
        let is_early = !self.rest.is_empty() || self.depth > 1;
        self.unreadable.or(is_early.then_some(self.end - self.rest.len()))
    }

    #[cold]
    fn skip_unplanned(&mut self, offset: usize) -> Option<(DieKind, bool)> {
        let mut entries = self.unit_ref.root.unit.entries_raw(Some(UnitOffset(offset))).ok()?;
        let abbreviation = entries.read_abbreviation().ok()??;
        entries.skip_attributes(abbreviation.attributes()).ok()?;
        self.rest = self.rest.get(entries.next_offset().0.checked_sub(self.end - self.rest.len())?..)?;
        let plan = self.plans.0.get(abbreviation.code() as usize).and_then(Option::as_ref);
        Some((
            plan.map_or_else(|| SkipPlan::of(abbreviation, self.unit_ref).kind, |plan| plan.kind),
            abbreviation.has_children(),
        ))
    }
}

/// Ends at the unit's end, or at the first entry that cannot be read.
impl Iterator for DieScanner<'_, '_> {
    type Item = Die;

    #[inline(always)]
    fn next(&mut self) -> Option<Die> {
        loop {
            let offset = self.end - self.rest.len();
            let (code, rest) = leb128(self.rest)?;
            self.rest = rest;
            if let Some(ahead) = rest.get(PREFETCH_DISTANCE) {
                prefetch_value(ahead);
            }
            if code == 0 {
                self.depth -= 1;
                continue;
            }
            let plan = self.plans.0.get(code as usize).and_then(Option::as_ref);
            let (kind, has_children) = match plan.and_then(|plan| Some((plan, plan.skip(self.rest)?))) {
                Some((plan, rest)) => {
                    self.rest = rest;
                    (plan.kind, plan.has_children)
                }
                None => {
                    let skipped = self.skip_unplanned(offset);
                    self.unreadable = skipped.is_none().then_some(offset);
                    skipped?
                }
            };
            let entry = Die { offset, kind, depth: self.depth };
            self.depth += isize::from(has_children);
            return Some(entry);
        }
    }
}

impl<'a> UnitRef<'_, 'a> {
    /// Visits the attributes of the entry at an offset into the unit.
    #[inline]
    pub fn attributes(self, offset: usize, mut visit: impl FnMut(&Attribute<Slice<'a>>)) -> Option<()> {
        let mut entries: EntriesRaw<'_, _> = self.root.unit.entries_raw(Some(UnitOffset(offset))).ok()?;
        for &specification in entries.read_abbreviation().ok()??.attributes() {
            visit(&entries.read_attribute_inline(specification).ok()?);
        }
        Some(())
    }
}
