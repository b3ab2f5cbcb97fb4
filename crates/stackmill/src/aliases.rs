//! Names a worker's sites early, so that those with the same names can share their nodes in its trie.
//!
//! A function is sampled at many addresses and calls from several. In a long recording, a trie that
//! tells them apart is several times as large as the profile, and no longer fits any cache.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_aggregator::Trie;
use stackmill_model::{Location, ModuleKind, Site, SiteId, SiteTable};
use stackmill_symbolizer::{ModuleRegistry, Symbolizer};

/// In a smaller trie it would not pay for the naming, or for the wait for debug information.
const MIN_NODES: usize = 1 << 16;
const MIN_NODES_PER_SITE: usize = 6;

pub(crate) struct Aliases {
    symbolizer: Symbolizer,
    /// By all of a location that a tree of names shows, and by the module whose frames it counts to.
    first_sites: HashMap<(Location, Option<u64>), SiteId>,
    /// How many sites have been looked at.
    done: usize,
}

impl Aliases {
    pub fn new(registry: Arc<ModuleRegistry>) -> Self {
        Self { symbolizer: Symbolizer::new(registry), first_sites: HashMap::default(), done: 0 }
    }

    pub fn update(&mut self, sites: &SiteTable, trie: &mut Trie) {
        if self.done == 0 && trie.node_count() < MIN_NODES.max(MIN_NODES_PER_SITE * sites.as_slice().len()) {
            return;
        }
        for (id, site) in (self.done as u32..).map(SiteId).zip(&sites.as_slice()[self.done..]) {
            // A runtime may write its names later.
            if matches!(site, Site::Code(code) if matches!(code.module.kind, ModuleKind::Jit { .. })) {
                continue;
            }
            let named =
                Location { offset: None, address: None, ..Arc::unwrap_or_clone(self.symbolizer.name(site)) };
            let module = if let Site::Code(code) = site { Some(code.module.id) } else { None };
            trie.alias(id, *self.first_sites.entry((named, module)).or_insert(id));
        }
        self.done = sites.as_slice().len();
    }
}
