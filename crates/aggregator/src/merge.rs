//! Merges tries into one tree, from the root down.
//!
//! Each site stands for a run of labels: its inline chain, say. At each level the entries that
//! continue under a node are sorted by label and grouped, so the result comes out in its final
//! order, needs no hashing, and does not depend on how the samples were spread over the tries.

use std::cmp::Reverse;
use std::ops::Range;

use stackmill_mapped::prefetch_value;
use stackmill_model::{Node, Tree};

use crate::trie::{NONE, Trie};

/// A trie, and the labels that its roots and sites stand for: ranges of the shared label list.
pub(crate) struct Source<'a> {
    pub trie: &'a Trie,
    pub roots: Vec<Range<u32>>,
    /// None of these is empty.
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

struct Merger<'a, P> {
    place: P,
    least: u64,
    sources: &'a [Source<'a>],
    labels: &'a [u32],
    /// For each open node, the entries for its children that are yet to be made, smallest last.
    entries: Vec<Entry>,
    group: Vec<Entry>,
    /// Each open node, and where its entries begin.
    open: Vec<(usize, usize)>,
    nodes: Vec<Node>,
}

/// A node that weighs less than `least` gets no children, and has all its weight as its own.
/// `place` is told each source's number, one of its nodes, and the node that this becomes.
pub(crate) fn merge(
    sources: &[Source<'_>],
    labels: &[u32],
    least: u64,
    place: impl FnMut(u32, u32, u32),
) -> Tree {
    let mut merger = Merger {
        place,
        least,
        sources,
        labels,
        entries: Vec::new(),
        group: Vec::new(),
        open: Vec::new(),
        nodes: Vec::new(),
    };
    // A guess that is rarely too low, so that the nodes are not copied. Unused room is never touched.
    merger.nodes.reserve(sources.iter().map(|source| source.trie.nodes.len()).sum());
    for (source, Source { trie, roots, .. }) in (0..).zip(sources) {
        let runs = trie.roots.iter().zip(roots);
        merger.group.extend(runs.map(|(&(_, node), run)| Entry {
            label: 0,
            source,
            node,
            next: run.start,
            end: run.end,
        }));
    }
    merger.open_group(0);
    while let Some(&(node, base)) = merger.open.last() {
        let Some(&Entry { label, .. }) = merger.entries[base..].last() else {
            merger.close(node);
            continue;
        };
        merger.group.clear();
        while merger.entries.len() > base
            && let Some(entry) = merger.entries.pop_if(|entry| entry.label == label)
        {
            merger.group.push(entry);
        }
        merger.open_group(label);
    }
    Tree { nodes: merger.nodes }
}

impl<P: FnMut(u32, u32, u32)> Merger<'_, P> {
    #[inline]
    fn open_group(&mut self, label: u32) {
        let base = self.entries.len();
        let mut node = Node { label, ..Node::default() };
        if self.least > 0 {
            let total = self
                .group
                .iter()
                .map(|entry| self.sources[entry.source as usize].totals[entry.node as usize])
                .sum();
            if total < self.least {
                node.own.weight = total;
                self.group.clear();
            }
        }
        for &entry in &self.group {
            if entry.next < entry.end {
                self.entries.push(Entry {
                    label: self.labels[entry.next as usize],
                    next: entry.next + 1,
                    ..entry
                });
                continue;
            }
            let Source { trie, sites, .. } = &self.sources[entry.source as usize];
            let raw = &trie.nodes[entry.node as usize];
            node.own += raw.own;
            (self.place)(entry.source, entry.node, self.nodes.len() as u32);
            let mut child = raw.first_child;
            while child != NONE {
                let raw = &trie.nodes[child as usize];
                prefetch_value(&trie.nodes[raw.first_child as usize]);
                let Range { start, end } = sites[raw.site as usize];
                self.entries.push(Entry {
                    label: self.labels[start as usize],
                    source: entry.source,
                    node: child,
                    next: start + 1,
                    end,
                });
                child = raw.next_sibling;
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
