//! What one builder has counted between two cuts. It refers to nothing that the builder keeps.

use std::sync::Arc;

use stackmill_aggregator::{FrozenTrie, NamedTrie};
use stackmill_model::{Location, Site, SiteId, Stats};
use stackmill_symbolizer::ModuleRegistry;

use crate::filters::ResolvedFilters;
use crate::inventory::Inventory;
use crate::live::Timing;
use crate::module_usage::ModuleUsage;
use crate::result::WindowKey;
use crate::tally::Tally;

pub(crate) struct Epoch {
    pub number: u64,
    pub tally: Tally,
    pub inventory: Option<Inventory>,
    pub windows: Vec<WindowCounts>,
    /// The sites that the windows refer to, in rising order.
    pub sites: Vec<(SiteId, Site)>,
    /// By site, up to the last of `sites`, the names that the builder has found already.
    pub locations: Vec<Option<Arc<Location>>>,
}

/// The trace of a window's first sample, which gives the window its dates.
#[derive(Clone)]
pub(crate) struct WindowOrigin {
    pub filters: Arc<ResolvedFilters>,
    pub timing: Timing,
}

/// One builder's part of one window.
pub(crate) struct WindowCounts {
    pub key: WindowKey,
    pub origin: WindowOrigin,
    pub stats: Stats,
    /// By branch.
    pub tries: Vec<Option<FrozenTrie>>,
    /// Stands in for the first branch's trie, where that has none.
    pub hits: Vec<(SiteId, u64)>,
}

impl WindowCounts {
    /// For each site, how many frames of all samples lay at it.
    pub fn hits(&self) -> &[(SiteId, u64)] {
        match self.tries.first() {
            Some(Some(trie)) => trie.hits(),
            _ => &self.hits,
        }
    }
}

/// An epoch whose sites have given way to their names.
pub(crate) struct NamedEpoch {
    pub tally: Tally,
    pub inventory: Option<Inventory>,
    pub windows: Vec<NamedWindow>,
}

pub(crate) struct NamedWindow {
    pub key: WindowKey,
    pub origin: WindowOrigin,
    pub stats: Stats,
    pub usage: ModuleUsage,
    /// Each with its branch.
    pub parts: Vec<(usize, NamedTrie)>,
}

impl Epoch {
    /// Call once all sites in use have their locations.
    pub fn into_named(self, registry: &ModuleRegistry) -> NamedEpoch {
        let unused = Arc::new(Location::unknown());
        let locations: Arc<[_]> =
            self.locations.into_iter().map(|location| location.unwrap_or_else(|| unused.clone())).collect();
        let mut windows = Vec::new();
        for counts in self.windows {
            let usage = ModuleUsage::of(counts.hits(), &self.sites, &locations, registry);
            let mut parts = Vec::new();
            for (branch, trie) in counts.tries.into_iter().enumerate() {
                parts.extend(trie.map(|trie| (branch, NamedTrie::new(trie, locations.clone()))));
            }
            windows.push(NamedWindow {
                key: counts.key,
                origin: counts.origin,
                stats: counts.stats,
                usage,
                parts,
            });
        }
        NamedEpoch { tally: self.tally, inventory: self.inventory, windows }
    }
}
