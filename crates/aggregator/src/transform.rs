//! Reshapes stacks by the names of their frames.
//!
//! The steps come in this order: focus and ignore, which see the whole stack; root-at; hide and hide-std; new names;
//! the merging of repeats; reverse. They see inlined frames as frames, and do not see `--by`'s roots. A pattern matches a
//! frame by its own name, or by the new one.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use regex::bytes::{Regex, RegexSet};
use stackmill_model::names::{is_standard, short_name};
use stackmill_model::{Frame, FrameName, Location, Origin, SiteId, Text};

const FOCUS: u8 = 1;
const IGNORE: u8 = 2;
const HIDE: u8 = 4;
const ROOT_AT: u8 = 8;
const KERNEL: u8 = 16;
const STANDARD: u8 = 32;

/// An empty set of patterns turns its step off.
#[derive(Clone, Debug, Default)]
pub struct Transforms {
    pub focus: RegexSet,
    pub ignore: RegexSet,
    pub hide: RegexSet,
    pub root_at: RegexSet,
    pub hide_std: bool,
    pub hide_kernel: bool,
    /// Removes the frames of the kernel and of standard libraries, but only those at the leaf's end.
    pub leaves_to_callers: bool,
    pub short_names: bool,
    /// Each pattern with its replacement. They come after the short names, and in turn.
    pub renames: Vec<(Regex, String)>,
    pub modules: bool,
    pub collapse_recursion: bool,
    pub collapse_cycles: bool,
    pub reverse: bool,
}

impl Transforms {
    pub fn is_empty(&self) -> bool {
        let flags = [
            self.hide_std,
            self.hide_kernel,
            self.leaves_to_callers,
            self.collapse_recursion,
            self.collapse_cycles,
            self.reverse,
        ];
        self.sets().iter().all(|(set, _)| set.is_empty()) && !self.changes_names() && !flags.contains(&true)
    }

    /// Whether the transforms can leave out whole stacks.
    pub fn drops_stacks(&self) -> bool {
        !self.focus.is_empty() || !self.ignore.is_empty()
    }

    fn changes_names(&self) -> bool {
        self.short_names || self.modules || !self.renames.is_empty()
    }

    fn new_name(&self, location: &Location, frame: &Frame) -> Text {
        let mut name = if self.modules {
            let own = FrameName::of(location, frame);
            own.module_name().map_or(frame.function.clone(), Text::from)
        } else if self.short_names && !location.is_unnamed {
            short_name(&frame.function, frame.linkage_name.as_deref())
        } else {
            frame.function.clone()
        };
        for (pattern, replacement) in &self.renames {
            name = pattern.replace_all(&name, replacement.as_bytes()).into();
        }
        if name.is_empty() { frame.function.clone() } else { name }
    }

    fn matches(&self, function: &[u8]) -> u8 {
        self.sets().iter().filter(|(set, _)| set.is_match(function)).map(|(_, bit)| bit).sum()
    }

