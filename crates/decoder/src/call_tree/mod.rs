//! Collects samples in the decoder itself, for formats whose stacks depend on all that came before.
//!
//! Stacks are nodes of a tree with a root for each owner, so that a call costs one step however deep
//! it is. Where only sums are wanted, millions of events leave as one sample for each node.

mod batch;

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Batch, Event, Owner, Site, overlap};

use self::batch::CallTreeBatch;

/// It is full at this many nodes, or samples that are kept one by one.
const CAPACITY: usize = 1 << 17;
/// A damaged time can make an interval of any length.
const MAX_SPLIT_SAMPLES: usize = 4 * CAPACITY;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub parent: u32,
    /// 0 at a root.
    pub depth: u32,
    pub root: u32,
    /// An index into the keys.
    pub frame: u32,
    pub key: u64,
    /// Its first children, which most frames have no more of, and their keys. Node 0 stands for none.
    first: ([u32; 4], [u64; 4]),
}

/// The nodes that exist so far.
#[derive(Clone, Copy)]
pub(crate) struct CallTreeView<'a> {
    pub nodes: &'a [Node],
    children: &'a HashMap<(u32, u64), u32>,
}

impl CallTreeView<'_> {
    #[inline(always)]
    pub fn child(self, parent: u32, key: u64) -> Option<u32> {
        let (children, keys) = &self.nodes[parent as usize].first;
        match keys.iter().position(|&own| own == key) {
            Some(slot) => Some(children[slot]).filter(|&child| child != 0),
            None if children[3] == 0 => None,
            None => self.overflow_child(parent, key),
        }
    }

    #[inline(never)]
    fn overflow_child(self, parent: u32, key: u64) -> Option<u32> {
        self.children.get(&(parent, key)).copied()
    }
}

/// Something that happened in a stack.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TreeSample {
    /// An index into the format's events.
    pub event: u8,
    pub node: u32,
    pub time: u64,
    pub weight: u64,
    /// False for the later pieces of an interval.
    pub is_counted: bool,
    pub is_interval: bool,
}

