//! A trie that takes no more stacks, and can be walked from its roots down.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Counts, Event, LabelSet, SiteId};

use crate::nodes::{ChildLinks, NONE, Nodes};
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
    /// For each node, the share of the samples that lie under it, rounded up. The merge divides its work by
    /// these.
    pub(crate) work: Vec<u16>,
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
        let total_samples = nodes.totals(|own| own.samples);
        let hits = hits_by_site(&nodes, &total_samples);
        let all_samples: f64 = roots.iter().map(|&(_, root)| total_samples[root as usize] as f64).sum();
        let scale = f64::from(u16::MAX) / all_samples;
        let work = total_samples.iter().map(|&samples| (samples as f64 * scale + 1.0) as u16).collect();
        drop(total_samples);
        // The links are worked out here, where each trie has a thread of its own.
        nodes.child_links();
        Self { nodes, roots, hits, work, log, decimals, total_weight }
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

/// `total_samples` has, for each node, the samples that end there or pass through.
fn hits_by_site(nodes: &Nodes, total_samples: &[u64]) -> Vec<(SiteId, u64)> {
    let mut by_site = HashMap::<u32, u64>::default();
    for (node, &samples) in (0..).zip(total_samples) {
        if nodes[node].parent != node {
            let hits = by_site.entry(nodes[node].site).or_default();
            *hits = hits.saturating_add(samples);
        }
    }
    let mut hits = Vec::from_iter(by_site.into_iter().map(|(site, hits)| (SiteId(site), hits)));
    hits.sort_unstable_by_key(|(site, _)| site.0);
    hits
}
