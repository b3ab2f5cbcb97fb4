//! The table from addresses to sites. Every frame that changes goes through it, so unlike a general
//! map it touches one cache line for a look-up, and can fetch that ahead.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use stackmill_model::SiteId;

const FIRST_SIZE: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, packed(4))]
pub(crate) struct SiteKey {
    pub owner: u64,
    pub offset: u64,
}

const FREE: (SiteKey, SiteId) = (SiteKey { owner: u64::MAX, offset: 0 }, SiteId(0));

/// Open addressing, at most half full.
pub(crate) struct SiteIndex {
    slots: Vec<(SiteKey, SiteId)>,
    len: usize,
    /// The seeds are random, so that no input can be made to collide.
    seeds: [u64; 2],
}

impl Default for SiteIndex {
    fn default() -> Self {
        let seeds = [0, 1].map(|number| RandomState::default().hash_one(number) | 1 << 63);
        Self { slots: vec![FREE; FIRST_SIZE], len: 0, seeds }
    }
}

impl SiteIndex {
    #[inline]
    fn first_slot(&self, key: SiteKey) -> usize {
        let product = u128::from(key.offset ^ self.seeds[0]) * u128::from(key.owner ^ self.seeds[1]);
        let mixed = ((product >> 64) as u64 ^ product as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> 32) as usize & (self.slots.len() - 1)
    }

    #[inline]
    pub fn prefetch(&self, key: SiteKey) {
        stackmill_sys::prefetch_value(&self.slots[self.first_slot(key)]);
    }

    /// The key's slot, or else the free one where it belongs.
    #[inline]
    fn probe(&self, key: SiteKey) -> Result<usize, usize> {
        let mut at = self.first_slot(key);
        loop {
            match self.slots[at].0 {
                known if known.offset == key.offset && known.owner == key.owner => return Ok(at),
                SiteKey { owner: u64::MAX, .. } => return Err(at),
                _ => at = (at + 1) & (self.slots.len() - 1),
            }
        }
    }

    #[inline]
    pub fn get(&self, key: SiteKey) -> Option<SiteId> {
        self.probe(key).ok().map(|at| self.slots[at].1)
    }

    pub fn insert(&mut self, key: SiteKey, site: SiteId) -> SiteId {
        self.len += 1;
        if 2 * self.len > self.slots.len() {
            let larger = vec![FREE; 2 * self.slots.len()];
            let mut old = std::mem::replace(&mut self.slots, larger);
            old.retain(|&slot| slot != FREE);
            // The sites that came first are the hot ones, and get their own slots.
            old.sort_unstable_by_key(|(_, site)| site.0);
            for (key, site) in old {
                self.put(key, site);
            }
        }
        self.put(key, site);
        site
    }

    fn put(&mut self, key: SiteKey, site: SiteId) {
        let (Ok(at) | Err(at)) = self.probe(key);
        self.slots[at] = (key, site);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growing_keeps_every_key_apart() {
        let key = |number: u32| SiteKey { owner: (number % 3).into(), offset: u64::from(number / 3) << 20 };
        let mut index = SiteIndex::default();
        for number in 0..5000 {
            assert_eq!(index.get(key(number)), None);
            index.insert(key(number), SiteId(number));
        }
        assert!((0..5000).all(|number| index.get(key(number)) == Some(SiteId(number))));
    }
}
