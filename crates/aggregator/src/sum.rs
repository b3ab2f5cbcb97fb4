//! The sum of many aggregates. It grows with their distinct stacks, not with their number.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Interner, Location, SiteId};

use crate::{Aggregate, ContextKey, Part, RootField, Trie};

/// What the outputs tell apart. Stacks that differ in nothing else are kept as one.
#[derive(Clone, Debug)]
pub struct Distinctions {
    pub roots: Vec<RootField>,
    pub addresses: bool,
    pub lines: bool,
}

#[derive(Debug)]
pub struct Sum {
    distinctions: Distinctions,
    trie: Trie,
    locations: Interner<Arc<Location>>,
}

impl Sum {
    pub fn new(distinctions: Distinctions) -> Self {
        Self { distinctions, trie: Trie::default(), locations: Interner::default() }
    }

    pub fn add(&mut self, aggregate: &Aggregate) {
        let mut stack = Vec::new();
        for Part { trie, locations } in &aggregate.parts {
            // A site that only filtered stacks reach stays out.
            let mut own = vec![None; locations.len()];
            trie.for_each_stack(|context, sites, tally, _| {
                stack.clear();
                stack.extend(sites.iter().map(|site| site.0 as usize).map(|site| {
                    *own[site].get_or_insert_with(|| {
                        SiteId(self.locations.number(self.distinctions.of(&locations[site])))
                    })
                }));
                let context = ContextKey::of(context).only(&self.distinctions.roots);
                self.trie.add(&context, 0, &stack, tally, trie.decimals);
            });
        }
    }

    pub fn into_part(mut self) -> Part {
        self.trie.close();
        Part { trie: self.trie, locations: self.locations.values }
    }
}

impl Aggregate {
    /// In units of its smallest decimal place.
    pub fn total_weight(&self) -> u128 {
        self.parts.iter().map(|part| part.trie.total_weight).sum()
    }

    /// A log gives inlined frames apart from their host. Joined, they are as pprof stores them.
    pub fn join_inlined(self) -> Self {
        Self { parts: self.parts.into_iter().map(Part::join_inlined).collect(), ..self }
    }
}

impl Part {
    fn join_inlined(self) -> Self {
        let lacks_host = |location: &Arc<Location>| location.frames.last().is_some_and(|frame| frame.inlined);
        if !self.locations.iter().any(lacks_host) {
            return self;
        }
        let (mut trie, mut runs, mut stack) =
            (Trie::default(), HashMap::<Vec<SiteId>, _>::default(), Vec::new());
        let (mut locations, location) =
            (self.locations.clone(), |site: &SiteId| &self.locations[site.0 as usize]);
        self.trie.for_each_stack(|context, sites, tally, _| {
            stack.clear();
            stack.extend(sites.chunk_by(|_, callee| lacks_host(location(callee))).map(|run| match run {
                [only] => *only,
                _ => *runs.entry(run.to_vec()).or_insert_with(|| {
                    let frames = run.iter().rev().flat_map(|site| location(site).frames.clone()).collect();
                    locations.push(Arc::new(Location {
                        frames,
                        is_unnamed: false,
                        ..Location::clone(location(&run[0]))
                    }));
                    SiteId(locations.len() as u32 - 1)
                }),
            }));
            trie.add(&ContextKey::of(context), 0, &stack, tally, self.trie.decimals);
        });
        trie.refine(self.trie.decimals);
        trie.close();
        Self { trie, locations }
    }
}

impl Distinctions {
    fn of(&self, location: &Arc<Location>) -> Arc<Location> {
        if self.addresses {
            return location.clone();
        }
        let Location { origin, is_unnamed, ref frames, .. } = **location;
        let mut named = Location { frames: frames.clone(), origin, is_unnamed, ..Location::default() };
        if !self.lines {
            named.drop_lines();
        }
        Arc::new(named)
    }
}
