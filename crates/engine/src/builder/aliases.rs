//! Names a builder's sites early, so that those with the same names can share their nodes in its tries.
//!
//! A function is sampled at many addresses and calls from several. In a long recording, a trie that tells them apart
//! is several times as large as the profile, and no longer fits any cache.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Location, Site, SiteId, SiteTable};
use stackmill_symbolizer::{ModuleRegistry, Symbolizer};

use crate::site_names::can_change;

/// In a smaller trie it would not pay for the naming, or for the wait for debug information.
const MIN_NODES: usize = 1 << 16;
const MIN_NODES_PER_SITE: usize = 6;

/// A location, compared by all that a tree of names shows of it, and by the module whose frames it counts to.
struct AliasKey {
    location: Arc<Location>,
    module: Option<u64>,
}

impl AliasKey {
    fn compared(&self) -> impl Hash + Eq {
        let Location { module, origin, frames, is_unnamed, offset: _, address: _ } = &*self.location;
        (frames, self.module, module, origin, is_unnamed)
    }
}

impl Hash for AliasKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.compared().hash(state);
    }
}

impl PartialEq for AliasKey {
    fn eq(&self, other: &Self) -> bool {
        self.compared() == other.compared()
    }
}

impl Eq for AliasKey {}

pub(super) struct Aliases {
    symbolizer: Symbolizer,
    first_sites: HashMap<AliasKey, SiteId>,
    /// For each site that has been looked at, the one that stands for it.
    by_site: Vec<SiteId>,
    /// The names of the sites that stand for themselves, unless those may yet change.
    locations: Vec<Option<Arc<Location>>>,
}

impl Aliases {
    pub fn new(registry: Arc<ModuleRegistry>) -> Self {
        Self {
            symbolizer: Symbolizer::new(registry),
            first_sites: HashMap::default(),
            by_site: Vec::new(),
            locations: Vec::new(),
        }
    }

    pub fn by_site(&self) -> &[SiteId] {
        &self.by_site
    }

    /// The names of a site, if they have been found.
    pub fn location_of(&self, site: SiteId) -> Option<Arc<Location>> {
        self.locations[self.by_site.get(site.0 as usize)?.0 as usize].clone()
    }

    /// `nodes` is the size of the builder's tries.
    pub fn update(&mut self, sites: &SiteTable, nodes: usize) {
        let (sites, done) = (sites.as_slice(), self.by_site.len());
        if done == 0 && nodes < MIN_NODES.max(MIN_NODES_PER_SITE * sites.len()) {
            return;
        }
        self.locations.resize(sites.len(), None);
        for (id, site) in (done as u32..).map(SiteId).zip(&sites[done..]) {
            if can_change(site) {
                self.by_site.push(id);
                continue;
            }
            let module = if let Site::Code(code) = site { Some(code.module.id) } else { None };
            let key = AliasKey { location: self.symbolizer.name(site), module };
            let first = self.first_sites.entry(key).or_insert_with_key(|key| {
                self.locations[id.0 as usize] = Some(key.location.clone());
                id
            });
            self.by_site.push(*first);
        }
    }
}
