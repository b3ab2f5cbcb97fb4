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

/// A tree is full at this many nodes, or samples that are kept one by one.
const CAPACITY: usize = 1 << 17;
/// The limit on splitting intervals, since a damaged time can make one of any length.
const MAX_SPLIT_SAMPLES: usize = 4 * CAPACITY;
/// How many children a node holds itself. Further ones are in a hash table.
const INLINE_CHILDREN: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub parent: u32,
    /// 0 at a root.
    pub depth: u32,
    pub root: u32,
    /// An index into the keys.
    pub frame: u32,
    pub key: u64,
    /// The first children, which are all that most frames have. Node 0 stands for none.
    first_children: [u32; INLINE_CHILDREN],
    first_keys: [u64; INLINE_CHILDREN],
}

impl Node {
    fn new(parent: u32, depth: u32, root: u32, frame: u32, key: u64) -> Self {
        Self { parent, depth, root, frame, key, first_children: [0; _], first_keys: [0; _] }
    }
}

/// A tree's nodes, borrowed apart from its totals so that those can change.
#[derive(Clone, Copy)]
pub(crate) struct CallTreeView<'a> {
    pub nodes: &'a [Node],
    children: &'a HashMap<(u32, u64), u32>,
}

impl CallTreeView<'_> {
    #[inline(always)]
    pub fn child(self, parent: u32, key: u64) -> Option<u32> {
        let node = &self.nodes[parent as usize];
        match node.first_keys.iter().position(|&own| own == key) {
            Some(slot) => Some(node.first_children[slot]).filter(|&child| child != 0),
            None if node.first_children[INLINE_CHILDREN - 1] == 0 => None,
            None => self.overflow_child(parent, key),
        }
    }

    #[inline(never)]
    fn overflow_child(self, parent: u32, key: u64) -> Option<u32> {
        self.children.get(&(parent, key)).copied()
    }
}

/// A sample whose stack is a node of the tree.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TreeSample {
    /// An index into the format's events.
    pub event: u8,
    pub node: u32,
    pub time: u64,
    pub weight: u64,
    /// False for the later parts of an interval that was split.
    pub is_counted: bool,
    pub is_interval: bool,
}

impl TreeSample {
    pub fn point(event: u8, node: u32, time: u64, weight: u64) -> Self {
        Self { event, node, time, weight, is_counted: true, is_interval: false }
    }
}

/// The samples of one event in one stack.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NodeTotals {
    /// The weight within the time window.
    pub weight: u64,
    /// The number of samples that start in the window.
    pub inside: u64,
    /// The number of the other samples.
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
    /// The owners, each with the time of its first sample.
    pub roots: Vec<(R, u64)>,
    /// The distinct frames, in the format's own terms.
    pub keys: Vec<u64>,
    frames: HashMap<u64, u32>,
    children: HashMap<(u32, u64), u32>,
    /// The time window, if only sums are wanted.
    window: Option<Range<u64>>,
    /// The totals, by event and node.
    pub sums: Vec<Vec<NodeTotals>>,
    samples: Vec<TreeSample>,
    rejections: Vec<(u64, String)>,
}

impl<R> CallTree<R> {
    pub fn new(events: usize, window: Option<Range<u64>>) -> Self {
        Self {
            nodes: Vec::new(),
            roots: Vec::new(),
            keys: Vec::new(),
            frames: HashMap::default(),
            children: HashMap::default(),
            window,
            sums: vec![Vec::new(); events],
            samples: Vec::new(),
            rejections: Vec::new(),
        }
    }

    /// Leaves an empty tree, in which no earlier node is valid.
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
        !self.sums[usize::from(event)].is_empty() || self.samples.iter().any(|sample| sample.event == event)
    }

    pub fn add_root(&mut self, owner: R, time: u64) -> u32 {
        let node = self.nodes.len() as u32;
        let root = self.roots.len() as u32;
        self.roots.push((owner, time));
        self.nodes.push(Node::new(node, 0, root, 0, 0));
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
        let caller = &mut self.nodes[parent as usize];
        if let Some(slot) = caller.first_children.iter().position(|&own| own == 0) {
            caller.first_children[slot] = child;
            caller.first_keys[slot] = key;
        } else {
            self.children.insert((parent, key), child);
        }
        let node = Node::new(parent, caller.depth + 1, caller.root, frame, key);
        self.nodes.push(node);
        child
    }

    #[inline(always)]
    pub fn add(&mut self, sample: TreeSample) {
        let Some(window) = &self.window else { return self.samples.push(sample) };
        let sums = &mut self.sums[usize::from(sample.event)];
        if sample.node as usize >= sums.len() {
            std::hint::cold_path();
            sums.resize(self.nodes.len(), NodeTotals::default());
        }
        let sum = &mut sums[sample.node as usize];
        let is_inside = window.contains(&sample.time);
        let weight = if is_inside && sample.weight <= window.end - sample.time {
            sample.weight
        } else if sample.is_interval {
            overlap(window, sample.time, sample.time.saturating_add(sample.weight))
        } else if is_inside {
            sample.weight
        } else {
            0
        };
        sum.weight = sum.weight.saturating_add(weight);
        if sample.is_counted {
            sum.count(is_inside);
        }
    }

    /// If only sums are wanted: the nodes, an event's sum for each, and the window.
    #[inline]
    pub fn sum_view(&mut self, event: u8) -> Option<(CallTreeView<'_>, &mut [NodeTotals], Range<u64>)> {
        let window = self.window.clone()?;
        let sums = &mut self.sums[usize::from(event)];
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

    /// Splits the intervals at each multiple of `length`.
    pub fn split_intervals(&mut self, length: u64) {
        let mut index = 0;
        while index < self.samples.len() && self.samples.len() < MAX_SPLIT_SAMPLES {
            let sample = self.samples[index];
            let room = length - sample.time % length;
            if sample.is_interval && sample.weight > room {
                self.samples[index].weight = room;
                self.samples.push(TreeSample {
                    time: sample.time + room,
                    weight: sample.weight - room,
                    is_counted: false,
                    ..sample
                });
            }
            index += 1;
        }
    }

    pub fn reject(&mut self, offset: u64, cause: impl Into<String>) {
        self.rejections.push((offset, cause.into()));
    }

    /// `frames` has an identity and a site for each key. Equal identities mean equal sites, also across batches.
    pub fn into_batch(
        mut self,
        events: &[Arc<Event>],
        owners: Vec<Owner>,
        frames: Vec<(Vec<u8>, Site)>,
        order: SampleOrder,
    ) -> Box<dyn Batch> {
        if order == SampleOrder::Time {
            self.samples.sort_by_key(|sample| sample.time);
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
