//! The sum of many profiles. It grows with their distinct stacks, not with their number.

use std::sync::Arc;

use stackmill_model::{Interner, LabelSelection, Location, ModuleName, Origin, ProfileHeader, SiteId};

use crate::frozen_trie::Root;
use crate::named_trie::NamedTrie;
use crate::profile::Profile;
use crate::trie::Trie;

/// What the outputs tell apart. Stacks that differ in nothing else are kept as one.
#[derive(Clone, Debug, Default)]
pub struct Granularity {
    pub labels: LabelSelection,
    /// Builds, addresses, files and lines. Without them a location is only its names and its module's path.
    pub addresses: bool,
    /// Files and lines alone.
    pub lines: bool,
}

impl Granularity {
    /// Takes off the addresses. `reduced` is overwritten, so that a location that is known already costs no allocation.
    fn reduce(&self, location: &Location, reduced: &mut Location) {
        let Location { origin, is_unnamed, ref frames, .. } = *location;
        // Each process has a module of its own for JIT code, and each build an ID.
        let module =
            location.module.as_ref().filter(|_| origin != Origin::Jit).map(|module| match module.build_id {
                Some(_) => Arc::new(ModuleName { path: module.path.clone(), build_id: None }),
                None => module.clone(),
            });
        (reduced.origin, reduced.is_unnamed, reduced.module) = (origin, is_unnamed, module);
        reduced.frames.clone_from(frames);
        if !self.lines {
            reduced.drop_lines();
        }
    }
}

#[derive(Debug)]
pub struct ProfileSum {
    granularity: Granularity,
    header: ProfileHeader,
    trie: Trie,
    locations: Interner<Arc<Location>>,
    jobs: usize,
}

impl ProfileSum {
    pub fn new(granularity: Granularity) -> Self {
        Self {
            granularity,
            header: ProfileHeader::default(),
            trie: Trie::default(),
            locations: Interner::default(),
            jobs: 1,
        }
    }

    pub fn add(&mut self, profile: &Profile) {
        self.header.merge(&profile.header);
        self.jobs = self.jobs.max(profile.jobs);
        let granularity = &self.granularity;
        let root_of = |root: &Root| Root {
            event: root.event.clone(),
            labels: root.labels.narrowed(&granularity.labels),
        };
        let mut reduced = Location::default();
        for part in &profile.parts {
            let mut own_sites = vec![SiteId(0); part.locations.len()];
            for &(site, _) in part.trie.hits() {
                let location = part.location(site);
                own_sites[site.0 as usize] = SiteId(if granularity.addresses {
                    self.locations.intern(location.clone())
                } else {
                    granularity.reduce(location, &mut reduced);
                    let known = self.locations.find(&reduced);
                    known.unwrap_or_else(|| self.locations.intern(Arc::new(reduced.clone())))
                });
            }
            self.trie.add_trie(
                &part.trie,
                |root| Some(root_of(root)),
                |sites, _, stack| {
                    stack.extend(sites.iter().map(|site| own_sites[site.0 as usize]));
                    true
                },
            );
        }
    }

    pub fn finish(self) -> Profile {
        Profile::new(
            self.header,
            vec![NamedTrie::new(self.trie.freeze(), self.locations.values.into())],
            self.jobs,
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use stackmill_model::{Event, Sample};

    use super::*;
    use crate::Naming;

    /// Each sample is a stack, a thread, a time and a weight.
    fn profile_of(samples: &[(Vec<u32>, i64, u64, u64)], decimals: u8) -> Profile {
        let event = Arc::new(Event::unnamed());
        let mut trie = Trie::default();
        for (stack, tid, time, weight) in samples {
            let sample =
                Sample { time: Some(*time), tid: Some(*tid), decimals, ..Sample::new(&event, *weight) };
            let root = trie.root(Root::plain());
            trie.add_timed(root, &Vec::from_iter(stack.iter().copied().map(SiteId)), &sample, 0);
        }
        Profile::of_tries([trie], &Vec::from_iter((b'a'..b'e').map(|name| Arc::new(Location::named([name])))))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn profiles_merge_in_any_order_with_their_times(
            inputs in prop::collection::vec(
                (prop::collection::vec((prop::collection::vec(0..4u32, 1..5), 0..3i64, 0..9u64, 1..99u64), 1..20), 0..3u8),
                1..5,
            ),
        ) {
            let profiles = Vec::from_iter(inputs.iter().map(|(samples, decimals)| profile_of(samples, *decimals)));
            let mut appended = Profile::default();
            for profile in &profiles {
                appended.append(profile.clone());
            }
            let mut sum = ProfileSum::new(Granularity { labels: LabelSelection::default(), addresses: false, lines: false });
            for profile in profiles.iter().rev() {
                sum.add(profile);
            }

            let [appended, summed] = [appended, sum.finish()].map(|profile| profile.timeline(&Naming::default()));
            let most_decimals = inputs.iter().map(|(_, decimals)| *decimals).max().unwrap();
            let scaled = inputs.iter().flat_map(|(samples, decimals)| samples.iter().map(move |(.., weight)| weight * 10u64.pow((most_decimals - decimals).into())));
            prop_assert_eq!(summed.timed_samples.iter().map(|timed| timed.weight).sum::<u64>(), scaled.sum::<u64>());
            prop_assert_eq!(appended.stacks.tree, summed.stacks.tree);
            prop_assert_eq!(appended.timed_samples, summed.timed_samples);
        }
    }
}
