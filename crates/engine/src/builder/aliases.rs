//! Names a builder's sites early, so that those with the same names can share their nodes in its tries.
//!
//! A function is sampled at many addresses and calls from several. In a long recording, a trie that tells them apart
//! is several times as large as the profile, and no longer fits any cache.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Location, Site, SiteId, SiteTable};
use stackmill_symbolizer::{ModuleRegistry, Symbolizer};

use crate::site_names::can_change;

/// In a smaller trie it would not pay for the naming, or for the wait for debug information.
const MIN_NODES: usize = 1 << 16;
const MIN_NODES_PER_SITE: usize = 6;

pub(super) struct Aliases {
    symbolizer: Symbolizer,
    /// By all of a location that a tree of names shows, and by the module whose frames it counts to.
    first_sites: HashMap<(Location, Option<u64>), SiteId>,
    /// For each site that has been looked at, the one that stands for it.
    by_site: Vec<SiteId>,
}

impl Aliases {
    pub fn new(registry: Arc<ModuleRegistry>) -> Self {
        Self { symbolizer: Symbolizer::new(registry), first_sites: HashMap::default(), by_site: Vec::new() }
    }

    pub fn by_site(&self) -> &[SiteId] {
        &self.by_site
    }

    /// `nodes` is the size of the builder's tries.
    pub fn update(&mut self, sites: &SiteTable, nodes: usize) {
        let (sites, done) = (sites.as_slice(), self.by_site.len());
        if done == 0 && nodes < MIN_NODES.max(MIN_NODES_PER_SITE * sites.len()) {
            return;
        }
        for (id, site) in (done as u32..).map(SiteId).zip(&sites[done..]) {
            if can_change(site) {
                self.by_site.push(id);
                continue;
            }
            let location = Arc::unwrap_or_clone(self.symbolizer.name(site));
            let named = Location { offset: None, address: None, ..location };
            let module = if let Site::Code(code) = site { Some(code.module.id) } else { None };
            self.by_site.push(*self.first_sites.entry((named, module)).or_insert(id));
        }
    }
}
