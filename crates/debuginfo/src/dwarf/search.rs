//! Answers a query for one unit at a time.

use std::sync::atomic::Ordering;

use foldhash::HashMap;

use super::origin::{FunctionOrigin, SourcePaths};
use super::select::CopySelector;
use super::unit::UnitRef;
use super::unit_prefilter::{NamePresence, UnitPrefilter};
use super::walk::UnitWalk;
use super::{DwarfIndex, UnitIndex};
use crate::binary::Detail;
use crate::elf::LinkAddr;
use crate::query::{FunctionCopy, Goal, SourceLine, UnitQuery};

pub(crate) struct DwarfSearch<'d, 'q> {
    dwarf: &'d DwarfIndex,
    query: UnitQuery<'q>,
    unit_prefilter: Option<UnitPrefilter>,
}

impl DwarfIndex {
    pub fn search<'q>(&self, query: UnitQuery<'q>) -> DwarfSearch<'_, 'q> {
        let leaf =
            query.pattern.leaf().filter(|_| query.shortcuts.skips_units || query.shortcuts.exits_early);
        let unit_prefilter =
            leaf.map(|leaf| self.0.with_dependent(|_, index| UnitPrefilter::new(&index.units, leaf)));
        DwarfSearch { dwarf: self, query, unit_prefilter }
    }

    /// Where the real function at an address is declared.
    pub fn declaration_at(&self, address: LinkAddr) -> Option<SourceLine> {
        self.0.with_dependent(|_, index| {
            let skeleton = index.units.open(index.unit_at(address.0)?)?;
            index.with_entries(skeleton, |unit_ref, paths| {
                FunctionOrigin::of(unit_ref, unit_ref.functions().at(address.0)?.entry).declared(paths)
            })?
        })
    }
}

impl DwarfSearch<'_, '_> {
    pub fn units(&self) -> usize {
        self.dwarf.unit_count() as usize
    }

    /// The matches in the unit at a position, in the order of its entries.
    pub fn unit(&self, position: usize) -> Vec<FunctionCopy> {
        self.dwarf.0.with_dependent(|_, index| self.in_unit(index, position).unwrap_or_default())
    }

    fn in_unit(&self, index: &UnitIndex<'_>, position: usize) -> Option<Vec<FunctionCopy>> {
        let UnitQuery { pattern, goal, shortcuts } = self.query;
        let lazy_unit = &index.units.list[position];
        let presence = self
            .unit_prefilter
            .as_ref()
            .map_or(NamePresence::Unknown, |unit_prefilter| unit_prefilter.presence(&index.units, position));
        if presence == NamePresence::Absent && shortcuts.skips_units {
            return None;
        }
        let skeleton = index.open(lazy_unit)?;
        if let Goal::Line(file, _) = goal
            && !skeleton.has_code_from(file)
        {
            return None;
        }
        lazy_unit.is_walked.store(true, Ordering::Relaxed);
        index.with_entries(skeleton, |unit_ref, paths| {
            let may_exit = shortcuts.exits_early && presence == NamePresence::Single && unit_ref.root.is_c;
            let walk = UnitWalk::of(unit_ref, |origin| {
                may_exit && origin.linkage.is_none() && Some(origin.plain) == pattern.leaf()
            });
            if let Some(within) = walk.damage {
                index.files.note_damage_in(lazy_unit, if skeleton.root.is_skeleton { 0 } else { within });
            }
            let matches = walk.origins.iter().map(|origin| origin.matches(pattern, paths)).collect();
            let select = CopySelector { walk: &walk, paths, matches };
            let mut found = select.answer(self.query, || skeleton.lines());
            let mut is_own = HashMap::default();
            found.retain(|&(body, _)| {
                let host = walk.bodies[body].host;
                *is_own.entry(host).or_insert_with(|| !index.is_duplicate(skeleton, &walk, host))
            });
            found.into_iter().map(|(_, copy)| copy).collect()
        })
    }
}

impl UnitIndex<'_> {
    /// Opens the unit that has the entries: the given one, or the one that was split from it.
    fn with_entries<T>(
        &self,
        skeleton: UnitRef<'_, '_>,
        read: impl FnOnce(UnitRef<'_, '_>, &SourcePaths<'_>) -> T,
    ) -> Option<T> {
        let own = |index| skeleton.file_path(index);
        let folder = skeleton.root.unit.comp_dir;
        let read = |unit_ref: UnitRef<'_, '_>| {
            read(unit_ref, &SourcePaths::new(unit_ref, &own, folder.map(|folder| folder.slice())))
        };
        if skeleton.root.is_skeleton {
            self.split_of(skeleton)?.with_unit(read)
        } else {
            Some(read(skeleton))
        }
    }

    /// Of the copies of an inline or template function, a linker keeps one. GNU ld then points the
    /// entries of the others at that one too.
    fn is_duplicate(&self, unit: UnitRef<'_, '_>, walk: &UnitWalk<'_, '_>, host: usize) -> bool {
        let body = &walk.bodies[host];
        let detail = Detail { inlines: false, lines: false, indexed: true };
        let origin = &walk.origins[body.origin];
        let is_same = |name: &[u8]| name == origin.linkage.unwrap_or(origin.plain);
        let kept_in = || self.units.open(self.unit_at(body.entry)?);
        !walk.unit_ref.root.is_c
            && kept_in().is_some_and(|kept_in| kept_in.id() != unit.id())
            && self
                .frames(body.entry, detail)
                .is_some_and(|found| found.frames.last().is_some_and(|real| is_same(real.name)))
    }
}
