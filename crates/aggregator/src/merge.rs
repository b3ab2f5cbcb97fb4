//! Merges tries into one tree, from the root down.
//!
//! Each site stands for a run of labels: its inline chain, say. At each level the entries that
//! continue under a node are sorted by label and grouped, so the result comes out in its final
//! order, needs no hashing, and does not depend on how the samples were spread over the tries.

use std::cmp::Reverse;
use std::ops::{ControlFlow, Range};

use stackmill_model::{Node, Tree};
use stackmill_sys::{prefetch_value, threads};

use crate::graft::Graft;
use crate::nodes::{Kin, NONE};
use crate::trie::Trie;

/// Smaller tries are not worth a thread.
const NODES_PER_JOB: usize = 1 << 14;
/// Subtrees are shared out in about this many tasks for each thread, so that few wait to be copied.
const TASKS_PER_JOB: u64 = 64;

/// A trie, and the labels that its roots and sites stand for: ranges of the shared label list.
pub(crate) struct Source<'a> {
    pub trie: &'a Trie,
    pub roots: Vec<Range<u32>>,
    /// None that has a node is empty.
    pub sites: Vec<Range<u32>>,
    /// For each node, the weight under it; needed only for a `least` above 0.
    pub totals: Vec<u64>,
}

/// A raw node, some way through its run of labels.
#[derive(Clone, Copy, Debug)]
struct Entry {
    label: u32,
    source: u32,
    node: u32,
    /// The rest of the run.
    next: u32,
    end: u32,
}

pub(crate) struct Sources<'a> {
    pub sources: Vec<Source<'a>>,
    pub labels: Vec<u32>,
    /// A node that weighs less gets no children, and has all its weight as its own.
    pub least: u64,
}

/// A subtree that is left for later, and for which one node stands in.
struct Stub {
    node: usize,
    group: Vec<Entry>,
    bulk: u64,
}

struct Merger<'a, P> {
    place: P,
    from: &'a Sources<'a>,
    /// For each open node, the entries for its children that are yet to be made, smallest last.
    entries: Vec<Entry>,
    group: Vec<Entry>,
    /// Each open node, and where its entries begin.
    open: Vec<(usize, usize)>,
    nodes: Vec<Node>,
}

impl Sources<'_> {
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
        let (roots, mut stubs) = (self.roots(), Vec::new());
        let task_bulk = self.bulk_of(&roots) / (TASKS_PER_JOB * jobs as u64);
        let mut top = Merger::new(self, |_, _, _| {});
        top.add_subtree(0, &roots, |node, group| {
            let bulk = self.bulk_of(group);
            stubs.extend((bulk <= task_bulk).then(|| Stub { node, group: group.to_vec(), bulk }));
            bulk <= task_bulk
        });
        let mut gathered = 0;
        let tasks = Vec::from_iter(stubs.split_inclusive(|stub| {
            gathered = if gathered > task_bulk { stub.bulk } else { gathered + stub.bulk };
            gathered > task_bulk
        }));
        let mut graft = Graft::new(&top.nodes, self.raw_nodes());
        let grow = |task: usize| {
            let mut merger = Merger::new(self, |_, _, _| {});
            for stub in tasks[task] {
                merger.add_subtree(top.nodes[stub.node].label, &stub.group, |_, _| false);
            }
            (tasks[task], merger.nodes)
        };
        threads::for_each_in_order(jobs, tasks.len(), grow, |(stubs, subtrees)| {
            graft.replace(stubs.iter().map(|stub| stub.node), &subtrees);
            ControlFlow::Continue(())
        });
        graft.finish()
    }

    fn raw_nodes(&self) -> usize {
        self.sources.iter().map(|source| source.trie.nodes.len()).sum()
    }

    fn bulk_of(&self, group: &[Entry]) -> u64 {
        let bulk = |entry: &Entry| self.sources[entry.source as usize].trie.bulk.get(entry.node as usize);
        group.iter().filter_map(bulk).copied().map(u64::from).sum()
    }

    fn roots(&self) -> Vec<Entry> {
        let mut group = Vec::new();
        for (source, Source { trie, roots, .. }) in (0..).zip(&self.sources) {
            for (&(_, node), run) in trie.roots.iter().zip(roots) {
                group.push(Entry { label: 0, source, node, next: run.start, end: run.end });
            }
        }
        group
    }
}

impl<'a, P: FnMut(u32, u32, u32)> Merger<'a, P> {
    fn new(from: &'a Sources<'a>, place: P) -> Self {
        let (entries, group, open, nodes) = Default::default();
        Self { place, from, entries, group, open, nodes }
    }

    /// A node under the first gets neither weight nor children if `is_left` says so.
    fn add_subtree(&mut self, label: u32, group: &[Entry], mut is_left: impl FnMut(usize, &[Entry]) -> bool) {
        group.clone_into(&mut self.group);
        self.open_group(label);
        while let Some(&(node, base)) = self.open.last() {
            let Some(&Entry { label, .. }) = self.entries[base..].last() else {
                self.close(node);
                continue;
            };
            self.group.clear();
            while self.entries.len() > base
                && let Some(entry) = self.entries.pop_if(|entry| entry.label == label)
            {
                self.group.push(entry);
            }
            if is_left(self.nodes.len(), &self.group) {
                self.group.clear();
            }
            self.open_group(label);
        }
    }

    #[inline]
    fn open_group(&mut self, label: u32) {
        let base = self.entries.len();
        let mut node = Node { label, ..Node::default() };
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
                self.entries.push(Entry {
                    label: self.from.labels[entry.next as usize],
                    next: entry.next + 1,
                    ..entry
                });
                continue;
            }
            let Source { trie, sites, .. } = &self.from.sources[entry.source as usize];
            let (nodes, kin) = (&trie.nodes, trie.nodes.kin());
            node.own += nodes.own(entry.node);
            (self.place)(entry.source, entry.node, self.nodes.len() as u32);
            let mut child = kin[entry.node as usize].first_child;
            while child != NONE {
                let Kin { first_child, next_sibling } = kin[child as usize];
                prefetch_value(&nodes[first_child]);
                prefetch_value(&kin[first_child as usize]);
                let Range { start, end } = sites[nodes[child].site as usize];
                self.entries.push(Entry {
                    label: self.from.labels[start as usize],
                    source: entry.source,
                    node: child,
                    next: start + 1,
                    end,
                });
                child = next_sibling;
            }
        }
        self.entries[base..].sort_unstable_by_key(|entry| Reverse(entry.label));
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
