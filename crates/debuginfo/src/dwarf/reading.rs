//! Picks the places that a query asks for from a unit that has been walked.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::lines::Lines;
use super::origin::{Origin, Paths};
use super::owners::{Owners, is_same_file};
use super::walk::Walk;
use crate::elf::LinkAddr;
use crate::query::{Extra, Goal, Place, Position, Query};

pub(super) struct Reading<'r, 's, 'a> {
    pub walk: &'r Walk<'s, 'a>,
    pub paths: &'r Paths<'r>,
    /// For each origin, whether the pattern admits it.
    pub matches: Vec<bool>,
}

impl<'s, 'a> Reading<'_, 's, 'a> {
    /// Each place with its body.
    pub fn answer<'l>(&self, query: Query<'_>, lines: impl Fn() -> Option<&'l Lines>) -> Vec<(usize, Place)> {
        let bodies = &self.walk.bodies;
        let matching = (0..bodies.len()).filter(|&body| self.matches[bodies[body].origin]);
        match (query.goal, query.pattern.file.as_ref().zip(query.pattern.line)) {
            _ if !self.matches.contains(&true) => Vec::new(),
            (Goal::Extents, _) => {
                matching.map(|body| self.place(body, Extra::Ranges(self.walk.ranges(body)))).collect()
            }
            (Goal::Entries(kinds), None) => {
                let wanted = matching.filter(|&body| kinds.admits(bodies[body].is_inlined));
                wanted.map(|body| self.place(body, Extra::Nothing)).collect()
            }
            (Goal::Entries(_), Some((file, line))) => {
                let rows = self.rows(lines(), false, |own| own >= line, |path| file.matches(path));
                let reaching: HashSet<_> = rows.into_iter().map(|(body, ..)| body).collect();
                let extra = |body| match reaching.contains(&body) || self.origin(body).line == line {
                    true => Extra::ReachesLine,
                    false => Extra::Nothing,
                };
                matching
                    .filter(|&body| self.origin(body).line <= line)
                    .map(|body| self.place(body, extra(body)))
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
        lines: Option<&Lines>,
        line: u32,
        is_file: impl Fn(&[u8]) -> bool,
    ) -> Vec<(usize, Place)> {
        let declared = (0..self.walk.bodies.len()).filter(|&body| {
            self.origin(body).line == line
                && self.origin(body).file(self.paths).is_some_and(|path| is_file(&path))
        });
        let mut copies: Vec<_> = declared.map(|body| self.place(body, Extra::Nothing)).collect();
        let mut seen: HashSet<_> = copies.iter().map(|&(body, _)| body).collect();
        for (body, address, file) in self.rows(lines, true, |own| own == line, is_file) {
            if seen.insert(body) {
                let (_, place) = self.place(body, Extra::Statement(Position { file, line }));
                copies.push((body, Place { address: LinkAddr(address), ..place }));
            }
        }
        copies.retain(|&(body, _)| self.matches[self.walk.bodies[body].origin]);
        copies.sort_by_key(|&(body, _)| body);
        copies
    }

    /// The owner, address and file of each chosen row.
    fn rows(
        &self,
        lines: Option<&Lines>,
        statements_only: bool,
        is_line: impl Fn(u32) -> bool,
        is_file: impl Fn(&[u8]) -> bool,
    ) -> Vec<(usize, u64, Arc<[u8]>)> {
        let Some(lines) = lines else { return Vec::new() };
        let (mut owners, mut files) = (None, HashMap::default());
        let chosen = lines.rows.iter().enumerate().filter_map(|(index, row)| {
            if !is_line(row.line) || statements_only && !lines.is_statement[index] {
                return None;
            }
            let read = || self.paths.get(self.walk.view, row.file.into()).filter(|path| is_file(path));
            let file = files.entry(row.file).or_insert_with(read).clone()?;
            let owners = owners.get_or_insert_with(|| Owners::new(self.walk, self.paths, lines));
            Some((owners.of(index, &file)?, row.address, file))
        });
        chosen.collect()
    }

    fn origin(&self, body: usize) -> &Origin<'s, 'a> {
        &self.walk.origins[self.walk.bodies[body].origin]
    }

    fn place(&self, index: usize, extra: Extra) -> (usize, Place) {
        let body = &self.walk.bodies[index];
        let file = body.call_file.and_then(|file| self.paths.get(self.walk.view, file));
        let place = Place {
            host: body.is_inlined.then(|| self.origin(body.host).function(self.paths)),
            called: file.map(|file| Position { file, line: body.call_line }),
            extra,
            ..Place::real(self.origin(index).function(self.paths), LinkAddr(body.entry))
        };
        (index, place)
    }
}
