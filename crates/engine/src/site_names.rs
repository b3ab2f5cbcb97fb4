//! Names the sites of all builders, each distinct address once, in parallel.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Location, ModuleKind, Site};
use stackmill_symbolizer::{ModuleRegistry, Symbolizer};
use stackmill_sys::threads;

use crate::epoch::Epoch;

/// Neighbours in address order lie in the same units, so each thread takes a run of them.
const SITES_PER_TASK: usize = 256;
/// A table of sites may be this large, and this many times as large as its part in use.
const SPARE_SITES: usize = 4096;
const MAX_SITES_PER_USED: usize = 8;

/// Equal for sites that get the same names, and ordered by module and address.
type SiteKey = (u64, u64, u32, bool);

pub(crate) struct SiteNames<'a> {
    registry: &'a Arc<ModuleRegistry>,
    jobs: usize,
    /// What earlier cuts have named.
    known: HashMap<SiteKey, Arc<Location>>,
}

impl<'a> SiteNames<'a> {
    pub fn new(registry: &'a Arc<ModuleRegistry>, jobs: usize) -> Self {
        Self { registry, jobs, known: HashMap::default() }
    }

    /// Fills in the locations that the epochs lack. They are remembered if `more_will_come`.
    pub fn name(&mut self, epochs: &mut [Epoch], more_will_come: bool) {
        let used = epochs.iter().map(|epoch| epoch.sites.len()).sum();
        let mut locations = Vec::new();
        let mut wanted = Vec::new();
        for (index, Epoch { sites, locations: by_site, .. }) in epochs.iter_mut().enumerate() {
            for (id, site) in &*sites {
                let location = &mut by_site[id.0 as usize];
                if location.is_none() {
                    let key = key_of(site);
                    *location = self.known.get(&key).cloned();
                    if location.is_none() {
                        wanted.push((key, index, id.0 as usize, site));
                    }
                }
            }
            locations.push(by_site);
        }
        if is_mostly_unused(self.known.len(), used) {
            self.known = HashMap::default();
        }
        wanted.sort_unstable_by_key(|&(key, ..)| key);
        let distinct: Vec<_> = wanted.chunk_by(|a, b| a.0 == b.0).collect();
        // Tasks that run together should not wait for the same unit, so they are taken far apart.
        let mut tasks: Vec<_> = distinct.chunks(SITES_PER_TASK).enumerate().collect();
        let stride = tasks.len().div_ceil(self.jobs);
        tasks.sort_by_key(|&(number, _)| number % stride);
        let results = threads::map_with(
            self.jobs,
            tasks,
            || Symbolizer::new(self.registry.clone()),
            |symbolizer, (_, task)| {
                Vec::from_iter(task.iter().map(|same| (*same, symbolizer.name(same[0].3))))
            },
        );
        for (same, location) in results.into_iter().flatten() {
            for &(_, epoch, site, _) in same {
                locations[epoch][site] = Some(location.clone());
            }
            let (key, _, _, site) = same[0];
            // A described site's key is an address in our own memory, which may be used again.
            if more_will_come && matches!(site, Site::Code(_)) && !can_change(site) {
                self.known.insert(key, location);
            }
        }
    }
}

fn key_of(site: &Site) -> SiteKey {
    match site {
        Site::Code(code) => (code.module.id, code.offset.0, code.generation, code.is_return),
        Site::Unmapped(address) => (0, address.0, 0, false),
        Site::Named(location) => (u64::MAX, Arc::as_ptr(location).addr() as u64, 0, false),
    }
}

/// Whether a site's names may yet change, since a runtime can write them later.
pub(crate) fn can_change(site: &Site) -> bool {
    matches!(site, Site::Code(code) if matches!(code.module.kind, ModuleKind::Jit { .. }))
}

/// Whether dropping a table of sites would keep the memory of an endless stream flat at little cost.
pub(crate) fn is_mostly_unused(sites: usize, used: usize) -> bool {
    // A stretch without samples says nothing about what is still needed.
    used > 0 && sites > SPARE_SITES + MAX_SITES_PER_USED * used
}
