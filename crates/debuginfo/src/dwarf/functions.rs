//! The inline index of a unit: its functions, and within each the calls that were inlined.
//!
//! One quick pass finds the functions. A function's inlined calls are read at its first hit, since
//! samples touch few of a unit's functions and range lists are the costly part.

use std::iter;
use std::sync::OnceLock;

use super::extent::Extent;
use super::scan::{DieKind, DieScanner, SkipPlans};
use super::unit::UnitRef;
use crate::range_map::RangeMap;

pub(super) struct FunctionIndex {
    plans: SkipPlans,
    list: Vec<IndexedFunction>,
    by_address: RangeMap,
    /// The offset into the unit at which reading had to stop.
    pub damage: Option<usize>,
}

pub(super) struct IndexedFunction {
    /// The offset of the function's entry in the unit.
    pub entry: usize,
    instances: OnceLock<Box<Instances>>,
}

/// One inlined call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Instance {
    pub entry: u32,
    /// The index of the enclosing instance.
    parent: Option<u32>,
    pub call_file: u32,
    pub call_line: u32,
}

pub(super) struct Instances {
    list: Vec<Instance>,
    innermost: RangeMap,
}

/// A function, with the plans for reading on in its unit.
#[derive(Clone, Copy)]
pub(super) struct FunctionRef<'s> {
    pub entry: usize,
    function: &'s IndexedFunction,
    plans: &'s SkipPlans,
}

impl<'s> UnitRef<'s, '_> {
    pub fn functions(self) -> &'s FunctionIndex {
        self.lazy_unit.functions.get_or_init(|| FunctionIndex::of(self))
    }
}

impl FunctionIndex {
    pub fn of(unit_ref: UnitRef<'_, '_>) -> Self {
        let plans = SkipPlans::of(unit_ref);
        let mut list = Vec::new();
        let mut ranges = Vec::new();
        let mut entries = DieScanner::new(unit_ref, &plans, unit_ref.root.unit.root_offset().0);
        for entry in entries.by_ref().filter(|entry| entry.kind == DieKind::Function) {
            let known_ranges = ranges.len();
            let mut extent = Extent::default();
            unit_ref.attributes(entry.offset, |attribute| extent.note(attribute));
            extent.ranges(unit_ref, |range| ranges.push((range, list.len() as u32)));
            if ranges.len() > known_ranges {
                list.push(IndexedFunction { entry: entry.offset, instances: OnceLock::new() });
            }
        }
        Self { damage: entries.damage(), plans, list, by_address: RangeMap::new(ranges) }
    }

    pub fn at(&self, address: u64) -> Option<FunctionRef<'_>> {
        let function = &self.list[self.by_address.get(address)? as usize];
        Some(FunctionRef { entry: function.entry, function, plans: &self.plans })
    }
}

impl<'s> FunctionRef<'s> {
    pub fn instances(self, unit_ref: UnitRef<'_, '_>) -> &'s Instances {
        self.function.instances.get_or_init(|| Box::new(Instances::of(unit_ref, self.plans, self.entry)))
    }
}

impl Instances {
    fn of(unit_ref: UnitRef<'_, '_>, plans: &SkipPlans, function: usize) -> Self {
        let mut list = Vec::new();
        let mut ranges = Vec::new();
        // The depth and index of each instance around the current entry.
        let mut open: Vec<(isize, u32)> = Vec::new();
        let mut nested_function = None;
        for entry in DieScanner::new(unit_ref, plans, function).skip(1).take_while(|entry| entry.depth > 0) {
            nested_function.take_if(|&mut depth| entry.depth <= depth);
            while open.pop_if(|&mut (depth, _)| entry.depth <= depth).is_some() {}
            match entry.kind {
                _ if nested_function.is_some() => {}
                DieKind::Function | DieKind::AbstractFunction => nested_function = Some(entry.depth),
                DieKind::Namespace | DieKind::Type | DieKind::Other => {}
                DieKind::Inlined => {
                    let parent = open.last().map(|&(_, index)| index);
                    let mut instance =
                        Instance { entry: entry.offset as u32, parent, call_file: 0, call_line: 0 };
                    let mut extent = Extent::default();
                    unit_ref.attributes(entry.offset, |attribute| match attribute.name() {
                        gimli::DW_AT_call_file => {
                            instance.call_file = attribute.udata_value().unwrap_or(0) as u32
                        }
                        gimli::DW_AT_call_line => {
                            instance.call_line = attribute.udata_value().unwrap_or(0) as u32
                        }
                        _ => extent.note(attribute),
                    });
                    // An instance comes after those around it, so the greatest index is the innermost.
                    extent.ranges(unit_ref, |range| ranges.push((range, list.len() as u32)));
                    open.push((entry.depth, list.len() as u32));
                    list.push(instance);
                }
            }
        }
        Self { list, innermost: RangeMap::new(ranges) }
    }

    /// The instances that cover an address, innermost first.
    pub fn chain_at(&self, address: u64) -> impl Iterator<Item = &Instance> {
        let get = |index: Option<u32>| Some(&self.list[index? as usize]);
        iter::successors(get(self.innermost.get(address)), move |instance| get(instance.parent))
    }
}
