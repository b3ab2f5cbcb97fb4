//! Finds the node of each stack, and makes the nodes that are missing.
//!
//! A thread's consecutive samples differ only near the leaf, so only the frames that changed are
//! looked at. A table hashed by parent and site would make each look-up wait for the one before, and
//! a large trie is in no cache. So nodes are hashed by their whole path, and a known stack costs one
//! probe, which a walk up the parents then checks. Stacks wait in a queue, and go through each stage
//! together, so that their misses overlap.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use stackmill_model::{Counts, SiteId, Tag, TagIndex};
use stackmill_sys::prefetch_value;

use crate::nodes::{NONE, Nodes};

const THREAD_SLOTS: usize = 64;
const QUEUE_LEN: usize = 32;
/// How many slots are prefetched for a new stack, from its leaf up.
const PREFETCHED_SLOTS: usize = 8;

/// The last stack of some thread.
#[derive(Clone, Debug, Default)]
struct LastStack {
    root: Option<u32>,
    sites: Vec<SiteId>,
    /// The hash of the path up to each site, in the last stack that has been hashed.
    hashes: Vec<u64>,
    /// The nodes of the last stack that has left the queue.
    nodes: Vec<u32>,
}

/// A stack that goes on from the first `shared` frames of its thread's last one.
#[derive(Clone, Debug)]
struct QueuedStack {
    thread: usize,
    root: u32,
    shared: usize,
    steps: Range<usize>,
    /// The steps before this index seem to have nodes.
    known_end: usize,
    counts: Counts,
}

/// A walk from a node towards the root, along the steps of one stack.
#[derive(Clone, Copy, Debug)]
struct Ascent {
    node: u32,
    step: u32,
    first_step: u32,
}

#[derive(Debug)]
pub(crate) struct PathIndex {
    index: TagIndex,
    /// Random, so that no input can be made to collide.
    multiplier: u64,
    last_stacks: Vec<LastStack>,
    queue: Vec<QueuedStack>,
    /// By step, which is a changed frame of a queued stack: its site, the tag of its path, and its likely node.
    sites: Vec<u32>,
    tags: Vec<Tag>,
    found: Vec<u32>,
    ascents: Vec<Ascent>,
    /// The indexes of the queued stacks whose leaves have no node.
    new_stacks: Vec<usize>,
    /// The node of each stack that the last flush has counted.
    counted: Vec<u32>,
    /// For each site, the one that stands for it in new nodes.
    aliases: Vec<u32>,
}

impl Default for PathIndex {
    fn default() -> Self {
        let multiplier = RandomState::default().hash_one(0) | 1 << 63 | 1;
        Self {
            index: TagIndex::default(),
            multiplier,
            last_stacks: vec![LastStack::default(); THREAD_SLOTS],
            queue: Vec::new(),
            sites: Vec::new(),
            tags: Vec::new(),
            found: Vec::new(),
            ascents: Vec::new(),
            new_stacks: Vec::new(),
            counted: Vec::new(),
            aliases: Vec::new(),
        }
    }
}

impl PathIndex {
    pub fn update_aliases(&mut self, aliases: &[SiteId]) {
        self.aliases.extend(aliases[self.aliases.len()..].iter().map(|site| site.0));
    }

    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    /// Whether it is time for a flush.
    pub fn is_full(&self) -> bool {
        self.queue.len() >= QUEUE_LEN
    }

    /// Queues a stack, root first.
    #[inline]
    pub fn add(&mut self, root: u32, thread: u64, stack: &[SiteId], counts: Counts) {
        let thread = thread as usize % THREAD_SLOTS;
        let start = self.sites.len();
        let path = &mut self.last_stacks[thread];
        let shared = if path.root == Some(root) { common_prefix(&path.sites, stack) } else { 0 };
        path.root = Some(root);
        path.sites.clear();
        path.sites.extend_from_slice(stack);
        self.sites.extend(stack[shared..].iter().map(|site| site.0));
        if let Some(alias) = stack.last().and_then(|leaf| self.aliases.get(leaf.0 as usize)) {
            prefetch_value(alias);
        }
        let steps = start..self.sites.len();
        self.queue.push(QueuedStack { thread, root, shared, steps, known_end: start, counts });
    }

    /// Counts the queued stacks, and returns their nodes.
    pub fn flush(&mut self, nodes: &mut Nodes) -> &[u32] {
        self.index.reserve(nodes.len() + self.sites.len());
        self.hash();
        self.find_deepest_nodes(nodes);
        self.ascend(nodes);
        self.descend(nodes);
        self.queue.clear();
        self.sites.clear();
        &self.counted
    }

    fn hash(&mut self) {
        for site in &mut self.sites {
            *site = self.aliases.get(*site as usize).copied().unwrap_or(*site);
        }
        self.tags.resize(self.sites.len(), Tag::default());
        for QueuedStack { thread, root, shared, steps, .. } in &self.queue {
            let hashes = &mut self.last_stacks[*thread].hashes;
            hashes.truncate(*shared);
            let mut hash = hashes.last().copied().unwrap_or(u64::from(*root) << 32);
            let steps = self.sites[steps.clone()].iter().zip(&mut self.tags[steps.clone()]);
            hashes.extend(steps.map(|(&site, tag)| {
                let product =
                    u128::from(hash ^ u64::from(site) ^ 0x9e37_79b9_7f4a_7c15) * u128::from(self.multiplier);
                hash = (product >> 64) as u64 ^ product as u64;
                *tag = Tag::of(hash);
                hash
            }));
            self.index.prefetch(Tag::of(hash));
        }
    }

