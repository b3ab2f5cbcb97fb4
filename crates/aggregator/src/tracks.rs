//! The labels that a timeline tells apart, and the tracks that its threads have under them.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use stackmill_model::{FrameName, LabelKey, LabelSet, Text, TimedSample, Track};

use crate::frozen_trie::FrozenTrie;

/// A label with more values, such as a request's id, is nothing to choose from.
const MAX_VALUES: usize = 1000;

/// Numbers the pairs of a thread and a set of label values.
pub(crate) struct Tracks {
    /// The labels in which samples differ, but for those that threads stand for.
    pub keys: Vec<LabelKey>,
    value_sets: HashMap<Vec<u32>, u32>,
    numbers: HashMap<(u32, u32), u32>,
    /// The index of each value among the timeline's names.
    name_indexes: HashMap<Text, u32>,
}

pub(crate) fn value_of(labels: &LabelSet, key: &LabelKey) -> Text {
    labels.get(key).map_or_else(|| key.placeholder(), |value| Text::from(value.text()))
}

impl Tracks {
    /// Adds the values that are not among the `names` yet.
    pub fn new<'a>(tries: impl Iterator<Item = &'a FrozenTrie>, names: &mut Vec<FrameName>) -> Self {
        let label_sets = Vec::from_iter(tries.flat_map(|trie| &trie.roots).map(|(root, _)| &root.labels));
        let is_offered = |key: &&LabelKey| {
            !matches!(key, LabelKey::Comm | LabelKey::Pid | LabelKey::Tid | LabelKey::Step(_))
        };
        let keys = label_sets.iter().flat_map(|labels| labels.iter()).map(|(key, _)| key).filter(is_offered);
        let mut values = BTreeMap::new();
        for key in BTreeSet::from_iter(keys) {
            let distinct = BTreeSet::from_iter(label_sets.iter().map(|labels| value_of(labels, key)));
            if (2..=MAX_VALUES).contains(&distinct.len()) {
                values.insert(key.clone(), distinct);
            }
        }
        let roots = names.iter().zip(0..).filter(|(name, _)| name.origin.is_none());
        let mut name_indexes = HashMap::from_iter(roots.map(|(name, index)| (name.text.clone(), index)));
        for value in values.values().flatten() {
            name_indexes.entry(value.clone()).or_insert_with(|| {
                names.push(FrameName::root(value.clone()));
                names.len() as u32 - 1
            });
        }
        let keys = values.into_keys().collect();
        Self { keys, value_sets: HashMap::default(), numbers: HashMap::default(), name_indexes }
    }

    /// For each node of a trie, the number of its root's set of values.
    pub fn value_sets_of(&mut self, trie: &FrozenTrie) -> Vec<u32> {
        let mut sets = vec![0; trie.nodes.len()];
        for (root, node) in &trie.roots {
            let values =
                self.keys.iter().map(|key| self.name_indexes[&value_of(&root.labels, key)]).collect();
            let next = self.value_sets.len() as u32;
            sets[*node as usize] = *self.value_sets.entry(values).or_insert(next);
        }
        // A parent comes before its children, and a root is its own.
        for node in 0..sets.len() {
            sets[node] = sets[trie.nodes[node as u32].parent as usize];
        }
        sets
    }

    pub fn number(&mut self, thread: u32, value_set: u32) -> u32 {
        let next = self.numbers.len() as u32;
        *self.numbers.entry((thread, value_set)).or_insert(next)
    }

    /// Sorts the tracks, since their numbers so far depend on the workers, and renumbers the samples.
    pub fn finish(self, timed_samples: &mut [TimedSample]) -> Vec<Track> {
        let values = HashMap::from_iter(self.value_sets.into_iter().map(|(values, number)| (number, values)));
        let track_of = |((thread, set), number)| (Track { thread, values: values[&set].clone() }, number);
        let sorted = BTreeMap::from_iter(self.numbers.into_iter().map(track_of));
        let mut new_numbers = vec![0; sorted.len()];
        for (new, &old) in (0..).zip(sorted.values()) {
            new_numbers[old as usize] = new;
        }
        for timed in timed_samples {
            timed.thread = new_numbers[timed.thread as usize];
        }
        sorted.into_keys().collect()
    }
}
