//! Merges tries into one tree, from the root down.
//!
//! Each site stands for a run of keys: its inline chain, say. At each level the entries that
//! continue under a node are sorted by key and grouped, so the result comes out in its final
//! order, needs no hashing, and does not depend on how the samples were spread over the tries.

use std::cmp::Reverse;
use std::ops::{ControlFlow, Range};

use stackmill_model::{Node, Tree};
use stackmill_sys::{prefetch_value, threads};

use crate::frozen_trie::FrozenTrie;
use crate::nodes::{ChildLinks, NONE};
use crate::splice::Splice;

/// Smaller tries are not worth a thread.
const NODES_PER_JOB: usize = 1 << 14;
/// Subtrees are shared out in about this many tasks for each thread, so that few wait to be copied.
const TASKS_PER_JOB: u64 = 64;

/// A trie, and the keys that its roots and sites stand for: ranges of the shared list of keys.
pub(crate) struct MergeInput<'a> {
    pub trie: &'a FrozenTrie,
    pub roots: Vec<Range<u32>>,
    /// The run of a site that has a node is never empty.
    pub sites: Vec<Range<u32>>,
    /// For each node, the weight under it; needed only for a `least` above 0.
    pub totals: Vec<u64>,
}

/// A raw node, some way through its run of keys.
#[derive(Clone, Copy, Debug)]
struct MergeCursor {
    key_id: u32,
    source: u32,
    node: u32,
    /// The rest of the run.
    next: u32,
    end: u32,
}

pub(crate) struct MergeInputs<'a> {
    pub sources: Vec<MergeInput<'a>>,
    pub key_ids: Vec<u32>,
    /// A node that weighs less gets no children, and has all its weight as its own.
    pub least: u64,
}

/// A subtree that is left for later, and for which one node stands in.
struct Stub {
    node: usize,
    group: Vec<MergeCursor>,
    work: u64,
}

struct Merger<'a, P> {
    place: P,
    from: &'a MergeInputs<'a>,
    /// For each open node, the entries for its children that are yet to be made, smallest last.
    entries: Vec<MergeCursor>,
    group: Vec<MergeCursor>,
    /// Each open node, and where its entries begin.
    open: Vec<(usize, usize)>,
    nodes: Vec<Node>,
}

impl MergeInputs<'_> {
    pub fn pruned_below(mut self, least: u64) -> Self {
        for source in self.sources.iter_mut().filter(|_| least > 0) {
            source.totals = source.trie.nodes.totals(|own| own.weight);
        }
        Self { least, ..self }
    }

    /// `place` is told each source's number, one of its nodes, and the node that this becomes.
    pub fn merge_placing(&self, place: impl FnMut(u32, u32, u32)) -> Tree {
        let mut merger = Merger::new(self, place);
        // A guess that is rarely too low, so that the nodes are not copied. Unused room is never touched.
        merger.nodes.reserve(self.raw_nodes());
        merger.add_subtree(0, &self.roots(), |_, _| false);
        Tree { nodes: merger.nodes }
    }

    /// Makes the top of the tree first, then the subtrees under it in parallel.
    pub fn merge(&self, jobs: usize) -> Tree {
        let jobs = jobs.min(self.raw_nodes() / NODES_PER_JOB);
        if jobs <= 1 || self.least > 0 {
            return self.merge_placing(|_, _, _| {});
        }
        let roots = self.roots();
        let mut stubs = Vec::new();
        let task_work = self.work_of(&roots) / (TASKS_PER_JOB * jobs as u64);
        let mut top = Merger::new(self, |_, _, _| {});
        top.add_subtree(0, &roots, |node, group| {
            let work = self.work_of(group);
            if work <= task_work {
                stubs.push(Stub { node, group: group.to_vec(), work });
            }
            work <= task_work
        });
        let mut gathered = 0;
        let tasks = Vec::from_iter(stubs.split_inclusive(|stub| {
            gathered = if gathered > task_work { stub.work } else { gathered + stub.work };
            gathered > task_work
        }));
        let mut splice = Splice::new(&top.nodes, self.raw_nodes());
        let grow = |task: usize| {
            let mut merger = Merger::new(self, |_, _, _| {});
            for stub in tasks[task] {
                merger.add_subtree(top.nodes[stub.node].key_id, &stub.group, |_, _| false);
            }
            (tasks[task], merger.nodes)
        };
        threads::for_each_in_order(jobs, tasks.len(), grow, |(stubs, subtrees)| {
            splice.replace(stubs.iter().map(|stub| stub.node), &subtrees);
            ControlFlow::Continue(())
        });
        splice.finish()
    }

    fn raw_nodes(&self) -> usize {
        self.sources.iter().map(|source| source.trie.nodes.len()).sum()
    }

    fn work_of(&self, group: &[MergeCursor]) -> u64 {
        let work =
            |entry: &MergeCursor| self.sources[entry.source as usize].trie.work.get(entry.node as usize);
        group.iter().filter_map(work).copied().map(u64::from).sum()
    }

    fn roots(&self) -> Vec<MergeCursor> {
        let mut group = Vec::new();
        for (source, MergeInput { trie, roots, .. }) in (0..).zip(&self.sources) {
            for (&(_, node), run) in trie.roots.iter().zip(roots) {
                group.push(MergeCursor { key_id: 0, source, node, next: run.start, end: run.end });
            }
        }
        group
    }
}