impl TreeSample {
    pub fn point(event: u8, node: u32, time: u64, weight: u64) -> Self {
        Self { event, node, time, weight, is_counted: true, is_interval: false }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NodeTotals {
    pub weight: u64,
    pub inside: u64,
    pub outside: u64,
}

impl NodeTotals {
    #[inline(always)]
    pub fn count(&mut self, is_inside: bool) {
        if is_inside { self.inside += 1 } else { self.outside += 1 }
    }
}

#[derive(Debug)]
pub(crate) struct CallTree<R> {
    pub nodes: Vec<Node>,
    /// Each with the time at which it was first needed.
    pub roots: Vec<(R, u64)>,
    /// The distinct frames, in the format's own terms.
    pub keys: Vec<u64>,
    frames: HashMap<u64, u32>,
    children: HashMap<(u32, u64), u32>,
    /// The time window, if only sums are wanted.
    window: Option<Range<u64>>,
    /// By event and node.
    pub sums: Vec<Vec<NodeTotals>>,
    samples: Vec<TreeSample>,
    rejections: Vec<(u64, String)>,
}

impl<R> CallTree<R> {
    pub fn new(events: usize, window: Option<Range<u64>>) -> Self {
        let (nodes, roots, keys, frames, children, samples, rejections) = Default::default();
        Self {
            nodes,
            roots,
            keys,
            frames,
            children,
            window,
            sums: vec![Vec::new(); events],
            samples,
            rejections,
        }
    }

    /// Leaves an empty one, in which no earlier node is valid.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.sums.len(), self.window.clone()))
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.rejections.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.nodes.len().max(self.samples.len()).max(self.rejections.len()) >= CAPACITY
    }

    pub fn has(&self, event: u8) -> bool {
        !self.sums[usize::from(event)].is_empty() || self.samples.iter().any(|stored| stored.event == event)
    }

    pub fn add_root(&mut self, owner: R, time: u64) -> u32 {
        let (node, root) = (self.nodes.len() as u32, self.roots.len() as u32);
        self.roots.push((owner, time));
        self.nodes.push(Node { parent: node, depth: 0, root, frame: 0, key: 0, first: Default::default() });
        node
    }

    #[inline(always)]
    pub fn child(&mut self, parent: u32, key: u64) -> u32 {
        let view = CallTreeView { nodes: &self.nodes, children: &self.children };
        view.child(parent, key).unwrap_or_else(|| self.add_child(parent, key))
    }

    #[inline(never)]
    fn add_child(&mut self, parent: u32, key: u64) -> u32 {
        let child = self.nodes.len() as u32;
        let frame = *self.frames.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.keys.len() as u32 - 1
        });
        let Node { depth, root, first: (ref mut children, ref mut keys), .. } = self.nodes[parent as usize];
        match children.iter().position(|&own| own == 0) {
            Some(slot) => (children[slot], keys[slot]) = (child, key),
            None => _ = self.children.insert((parent, key), child),
        }
        self.nodes.push(Node { parent, depth: depth + 1, root, frame, key, first: Default::default() });
        child
    }

    #[inline(always)]
    pub fn add(&mut self, stored: TreeSample) {
        let Some(window) = &self.window else { return self.samples.push(stored) };
        let sums = &mut self.sums[usize::from(stored.event)];
        if stored.node as usize >= sums.len() {
            std::hint::cold_path();
            sums.resize(self.nodes.len(), NodeTotals::default());
        }
        let (sum, is_inside) = (&mut sums[stored.node as usize], window.contains(&stored.time));
        if is_inside && stored.weight <= window.end - stored.time {
            (sum.weight, sum.inside) =
                (sum.weight.saturating_add(stored.weight), sum.inside + u64::from(stored.is_counted));
            return;
        }
        sum.weight = sum.weight.saturating_add(match stored.is_interval {
            true => overlap(window, stored.time, stored.time.saturating_add(stored.weight)),
            false => stored.weight * u64::from(is_inside),
        });
        sum.inside += u64::from(stored.is_counted & is_inside);
        sum.outside += u64::from(stored.is_counted & !is_inside);
    }

    /// If only sums are wanted: the nodes, an event's sum for each, and the window.
    #[inline]
    pub fn sum_view(&mut self, event: u8) -> Option<(CallTreeView<'_>, &mut [NodeTotals], Range<u64>)> {
        let (window, sums) = (self.window.clone()?, &mut self.sums[usize::from(event)]);
        if sums.len() < self.nodes.len() {
            sums.resize(self.nodes.len(), NodeTotals::default());
        }
        Some((CallTreeView { nodes: &self.nodes, children: &self.children }, sums, window))
    }

    /// A node and its ancestors, without the root.
    pub fn ancestry(&self, node: u32) -> impl Iterator<Item = &Node> {
        std::iter::successors(self.nodes.get(node as usize), |node| self.nodes.get(node.parent as usize))
            .take_while(|node| node.depth > 0)
    }

    /// The keys on the way to a node, outermost first.
    pub fn path(&self, node: u32) -> Vec<u64> {
        let mut keys = Vec::from_iter(self.ancestry(node).map(|node| node.key));
        keys.reverse();
        keys
    }

    /// Cuts the intervals at each multiple of `length`.
    pub fn split_intervals(&mut self, length: u64) {
        let mut index = 0;
        while index < self.samples.len() && self.samples.len() < MAX_SPLIT_SAMPLES {
            let stored = self.samples[index];
            let room = length - stored.time % length;
            if stored.is_interval && stored.weight > room {
                self.samples[index].weight = room;
                self.samples.push(TreeSample {
                    time: stored.time + room,
                    weight: stored.weight - room,
                    is_counted: false,
                    ..stored
                });
            }
            index += 1;
        }
    }

    pub fn reject(&mut self, offset: u64, cause: impl Into<String>) {
        self.rejections.push((offset, cause.into()));
    }

    /// `frames` go with the keys. Equal texts among them, here or in another batch, mean equal sites.
    pub fn into_batch(
        mut self,
        events: &[Arc<Event>],
        owners: Vec<Owner>,
        frames: Vec<(Vec<u8>, Site)>,
        order: SampleOrder,
    ) -> Box<dyn Batch> {
        if order == SampleOrder::Time {
            self.samples.sort_by_key(|stored| stored.time);
        }
        let owners = owners.into_iter().zip(self.roots.iter().map(|(_, time)| *time)).collect();
        let Self { nodes, window, sums, samples, rejections, .. } = self;
        Box::new(CallTreeBatch {
            events: events.to_vec(),
            nodes,
            owners,
            frames,
            window,
            sums,
            samples,
            rejections,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SampleOrder {
    Time,
    /// A growing file's batches end wherever its bytes did, and its samples' order must not depend on that.
    File,
}
