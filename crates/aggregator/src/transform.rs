//! Reshapes stacks by the names of their frames.
//!
//! The steps come in this order: focus and ignore, which see the whole stack; root-at; hide;
//! collapse-recursion; reverse. They see inlined frames as frames, and do not see `--by`'s roots.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use regex::bytes::RegexSet;
use stackmill_model::{Location, SiteId, Text};

use crate::aggregate::Part;
use crate::nodes::NONE;
use crate::trie::{ContextKey, Trie};

const FOCUS: u8 = 1;
const IGNORE: u8 = 2;
const HIDE: u8 = 4;
const ROOT_AT: u8 = 8;

/// An empty set of patterns turns its step off.
#[derive(Clone, Debug, Default)]
pub struct Transforms {
    pub focus: RegexSet,
    pub ignore: RegexSet,
    pub hide: RegexSet,
    pub root_at: RegexSet,
    pub collapse_recursion: bool,
    pub reverse: bool,
}

impl Transforms {
    pub fn is_empty(&self) -> bool {
        self.sets().iter().all(|(set, _)| set.is_empty()) && !self.collapse_recursion && !self.reverse
    }

    fn sets(&self) -> [(&RegexSet, u8); 4] {
        [(&self.focus, FOCUS), (&self.ignore, IGNORE), (&self.hide, HIDE), (&self.root_at, ROOT_AT)]
    }
}

/// One frame of a stack that is being reshaped.
#[derive(Clone, Copy, Debug)]
struct Piece {
    /// The position of its site in the stack.
    position: u32,
    /// Its index in the location's frames.
    frame: u32,
    name: u32,
    matches: u8,
}

/// A stack after the transforms.
#[derive(Clone, Copy, Debug)]
pub struct Shaped<'a> {
    /// Root first, each with the position that it had. With no frame left, one stands in for none.
    pub sites: &'a [(SiteId, Option<usize>)],
    pub locations: &'a [Arc<Location>],
}

/// Applies transforms to the stacks of one site table. The results refer to locations of its own.
#[derive(Debug)]
pub struct Transformer {
    transforms: Transforms,
    /// Each distinct name's number, and the patterns that it matches.
    names: HashMap<Text, (u32, u8)>,
    /// For each site met: its frames in `pieces`, root first, and what it becomes if left whole.
    sites: Vec<Option<(Range<usize>, SiteId)>>,
    pieces: Vec<Piece>,
    /// Locations that lost frames, or whose frames were turned around.
    altered: HashMap<(SiteId, Vec<u32>), SiteId>,
    locations: Vec<Arc<Location>>,
    stack: Vec<Piece>,
    result: Vec<(SiteId, Option<usize>)>,
}

impl Transformer {
    pub fn new(transforms: Transforms) -> Self {
        let (names, sites, pieces, altered, stack, result) = Default::default();
        Self {
            transforms,
            names,
            sites,
            pieces,
            altered,
            locations: vec![Arc::new(Location::unknown())],
            stack,
            result,
        }
    }

