//! One pass over a unit that files every live function and inline instance under its origin.

use std::ops::Range;

use foldhash::HashMap;
use gimli::AttributeValue;

use super::extent::Extent;
use super::origin::{EntryKey, FunctionOrigin};
use super::scan::{Die, DieKind, DieScanner, SkipPlans};
use super::scopes::ScopeTree;
use super::unit::UnitRef;

/// One copy of a function's code.
pub(super) struct FunctionBody {
    pub origin: usize,
    pub entry: u64,
    /// The body of the real function that holds this code, which may be this body.
    pub host: usize,
    pub is_inlined: bool,
    pub call_file: Option<u64>,
    pub call_line: u32,
    /// The index after the last body inside this one.
    pub end: usize,
    offset: usize,
}

pub(super) struct UnitWalk<'s, 'a> {
    pub unit_ref: UnitRef<'s, 'a>,
    pub bodies: Vec<FunctionBody>,
    pub origins: Vec<FunctionOrigin<'s, 'a>>,
    by_entry: HashMap<EntryKey, usize>,
    /// Where an entry could not be read, as an offset into the unit.
    pub damage: Option<usize>,
}

/// What encloses the entries below a function's or an instance's.
#[derive(Clone, Copy)]
enum Enclosing {
    Body(usize),
    /// More code of a body, without an entry of its own.
    PartOf(usize),
    /// An abstract function, or one that the linker discarded.
    NoCode,
}

impl<'s, 'a> UnitWalk<'s, 'a> {
    /// Ends after the first function that stands alone at the top level and satisfies `is_last`.
    pub fn of(unit_ref: UnitRef<'s, 'a>, is_last: impl Fn(&FunctionOrigin<'_, '_>) -> bool) -> Self {
        let mut walk = Self {
            unit_ref,
            bodies: Vec::new(),
            origins: Vec::new(),
            by_entry: HashMap::default(),
            damage: None,
        };
        let plans = SkipPlans::of(unit_ref);
        let mut scanner = DieScanner::new(unit_ref, &plans, unit_ref.root.unit.root_offset().0);
        let mut scopes =
            (unit_ref.root.mangles && unit_ref.lazy_unit.scopes.get().is_none()).then(ScopeTree::default);
        let mut open: Vec<(isize, Enclosing)> = Vec::new();
        let mut is_done = false;
        for entry in scanner.by_ref() {
            while let Some((_, enclosing)) = open.pop_if(|&mut (depth, _)| entry.depth <= depth) {
                walk.close(enclosing);
            }
            if is_done && open.is_empty() {
                return walk;
            }
            if let Some(scopes) = &mut scopes {
                scopes.note(entry);
            }
            let enclosing = match (entry.kind, open.last()) {
                (DieKind::Function, _) => walk.function(entry).map_or(Enclosing::NoCode, Enclosing::Body),
                (DieKind::AbstractFunction, _) => Enclosing::NoCode,
                (DieKind::Inlined, Some(&(_, Enclosing::Body(parent) | Enclosing::PartOf(parent)))) => {
                    walk.instance(entry, parent).map_or(Enclosing::PartOf(parent), Enclosing::Body)
                }
                _ => continue,
            };
            if let (Enclosing::Body(body), 1) = (enclosing, entry.depth) {
                let origin = &walk.origins[walk.bodies[body].origin];
                is_done = origin.is_only_copy && is_last(origin);
            }
            open.push((entry.depth, enclosing));
        }
        for (_, enclosing) in open {
            walk.close(enclosing);
        }
        walk.damage = scanner.damage();
        if let Some(scopes) = scopes {
            let _ = unit_ref.lazy_unit.scopes.set(scopes);
        }
        if unit_ref.root.mangles && unit_ref.root.is_by_gcc {
            for origin in walk.origins.iter_mut().filter(|origin| origin.line == 0) {
                origin.take_position_of_class();
            }
        }
        walk
    }

    fn close(&mut self, enclosing: Enclosing) {
        if let Enclosing::Body(body) = enclosing {
            self.bodies[body].end = self.bodies.len();
        }
    }

    fn function(&mut self, entry: Die) -> Option<usize> {
        let mut extent = Extent::default();
        self.unit_ref.attributes(entry.offset, |attribute| extent.note(attribute));
        let address = extent.entry(self.unit_ref, None)?;
        let index = self.bodies.len();
        self.bodies.push(FunctionBody {
            origin: self.origins.len(),
            entry: address,
            host: index,
            is_inlined: false,
            call_file: None,
            call_line: 0,
            end: index + 1,
            offset: entry.offset,
        });
        let mut origin = FunctionOrigin::of(self.unit_ref, entry.offset);
        // Older Go states no line, but starts each function's rows with it.
        if origin.line == 0 && !self.unit_ref.root.mangles && !self.unit_ref.root.is_c {
            origin.line =
                self.unit_ref.lines().and_then(|lines| lines.position(address)).map_or(0, |(_, line)| line);
        }
        self.origins.push(origin);
        Some(index)
    }

    fn instance(&mut self, entry: Die, parent: usize) -> Option<usize> {
        let mut extent = Extent::default();
        let mut stated_entry = None;
        let mut reference = None;
        let mut call_file = None;
        let mut call_line = 0;
        let mut call_column = 0;
        self.unit_ref.attributes(entry.offset, |attribute| match attribute.name() {
            gimli::DW_AT_abstract_origin => reference = Some(attribute.raw_value()),
            gimli::DW_AT_entry_pc => stated_entry = Some(attribute.raw_value()),
            gimli::DW_AT_call_file => call_file = attribute.udata_value(),
            gimli::DW_AT_call_line => call_line = attribute.udata_value().unwrap_or(0) as u32,
            gimli::DW_AT_call_column => call_column = attribute.udata_value().unwrap_or(0) as u32,
            _ => extent.note(attribute),
        });
        let address = extent.entry(self.unit_ref, stated_entry)?;
        let origin = self.origin(reference, entry.offset);
        // GCC splits a function into a head and a rest, and may inline the rest back. That shows
        // as a call from the function's own name, where no recursion can stand.
        let own = &self.origins[origin];
        let around = &self.origins[self.bodies[parent].origin];
        let is_at_name = own.line == 0 || (call_line, call_column) == (own.line, own.column);
        if self.unit_ref.root.is_by_gcc && is_at_name && own.is_same_function(around) {
            return None;
        }
        let index = self.bodies.len();
        let host = self.bodies[parent].host;
        self.bodies.push(FunctionBody {
            origin,
            entry: address,
            host,
            is_inlined: true,
            call_file,
            call_line,
            end: index + 1,
            offset: entry.offset,
        });
        Some(index)
    }

    fn origin(&mut self, reference: Option<AttributeValue<super::Slice<'a>>>, instance: usize) -> usize {
        let (unit_ref, entry) = reference
            .and_then(|reference| self.unit_ref.follow(reference))
            .unwrap_or((self.unit_ref, instance));
        *self.by_entry.entry(unit_ref.key(entry)).or_insert_with(|| {
            self.origins.push(FunctionOrigin::of(unit_ref, entry));
            self.origins.len() - 1
        })
    }

    pub fn ranges(&self, body: usize) -> Vec<Range<u64>> {
        let mut extent = Extent::default();
        let mut ranges = Vec::new();
        self.unit_ref.attributes(self.bodies[body].offset, |attribute| extent.note(attribute));
        extent.ranges(self.unit_ref, |range| ranges.push(range));
        ranges
    }
}
