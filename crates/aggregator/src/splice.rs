//! Copies a tree, with subtrees in place of some of its leaves.

use stackmill_model::{Node, Tree};

pub(crate) struct Splice<'a> {
    top: &'a [Node],
    /// For each node of `top` that has been reached, the index in `nodes`.
    new_indexes: Vec<usize>,
    nodes: Vec<Node>,
}

impl<'a> Splice<'a> {
    pub fn new(top: &'a [Node], likely_nodes: usize) -> Self {
        Self { top, new_indexes: Vec::new(), nodes: Vec::with_capacity(likely_nodes) }
    }

    /// `subtrees` lie end to end, one for each leaf. Leaves have to come in rising order.
    pub fn replace(&mut self, leaves: impl Iterator<Item = usize>, mut subtrees: &[Node]) {
        for leaf in leaves {
            self.copy_until(leaf);
            self.new_indexes.push(self.nodes.len());
            let (subtree, rest) = subtrees.split_at(subtrees[0].size as usize);
            self.nodes.extend_from_slice(subtree);
            subtrees = rest;
        }
    }

    fn copy_until(&mut self, end: usize) {
        for &node in &self.top[self.new_indexes.len()..end] {
            self.new_indexes.push(self.nodes.len());
            self.nodes.push(node);
        }
    }

    /// Also returns where each node of the top has gone.
    pub fn finish(mut self) -> (Tree, Vec<usize>) {
        self.copy_until(self.top.len());
        self.new_indexes.push(self.nodes.len());
        let mut tree = Tree { nodes: self.nodes };
        for (index, node) in self.top.iter().enumerate().rev().filter(|(_, node)| node.size > 1) {
            let new_index = self.new_indexes[index];
            tree.nodes[new_index].size = (self.new_indexes[index + node.size as usize] - new_index) as u32;
            let below: u64 = tree.children(new_index).map(|child| tree.nodes[child].total).sum();
            tree.nodes[new_index].total = node.own.weight + below;
        }
        (tree, self.new_indexes)
    }
}