    /// Starts an ascent at the deepest step of each stack whose tag is known.
    fn find_deepest_nodes(&mut self, nodes: &Nodes) {
        let mut start_at = |stack: &mut QueuedStack, step: usize| {
            let Some(node) = self.index.find(self.tags[step], |_| true) else { return false };
            prefetch_value(&nodes[node]);
            stack.known_end = step + 1;
            self.ascents.push(Ascent { node, step: step as u32, first_step: stack.steps.start as u32 });
            true
        };
        for (number, stack) in self.queue.iter_mut().enumerate() {
            let Some(leaf) = stack.steps.clone().next_back() else { continue };
            if !start_at(stack, leaf) {
                self.new_stacks.push(number);
                for &tag in self.tags[stack.steps.start..leaf].iter().rev().take(PREFETCHED_SLOTS) {
                    self.index.prefetch(tag);
                }
            }
        }
        for number in self.new_stacks.drain(..) {
            let stack = &mut self.queue[number];
            for step in stack.steps.clone().rev().skip(1) {
                if start_at(stack, step) {
                    break;
                }
            }
        }
    }

    /// Fills in the steps' nodes, with `NONE` for one of another site. Each round takes all ascents one step
    /// further, and has no branch that waits for a node.
    fn ascend(&mut self, nodes: &Nodes) {
        self.found.resize(self.sites.len(), NONE);
        while !self.ascents.is_empty() {
            let mut unfinished = 0;
            for index in 0..self.ascents.len() {
                let Ascent { node, step, first_step } = self.ascents[index];
                let raw = &nodes[node];
                let is_same = raw.site == self.sites[step as usize];
                self.found[step as usize] = std::hint::select_unpredictable(is_same, node, NONE);
                self.ascents[unfinished] =
                    Ascent { node: raw.parent, step: step.wrapping_sub(1), first_step };
                unfinished += usize::from(step > first_step);
            }
            self.ascents.truncate(unfinished);
        }
    }

    /// Takes each stack down to its leaf. What was found by tags alone only saves steps, once it has proved right.
    fn descend(&mut self, nodes: &mut Nodes) {
        self.counted.clear();
        for &QueuedStack { thread, root, shared, ref steps, known_end, counts } in &self.queue {
            let path = &mut self.last_stacks[thread].nodes;
            path.truncate(shared);
            let base = path.last().copied().unwrap_or(root);
            let found = &self.found[steps.start..known_end];
            if found.first().is_some_and(|&first| nodes[first].parent == base) && !found.contains(&NONE) {
                path.extend_from_slice(found);
            }
            let mut node = path.last().copied().unwrap_or(root);
            let rest = steps.start + (path.len() - shared)..steps.end;
            let mut may_have_children = true;
            for (&site, &tag) in self.sites[rest.clone()].iter().zip(&self.tags[rest]) {
                let is_child = |child: u32| nodes[child].parent == node && nodes[child].site == site;
                let known = if may_have_children { self.index.find(tag, is_child) } else { None };
                may_have_children = known.is_some();
                node = known.unwrap_or_else(|| {
                    let child = nodes.add_child(node, site);
                    self.index.insert(tag, child);
                    child
                });
                path.push(node);
            }
            nodes.count(node, counts);
            self.counted.push(node);
        }
    }
}

#[inline]
fn common_prefix(a: &[SiteId], b: &[SiteId]) -> usize {
    let blocks = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let whole = 8 * blocks.take_while(|(a, b)| a.map(|site| site.0) == b.map(|site| site.0)).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// A multiplier of 0 gives every path the same hash.
        #[test]
        fn each_stack_has_one_node_whatever_collides(
            stacks in prop::collection::vec((0..2usize, 0..3u64, prop::collection::vec(0..3u32, 0..6)), 0..300),
            multiplier in prop::sample::select(vec![0, 0xd6e8_feb8_6659_fd93]),
        ) {
            let mut paths = PathIndex { multiplier, ..PathIndex::default() };
            let mut nodes = Nodes::default();
            let mut expected = BTreeMap::new();
            let roots = [nodes.add_root(), nodes.add_root()];
            for (root, thread, stack) in stacks {
                let sites: Vec<_> = stack.iter().copied().map(SiteId).collect();
                if paths.is_full() {
                    paths.flush(&mut nodes);
                }
                paths.add(roots[root], thread, &sites, Counts { weight: 1, samples: 1 });
                *expected.entry((roots[root], stack)).or_insert(0) += 1;
            }
            paths.flush(&mut nodes);
            let mut counted = Vec::new();
            for leaf in (0..nodes.len() as u32).filter(|&leaf| !nodes.own(leaf).is_empty()) {
                let mut node = leaf;
                let mut stack = Vec::new();
                while !roots.contains(&node) {
                    stack.insert(0, nodes[node].site);
                    node = nodes[node].parent;
                }
                counted.push(((node, stack), nodes.own(leaf).samples));
            }
            counted.sort();
            prop_assert_eq!(counted, Vec::from_iter(expected));
        }
    }
}
