//! Merges tries into one tree, from the root down.
//!
//! Each site stands for a run of keys: its inline chain, say. At each level the cursors that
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
const TASKS_PER_JOB: u64 = 16;
/// Each round that makes the top of the tree leaves subtrees this many times as small as the round before.
const ROUND_FACTOR: u64 = 4;

/// A trie, and the keys that its roots and sites stand for: ranges of the shared list of keys.
pub(crate) struct MergeInput<'a> {
    pub trie: &'a FrozenTrie,
    pub roots: Vec<Range<u32>>,
    /// The run of a site that has a node is never empty.
    pub sites: Vec<Range<u32>>,
    /// For each node, the weight under it; needed only for a `min_weight` above 0.
    pub totals: Vec<u64>,
}

/// A node of a trie, and a position in the run of keys that its site stands for.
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
    /// A node that weighs less than this gets no children, and has all its weight as its own.
    pub min_weight: u64,
}

/// A subtree that is left for later, and for which one node stands in.
struct DeferredSubtree {
    node: usize,
    group: Vec<MergeCursor>,
    work: u64,
}

/// The top of a tree or subtree, and the subtrees that it lacks in the order of their nodes.
struct Top {
    nodes: Vec<Node>,
    deferred: Vec<DeferredSubtree>,
}

struct TrieMerger<'a, P> {
    on_merged: P,
    inputs: &'a MergeInputs<'a>,
    /// For each open node, the cursors for its children that are yet to be made, smallest last.
    cursors: Vec<MergeCursor>,
    group: Vec<MergeCursor>,
    /// Each open node, and where its cursors begin.
    open: Vec<(usize, usize)>,
    nodes: Vec<Node>,
}

