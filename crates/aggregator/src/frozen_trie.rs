//! A trie that takes no more stacks, and can be walked from its roots down.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Counts, Event, LabelSet, SiteId};

use crate::nodes::{ChildLinks, NONE, Nodes, RawNode};
use crate::sample_log::SampleLog;

/// The event and the labels of the stacks under one root. It has only the labels that some output tells
/// apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Root {
    pub event: Arc<Event>,
    pub labels: LabelSet,
}

#[cfg(test)]
impl Root {
    pub(crate) fn plain() -> Self {
        Self { event: Arc::new(Event::unnamed()), labels: LabelSet::default() }
    }
}

#[derive(Debug)]
pub struct FrozenTrie {
    pub(crate) nodes: Nodes,
    /// Each root with its node.
    pub(crate) roots: Vec<(Root, u32)>,
    hits: Vec<(SiteId, u64)>,
    /// For each node, the number of nodes in its subtree. The merge divides its work by these.
    pub(crate) sizes: Vec<u32>,
    pub(crate) log: Option<SampleLog>,
    /// Weights are in units of `10^-decimals`.
    pub(crate) decimals: u8,
    pub(crate) total_weight: u128,
}

impl FrozenTrie {
    pub(crate) fn new(
        nodes: Nodes,
        roots: Vec<(Root, u32)>,
        log: Option<SampleLog>,
        decimals: u8,
        total_weight: u128,
    ) -> Self {
        let (hits, sizes) = hits_and_sizes(&nodes);
        // The links are worked out here, where each trie has a thread of its own.
        nodes.child_links();
        Self { nodes, roots, hits, sizes, log, decimals, total_weight }
    }

    /// The sites that have a node, in rising order, each with how many frames of the samples lay at it.
    pub fn hits(&self) -> &[(SiteId, u64)] {
        &self.hits
    }

    /// Calls `visit` with each distinct stack under a root's node: its sites from the top, its counts and its node.
    pub(crate) fn for_each_stack(&self, root: u32, mut visit: impl FnMut(&[SiteId], Counts, u32)) {
        let links = self.nodes.child_links();
        let mut path = Vec::new();
        let mut pending = vec![(links[root as usize].first_child, 0)];
        while let Some((node, depth)) = pending.pop() {
            if node == NONE {
                continue;
            }
            let ChildLinks { first_child, next_sibling } = links[node as usize];
            pending.extend([(next_sibling, depth), (first_child, depth + 1)]);
            path.truncate(depth);
            path.push(SiteId(self.nodes[node].site));
            let own = self.nodes.own(node);
            if !own.is_empty() {
                visit(&path, own, node);
            }
        }
    }
}

/// The fields of these names, in one pass from the leaves up.
fn hits_and_sizes(nodes: &Nodes) -> (Vec<(SiteId, u64)>, Vec<u32>) {
    let mut by_site = HashMap::<u32, u64>::default();
    let (mut samples_below, mut sizes) = (vec![0u64; nodes.len()], vec![1u32; nodes.len()]);
    // A parent lies before its children.
    for node in (0..nodes.len() as u32).rev() {
        let RawNode { site, parent, .. } = nodes[node];
        if parent == node {
            continue;
        }
        let samples = samples_below[node as usize].saturating_add(nodes.own(node).samples);
        samples_below[parent as usize] = samples_below[parent as usize].saturating_add(samples);
        sizes[parent as usize] += sizes[node as usize];
        let hits = by_site.entry(site).or_default();
        *hits = hits.saturating_add(samples);
    }
    let mut hits = Vec::from_iter(by_site.into_iter().map(|(site, hits)| (SiteId(site), hits)));
    hits.sort_unstable_by_key(|(site, _)| site.0);
    (hits, sizes)
}
