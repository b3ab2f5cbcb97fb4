//! Named tries, and the trees that are made of them.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Context, FrameName, Location, LocationTree, NodeKey, StackTree, ValueType};

use crate::labels::Labels;
use crate::merge::{Source, Sources};
use crate::naming::Naming;
use crate::transform::Transforms;
use crate::trie::Trie;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the weights add up to more than 2^64 (counted in their smallest decimal place), which is the limit")]
pub struct WeightOverflow;

/// A closed trie, and the location of each of its sites. Every location has a frame.
#[derive(Debug)]
pub struct Part {
    pub trie: Trie,
    pub locations: Vec<Arc<Location>>,
}

#[derive(Debug)]
pub struct Aggregate {
    pub(crate) parts: Vec<Part>,
    pub value_type: ValueType,
    pub(crate) jobs: usize,
}

impl Aggregate {
    pub fn new(mut parts: Vec<Part>, mut value_type: ValueType) -> Result<Self, WeightOverflow> {
        value_type.decimals = parts.iter().map(|part| part.trie.decimals).max().unwrap_or(0);
        parts.iter_mut().for_each(|part| part.trie.refine(value_type.decimals));
        let total = parts.iter().fold(0u128, |total, part| total.saturating_add(part.trie.total_weight));
        u64::try_from(total).map(|_| Self { parts, value_type, jobs: 1 }).map_err(|_| WeightOverflow)
    }

    /// Lets so many threads make a tree.
    pub fn with_jobs(self, jobs: usize) -> Self {
        Self { jobs, ..self }
    }

    pub fn into_parts(self) -> Vec<Part> {
        self.parts
    }

    /// Applies transforms. Also returns the number of samples that they dropped.
    pub fn reshape(self, transforms: &Transforms) -> (Self, u64) {
        let reshape = |Part { trie, locations }| Part::new(trie, locations, transforms);
        let (parts, dropped): (_, Vec<_>) = self.parts.into_iter().map(reshape).unzip();
        (Self { parts, ..self }, dropped.into_iter().fold(0, u64::saturating_add))
    }

    pub fn named_tree(&self, naming: &Naming) -> StackTree {
        self.named_outline(naming, None)
    }

    /// With `finest`, nodes that have less than one part in that many are left without their callees.
    pub fn named_outline(&self, naming: &Naming, finest: Option<u64>) -> StackTree {
        let total = self.parts.iter().map(|part| part.trie.total_weight as u64).sum::<u64>();
        let (sources, names) = self.named_sources(naming, |name| name.text.clone());
        let tree = sources.pruned_below(finest.map_or(0, |parts| total / parts)).merge(self.jobs);
        StackTree { tree, names, value_type: self.value_type.clone() }
    }

    pub fn profile(&self) -> LocationTree {
        let add = |labels: &mut Labels<NodeKey, ()>, label: NodeKey| _ = labels.push(label, ());
        let (sources, labels) = self.sources(
            |labels, context| add(labels, NodeKey::Context(context.clone())),
            |labels, location| add(labels, NodeKey::Location(location.clone())),
        );
        let labels = labels.into_iter().map(|(label, ())| label).collect();
        LocationTree { tree: sources.merge(self.jobs), labels, value_type: self.value_type.clone() }
    }

    /// Names with one key are one, and are sorted by it.
    pub(crate) fn named_sources<K: Hash + Ord>(
        &self,
        naming: &Naming,
        key_of: impl Fn(&FrameName) -> K,
    ) -> (Sources<'_>, Vec<FrameName>) {
        let add = |labels: &mut Labels<K, FrameName>, name| labels.push_name(key_of(&name), name);
        // Many locations share a function's text, which is then not read again.
        let mut spelled = HashMap::default();
        let (sources, names) = self.sources(
            |labels, context| naming.roots_of(context).into_iter().for_each(|name| _ = add(labels, name)),
            |labels, location| {
                for frame in location.frames.iter().rev() {
                    match spelled.entry(naming.identity_of(location, frame)) {
                        Entry::Occupied(number) => labels.push_again(*number.get()),
                        Entry::Vacant(new) => _ = new.insert(add(labels, naming.name_of(location, frame))),
                    }
                }
            },
        );
        (sources, names.into_iter().map(|(_, name)| name).collect())
    }

    fn sources<K: Hash + Ord, V>(
        &self,
        add_root: impl Fn(&mut Labels<K, V>, &Context),
        mut add_location: impl FnMut(&mut Labels<K, V>, &Arc<Location>),
    ) -> (Sources<'_>, Vec<(K, V)>) {
        let mut labels = Labels::default();
        // Workers share most locations, so each is spelled out once.
        let mut runs: HashMap<*const Location, Range<u32>> = HashMap::default();
        let mut sources = Vec::new();
        for Part { trie, locations } in &self.parts {
            let roots = trie.roots.iter().map(|(context, _)| labels.run(|labels| add_root(labels, context)));
            let roots = roots.collect();
            let sites = locations.iter().enumerate().map(|(site, location)| match trie.uses(site) {
                true => runs
                    .entry(Arc::as_ptr(location))
                    .or_insert_with(|| labels.run(|labels| add_location(labels, location)))
                    .clone(),
                false => 0..0,
            });
            sources.push(Source { trie, roots, sites: sites.collect(), totals: Vec::new() });
        }
        let (labels, sorted) = labels.rank();
        (Sources { sources, labels, least: 0 }, sorted)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use stackmill_model::{Counts, SiteId};

    use super::*;
    use crate::trie::ContextKey;

    #[test]
    fn a_large_tree_is_the_same_on_any_number_of_threads() {
        let (mut tries, mut expected) = ([Trie::default(), Trie::default()], BTreeMap::new());
        for number in 0..40_000u64 {
            // Skewed, so that the subtrees differ in size.
            let digits = (number * number).to_string().into_bytes();
            let stack = Vec::from_iter(digits.iter().map(|digit| u32::from(digit - b'0')));
            let sites = Vec::from_iter(stack.iter().copied().map(SiteId));
            let tally = Counts { weight: number, samples: 1 };
            tries[number as usize % 2].add_soon(&ContextKey::default(), number % 3, &sites, tally, 0);
            expected.insert(stack, tally);
        }
        let locations = Vec::from_iter((b'0'..=b'9').map(|digit| Arc::new(Location::named([digit]))));
        tries.iter_mut().for_each(|trie| _ = trie.close());
        let parts = tries.map(|trie| Part { trie, locations: locations.clone() });
        let mut aggregate = Aggregate::new(parts.into(), ValueType::default()).unwrap();
        let alone = aggregate.named_tree(&Naming::default()).tree;
        let mut found = BTreeMap::new();
        let note = |stack: &[u32], tally| found.insert(stack.to_vec(), tally).map_or(Ok(()), Err);
        alone.try_for_each_stack(note).unwrap();
        assert!(found == expected);
        for jobs in [2, 7] {
            aggregate = aggregate.with_jobs(jobs);
            assert!(aggregate.named_tree(&Naming::default()).tree == alone, "{jobs} jobs");
        }
    }
}
