//! One worker's count of stacks, each shared prefix stored once.

use foldhash::HashMap;
use stackmill_model::{Counts, Sample, SiteId};

use crate::frozen_trie::{FrozenTrie, Root};
use crate::nodes::{NONE, Nodes};
use crate::path_index::PathIndex;
use crate::sample_log::SampleLog;

/// A root of one [`Trie`].
#[derive(Clone, Copy, Debug)]
pub struct RootId(u32);

#[derive(Debug, Default)]
pub struct Trie {
    nodes: Nodes,
    roots: HashMap<Root, u32>,
    path_index: PathIndex,
    /// Set once a sample has been added with its time.
    log: Option<SampleLog>,
    /// Weights are in units of `10^-decimals`.
    decimals: u8,
    /// The sum of all weights. It is wider than a node's weight, so that an overflow shows.
    total_weight: u128,
}

impl Trie {
    pub(crate) fn with_decimals(decimals: u8) -> Self {
        Self { decimals, ..Self::default() }
    }

    pub fn root(&mut self, root: Root) -> RootId {
        RootId(*self.roots.entry(root).or_insert_with(|| self.nodes.add_root()))
    }

    /// Queues a stack, root first, to be counted. `thread` is any number that stays the same for one thread.
    #[inline]
    pub fn enqueue(&mut self, root: RootId, thread: u64, stack: &[SiteId], mut counts: Counts, decimals: u8) {
        if decimals != self.decimals {
            self.rescale(decimals);
            let weight = u128::from(counts.weight) * u128::from(self.factor_for(decimals));
            // What does not fit still counts towards the total, which then shows the overflow.
            self.total_weight = self.total_weight.saturating_add(weight - u128::from(weight as u64));
            counts.weight = weight as u64;
        }
        self.total_weight = self.total_weight.saturating_add(counts.weight.into());
        if self.path_index.is_full() {
            self.flush();
        }
        self.path_index.add(root.0, thread, stack, counts);
    }

    /// Counts the queued stacks, and returns the node of the last.
    fn flush(&mut self) -> u32 {
        let counted = self.path_index.flush(&mut self.nodes);
        if let Some(log) = &mut self.log {
            log.settle(counted);
        }
        counted.last().copied().unwrap_or(NONE)
    }

    /// Counts a sample's stack, and also keeps its thread and its time from `time_zero`.
    #[inline]
    pub fn add_timed(&mut self, root: RootId, stack: &[SiteId], sample: &Sample<'_>, time_zero: u64) {
        let counts = Counts { weight: sample.weight, samples: sample.count };
        self.enqueue(root, sample.tid.unwrap_or(0) as u64, stack, counts, sample.decimals);
        let place = self.path_index.queued() as u32 - 1;
        let weight = sample.weight.wrapping_mul(self.factor_for(sample.decimals));
        self.log.get_or_insert_default().add(sample, time_zero, place, weight);
    }

    /// Adds the stacks of another trie, with their times. `convert` puts each into the sites of this trie, or returns
    /// false to leave it out, as `root_of` can do for a whole root.
    pub(crate) fn add_trie(
        &mut self,
        other: &FrozenTrie,
        root_of: impl Fn(&Root) -> Option<Root>,
        mut convert: impl FnMut(&[SiteId], Counts, &mut Vec<SiteId>) -> bool,
    ) {
        self.rescale(other.decimals);
        let mut new_nodes = vec![NONE; if other.log.is_some() { other.nodes.len() } else { 0 }];
        let mut stack = Vec::new();
        for (root, root_node) in &other.roots {
            let Some(root) = root_of(root) else { continue };
            // A root that keeps no stack must not show.
            let mut new_root = None;
            other.for_each_stack(*root_node, |sites, counts, node| {
                stack.clear();
                if !convert(sites, counts, &mut stack) {
                    return;
                }
                let new_root = *new_root.get_or_insert_with(|| self.root(root.clone()));
                self.enqueue(new_root, 0, &stack, counts, other.decimals);
                if let Some(new_node) = new_nodes.get_mut(node as usize) {
                    *new_node = self.flush();
                }
            });
        }
        if let Some(log) = &other.log {
            self.flush();
            let factor = self.factor_for(other.decimals);
            self.log.get_or_insert_default().extend(log, &new_nodes, factor);
        }
        // A sum that overflowed must not pass for a small one.
        if other.total_weight > u64::MAX.into() {
            self.total_weight = self.total_weight.max(other.total_weight);
        }
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// `aliases` has, for each site, the one that stands for it in new nodes, which has the same names. From one
    /// call to the next it may only grow.
    pub fn update_aliases(&mut self, aliases: &[SiteId]) {
        self.path_index.update_aliases(aliases);
    }

    /// What turns a weight of so many decimals into one of this trie's.
    fn factor_for(&self, decimals: u8) -> u64 {
        10u64.pow((self.decimals - decimals).into())
    }

    /// Changes to at least this many decimals.
    fn rescale(&mut self, decimals: u8) {
        if decimals > self.decimals {
            self.flush();
            let factor = 10u64.pow((decimals - self.decimals).into());
            self.nodes.scale_weights(factor);
            if let Some(log) = &mut self.log {
                log.scale_weights(factor);
            }
            self.total_weight = self.total_weight.saturating_mul(factor.into());
            self.decimals = decimals;
        }
    }

    pub fn freeze(mut self) -> FrozenTrie {
        self.flush();
        // The hash table goes before the links to children come, which keeps the peak of memory low.
        drop(self.path_index);
        let mut roots = Vec::from_iter(self.roots);
        roots.sort_unstable_by_key(|&(_, node)| node);
        FrozenTrie::new(self.nodes, roots, self.log, self.decimals, self.total_weight)
    }
}
