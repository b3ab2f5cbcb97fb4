//! The profile: what every command builds, and what every output, query and page is made from.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{
    FrameName, LabelKey, LabelSet, Location, LocationTree, NodeKey, ProfileHeader, StackTree, Text, ValueType,
};
use stackmill_sys::threads;

use crate::frozen_trie::Root;
use crate::key_table::{KeyTable, KeyValue};
use crate::merge::{MergeInput, MergeInputs};
use crate::named_trie::NamedTrie;
use crate::naming::Naming;
use crate::transform::Transforms;

/// Fewer sites are not worth a thread.
const SITES_PER_JOB: usize = 4096;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the weights add up to more than 2^64 (counted in their smallest decimal place), which is the limit")]
pub struct WeightOverflow;

/// Labelled stacks with their weights, and perhaps the times of their samples. A profile owns its data, a
/// clone shares the stacks, and its trees do not depend on the order in which profiles were merged.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub header: ProfileHeader,
    /// All parts have the same number of decimals.
    pub(crate) parts: Vec<Arc<NamedTrie>>,
    /// How many threads may work on the profile.
    pub(crate) jobs: usize,
}

impl Profile {
    pub fn new(header: ProfileHeader, parts: Vec<NamedTrie>, jobs: usize) -> Self {
        let mut profile = Self { header, parts: parts.into_iter().map(Arc::new).collect(), jobs };
        profile.align_decimals();
        profile
    }

    /// Adds another profile's parts as they are. A [`ProfileSum`](crate::ProfileSum) also merges equal
    /// stacks.
    pub fn append(&mut self, other: Self) {
        self.header.merge(&other.header);
        self.parts.extend(other.parts);
        self.jobs = self.jobs.max(other.jobs);
        self.align_decimals();
    }

    fn decimals(&self) -> u8 {
        self.parts.iter().map(|part| part.trie.decimals).max().unwrap_or(0)
    }

    fn align_decimals(&mut self) {
        let decimals = self.decimals();
        for part in self.parts.iter_mut().filter(|part| part.trie.decimals < decimals) {
            *part = Arc::new(part.rescaled(decimals));
        }
    }

    pub fn value_type(&self) -> ValueType {
        self.header.value_type(self.decimals())
    }

    pub fn part_count(&self) -> usize {
        self.parts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.parts.iter().all(|part| part.trie.roots.is_empty())
    }

    /// The sum of all weights, in units of the smallest decimal place. No tree may be made of a profile for
    /// which this fails.
    pub fn total_weight(&self) -> Result<u64, WeightOverflow> {
        let total = self.parts.iter().fold(0u128, |total, part| total.saturating_add(part.trie.total_weight));
        total.try_into().map_err(|_| WeightOverflow)
    }

    /// Applies stages of transforms, and returns the number of samples that the first of them dropped.
    pub fn transform(&mut self, stages: &[Transforms]) -> u64 {
        if stages.iter().all(Transforms::is_empty) {
            return 0;
        }
        let results =
            threads::map(self.jobs, std::mem::take(&mut self.parts), |part| part.transformed(stages));
        let dropped = results.iter().map(|&(_, dropped)| dropped).fold(0, u64::saturating_add);
        self.parts = results.into_iter().map(|(part, _)| Arc::new(part)).collect();
        dropped
    }

    /// The part of the profile whose labels pass a test.
    pub fn filtered(&self, passes: impl Fn(&LabelSet) -> bool + Sync) -> Self {
        let parts = threads::map(self.jobs, self.parts.clone(), |part| Arc::new(part.filtered(&passes)));
        Self { parts, ..self.clone() }
    }

    /// Puts each inlined frame of a log into its host's location, as a profile that was stored has them.
    pub fn join_inlined(&mut self) {
        // Most profiles have nothing to join, and are not worth a thread.
        if self.parts.iter().any(|part| part.has_inlined_apart()) {
            let parts = std::mem::take(&mut self.parts);
            self.parts = threads::map(self.jobs, parts, |part| Arc::new(part.with_inlined_joined()));
        }
    }