    /// `None` if the stack is dropped.
    pub fn apply<'l>(
        &mut self,
        stack: &[SiteId],
        location_of: impl Fn(SiteId) -> &'l Arc<Location>,
    ) -> Option<Shaped<'_>> {
        self.stack.clear();
        for (position, &site) in (0..).zip(stack) {
            let (pieces, _) = self.learn(site, &location_of);
            self.stack.extend(self.pieces[pieces].iter().map(|&piece| Piece { position, ..piece }));
        }
        let matched = self.stack.iter().fold(0, |matched, piece| matched | piece.matches);
        if matched & IGNORE != 0 || matched & FOCUS == 0 && !self.transforms.focus.is_empty() {
            return None;
        }
        if matched & ROOT_AT != 0 {
            let outermost = self.stack.iter().position(|piece| piece.matches & ROOT_AT != 0);
            self.stack.drain(..outermost.unwrap_or(0));
        }
        if matched & HIDE != 0 {
            self.stack.retain(|piece| piece.matches & HIDE == 0);
        }
        if self.transforms.collapse_recursion {
            self.stack.dedup_by_key(|piece| piece.name);
        }
        if self.transforms.reverse {
            self.stack.reverse();
        }
        self.regroup(stack, &location_of);
        Some(self.shaped())
    }

    /// The last stack that was kept.
    pub fn shaped(&self) -> Shaped<'_> {
        Shaped { sites: &self.result, locations: &self.locations }
    }

    fn learn<'l>(
        &mut self,
        site: SiteId,
        location_of: impl Fn(SiteId) -> &'l Arc<Location>,
    ) -> (Range<usize>, SiteId) {
        let index = site.0 as usize;
        if let Some(Some(known)) = self.sites.get(index) {
            return known.clone();
        }
        let (location, start) = (location_of(site), self.pieces.len());
        for (frame, function) in location.frames.iter().map(|frame| &frame.function).enumerate().rev() {
            let next = self.names.len() as u32;
            let matches = || {
                self.transforms
                    .sets()
                    .iter()
                    .filter(|(set, _)| set.is_match(function))
                    .map(|(_, bit)| bit)
                    .sum()
            };
            let &mut (name, matches) =
                self.names.entry(function.clone()).or_insert_with(|| (next, matches()));
            self.pieces.push(Piece { position: 0, frame: frame as u32, name, matches });
        }
        let whole = if location.frames.is_empty() { SiteId(0) } else { SiteId(self.locations.len() as u32) };
        self.locations.extend((whole.0 != 0).then(|| location.clone()));
        self.sites.resize(self.sites.len().max(index + 1), None);
        self.sites[index].insert((start..self.pieces.len(), whole)).clone()
    }

    /// Turns each run of frames from one site back into a location.
    fn regroup<'l>(&mut self, stack: &[SiteId], location_of: impl Fn(SiteId) -> &'l Arc<Location>) {
        self.result.clear();
        for run in self.stack.chunk_by(|a, b| a.position == b.position) {
            let position = run[0].position as usize;
            let site = stack[position];
            let unchanged = self.sites[site.0 as usize].as_ref().filter(|(pieces, _)| {
                pieces.len() == run.len() && (run.len() == 1 || !self.transforms.reverse)
            });
            let new = unchanged.map(|&(_, whole)| whole).unwrap_or_else(|| {
                let kept = run.iter().rev().map(|piece| piece.frame).collect();
                *self.altered.entry((site, kept)).or_insert_with_key(|(_, kept)| {
                    let original = location_of(site);
                    let frames = kept.iter().map(|&frame| original.frames[frame as usize].clone()).collect();
                    self.locations.push(Arc::new(Location { frames, ..Location::clone(original) }));
                    SiteId(self.locations.len() as u32 - 1)
                })
            });
            self.result.push((new, Some(position)));
        }
        if self.result.is_empty() {
            self.result.push((SiteId(0), None));
        }
    }
}

impl Part {
    /// Names a trie and reshapes its stacks. Also returns the number of samples that were dropped.
    pub fn new(mut trie: Trie, locations: Vec<Arc<Location>>, transforms: &Transforms) -> (Self, u64) {
        if transforms.is_empty() && locations.iter().all(|location| !location.frames.is_empty()) {
            return (Self { trie, locations }, 0);
        }
        let mut transformer = Transformer::new(transforms.clone());
        let (mut reshaped, mut dropped) = (Trie::default(), 0u64);
        let (mut sites, mut places) =
            (Vec::new(), vec![NONE; if trie.log.is_some() { trie.nodes.len() } else { 0 }]);
        trie.for_each_stack(|context, path, tally, node| {
            let Some(stack) = transformer.apply(path, |site| &locations[site.0 as usize]) else {
                dropped = dropped.saturating_add(tally.samples);
                return;
            };
            sites.clear();
            sites.extend(stack.sites.iter().map(|&(site, _)| site));
            let new = reshaped.add(&ContextKey::of(context), 0, &sites, tally, trie.decimals);
            places.get_mut(node as usize).into_iter().for_each(|place| *place = new);
        });
        reshaped.refine(trie.decimals);
        reshaped.close();
        if let Some(mut log) = trie.log.take() {
            log.moments.iter_mut().for_each(|moment| moment.node = places[moment.node as usize]);
            log.moments.retain(|moment| moment.node != NONE);
            reshaped.log = Some(log);
        }
        // A sum that overflowed must not pass for a small one.
        if trie.total_weight > u64::MAX.into() {
            reshaped.total_weight = trie.total_weight;
        }
        (Self { trie: reshaped, locations: transformer.locations }, dropped)
    }
}
