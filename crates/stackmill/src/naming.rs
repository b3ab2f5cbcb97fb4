//! Names the sites of all workers, each distinct address once, in parallel.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Location, ModuleName, Site};
use stackmill_symbolizer::{ModuleRegistry, Status, SymbolStatus, Symbolizer};

use crate::census::module_of;
use crate::summary::FrameCounts;
use crate::worker::Harvest;
use crate::{Error, threads};

/// Neighbours in address order lie in the same units, so each thread takes a run of them.
const SITES_PER_TASK: usize = 256;
const MAX_RETIRED_MODULES: usize = 256;

/// How much of a profile lies in one module, and how well that could be named.
#[derive(Clone, Debug)]
pub(crate) struct ModuleUse {
    pub frames: FrameCounts,
    pub symbol_status: SymbolStatus,
}

#[derive(Debug, Default)]
pub(crate) struct Named {
    /// For each harvest, by site.
    pub locations: Vec<Vec<Arc<Location>>>,
    pub frames: FrameCounts,
    pub modules: BTreeMap<ModuleName, ModuleUse>,
}

impl Named {
    /// Adds the figures of other sites. Of the modules, only those worth a word are kept.
    pub fn absorb(&mut self, other: Self) {
        self.frames += other.frames;
        for (module, used) in other.modules {
            if let Some(known) = self.modules.get_mut(&module) {
                known.frames += used.frames;
            } else if used.frames.unnamed > 0 && self.modules.len() < MAX_RETIRED_MODULES {
                self.modules.insert(module, used);
            }
        }
    }
}

pub(crate) fn name_sites(
    harvests: &[Harvest],
    registry: &Arc<ModuleRegistry>,
    jobs: usize,
) -> Result<Named, Error> {
    let mut wanted = Vec::new();
    for (harvest, Harvest { sites, hits, .. }) in harvests.iter().enumerate() {
        let used = sites.as_slice().iter().enumerate().filter(|&(index, _)| hits[index].is_some());
        wanted.extend(used.map(|(index, site)| (key_of(site), harvest, index)));
    }
    wanted.sort_unstable();
    let distinct: Vec<_> = wanted.chunk_by(|a, b| a.0 == b.0).collect();
    let site_at = |&(_, harvest, index): &(_, usize, usize)| &harvests[harvest].sites.as_slice()[index];
    // Tasks that run together should not wait for the same unit, so they are taken far apart.
    let tasks: Vec<_> = distinct.chunks(SITES_PER_TASK).collect();
    let stride = tasks.len().div_ceil(jobs);
    let task_of = |turn: usize| tasks.get(turn % jobs * stride + turn / jobs).copied().unwrap_or_default();
    let name_task = |symbolizer: &mut Symbolizer, turn| {
        task_of(turn).iter().map(|same| symbolizer.name(site_at(&same[0]))).collect::<Vec<_>>()
    };
    let results = threads::map(jobs, stride * jobs, || Symbolizer::new(registry.clone()), name_task)?;

    let placeholder = Arc::new(Location::unknown());
    let locations = harvests.iter().map(|harvest| vec![placeholder.clone(); harvest.hits.len()]).collect();
    let mut named = Named { locations, ..Named::default() };
    let mut by_module: HashMap<_, (&Site, FrameCounts)> = HashMap::default();
    for (same, location) in
        results.iter().enumerate().flat_map(|(turn, locations)| task_of(turn).iter().zip(locations))
    {
        let mut hits = 0u64;
        for &(_, harvest, index) in *same {
            named.locations[harvest][index] = location.clone();
            hits = hits.saturating_add(harvests[harvest].hits[index].unwrap_or(0));
        }
        let count = hits.saturating_mul(location.frames.len() as u64);
        let frames = if location.is_unnamed {
            FrameCounts { named: 0, unnamed: count }
        } else {
            FrameCounts { named: count, unnamed: 0 }
        };
        named.frames += frames;
        let site = site_at(&same[0]);
        let module = match site {
            Site::Code(code) => Some((code.module.id, None)),
            _ => location.module.as_deref().map(|module| (0, Some(module))),
        };
        if let Some(module) = module.filter(|_| hits > 0) {
            by_module.entry(module).or_insert((site, FrameCounts::default())).1 += frames;
        }
    }
    for (site, frames) in by_module.into_values() {
        let symbol_status = match site {
            Site::Code(code) => registry.symbol_status(&code.module),
            _ => SymbolStatus::from(Status::Trace, "the trace"),
        };
        let Some(module) = module_of(site) else { continue };
        let known = named.modules.entry(module).or_insert_with(|| ModuleUse {
            frames: FrameCounts::default(),
            symbol_status: symbol_status.clone(),
        });
        known.frames += frames;
        // Of several modules with one name, such as each process's JIT code, the worst off is shown.
        known.symbol_status = symbol_status.max(known.symbol_status.clone());
    }
    Ok(named)
}

/// Equal for sites that get the same names, and ordered by module and address.
fn key_of(site: &Site) -> (u64, u64, u32, bool) {
    match site {
        Site::Code(code) => (code.module.id, code.offset.0, code.generation, code.is_return),
        Site::Unmapped(address) => (0, address.0, 0, false),
        Site::Described(location) => (u64::MAX, Arc::as_ptr(location).addr() as u64, 0, false),
    }
}
