//! Which copy of which function a row of the line table belongs to.
//!
//! The ranges alone do not tell. GCC puts many rows at one address, of the caller and of several
//! inlined functions, and leaves the row of a statement behind when it moves the statement's code.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use stackmill_model::text::base_name;

use super::lines::{LineRow, LineTable};
use super::origin::SourcePaths;
use super::walk::UnitWalk;
use crate::query::pattern::normal_path;
use crate::range_map::RangeMap;

pub(super) struct RowOwners<'w, 's, 'a> {
    walk: &'w UnitWalk<'s, 'a>,
    paths: &'w SourcePaths<'w>,
    lines: &'w LineTable,
    /// The bodies of real functions, by address.
    hosts: RangeMap,
    /// The address ranges of each body.
    ranges: Vec<OnceCell<Vec<Range<u64>>>>,
    /// The declaring file of each origin.
    files: Vec<OnceCell<Option<Arc<[u8]>>>>,
}

/// Whether two paths name one file, which units spell in different ways.
pub(super) fn is_same_file(a: &[u8], b: &[u8]) -> bool {
    a == b || base_name(a) == base_name(b) && normal_path(a) == normal_path(b)
}

impl<'w, 's, 'a> RowOwners<'w, 's, 'a> {
    pub fn new(walk: &'w UnitWalk<'s, 'a>, paths: &'w SourcePaths<'w>, lines: &'w LineTable) -> Self {
        let real = (0..walk.bodies.len()).filter(|&body| !walk.bodies[body].is_inlined);
        let hosts =
            real.flat_map(|body| walk.ranges(body).into_iter().map(move |range| (range, body as u32)));
        let ranges = vec![OnceCell::new(); walk.bodies.len()];
        let files = vec![OnceCell::new(); walk.origins.len()];
        Self { walk, paths, lines, hosts: RangeMap::new(hosts.collect()), ranges, files }
    }

    /// The body that the row with this index, in this file, belongs to.
    pub fn of(&self, index: usize, file: &[u8]) -> Option<usize> {
        let bodies = &self.walk.bodies;
        let row = self.lines.rows[index];
        let host = self.hosts.get(row.address)? as usize;
        let within = (host..bodies[host].end).filter(|&body| bodies[body].host == host);
        let innermost = || within.clone().rev().find(|&body| self.distance(body, row.address) == 0);
        if !self.walk.unit_ref.root.is_by_gcc {
            return innermost();
        }
        let declared = |body: usize| self.walk.origins[bodies[body].origin].line;
        // A line belongs to the function that was declared last before it.
        let possible = within.clone().filter(|&body| {
            declared(body) <= row.line && self.is_declared_in(body, file) && !self.starts_after(body, index)
        });
        let around = (possible.clone().filter(|&body| self.distance(body, row.address) == 0))
            .max_by_key(|&body| (declared(body), bodies[body].entry == row.address, body));
        let may_be_displaced = |&body: &usize| {
            around.is_none_or(|around| declared(around) < declared(body) && !self.is_local(body, file))
        };
        let displaced = (possible.filter(may_be_displaced))
            .max_by_key(|&body| (declared(body), Reverse(self.distance(body, row.address))));
        displaced.or(around).or_else(innermost)
    }

    fn is_declared_in(&self, body: usize, file: &[u8]) -> bool {
        let origin = self.walk.bodies[body].origin;
        let own = self.files[origin].get_or_init(|| self.walk.origins[origin].file(self.paths));
        own.as_deref().is_some_and(|own| is_same_file(own, file))
    }

    /// Whether an instance that enters at the row's address does so only with a later row there.
    fn starts_after(&self, body: usize, index: usize) -> bool {
        let body = &self.walk.bodies[body];
        let rows = &self.lines.rows;
        let is_here = |other: &&LineRow| other.address == body.entry;
        let is_start = |other: &LineRow| {
            (other.file, other.line) == (rows[index].file, self.walk.origins[body.origin].line)
        };
        body.is_inlined
            && body.entry == rows[index].address
            && !rows[..=index].iter().rev().take_while(is_here).any(is_start)
            && rows[index..].iter().take_while(is_here).any(is_start)
    }

    /// Whether a function that is declared after its caller lies inside that caller, which then
    /// owns the lines after it as well.
    fn is_local(&self, body: usize, file: &[u8]) -> bool {
        let body = &self.walk.bodies[body];
        let origin = &self.walk.origins[body.origin];
        let called_in = body.call_file.and_then(|index| self.paths.get(self.walk.unit_ref, index));
        origin.plain.starts_with(b"operator()")
            || body.call_line >= origin.line && called_in.is_some_and(|own| is_same_file(&own, file))
    }

    /// How far an address lies from a body's entry and code.
    fn distance(&self, body: usize, address: u64) -> u64 {
        let ranges = self.ranges[body].get_or_init(|| self.walk.ranges(body)).iter();
        let gaps = ranges.map(|range| {
            range.start.saturating_sub(address).max(address.saturating_add(1).saturating_sub(range.end))
        });
        gaps.fold(self.walk.bodies[body].entry.abs_diff(address), u64::min)
    }
}
