//! What one builder has counted between two cuts. It refers to nothing that the builder keeps.

use std::sync::Arc;

use stackmill_aggregator::FrozenTrie;
use stackmill_model::{Site, SiteId, Stats};

use crate::filters::ResolvedFilters;
use crate::inventory::Inventory;
use crate::live::Timing;
use crate::result::WindowKey;
use crate::tally::Tally;

pub(crate) struct Epoch {
    pub number: u64,
    pub tally: Tally,
    pub inventory: Option<Inventory>,
    pub windows: Vec<WindowCounts>,
    /// The sites that the windows refer to, in rising order.
    pub sites: Vec<(SiteId, Site)>,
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