impl MergeInputs<'_> {
    pub fn pruned_below(mut self, min_weight: u64) -> Self {
        if min_weight > 0 {
            for source in &mut self.sources {
                source.totals = source.trie.nodes.totals(|own| own.weight);
            }
        }
        Self { min_weight, ..self }
    }

    /// Merges on one thread. `on_merged` gets a source's index, one of its nodes, and the tree's node for
    /// that.
    pub fn merge_with(&self, on_merged: impl FnMut(u32, u32, u32)) -> Tree {
        let mut merger = TrieMerger::new(self, on_merged);
        // A guess that is rarely too low, so that the nodes are not copied. Unused room is never touched.
        merger.nodes.reserve(self.raw_nodes());
        merger.add_subtree(0, &self.roots(), |_, _| false);
        Tree { nodes: merger.nodes }
    }

    /// Makes the top of the tree first, then the subtrees under it in parallel.
    pub fn merge(&self, jobs: usize) -> Tree {
        let jobs = jobs.min(self.raw_nodes() / NODES_PER_JOB);
        if jobs <= 1 || self.min_weight > 0 {
            return self.merge_with(|_, _, _| {});
        }
        let roots = self.roots();
        let all_work = self.work_of(&roots);
        let task_work = all_work / (TASKS_PER_JOB * jobs as u64);
        let mut max_work = all_work / ROUND_FACTOR;
        let mut top = self.top_of(0, &roots, max_work);
        while max_work > task_work {
            max_work = task_work.max(max_work / ROUND_FACTOR);
            top = self.deepen(top, max_work, jobs);
        }
        let mut work_so_far = 0;
        let tasks = Vec::from_iter(top.deferred.split_inclusive(|subtree| {
            work_so_far = if work_so_far > task_work { subtree.work } else { work_so_far + subtree.work };
            work_so_far > task_work
        }));
        let mut splice = Splice::new(&top.nodes, self.raw_nodes());
        let merge_task = |task: usize| {
            let mut merger = TrieMerger::new(self, |_, _, _| {});
            for subtree in tasks[task] {
                merger.add_subtree(top.nodes[subtree.node].key_id, &subtree.group, |_, _| false);
            }
            (tasks[task], merger.nodes)
        };
        threads::for_each_in_order(jobs, tasks.len(), merge_task, |(deferred, subtrees)| {
            splice.replace(deferred.iter().map(|subtree| subtree.node), &subtrees);
            ControlFlow::Continue(())
        });
        splice.finish().0
    }

    /// Merges a group down to the subtrees that take no more than `max_work`.
    fn top_of(&self, key_id: u32, group: &[MergeCursor], max_work: u64) -> Top {
        let mut deferred = Vec::new();
        let mut merger = TrieMerger::new(self, |_, _, _| {});
        merger.add_subtree(key_id, group, |node, group| {
            let work = self.work_of(group);
            // Leaves are made more quickly than they are put off.
            let is_deferred = work <= max_work && work > group.len() as u64;
            if is_deferred {
                deferred.push(DeferredSubtree { node, group: group.to_vec(), work });
            }
            is_deferred
        });
        Top { nodes: merger.nodes, deferred }
    }

    /// Puts their own tops in place of the subtrees that take more than `max_work`.
    fn deepen(&self, top: Top, max_work: u64, jobs: usize) -> Top {
        let (large, mut deferred): (Vec<_>, Vec<_>) =
            top.deferred.into_iter().partition(|subtree| subtree.work > max_work);
        let tops = threads::map(jobs, large, |subtree| {
            (subtree.node, self.top_of(top.nodes[subtree.node].key_id, &subtree.group, max_work))
        });
        let mut splice = Splice::new(&top.nodes, 0);
        for (leaf, own) in &tops {
            splice.replace([*leaf].into_iter(), &own.nodes);
        }
        let (tree, new_indexes) = splice.finish();
        for subtree in &mut deferred {
            subtree.node = new_indexes[subtree.node];
        }
        for (leaf, own) in tops {
            for subtree in own.deferred {
                deferred.push(DeferredSubtree { node: new_indexes[leaf] + subtree.node, ..subtree });
            }
        }
        deferred.sort_by_key(|subtree| subtree.node);
        Top { nodes: tree.nodes, deferred }
    }

    fn raw_nodes(&self) -> usize {
        self.sources.iter().map(|source| source.trie.nodes.len()).sum()
    }

    fn work_of(&self, group: &[MergeCursor]) -> u64 {
        let work =
            |cursor: &MergeCursor| self.sources[cursor.source as usize].trie.sizes.get(cursor.node as usize);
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

impl<'a, P: FnMut(u32, u32, u32)> TrieMerger<'a, P> {
    fn new(inputs: &'a MergeInputs<'a>, on_merged: P) -> Self {
        Self {
            on_merged,
            inputs,
            cursors: Vec::new(),
            group: Vec::new(),
            open: Vec::new(),
            nodes: Vec::new(),
        }
    }

    /// Appends the subtree of a group. A descendant for which `is_deferred` holds gets no weight and no
    /// children.
    fn add_subtree(
        &mut self,
        key_id: u32,
        group: &[MergeCursor],
        mut is_deferred: impl FnMut(usize, &[MergeCursor]) -> bool,
    ) {
        group.clone_into(&mut self.group);
        self.open_group(key_id);
        while let Some(&(node, base)) = self.open.last() {
            let Some(&MergeCursor { key_id, .. }) = self.cursors[base..].last() else {
                self.close(node);
                continue;
            };
            self.group.clear();
            while self.cursors.len() > base
                && let Some(cursor) = self.cursors.pop_if(|cursor| cursor.key_id == key_id)
            {
                self.group.push(cursor);
            }
            if is_deferred(self.nodes.len(), &self.group) {
                self.group.clear();
            }
            self.open_group(key_id);
        }
    }

    #[inline]
    fn open_group(&mut self, key_id: u32) {
        let base = self.cursors.len();
        let mut node = Node { key_id, ..Node::default() };
        if self.inputs.min_weight > 0 {
            let total = self
                .group
                .iter()
                .map(|cursor| self.inputs.sources[cursor.source as usize].totals[cursor.node as usize])
                .sum();
            if total < self.inputs.min_weight {
                node.own.weight = total;
                self.group.clear();
            }
        }
        for &cursor in &self.group {
            if cursor.next < cursor.end {
                self.cursors.push(MergeCursor {
                    key_id: self.inputs.key_ids[cursor.next as usize],
                    next: cursor.next + 1,
                    ..cursor
                });
                continue;
            }
            let MergeInput { trie, sites, .. } = &self.inputs.sources[cursor.source as usize];
            let nodes = &trie.nodes;
            let child_links = trie.nodes.child_links();
            node.own += nodes.own(cursor.node);
            (self.on_merged)(cursor.source, cursor.node, self.nodes.len() as u32);
            let mut child = child_links[cursor.node as usize].first_child;
            while child != NONE {
                let ChildLinks { first_child, next_sibling } = child_links[child as usize];
                prefetch_value(&nodes[first_child]);
                prefetch_value(&child_links[first_child as usize]);
                let Range { start, end } = sites[nodes[child].site as usize];
                self.cursors.push(MergeCursor {
                    key_id: self.inputs.key_ids[start as usize],
                    source: cursor.source,
                    node: child,
                    next: start + 1,
                    end,
                });
                child = next_sibling;
            }
        }
        self.cursors[base..].sort_unstable_by_key(|cursor| Reverse(cursor.key_id));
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
