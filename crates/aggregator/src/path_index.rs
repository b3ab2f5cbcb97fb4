//! Finds the node of each stack, and makes the nodes that are missing.
//!
//! A thread's consecutive samples differ only near the leaf, so only the frames that changed are
//! looked at. A table hashed by parent and site would make each look-up wait for the one before, and
//! a large trie is in no cache. So nodes are hashed by their whole path, and a known stack costs one
//! probe, which a walk up the parents then checks. Stacks wait in a queue, so that their misses overlap.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use stackmill_model::{Counts, SiteId};
use stackmill_sys::{Tag, TagIndex, prefetch_value};

use crate::nodes::{NONE, Nodes};

const THREAD_SLOTS: usize = 64;
const QUEUE_LEN: usize = 24;
/// How often the queue is passed over for what it will need. Each pass gets one miss further.
const PREFETCH_ROUNDS: usize = 3;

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

#[derive(Clone, Copy, Debug)]
struct PathStep {
    site: u32,
    tag: Tag,
}

/// A stack that goes on from the first `shared` frames of its thread's last one.
#[derive(Clone, Debug)]
struct QueuedStack {
    thread: usize,
    root: u32,
    shared: usize,
    steps: Range<usize>,
    counts: Counts,
    /// The steps from this index on have been prefetched.
    prefetched_from: usize,
    /// The node that is likely at the step `prefetched_from`.
    likely_node: u32,
}

#[derive(Debug)]
pub(crate) struct PathIndex {
    index: TagIndex,
    /// Random, so that no input can be made to collide.
    multiplier: u64,
    last_stacks: Vec<LastStack>,
    queue: Vec<QueuedStack>,
    steps: Vec<PathStep>,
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
            steps: Vec::new(),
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
        let start = self.steps.len();
        let path = &mut self.last_stacks[thread];
        let shared = if path.root == Some(root) { common_prefix(&path.sites, stack) } else { 0 };
        path.root = Some(root);
        path.sites.clear();
        path.sites.extend_from_slice(stack);
        self.steps.extend(stack[shared..].iter().map(|&SiteId(site)| PathStep { site, tag: Tag::default() }));
        if let Some(alias) = stack.last().and_then(|leaf| self.aliases.get(leaf.0 as usize)) {
            prefetch_value(alias);
        }
        let end = self.steps.len();
        self.queue.push(QueuedStack {
            thread,
            root,
            shared,
            steps: start..end,
            counts,
            prefetched_from: end,
            likely_node: NONE,
        });
    }

    fn hash(&mut self) {
        for QueuedStack { thread, root, shared, steps, .. } in &self.queue {
            let hashes = &mut self.last_stacks[*thread].hashes;
            hashes.truncate(*shared);
            let mut hash = hashes.last().copied().unwrap_or(u64::from(*root) << 32);
            hashes.extend(self.steps[steps.clone()].iter_mut().map(|step| {
                step.site = self.aliases.get(step.site as usize).copied().unwrap_or(step.site);
                let product = u128::from(hash ^ u64::from(step.site) ^ 0x9e37_79b9_7f4a_7c15)
                    * u128::from(self.multiplier);
                hash = (product >> 64) as u64 ^ product as u64;
                step.tag = Tag::of(hash);
                hash
            }));
            self.index.prefetch(Tag::of(hash));
        }
    }

    /// Moves each stack one frame towards its root, along the way that `flush` will take.
    fn prefetch(&mut self, nodes: &Nodes) {
        for QueuedStack { steps, prefetched_from: end, likely_node: node, .. } in &mut self.queue {
            let Some((step, above)) = self.steps[steps.start..*end].split_last() else { continue };
            *end -= 1;
            if *node != NONE {
                *node = nodes[*node].parent;
            } else if let Some(likely) = self.index.find(step.tag, |_| true) {
                *node = likely;
            } else {
                for step in above.iter().rev().take(3) {
                    self.index.prefetch(step.tag);
                }
            }
            prefetch_value(&nodes[*node]);
        }
    }

    /// Counts the queued stacks, and returns their nodes.
    pub fn flush(&mut self, nodes: &mut Nodes) -> &[u32] {
        self.index.reserve(nodes.len() + self.steps.len());
        self.hash();
        if self.queue.len() > 1 {
            for _ in 0..PREFETCH_ROUNDS {
                self.prefetch(nodes);
            }
        }
        self.counted.clear();
        for QueuedStack { thread, root, shared, steps, counts, .. } in self.queue.drain(..) {
            let path = &mut self.last_stacks[thread].nodes;
            let steps = &self.steps[steps];
            let base = path[..shared].last().copied().unwrap_or(root);
            path.resize(shared + steps.len(), NONE);
            let found = &mut path[shared..];
            let is_known = |&len: &usize| {
                let leads_to_base = |end| ascend(nodes, end, &steps[..len], &mut found[..len]) == Some(base);
                self.index.find(steps[len - 1].tag, leads_to_base).is_some()
            };
            let known = (1..steps.len() + 1).rev().find(is_known).unwrap_or(0);
            let mut node = found[..known].last().copied().unwrap_or(base);
            for (step, found) in steps[known..].iter().zip(&mut found[known..]) {
                node = nodes.add_child(node, step.site);
                self.index.insert(step.tag, node);
                *found = node;
            }
            nodes.count(node, counts);
            self.counted.push(node);
        }
        self.steps.clear();
        &self.counted
    }
}

/// The node from which `steps` lead down to `node`, if there is one. The nodes on the way go to `found`.
#[inline]
fn ascend(nodes: &Nodes, mut node: u32, steps: &[PathStep], found: &mut [u32]) -> Option<u32> {
    for (step, found) in steps.iter().zip(found).rev() {
        *found = node;
        let raw = &nodes[node];
        if raw.site != step.site {
            return None;
        }
        node = raw.parent;
    }
    Some(node)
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
