//! Numbers the keys of a tree's nodes in the order in which they come, and ranks them afterwards.

use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;
use stackmill_model::FrameName;

pub(crate) struct KeyTable<K, V> {
    known: HashMap<K, (u32, V)>,
    /// The runs of all roots and sites, end to end.
    runs: Vec<u32>,
}

impl<K, V> Default for KeyTable<K, V> {
    fn default() -> Self {
        Self { known: HashMap::default(), runs: Vec::new() }
    }
}

impl<K: Hash + Ord, V> KeyTable<K, V> {
    /// Returns the key's number, and the value that it first came with.
    pub fn push(&mut self, key: K, value: V) -> &mut (u32, V) {
        let next = self.known.len() as u32;
        let known = self.known.entry(key).or_insert((next, value));
        self.runs.push(known.0);
        known
    }

    pub fn push_number(&mut self, number: u32) {
        self.runs.push(number);
    }

    pub fn run(&mut self, fill: impl FnOnce(&mut Self)) -> Range<u32> {
        let start = self.runs.len() as u32;
        fill(self);
        start..self.runs.len() as u32
    }

    /// Returns all runs as indexes into the sorted keys, and the sorted keys with their values.
    pub fn rank(mut self) -> (Vec<u32>, Vec<(K, V)>) {
        let mut sorted = Vec::from_iter(self.known);
        sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let mut ranks = vec![0; sorted.len()];
        for (rank, (_, (number, _))) in (0..).zip(&sorted) {
            ranks[*number as usize] = rank;
        }
        for number in &mut self.runs {
            *number = ranks[*number as usize];
        }
        (self.runs, sorted.into_iter().map(|(key, (_, value))| (key, value)).collect())
    }
}

impl<K: Hash + Ord> KeyTable<K, FrameName> {
    pub fn push_name(&mut self, key: K, name: FrameName) -> u32 {
        let FrameName { origin, is_always_inlined, is_unnamed, linkage_name, module, .. } = name.clone();
        let (number, known) = self.push(key, name);
        known.origin = known.origin.max(origin);
        known.is_always_inlined &= is_always_inlined;
        known.is_unnamed &= is_unnamed;
        known.linkage_name = known.linkage_name.take().into_iter().chain(linkage_name).min();
        known.module = known.module.take().into_iter().chain(module).min();
        *number
    }
}
