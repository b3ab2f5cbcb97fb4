//! Finds a trie's nodes by a hash of their whole path.
//!
//! A table keyed by parent and site makes each look-up wait for the one before, and a large trie
//! is not in any cache. A path's hashes follow from its sites alone, so all its slots can be on
//! their way from memory at once.

const FIRST_SIZE: usize = 256;

/// Open addressing. Each slot is a hash and a node; node 0, a root, marks a free one.
#[derive(Debug, Default)]
pub(crate) struct PathIndex {
    slots: Vec<(u32, u32)>,
    len: usize,
}

impl PathIndex {
    /// Makes room for `more` nodes.
    #[inline]
    pub fn reserve(&mut self, more: usize) {
        if 4 * (self.len + more) >= 3 * self.slots.len() {
            self.grow(more);
        }
    }

    #[cold]
    fn grow(&mut self, more: usize) {
        let size = (2 * (self.len + more)).next_power_of_two().max(FIRST_SIZE);
        let old = std::mem::replace(self, Self { slots: vec![(0, 0); size], len: 0 });
        for (hash, node) in old.slots.into_iter().filter(|&(_, node)| node != 0) {
            self.find_or_insert(hash, node, |_| false);
        }
    }

    /// The first node that a look-up would meet. Reading it early starts the fetch.
    #[inline]
    pub fn peek(&self, hash: u32) -> u32 {
        self.slots[hash as usize & (self.slots.len() - 1)].1
    }

    /// The node with this hash that `is_it` accepts, or else `new`, which is then entered.
    #[inline]
    pub fn find_or_insert(&mut self, hash: u32, new: u32, is_it: impl Fn(u32) -> bool) -> u32 {
        let mask = self.slots.len() - 1;
        let mut at = hash as usize & mask;
        loop {
            match self.slots[at] {
                (_, 0) => break,
                (known, node) if known == hash && is_it(node) => return node,
                _ => at = (at + 1) & mask,
            }
        }
        (self.slots[at], self.len) = ((hash, new), self.len + 1);
        new
    }
}
