//! What each document is read into: frames, stacks as links to their callers, and series of samples.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::text::Grouped;
use stackmill_model::{
    Clock, Diagnostic, Event, Frame, Interner, LabelKey, LabelSet, LabelValue, Location, Site, Text,
};

use super::budget::Budget;
use super::series::Series;
use crate::labels::stack_label;

/// The stack without frames.
pub const EMPTY: u32 = 0;
/// Stands for a frame or a stack that the document refers to and lacks. A sample that has one is rejected.
pub const MISSING: u32 = u32::MAX;
/// The set without labels.
pub const NO_LABELS: u32 = 0;
/// What a frame takes in memory besides its text.
pub const FRAME_BYTES: usize = 320;

#[derive(Clone, Copy, Debug, Default)]
pub struct StackNode {
    pub parent: u32,
    pub frame: u32,
    /// The labels of the samples that end here.
    pub labels: u32,
    pub depth: u32,
}

/// How one of a document's own nodes hangs in its tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Root,
    /// The index of its caller.
    Under(u32),
}

/// Once its budget is exceeded, it takes no more frames or stacks, and the document is refused.
pub struct StackTable {
    pub sites: Vec<Site>,
    /// A caller comes before its callees.
    pub nodes: Vec<StackNode>,
    pub label_sets: Interner<LabelSet>,
    pub series: Vec<Series>,
    /// The date at which the series' clock shows `time`.
    pub clock: Option<Clock>,
    /// Whether the clock's date is that of the first sample, whatever its `time` says.
    pub dates_first_sample: bool,
    /// The labels of all samples.
    pub labels: LabelSet,
    /// The default event, where that need not have samples.
    pub default_event: Option<Event>,
    pub diagnostics: Vec<Diagnostic>,
    pub budget: Budget,
    remarks: BTreeMap<&'static str, u64>,
    rejections: BTreeMap<&'static str, u64>,
    frames: HashMap<Box<[u8]>, u32>,
    children: HashMap<(u32, u32, u32), u32>,
    key: Vec<u8>,
}

impl StackTable {
    pub fn new(budget: Budget) -> Self {
        let mut label_sets = Interner::default();
        label_sets.intern(LabelSet::default());
        Self {
            sites: Vec::new(),
            nodes: vec![StackNode::default()],
            label_sets,
            series: Vec::new(),
            clock: None,
            dates_first_sample: false,
            labels: LabelSet::default(),
            default_event: None,
            diagnostics: Vec::new(),
            budget,
            remarks: BTreeMap::new(),
            rejections: BTreeMap::new(),
            frames: HashMap::default(),
            children: HashMap::default(),
            key: Vec::new(),
        }
    }

    /// The frame of a function. An empty file and line 0 are unknown.
    pub fn frame(&mut self, function: &[u8], file: &[u8], line: u32) -> u32 {
        if self.budget.is_exceeded() {
            return MISSING;
        }
        self.key.clear();
        for part in [&line.to_le_bytes()[..], &(function.len() as u32).to_le_bytes(), function, file] {
            self.key.extend_from_slice(part);
        }
        if let Some(&known) = self.frames.get(&self.key[..]) {
            return known;
        }
        self.budget.hold(2 * self.key.len());
        let frame = Frame { file: (!file.is_empty()).then(|| file.into()), line, ..Frame::named(function) };
        let new = self.add_location(Location { frames: vec![frame], ..Location::default() });
        self.frames.insert(self.key[..].into(), new);
        new
    }

    pub fn add_location(&mut self, location: Location) -> u32 {
        self.add_site(Site::Named(Arc::new(location)))
    }

    pub fn add_site(&mut self, site: Site) -> u32 {
        self.budget.hold(FRAME_BYTES);
        self.sites.push(site);
        self.sites.len() as u32 - 1
    }

    pub fn label_set(&mut self, labels: LabelSet) -> u32 {
        self.label_sets.intern(labels)
    }