    /// The weight under each value of a label that the profile tells apart. `None` has the samples that lack it.
    pub fn weights_by(&self, key: &LabelKey) -> BTreeMap<Option<Text>, u64> {
        let mut weights = BTreeMap::new();
        for part in &self.parts {
            let totals = part.trie.nodes.totals(|own| own.weight);
            for (root, node) in &part.trie.roots {
                let value = root.labels.get(key).map(|value| Text::from(value.text()));
                *weights.entry(value).or_default() += totals[*node as usize];
            }
        }
        weights
    }

    pub fn named_tree(&self, naming: &Naming) -> StackTree {
        self.pruned_tree(naming, None)
    }

    /// The tree of names. With `max_parts`, a node lighter than `total / max_parts` loses its callees.
    pub fn pruned_tree(&self, naming: &Naming, max_parts: Option<u64>) -> StackTree {
        let min_weight = max_parts.map_or(0, |parts| self.total_weight().unwrap_or(u64::MAX) / parts);
        let (inputs, names) = self.named_inputs(naming, |name| name.text.clone());
        StackTree {
            tree: inputs.pruned_below(min_weight).merge(self.jobs),
            names,
            value_type: self.value_type(),
        }
    }

    /// The tree that pprof stores, in which each inlined frame shares its host's location.
    pub fn joined_location_tree(&self) -> LocationTree {
        let mut joined = self.clone();
        joined.join_inlined();
        joined.location_tree()
    }

    pub fn location_tree(&self) -> LocationTree {
        let mut event_indexes = HashMap::default();
        let (inputs, keys) = self.inputs(
            |table, _, root| {
                let index = || self.header.index_of(&root.event).unwrap_or(0);
                let event = *event_indexes.entry(Arc::as_ptr(&root.event)).or_insert_with(index);
                table.push(NodeKey::Root { event, labels: root.labels.clone() }, ());
            },
            |table, (), location| {
                table.push(NodeKey::Location(location.clone()), ());
            },
        );
        LocationTree {
            tree: inputs.merge(self.jobs),
            keys: keys.into_iter().map(|(key, ())| key).collect(),
            value_type: self.value_type(),
            header: self.header.clone(),
        }
    }

    /// The inputs for a merge by name, and the names. Names with equal keys are merged, and are sorted by
    /// key.
    pub(crate) fn named_inputs<K: Hash + Ord + Send>(
        &self,
        naming: &Naming,
        key_of: impl Fn(&FrameName) -> K + Sync,
    ) -> (MergeInputs<'_>, Vec<FrameName>) {
        let add_root = |table: &mut KeyTable<K, FrameName>, _, root: &Root| {
            for name in naming.roots_of(root, &self.header) {
                table.push(key_of(&name), name);
            }
        };
        let (inputs, names) = self.named_inputs_under(add_root, naming, &key_of);
        (inputs, names.into_iter().map(|(_, name)| name).collect())
    }

    /// As [`Self::named_inputs`], with roots of the caller's own. `add_root` gets the index of the root's part.
    pub(crate) fn named_inputs_under<K: Hash + Ord + Send>(
        &self,
        add_root: impl FnMut(&mut KeyTable<K, FrameName>, usize, &Root),
        naming: &Naming,
        key_of: impl Fn(&FrameName) -> K + Sync,
    ) -> (MergeInputs<'_>, Vec<(K, FrameName)>) {
        let add = |table: &mut KeyTable<K, FrameName>, name| table.push(key_of(&name), name);
        // Many locations share a function's text, which is then not read again.
        self.inputs(add_root, |table, numbers: &mut HashMap<_, _>, location| {
            for frame in location.frames.iter().rev() {
                match numbers.entry(naming.cache_key(location, frame)) {
                    Entry::Occupied(number) => table.push_number(*number.get()),
                    Entry::Vacant(new) => {
                        new.insert(add(table, naming.name_of(location, frame)));
                    }
                }
            }
        })
    }

