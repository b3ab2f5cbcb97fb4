//! Answers a query for one unit at a time.

use std::sync::atomic::Ordering;

use foldhash::HashMap;

use super::origin::{Origin, Paths};
use super::reading::Reading;
use super::sieve::{Sieve, Verdict};
use super::unit::View;
use super::walk::Walk;
use super::{DwarfIndex, Index};
use crate::binary::Detail;
use crate::elf::LinkAddr;
use crate::query::{Goal, Place, Position, Query};

pub(crate) struct Search<'d, 'q> {
    dwarf: &'d DwarfIndex,
    query: Query<'q>,
    sieve: Option<Sieve>,
}

impl DwarfIndex {
    pub fn search<'q>(&self, query: Query<'q>) -> Search<'_, 'q> {
        let leaf =
            query.pattern.leaf().filter(|_| query.shortcuts.skips_units || query.shortcuts.exits_early);
        let sieve = leaf.map(|leaf| self.0.with_dependent(|_, index| Sieve::new(&index.units, leaf)));
        Search { dwarf: self, query, sieve }
    }

    /// Where the real function at an address is declared.
    pub fn declaration_at(&self, address: LinkAddr) -> Option<Position> {
        self.0.with_dependent(|_, index| {
            let skeleton = index.units.view(index.slot_at(address.0)?)?;
            index.with_entries(skeleton, |view, paths| {
                Origin::of(view, view.functions().at(address.0)?.entry).declared(paths)
            })?
        })
    }
}

impl Search<'_, '_> {
    pub fn units(&self) -> usize {
        self.dwarf.0.with_dependent(|_, index| index.units.slots.len())
    }

    /// What the unit at a position has, in the order of its entries.
    pub fn unit(&self, position: usize) -> Vec<Place> {
        self.dwarf.0.with_dependent(|_, index| self.in_unit(index, position).unwrap_or_default())
    }

    fn in_unit(&self, index: &Index<'_>, position: usize) -> Option<Vec<Place>> {
        let (Query { pattern, goal, shortcuts }, slot) = (self.query, &index.units.slots[position]);
        let verdict =
            self.sieve.as_ref().map_or(Verdict::Unknown, |sieve| sieve.verdict(&index.units, position));
        if verdict == Verdict::Absent && shortcuts.skips_units {
            return None;
        }
        let note_damage = |within| index.files.note_damage_in(slot, within);
        let skeleton = index.units.view(slot).or_else(|| (note_damage(0), None).1)?;
        if let Goal::Line(file, _) = goal
            && !skeleton.has_code_from(file)
        {
            return None;
        }
        slot.is_walked.store(true, Ordering::Relaxed);
        index.with_entries(skeleton, |view, paths| {
            let may_exit = shortcuts.exits_early && verdict == Verdict::Single && view.root.is_c;
            let walk = Walk::of(view, |origin| {
                may_exit && origin.linkage.is_none() && Some(origin.plain) == pattern.leaf()
            });
            walk.damage.inspect(|&within| note_damage(if skeleton.root.is_skeleton { 0 } else { within }));
            let matches = walk.origins.iter().map(|origin| origin.matches(pattern, paths)).collect();
            let reading = Reading { walk: &walk, paths, matches };
            let mut found = reading.answer(self.query, || skeleton.lines());
            let mut is_own = HashMap::default();
            found.retain(|&(body, _)| {
                let host = walk.bodies[body].host;
                *is_own.entry(host).or_insert_with(|| !index.is_duplicate(skeleton, &walk, host))
            });
            found.into_iter().map(|(_, place)| place).collect()
        })
    }
}

impl Index<'_> {
    /// Opens the unit that has the entries: the given one, or the one that was split from it.
    fn with_entries<T>(
        &self,
        skeleton: View<'_, '_>,
        read: impl FnOnce(View<'_, '_>, &Paths<'_>) -> T,
    ) -> Option<T> {
        let (own, folder) = (|index| skeleton.file_path(index), skeleton.root.unit.comp_dir);
        let read =
            |view: View<'_, '_>| read(view, &Paths::new(view, &own, folder.map(|folder| folder.slice())));
        match skeleton.root.is_skeleton {
            true => self.split_of(skeleton)?.with_view(read),
            false => Some(read(skeleton)),
        }
    }

    /// Of the copies of an inline or template function, a linker keeps one. GNU ld then points the
    /// entries of the others at that one too.
    fn is_duplicate(&self, unit: View<'_, '_>, walk: &Walk<'_, '_>, host: usize) -> bool {
        let (body, detail) = (&walk.bodies[host], Detail { inlines: false, lines: false, indexed: true });
        let origin = &walk.origins[body.origin];
        let is_same = |name: &[u8]| name == origin.linkage.unwrap_or(origin.plain);
        let keeper = || self.units.view(self.slot_at(body.entry)?);
        !walk.view.root.is_c
            && keeper().is_some_and(|keeper| keeper.key(0) != unit.key(0))
            && self
                .frames(body.entry, detail)
                .is_some_and(|frames| frames.last().is_some_and(|real| is_same(real.name)))
    }
}
