//! The nodes of a trie. They lie in blocks, so that growing never copies them or holds them twice.

use std::ops::{Index, IndexMut};

use stackmill_model::Tally;

/// No node. Node 0 is a root, so it is nobody's child or sibling.
pub(crate) const NONE: u32 = 0;
const BLOCK: usize = 2048;

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
pub(crate) struct RawNode {
    /// Meaningless at a root.
    pub site: u32,
    /// A root is its own.
    pub parent: u32,
    pub first_child: u32,
    pub next_sibling: u32,
    pub own: Tally,
}

#[derive(Debug, Default)]
pub(crate) struct Nodes {
    blocks: Vec<Box<[RawNode; BLOCK]>>,
    len: usize,
}

impl Nodes {
    pub fn add_root(&mut self) -> u32 {
        self.push(RawNode { parent: self.len as u32, ..RawNode::default() })
    }

    #[inline]
    pub fn add_child(&mut self, parent: u32, site: u32) -> u32 {
        let new = self.len as u32;
        let next_sibling = std::mem::replace(&mut self[parent as usize].first_child, new);
        self.push(RawNode { site, parent, next_sibling, ..RawNode::default() })
    }

    #[inline]
    fn push(&mut self, node: RawNode) -> u32 {
        let index = self.len;
        if index == self.blocks.len() * BLOCK {
            self.blocks.extend(vec![RawNode::default(); BLOCK].into_boxed_slice().try_into());
        }
        self[index] = node;
        self.len += 1;
        index as u32
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// For each node, the sum of `value` over itself and all nodes under it.
    pub fn totals(&self, value: impl Fn(&RawNode) -> u64) -> Vec<u64> {
        let mut totals = vec![0u64; self.len];
        // A parent lies before its children.
        for index in (0..self.len).rev() {
            let (total, parent) =
                (totals[index].saturating_add(value(&self[index])), self[index].parent as usize);
            totals[parent] = totals[parent].saturating_add(total);
            totals[index] = total;
        }
        totals
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut RawNode> {
        self.blocks.iter_mut().flat_map(|block| block.iter_mut())
    }
}

impl Index<usize> for Nodes {
    type Output = RawNode;

    #[inline]
    fn index(&self, index: usize) -> &RawNode {
        &self.blocks[index / BLOCK][index % BLOCK]
    }
}

impl IndexMut<usize> for Nodes {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut RawNode {
        &mut self.blocks[index / BLOCK][index % BLOCK]
    }
}