    /// `add_location` runs on several threads, and has a state of its own for each part.
    fn inputs<K: Hash + Ord + Send, V: KeyValue + Send, S: Default>(
        &self,
        mut add_root: impl FnMut(&mut KeyTable<K, V>, usize, &Root),
        add_location: impl Fn(&mut KeyTable<K, V>, &mut S, &Arc<Location>) + Sync,
    ) -> (MergeInputs<'_>, Vec<(K, V)>) {
        let keys_of = |part: &NamedTrie| {
            let (mut table, mut state, hits) = (KeyTable::default(), S::default(), part.trie.hits());
            // Sites share locations, and each is spelled out once.
            let mut runs: HashMap<*const Location, Range<u32>> = HashMap::default();
            let mut sites = vec![0..0; hits.last().map_or(0, |(last, _)| last.0 as usize + 1)];
            for &(site, _) in hits {
                let location = part.location(site);
                let add_run = || table.run(|table| add_location(table, &mut state, location));
                sites[site.0 as usize] = runs.entry(Arc::as_ptr(location)).or_insert_with(add_run).clone();
            }
            (table, sites)
        };
        let all_sites: usize = self.parts.iter().map(|part| part.trie.hits().len()).sum();
        let jobs = self.jobs.min(all_sites / SITES_PER_JOB);
        let (mut table, mut site_runs) = (KeyTable::default(), Vec::new());
        threads::for_each_in_order(
            jobs,
            self.parts.len(),
            |part| keys_of(&self.parts[part]),
            |(own, mut sites)| {
                let start = table.append(own);
                for run in &mut sites {
                    *run = start + run.start..start + run.end;
                }
                site_runs.push(sites);
                ControlFlow::Continue(())
            },
        );
        let mut sources = Vec::new();
        for (index, (part, sites)) in self.parts.iter().zip(site_runs).enumerate() {
            let trie = &part.trie;
            let roots =
                trie.roots.iter().map(|(root, _)| table.run(|table| add_root(table, index, root))).collect();
            sources.push(MergeInput { trie, roots, sites, totals: Vec::new() });
        }
        let (key_ids, sorted) = table.rank();
        (MergeInputs { sources, key_ids, min_weight: 0 }, sorted)
    }
}

#[cfg(test)]
mod tests {
    use stackmill_model::{Counts, SiteId};

    use super::*;
    use crate::Trie;

    impl Profile {
        pub(crate) fn of_tries(tries: impl IntoIterator<Item = Trie>, locations: &[Arc<Location>]) -> Self {
            let parts = tries.into_iter().map(|trie| NamedTrie::new(trie.freeze(), locations.into()));
            Self::new(ProfileHeader::default(), parts.collect(), 1)
        }
    }

    #[test]
    fn a_large_tree_is_the_same_on_any_number_of_threads() {
        let mut tries = [Trie::default(), Trie::default()];
        let mut expected = BTreeMap::new();
        for number in 0..40_000u64 {
            // Skewed, so that the subtrees differ in size.
            let digits = (number * number).to_string().into_bytes();
            let stack = Vec::from_iter(digits.iter().map(|digit| u32::from(digit - b'0')));
            let sites = Vec::from_iter(stack.iter().copied().map(SiteId));
            let counts = Counts { weight: number, samples: 1 };
            let trie = &mut tries[number as usize % 2];
            let root = trie.root(Root::plain());
            trie.enqueue(root, number % 3, &sites, counts, 0);
            expected.insert(stack, counts);
        }
        let locations = Vec::from_iter((b'0'..=b'9').map(|digit| Arc::new(Location::named([digit]))));
        let mut profile = Profile::of_tries(tries, &locations);
        let alone = profile.named_tree(&Naming::default()).tree;
        let mut found = BTreeMap::new();
        let insert = |stack: &[u32], counts| {
            assert_eq!(found.insert(stack.to_vec(), counts), None);
            Ok::<_, ()>(())
        };
        alone.try_for_each_stack(insert).unwrap();
        assert!(found == expected);
        for jobs in [2, 7] {
            profile.jobs = jobs;
            assert!(profile.named_tree(&Naming::default()).tree == alone, "{jobs} jobs");
        }
    }
}
