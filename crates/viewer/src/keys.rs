//! The numbers that stand for names in the page's address. Unlike indexes, they stay the same as a trace grows.

use foldhash::HashMap;
use sha2::{Digest, Sha256};
use stackmill_model::Timeline;

/// JavaScript's numbers have room for this many bits above a CRC-32.
const EXTRA_BITS: u32 = 21;

/// By the name's index. A key is the CRC-32 of the name; where names share that, each has a second hash above it.
pub(crate) struct NameKeys(Vec<u64>);

impl NameKeys {
    pub fn of(timeline: &Timeline) -> Self {
        let names = &timeline.stacks.names;
        let short_keys =
            names.iter().map(|name| crc32fast::hash(&name.text) ^ u32::from(name.origin.is_none()));
        let mut keys = Vec::from_iter(short_keys.map(u64::from));
        let mut counts = HashMap::<u64, u32>::default();
        for &key in &keys {
            *counts.entry(key).or_default() += 1;
        }
        for (key, name) in keys.iter_mut().zip(names).filter(|(key, _)| counts[&**key] > 1) {
            let digest = Sha256::digest(&name.text);
            let extra = u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]]) >> (32 - EXTRA_BITS);
            *key |= u64::from(extra.max(1)) << 32;
        }
        Self(keys)
    }

    pub fn get(&self, name: usize) -> u64 {
        self.0[name]
    }

    /// A plain CRC-32 matches all names that have it, so an address outlives the coming of a second one.
    pub fn matches(&self, name: usize, wanted: u64) -> bool {
        self.0[name] == wanted || self.0[name] & u64::from(u32::MAX) == wanted
    }
}
