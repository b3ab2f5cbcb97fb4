//! The nodes of a trie, in 16 bytes each, since a long recording has millions on each worker.
//!
//! They lie in blocks, so that growing never copies them or holds them twice.

use std::ops::Index;
use std::sync::OnceLock;

use foldhash::HashMap;
use stackmill_model::Counts;

/// No node. Node 0 is a root, so it is nobody's child or sibling.
pub(crate) const NONE: u32 = 0;
const BLOCK: usize = 4096;
const WEIGHT_BITS: u32 = 40;
const SAMPLE_BITS: u32 = 23;
/// Set in a node's count if more of it lies in `Nodes::spilled`.
const HAS_SPILLED: u64 = 1 << (WEIGHT_BITS + SAMPLE_BITS);

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(16))]
pub(crate) struct RawNode {
    /// The node's site. At a root `u32::MAX`, which is no site.
    pub site: u32,
    /// A root is its own parent.
    pub parent: u32,
    /// The weight, the samples and the flag, from the lowest bit up.
    count: u64,
}

impl RawNode {
    #[inline]
    fn packed(&self) -> Counts {
        Counts {
            weight: self.count % (1 << WEIGHT_BITS),
            samples: (self.count & !HAS_SPILLED) >> WEIGHT_BITS,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ChildLinks {
    pub first_child: u32,
    pub next_sibling: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Nodes {
    blocks: Vec<Vec<RawNode>>,
    len: usize,
    spilled: HashMap<u32, Counts>,
    child_links: OnceLock<Vec<ChildLinks>>,
}

impl Nodes {
    pub fn add_root(&mut self) -> u32 {
        self.add_child(self.len as u32, u32::MAX)
    }

    #[inline]
    pub fn add_child(&mut self, parent: u32, site: u32) -> u32 {
        let index = self.len;
        if index == self.blocks.len() * BLOCK {
            // The first block starts small, since a short window or a small file has few nodes.
            self.blocks.push(Vec::with_capacity(if index == 0 { 0 } else { BLOCK }));
        }
        self.blocks[index / BLOCK].push(RawNode { site, parent, count: 0 });
        self.len += 1;
        self.child_links.take();
        index as u32
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The stacks that end at a node.
    #[inline]
    pub fn own(&self, node: u32) -> Counts {
        let mut own = self[node].packed();
        if self[node].count & HAS_SPILLED != 0 {
            own += self.spilled.get(&node).copied().unwrap_or_default();
        }
        own
    }

    #[inline]
    pub fn count(&mut self, node: u32, mut counts: Counts) {
        let raw = &mut self.blocks[node as usize / BLOCK][node as usize % BLOCK];
        counts += raw.packed();
        if counts.weight >> WEIGHT_BITS == 0 && counts.samples >> SAMPLE_BITS == 0 {
            raw.count = raw.count & HAS_SPILLED | counts.samples << WEIGHT_BITS | counts.weight;
        } else {
            raw.count = HAS_SPILLED;
            *self.spilled.entry(node).or_default() += counts;
        }
    }

    pub fn scale_weights(&mut self, factor: u64) {
        for node in 0..self.len as u32 {
            self.count(node, Counts { weight: self.own(node).weight.wrapping_mul(factor - 1), samples: 0 });
        }
    }

    /// Each node's links to its children. They are built on first use, since counting does not need them.
    #[inline]
    pub fn child_links(&self) -> &[ChildLinks] {
        self.child_links.get_or_init(|| {
            let mut child_links = vec![ChildLinks::default(); self.len];
            for node in (0..self.len as u32).filter(|&node| self[node].parent != node) {
                child_links[node as usize].next_sibling =
                    std::mem::replace(&mut child_links[self[node].parent as usize].first_child, node);
            }
            child_links
        })
    }

    /// For each node, the sum of `value` over the stacks that end in it or pass through.
    pub fn totals(&self, value: impl Fn(Counts) -> u64) -> Vec<u64> {
        let mut totals = vec![0u64; self.len];
        // A parent lies before its children.
        for node in (0..self.len as u32).rev() {
            let total = totals[node as usize].saturating_add(value(self.own(node)));
            let parent = self[node].parent as usize;
            totals[parent] = totals[parent].saturating_add(total);
            totals[node as usize] = total;
        }
        totals
    }
}

impl Index<u32> for Nodes {
    type Output = RawNode;

    #[inline]
    fn index(&self, node: u32) -> &RawNode {
        &self.blocks[node as usize / BLOCK][node as usize % BLOCK]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn counts_of_any_size_add_up(counts in prop::collection::vec((0..50u32, 0..50u32, 0..3u64), 0..40)) {
            let mut nodes = Nodes::default();
            let mut weight = 0;
            let mut samples = 0;
            let node = nodes.add_root();
            for (weight_bits, sample_bits, less) in counts {
                let [more_weight, more] = [weight_bits, sample_bits].map(|bits| (1u64 << bits).saturating_sub(less));
                nodes.count(node, Counts { weight: more_weight, samples: more });
                weight += more_weight;
                samples += more;
                prop_assert_eq!(nodes.own(node), Counts { weight, samples });
            }
            nodes.scale_weights(100);
            prop_assert_eq!(nodes.own(node), Counts { weight: 100 * weight, samples });
        }
    }
}
