//! Picks the places that a query asks for from a unit that has been walked.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::lines::LineTable;
use super::origin::{FunctionOrigin, SourcePaths};
use super::owners::{RowOwners, is_same_file};
use super::walk::UnitWalk;
use crate::elf::LinkAddr;
use crate::query::{FunctionCopy, Goal, GoalDetail, SourceLine, UnitQuery};

pub(super) struct CopySelector<'r, 's, 'a> {
    pub walk: &'r UnitWalk<'s, 'a>,
    pub paths: &'r SourcePaths<'r>,
    /// For each origin, whether the pattern admits it.
    pub matches: Vec<bool>,
}

impl<'s, 'a> CopySelector<'_, 's, 'a> {
    /// The copies that the query asks for, each with the index of its body.
    pub fn answer<'l>(
        &self,
        query: UnitQuery<'_>,
        lines: impl Fn() -> Option<&'l LineTable>,
    ) -> Vec<(usize, FunctionCopy)> {
        let bodies = &self.walk.bodies;
        let matching = (0..bodies.len()).filter(|&body| self.matches[bodies[body].origin]);
        match (query.goal, query.pattern.file.as_ref().zip(query.pattern.line)) {
            _ if !self.matches.contains(&true) => Vec::new(),
            (Goal::Extents, _) => {
                matching.map(|body| self.copy(body, GoalDetail::Ranges(self.walk.ranges(body)))).collect()
            }
            (Goal::Entries(kinds), None) => {
                let wanted = matching.filter(|&body| kinds.admits(bodies[body].is_inlined));
                wanted.map(|body| self.copy(body, GoalDetail::Nothing)).collect()
            }
            (Goal::Entries(_), Some((file, line))) => {
                let rows = self.rows(lines(), false, |own| own >= line, |path| file.matches(path));
                let reaching: HashSet<_> = rows.into_iter().map(|(body, ..)| body).collect();
                let extra = |body| {
                    let reaches_line = reaching.contains(&body) || self.origin(body).line == line;
                    if reaches_line { GoalDetail::ReachesLine } else { GoalDetail::Nothing }
                };
                matching
                    .filter(|&body| self.origin(body).line <= line)
                    .map(|body| self.copy(body, extra(body)))
                    .collect()
            }
            (Goal::Line(file, line), _) => self.copies_of_line(lines(), line, |path| file.matches(path)),
            (Goal::LineAfter(distance), _) => {
                let mut starts: Vec<_> =
                    matching.filter_map(|body| self.origin(body).declared(self.paths)).collect();
                let mut seen = HashSet::default();
                starts.retain(|start| seen.insert(start.clone()));
                let copies = starts.iter().flat_map(|start| {
                    let is_file = |path: &[u8]| is_same_file(path, &start.file);
                    let copies = self.copies_of_line(lines(), start.line.saturating_add(distance), is_file);
                    copies.into_iter().filter(|&(body, _)| self.origin(body).line == start.line)
                });
                copies.collect()
            }
        }
    }

    /// One address in each copy that has the line: its entry if the line declares it, and
    /// otherwise its first statement there.
    fn copies_of_line(
        &self,
        lines: Option<&LineTable>,
        line: u32,
        is_file: impl Fn(&[u8]) -> bool,
    ) -> Vec<(usize, FunctionCopy)> {
        let declared = (0..self.walk.bodies.len()).filter(|&body| {
            self.origin(body).line == line
                && self.origin(body).file(self.paths).is_some_and(|path| is_file(&path))
        });
        let mut copies: Vec<_> = declared.map(|body| self.copy(body, GoalDetail::Nothing)).collect();
        let mut seen: HashSet<_> = copies.iter().map(|&(body, _)| body).collect();
        for (body, address, file) in self.rows(lines, true, |own| own == line, is_file) {
            if seen.insert(body) {
                let (_, copy) = self.copy(body, GoalDetail::Statement(SourceLine { file, line }));
                copies.push((body, FunctionCopy { address: LinkAddr(address), ..copy }));
            }
        }
        copies.retain(|&(body, _)| self.matches[self.walk.bodies[body].origin]);
        copies.sort_by_key(|&(body, _)| body);
        copies
    }

    /// The owner, address and file of each chosen row.
    fn rows(
        &self,
        lines: Option<&LineTable>,
        statements_only: bool,
        is_line: impl Fn(u32) -> bool,
        is_file: impl Fn(&[u8]) -> bool,
    ) -> Vec<(usize, u64, Arc<[u8]>)> {
        let Some(lines) = lines else { return Vec::new() };
        let mut owners = None;
        let mut files = HashMap::default();
        let chosen = lines.rows.iter().enumerate().filter_map(|(index, row)| {
            if !is_line(row.line) || statements_only && !lines.is_statement[index] {
                return None;
            }
            let read = || self.paths.get(self.walk.unit_ref, row.file.into()).filter(|path| is_file(path));
            let file = files.entry(row.file).or_insert_with(read).clone()?;
            let owners = owners.get_or_insert_with(|| RowOwners::new(self.walk, self.paths, lines));
            Some((owners.of(index, &file)?, row.address, file))
        });
        chosen.collect()
    }

    fn origin(&self, body: usize) -> &FunctionOrigin<'s, 'a> {
        &self.walk.origins[self.walk.bodies[body].origin]
    }

    fn copy(&self, index: usize, extra: GoalDetail) -> (usize, FunctionCopy) {
        let body = &self.walk.bodies[index];
        let file = body.call_file.and_then(|file| self.paths.get(self.walk.unit_ref, file));
        let copy = FunctionCopy {
            host: body.is_inlined.then(|| self.origin(body.host).function(self.paths)),
            called: file.map(|file| SourceLine { file, line: body.call_line }),
            extra,
            ..FunctionCopy::real(self.origin(index).function(self.paths), LinkAddr(body.entry))
        };
        (index, copy)
    }
}
