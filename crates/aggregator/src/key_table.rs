//! Numbers the keys of a tree's nodes in the order in which they come, and ranks them afterwards.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use stackmill_model::FrameName;

/// All tables hash alike, so that one can take another's keys without reading them.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

struct KnownKey<K, V> {
    hash: u64,
    number: u32,
    key: K,
    value: V,
}

pub(crate) struct KeyTable<K, V> {
    known: HashTable<KnownKey<K, V>>,
    /// The runs of all roots and sites, end to end.
    runs: Vec<u32>,
}

impl<K, V> Default for KeyTable<K, V> {
    fn default() -> Self {
        Self { known: HashTable::new(), runs: Vec::new() }
    }
}

/// What a table keeps beside each key.
pub(crate) trait KeyValue {
    /// Takes in the value that an equal key has come with. The order in which values come does not matter.
    fn merge(&mut self, other: Self);
}

impl KeyValue for () {
    fn merge(&mut self, (): Self) {}
}

impl KeyValue for FrameName {
    fn merge(&mut self, other: Self) {
        self.origin = self.origin.max(other.origin);
        self.is_always_inlined &= other.is_always_inlined;
        self.is_unnamed &= other.is_unnamed;
        self.linkage_name = self.linkage_name.take().into_iter().chain(other.linkage_name).min();
        self.module = self.module.take().into_iter().chain(other.module).min();
    }
}

impl<K: Hash + Ord, V: KeyValue> KeyTable<K, V> {
    /// Adds a key to the current run, and returns its number.
    pub fn push(&mut self, key: K, value: V) -> u32 {
        let number = self.number_of(HASHER.hash_one(&key), key, value);
        self.runs.push(number);
        number
    }

    fn number_of(&mut self, hash: u64, key: K, value: V) -> u32 {
        let number = self.known.len() as u32;
        match self.known.entry(hash, |known| known.hash == hash && known.key == key, |known| known.hash) {
            Entry::Vacant(new) => {
                new.insert(KnownKey { hash, number, key, value });
                number
            }
            Entry::Occupied(known) => {
                let known = known.into_mut();
                known.value.merge(value);
                known.number
            }
        }
    }

    /// Adds another table's keys and runs, and returns where its runs start.
    pub fn append(&mut self, other: Self) -> u32 {
        let mut numbers = vec![0; other.known.len()];
        for KnownKey { hash, number, key, value } in other.known {
            numbers[number as usize] = self.number_of(hash, key, value);
        }
        let start = self.runs.len() as u32;
        self.runs.extend(other.runs.iter().map(|&number| numbers[number as usize]));
        start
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
        sorted.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let mut ranks = vec![0; sorted.len()];
        for (rank, known) in (0..).zip(&sorted) {
            ranks[known.number as usize] = rank;
        }
        for number in &mut self.runs {
            *number = ranks[*number as usize];
        }
        (self.runs, sorted.into_iter().map(|known| (known.key, known.value)).collect())
    }
}