    /// Returns false if the stack is dropped. `places` is room to work in, with an entry for each name.
    fn apply(&self, stack: &mut Vec<FrameEntry>, verdicts: &[Verdict], places: &mut [u32]) -> bool {
        let matches_of = |frame: &FrameEntry| verdicts[frame.number as usize].matches;
        let name_of = |frame: &FrameEntry| verdicts[frame.number as usize].name;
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
        if self.leaves_to_callers {
            let last_without = |kinds: u8| stack.iter().rposition(|frame| matches_of(frame) & kinds == 0);
            if let Some(leaf) = last_without(KERNEL | STANDARD).or_else(|| last_without(KERNEL)) {
                stack.truncate(leaf + 1);
            }
        }
        if self.collapse_recursion || self.modules {
            stack.dedup_by_key(|frame| name_of(frame));
        }
        if self.collapse_cycles {
            remove_cycles(stack, name_of, places);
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

/// Where a function comes again, all since its first frame goes. So the leaf stays, and each call that is left was made.
fn remove_cycles(stack: &mut Vec<FrameEntry>, name_of: impl Fn(&FrameEntry) -> u32, places: &mut [u32]) {
    let mut len = 0;
    for index in 0..stack.len() {
        let frame = stack[index];
        let name = name_of(&frame);
        let earlier = places[name as usize] as usize;
        if earlier < len && name_of(&stack[earlier]) == name {
            len = earlier;
        }
        places[name as usize] = len as u32;
        stack[len] = frame;
        len += 1;
    }
    stack.truncate(len);
}

/// What one stage makes of one frame.
#[derive(Clone, Copy, Debug)]
struct Verdict {
    /// The steps that the frame matches.
    matches: u8,
    /// The number of its name after the stage.
    name: u32,
}

/// One stage, and what it has made of the frames so far.
#[derive(Debug)]
struct Stage {
    index: usize,
    transforms: Transforms,
    /// By a frame's number.
    verdicts: Vec<Verdict>,
    /// By the name that a frame came with: the new one, and the patterns that either matches.
    known: HashMap<Text, (Text, u8)>,
}

impl Stage {
    /// Takes in the next frame, and gives it its new name.
    fn add(&mut self, location: &Location, frame: &mut Frame, names: &mut HashMap<Text, u32>) {
        let transforms = &self.transforms;
        let judge = || {
            let name = transforms.new_name(location, frame);
            let matches = transforms.matches(&frame.function) | transforms.matches(&name);
            (name, matches)
        };
        // One function's name can be in several modules.
        let (name, mut matches) = if transforms.modules {
            judge()
        } else {
            self.known.entry(frame.function.clone()).or_insert_with(judge).clone()
        };
        if (transforms.hide_std || transforms.leaves_to_callers) && is_standard(location, frame) {
            matches |= if transforms.hide_std { HIDE } else { STANDARD };
        }
        if location.origin == Origin::Kernel {
            matches |= if transforms.hide_kernel { HIDE } else { KERNEL };
        }
        if transforms.modules {
            *frame = Frame::named(name.clone());
        } else if name != frame.function {
            *frame = Frame { function: name.clone(), linkage_name: None, ..frame.clone() };
        }
        let next = names.len() as u32;
        self.verdicts.push(Verdict { matches, name: *names.entry(name).or_insert(next) });
    }
}

/// One frame of a stack that is being reshaped.
#[derive(Clone, Copy, Debug)]
struct FrameEntry {
    /// The position of its site in the stack.
    position: u32,
    /// The frame's index in the location's frames.
    frame: u32,
    /// The frame's index in [`Transformer::frames`].
    number: u32,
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
    /// The stages that do anything.
    stages: Vec<Stage>,
    is_reversed: bool,
    name_numbers: HashMap<Text, u32>,
    places: Vec<u32>,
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
        let new_stage = |(index, transforms): (usize, &Transforms)| Stage {
            index,
            transforms: transforms.clone(),
            verdicts: Vec::new(),
            known: HashMap::default(),
        };
        Self {
            stages: stages.iter().enumerate().filter(|(_, stage)| !stage.is_empty()).map(new_stage).collect(),
            is_reversed: stages.iter().filter(|stage| stage.reverse).count() % 2 == 1,
            name_numbers: HashMap::default(),
            places: Vec::new(),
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
        for Stage { index, transforms, verdicts, .. } in &self.stages {
            if !transforms.apply(&mut self.stack, verdicts, &mut self.places) {
                return Err(Dropped { stage: *index });
            }
        }
        self.regroup(stack);
        Ok(Transformed { sites: &self.result, locations: &self.locations })
    }

    /// Whether every stack is left as it is, but for the sites that have no frames.
    pub fn is_empty(&self) -> bool {
        self.stages.is_empty()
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
        let mut location = location_of(site).clone();
        let start = self.frames.len();
        for index in (0..location.frames.len()).rev() {
            let mut frame = location.frames[index].clone();
            for stage in &mut self.stages {
                stage.add(&location, &mut frame, &mut self.name_numbers);
            }
            if frame != location.frames[index] {
                Arc::make_mut(&mut location).frames[index] = frame;
            }
            self.frames.push(FrameEntry {
                position: 0,
                frame: index as u32,
                number: self.frames.len() as u32,
            });
        }
        self.places.resize(self.name_numbers.len(), 0);
        let mut whole = SiteId(0);
        if !location.frames.is_empty() {
            whole = SiteId(self.locations.len() as u32);
            self.locations.push(location);
        }
        self.sites.resize(self.sites.len().max(index + 1), None);
        self.sites[index] = Some((start..self.frames.len(), whole));
        start..self.frames.len()
    }

    /// Turns each run of frames from one site back into a location.
    fn regroup(&mut self, stack: &[SiteId]) {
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
                    let whole = self.sites[site.0 as usize].as_ref().map_or(0, |(_, whole)| whole.0);
                    let original = &self.locations[whole as usize];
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
