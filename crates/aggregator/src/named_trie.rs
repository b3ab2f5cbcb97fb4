//! A trie whose sites have names: one part of a profile.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{LabelSet, Location, SiteId};

use crate::frozen_trie::FrozenTrie;
use crate::transform::{Dropped, Transformer, Transforms};
use crate::trie::Trie;

#[derive(Debug)]
pub struct NamedTrie {
    pub(crate) trie: FrozenTrie,
    /// The location of each site. Each location that the trie uses has a frame.
    pub(crate) locations: Arc<[Arc<Location>]>,
}

impl NamedTrie {
    /// Sites whose locations have no frame, as `--no-inline` leaves some of a log's, are taken out of their stacks.
    pub fn new(trie: FrozenTrie, locations: Arc<[Arc<Location>]>) -> Self {
        let named = Self { trie, locations };
        if named.used_locations().all(|location| !location.frames.is_empty()) {
            named
        } else {
            named.transformed(&[]).0
        }
    }

    fn used_locations(&self) -> impl Iterator<Item = &Arc<Location>> {
        self.trie.hits().iter().map(|&(site, _)| self.location(site))
    }

    pub(crate) fn location(&self, site: SiteId) -> &Arc<Location> {
        &self.locations[site.0 as usize]
    }

    /// Returns the transformed trie, and the number of samples that the first stage dropped.
    pub(crate) fn transformed(&self, stages: &[Transforms]) -> (Self, u64) {
        let mut transformer = Transformer::new(stages);
        let mut trie = Trie::default();
        let mut dropped = 0u64;
        trie.add_trie(
            &self.trie,
            |root| Some(root.clone()),
            |sites, counts, stack| {
                let result = transformer.apply(sites, |site| self.location(site));
                match result {
                    Ok(transformed) => stack.extend(transformed.sites.iter().map(|&(site, _)| site)),
                    Err(Dropped { stage: 0 }) => dropped = dropped.saturating_add(counts.samples),
                    Err(_) => {}
                }
                result.is_ok()
            },
        );
        (Self { trie: trie.freeze(), locations: transformer.into_locations().into() }, dropped)
    }

    pub(crate) fn filtered(&self, passes: impl Fn(&LabelSet) -> bool) -> Self {
        let mut trie = Trie::default();
        trie.add_trie(
            &self.trie,
            |root| passes(&root.labels).then(|| root.clone()),
            |sites, _, stack| {
                stack.extend_from_slice(sites);
                true
            },
        );
        Self { trie: trie.freeze(), locations: self.locations.clone() }
    }

    /// A copy whose weights have at least this many decimals.
    pub(crate) fn rescaled(&self, decimals: u8) -> Self {
        let mut trie = Trie::with_decimals(decimals);
        trie.add_trie(
            &self.trie,
            |root| Some(root.clone()),
            |sites, _, stack| {
                stack.extend_from_slice(sites);
                true
            },
        );
        Self { trie: trie.freeze(), locations: self.locations.clone() }
    }

    /// Whether an inlined frame has a location of its own, as in a log.
    pub(crate) fn has_inlined_apart(&self) -> bool {
        self.used_locations().any(|location| location.lacks_host())
    }

    /// A copy in which each inlined frame shares its host's location, as in pprof.
    pub(crate) fn with_inlined_joined(&self) -> Self {
        let mut locations = self.locations.to_vec();
        let mut joined = HashMap::<Vec<SiteId>, SiteId>::default();
        let mut join = |run: &[SiteId]| {
            *joined.entry(run.to_vec()).or_insert_with(|| {
                let frames = run.iter().rev().flat_map(|&site| self.location(site).frames.clone()).collect();
                locations.push(Arc::new(Location {
                    frames,
                    is_unnamed: false,
                    ..Location::clone(self.location(run[0]))
                }));
                SiteId(locations.len() as u32 - 1)
            })
        };
        let mut trie = Trie::default();
        trie.add_trie(
            &self.trie,
            |root| Some(root.clone()),
            |sites, _, stack| {
                for run in sites.chunk_by(|_, &callee| self.location(callee).lacks_host()) {
                    stack.push(if let [only] = run { *only } else { join(run) });
                }
                true
            },
        );
        Self { trie: trie.freeze(), locations: locations.into() }
    }
}
