//! Finds a trie's nodes by a hash of their whole path.
//!
//! A table hashed by parent and site makes each look-up wait for the one before, and a large trie
//! is not in any cache. A path's hashes follow from its sites alone, so all its slots can be on
//! their way from memory at once. A slot holds its node's parent and site, so no node is read.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use crate::nodes::Nodes;

const FIRST_SIZE: usize = 256;
/// Below this many slots it grows fourfold, since entering all nodes again costs more than the room.
const SMALL_SIZE: usize = 1 << 18;
const FETCH_AHEAD: usize = 16;

/// Node 0, a root, marks a free one.
#[derive(Clone, Copy, Debug, Default)]
struct Slot {
    node: u32,
    parent: u32,
    site: u32,
}

/// Open addressing.
#[derive(Debug)]
pub(crate) struct PathIndex {
    slots: Vec<Slot>,
    multiplier: u64,
}

impl Default for PathIndex {
    fn default() -> Self {
        // Random, so that no input can be made to collide.
        Self { slots: Vec::new(), multiplier: RandomState::default().hash_one(0) | 1 << 63 | 1 }
    }
}

impl PathIndex {
    /// The hash of a path that is one site longer. That of a root is its node.
    #[inline]
    pub fn extend(&self, hash: u32, site: u32) -> u32 {
        let product = u128::from((u64::from(hash) << 32 | u64::from(site)) ^ 0x9e37_79b9_7f4a_7c15)
            * u128::from(self.multiplier);
        (((product >> 64) as u64 ^ product as u64) >> 32) as u32
    }

    /// Makes room for `more` nodes.
    #[inline]
    pub fn reserve(&mut self, nodes: &Nodes, more: usize) {
        if 8 * (nodes.len() + more) >= 5 * self.slots.len() {
            self.grow(nodes, more);
        }
    }

    #[cold]
    fn grow(&mut self, nodes: &Nodes, more: usize) {
        let needed = (2 * (nodes.len() + more)).next_power_of_two().max(FIRST_SIZE);
        self.slots = Vec::new();
        self.slots = vec![Slot::default(); if needed <= SMALL_SIZE { 2 * needed } else { needed }];
        let mut hashes = Vec::with_capacity(nodes.len());
        for node in 0..nodes.len() as u32 {
            let (parent, site) = (nodes[node as usize].parent, nodes[node as usize].site);
            hashes.push(if parent == node { node } else { self.extend(hashes[parent as usize], site) });
        }
        for (node, hash) in
            (0..).zip(hashes.iter().copied()).filter(|&(node, _)| nodes[node as usize].parent != node)
        {
            self.prefetch(hashes.get(node as usize + FETCH_AHEAD).copied().unwrap_or(hash));
            self.find_or_insert(hash, nodes[node as usize].parent, nodes[node as usize].site, node);
        }
    }

    /// Starts the fetch of the first slot that a look-up would meet.
    #[inline]
    pub fn prefetch(&self, hash: u32) {
        stackmill_mapped::prefetch_value(&self.slots[hash as usize & (self.slots.len() - 1)]);
    }

    /// The child of `parent` at `site`, or else `new`, which is then entered.
    #[inline]
    pub fn find_or_insert(&mut self, hash: u32, parent: u32, site: u32, new: u32) -> u32 {
        let mask = self.slots.len() - 1;
        let mut at = hash as usize & mask;
        loop {
            match self.slots[at] {
                Slot { node: 0, .. } => break,
                known if (known.parent, known.site) == (parent, site) => return known.node,
                _ => at = (at + 1) & mask,
            }
        }
        self.slots[at] = Slot { node: new, parent, site };
        new
    }
}