impl<'a, P: FnMut(u32, u32, u32)> Merger<'a, P> {
    fn new(from: &'a MergeInputs<'a>, place: P) -> Self {
        Self { place, from, entries: Vec::new(), group: Vec::new(), open: Vec::new(), nodes: Vec::new() }
    }

    /// A node under the first gets neither weight nor children if `is_left` says so.
    fn add_subtree(
        &mut self,
        key_id: u32,
        group: &[MergeCursor],
        mut is_left: impl FnMut(usize, &[MergeCursor]) -> bool,
    ) {
        group.clone_into(&mut self.group);
        self.open_group(key_id);
        while let Some(&(node, base)) = self.open.last() {
            let Some(&MergeCursor { key_id, .. }) = self.entries[base..].last() else {
                self.close(node);
                continue;
            };
            self.group.clear();
            while self.entries.len() > base
                && let Some(entry) = self.entries.pop_if(|entry| entry.key_id == key_id)
            {
                self.group.push(entry);
            }
            if is_left(self.nodes.len(), &self.group) {
                self.group.clear();
            }
            self.open_group(key_id);
        }
    }

    #[inline]
    fn open_group(&mut self, key_id: u32) {
        let base = self.entries.len();
        let mut node = Node { key_id, ..Node::default() };
        if self.from.least > 0 {
            let total = self
                .group
                .iter()
                .map(|entry| self.from.sources[entry.source as usize].totals[entry.node as usize])
                .sum();
            if total < self.from.least {
                node.own.weight = total;
                self.group.clear();
            }
        }
        for &entry in &self.group {
            if entry.next < entry.end {
                self.entries.push(MergeCursor {
                    key_id: self.from.key_ids[entry.next as usize],
                    next: entry.next + 1,
                    ..entry
                });
                continue;
            }
            let MergeInput { trie, sites, .. } = &self.from.sources[entry.source as usize];
            let (nodes, child_links) = (&trie.nodes, trie.nodes.child_links());
            node.own += nodes.own(entry.node);
            (self.place)(entry.source, entry.node, self.nodes.len() as u32);
            let mut child = child_links[entry.node as usize].first_child;
            while child != NONE {
                let ChildLinks { first_child, next_sibling } = child_links[child as usize];
                prefetch_value(&nodes[first_child]);
                prefetch_value(&child_links[first_child as usize]);
                let Range { start, end } = sites[nodes[child].site as usize];
                self.entries.push(MergeCursor {
                    key_id: self.from.key_ids[start as usize],
                    source: entry.source,
                    node: child,
                    next: start + 1,
                    end,
                });
                child = next_sibling;
            }
        }
        self.entries[base..].sort_unstable_by_key(|entry| Reverse(entry.key_id));
        self.open.push((self.nodes.len(), base));
        self.nodes.push(Node { total: node.own.weight, ..node });
    }

    #[inline]
    fn close(&mut self, node: usize) {
        self.open.pop();
        self.nodes[node].size = (self.nodes.len() - node) as u32;
        if let Some(&(parent, _)) = self.open.last() {
            self.nodes[parent].total += self.nodes[node].total;
        }
    }
}