    /// The labels of a stack that is complete, and of one that has lost its outer frames.
    pub fn stack_ends(&mut self) -> [u32; 2] {
        [false, true].map(|is_truncated| {
            let label = stack_label(is_truncated);
            self.label_set(LabelSet::from_iter([(LabelKey::named(label.key), label.value.to_shared())]))
        })
    }

    /// A stack that the caller knows to be new.
    pub fn add_stack(&mut self, parent: u32, frame: u32, labels: u32) -> u32 {
        if parent == MISSING || frame == MISSING || self.budget.is_exceeded() {
            return MISSING;
        }
        let depth = self.nodes[parent as usize].depth + 1;
        self.budget.push(&mut self.nodes, StackNode { parent, frame, labels, depth });
        self.nodes.len() as u32 - 1
    }

    /// The stack in which `parent` calls `frame`.
    #[inline]
    pub fn stack(&mut self, parent: u32, frame: u32, labels: u32) -> u32 {
        if let Some(&known) = self.children.get(&(parent, frame, labels)) {
            return known;
        }
        let new = self.add_stack(parent, frame, labels);
        if new != MISSING {
            self.budget.hold(2 * size_of::<StackNode>());
            self.children.insert((parent, frame, labels), new);
        }
        new
    }

    /// The stack of each node of a document's own tree. `add` makes it from the node's index and its caller's
    /// stack. Nodes may come in any order; those in a cycle, or under a node that is not there, are [`MISSING`].
    pub fn link(&mut self, links: &[Link], mut add: impl FnMut(&mut Self, usize, u32) -> u32) -> Vec<u32> {
        let mut stacks = vec![MISSING; links.len()];
        let mut is_visited = vec![false; links.len()];
        let mut path = Vec::new();
        for first in 0..links.len() {
            let mut next = Link::Under(first as u32);
            while let Link::Under(index) = next
                && is_visited.get(index as usize) == Some(&false)
            {
                is_visited[index as usize] = true;
                path.push(index as usize);
                next = links[index as usize];
            }
            let mut stack = match next {
                Link::Root => EMPTY,
                Link::Under(index) => stack_at(&stacks, index),
            };
            while let Some(index) = path.pop().filter(|_| stack != MISSING) {
                stack = add(self, index, stack);
                stacks[index] = stack;
            }
            path.clear();
        }
        stacks
    }

    pub fn add_series(&mut self, series: Series) {
        if !series.stacks.is_empty() {
            self.series.push(series);
        }
    }

    /// Counts something that is no damage, for a warning that reads "`what`: 3".
    pub fn remark(&mut self, what: &'static str, count: u64) {
        let sum = self.remarks.entry(what).or_default();
        *sum = sum.saturating_add(count);
    }

    /// Counts values that make no sense, for an error of the same form.
    pub fn reject(&mut self, what: &'static str, count: usize) {
        *self.rejections.entry(what).or_default() += count as u64;
    }

    pub fn take_diagnostics(&mut self) -> Vec<Diagnostic> {
        let mut diagnostics = std::mem::take(&mut self.diagnostics);
        for (what, &count) in self.rejections.iter().filter(|(_, count)| **count > 0) {
            diagnostics.push(Diagnostic::damage(format!("{what}: {}", Grouped(count))));
        }
        for (&what, &count) in self.remarks.iter().filter(|(_, count)| **count > 0) {
            diagnostics.push(Diagnostic::Counted { what: what.to_owned(), count });
        }
        diagnostics
    }
}

/// The entry of a table of frames or stacks.
#[inline]
pub fn stack_at(table: &[u32], index: u32) -> u32 {
    table.get(index as usize).copied().unwrap_or(MISSING)
}

/// The labels that have a value.
pub fn text_labels<'a>(labels: impl IntoIterator<Item = (&'a str, Option<Text>)>) -> LabelSet {
    let label = |(key, value): (&str, Option<Text>)| {
        Some((LabelKey::named(key.as_bytes()), LabelValue::Text(value.filter(|text| !text.is_empty())?)))
    };
    labels.into_iter().filter_map(label).collect()
}
