//! Reshapes stacks by the names of their frames.
//!
//! The steps come in this order: focus and ignore, which see the whole stack; root-at; hide;
//! collapse-recursion; reverse. They see inlined frames as frames, and do not see `--by`'s roots.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use regex::bytes::RegexSet;
use stackmill_model::{Location, SiteId, Text};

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

    /// Whether they can leave out whole stacks.
    pub fn drops_stacks(&self) -> bool {
        !self.focus.is_empty() || !self.ignore.is_empty()
    }

    fn matches(&self, function: &[u8]) -> u8 {
        self.sets().iter().filter(|(set, _)| set.is_match(function)).map(|(_, bit)| bit).sum()
    }

    /// Returns false if the stack is dropped. `matches` is indexed by the number of a frame's name.
    fn apply(&self, stack: &mut Vec<FrameEntry>, matches: &[u8]) -> bool {
        let matches_of = |frame: &FrameEntry| matches[frame.name as usize];
        let matched = stack.iter().fold(0, |matched, frame| matched | matches_of(frame));
        if matched & IGNORE != 0 || matched & FOCUS == 0 && !self.focus.is_empty() {
            return false;
        }
        if matched & ROOT_AT != 0 {
            let outermost = stack.iter().position(|frame| matches_of(frame) & ROOT_AT != 0);
            stack.drain(..outermost.unwrap_or(0));
        }
        if matched & HIDE != 0 {
            stack.retain(|frame| matches_of(frame) & HIDE == 0);
        }
        if self.collapse_recursion {
            stack.dedup_by_key(|frame| frame.name);
        }
        if self.reverse {
            stack.reverse();
        }
        true
    }

    fn sets(&self) -> [(&RegexSet, u8); 4] {
        [(&self.focus, FOCUS), (&self.ignore, IGNORE), (&self.hide, HIDE), (&self.root_at, ROOT_AT)]
    }
}

/// One frame of a stack that is being reshaped.
#[derive(Clone, Copy, Debug)]
struct FrameEntry {
    /// The position of its site in the stack.
    position: u32,
    /// The frame's index in the location's frames.
    frame: u32,
    name: u32,
}

/// A stack after the transforms.
#[derive(Clone, Copy, Debug)]
pub struct Transformed<'a> {
    /// The sites from the root, each with the position that it had. An emptied stack gets one unknown frame.
    pub sites: &'a [(SiteId, Option<usize>)],
    pub locations: &'a [Arc<Location>],
}

/// A stack was left out by the stage of this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dropped {
    pub stage: usize,
}

/// Applies transforms to the stacks of one site table. The results refer to locations of its own.
#[derive(Debug)]
pub struct Transformer {
    stages: Vec<Transforms>,
    is_reversed: bool,
    name_numbers: HashMap<Text, u32>,
    /// For each stage and each name, the sets of patterns that the name matches.
    matches: Vec<Vec<u8>>,
    /// For each site met: its frames in `frames`, root first, and what it becomes if left whole.
    sites: Vec<Option<(Range<usize>, SiteId)>>,
    frames: Vec<FrameEntry>,
    /// Locations that lost frames, or whose frames were turned around.
    altered: HashMap<(SiteId, Vec<u32>), SiteId>,
    locations: Vec<Arc<Location>>,
    stack: Vec<FrameEntry>,
    result: Vec<(SiteId, Option<usize>)>,
}

impl Transformer {
    /// Each of the stages takes what the one before it has left.
    pub fn new(stages: &[Transforms]) -> Self {
        Self {
            stages: stages.to_vec(),
            is_reversed: stages.iter().filter(|stage| stage.reverse).count() % 2 == 1,
            name_numbers: HashMap::default(),
            matches: vec![Vec::new(); stages.len()],
            sites: Vec::new(),
            frames: Vec::new(),
            altered: HashMap::default(),
            locations: vec![Arc::new(Location::unknown())],
            stack: Vec::new(),
            result: Vec::new(),
        }
    }

    pub fn apply<'l>(
        &mut self,
        stack: &[SiteId],
        location_of: impl Fn(SiteId) -> &'l Arc<Location>,
    ) -> Result<Transformed<'_>, Dropped> {
        self.stack.clear();
        for (position, &site) in (0..).zip(stack) {
            let frames = self.frames_of(site, &location_of);
            self.stack.extend(self.frames[frames].iter().map(|&frame| FrameEntry { position, ..frame }));
        }
        for (stage, (transforms, matches)) in self.stages.iter().zip(&self.matches).enumerate() {
            if !transforms.apply(&mut self.stack, matches) {
                return Err(Dropped { stage });
            }
        }
        self.regroup(stack, &location_of);
        Ok(Transformed { sites: &self.result, locations: &self.locations })
    }

    /// The locations that the results refer to.
    pub(crate) fn into_locations(self) -> Vec<Arc<Location>> {
        self.locations
    }

    /// A site's range of `self.frames`.
    fn frames_of<'l>(
        &mut self,
        site: SiteId,
        location_of: impl Fn(SiteId) -> &'l Arc<Location>,
    ) -> Range<usize> {
        let index = site.0 as usize;
        if let Some(Some((frames, _))) = self.sites.get(index) {
            return frames.clone();
        }
        let location = location_of(site);
        let start = self.frames.len();
        for (frame, function) in location.frames.iter().map(|frame| &frame.function).enumerate().rev() {
            let next = self.name_numbers.len() as u32;
            let name = *self.name_numbers.entry(function.clone()).or_insert(next);
            if name == next {
                for (transforms, matches) in self.stages.iter().zip(&mut self.matches) {
                    matches.push(transforms.matches(function));
                }
            }
            self.frames.push(FrameEntry { position: 0, frame: frame as u32, name });
        }
        let mut whole = SiteId(0);
        if !location.frames.is_empty() {
            whole = SiteId(self.locations.len() as u32);
            self.locations.push(location.clone());
        }
        self.sites.resize(self.sites.len().max(index + 1), None);
        self.sites[index] = Some((start..self.frames.len(), whole));
        start..self.frames.len()
    }

    /// Turns each run of frames from one site back into a location.
    fn regroup<'l>(&mut self, stack: &[SiteId], location_of: impl Fn(SiteId) -> &'l Arc<Location>) {
        self.result.clear();
        for run in self.stack.chunk_by(|a, b| a.position == b.position) {
            let position = run[0].position as usize;
            let site = stack[position];
            let unchanged = self.sites[site.0 as usize]
                .as_ref()
                .filter(|(frames, _)| frames.len() == run.len() && (run.len() == 1 || !self.is_reversed));
            let new = unchanged.map(|&(_, whole)| whole).unwrap_or_else(|| {
                let kept = run.iter().rev().map(|kept| kept.frame).collect();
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
