//! The nodes of a trie. They lie in blocks, so that growing never copies them or holds them twice.

use std::ops::{Index, IndexMut};

use stackmill_model::Tally;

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
    #[inline]
    pub fn push(&mut self, node: RawNode) -> u32 {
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

    /// For each node, the weight of the stacks that end in it or pass through.
    pub fn totals(&self) -> Vec<u64> {
        let mut totals = vec![0; self.len];
        // A parent lies before its children.
        for index in (0..self.len).rev() {
            let RawNode { parent, own, .. } = self[index];
            totals[index] += own.weight;
            totals[parent as usize] += if parent as usize == index { 0 } else { totals[index] };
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
