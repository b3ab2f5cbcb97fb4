//! The stack tree: a flat array with cached totals.

use std::iter;
use std::ops::AddAssign;

/// The samples of one stack and their summed weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub weight: u64,
    pub samples: u64,
}

impl Counts {
    pub fn is_empty(self) -> bool {
        self.weight | self.samples == 0
    }
}

impl AddAssign for Counts {
    /// Wraps, because the aggregator checks once that the grand total fits.
    fn add_assign(&mut self, other: Self) {
        self.weight = self.weight.wrapping_add(other.weight);
        self.samples = self.samples.wrapping_add(other.samples);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Node {
    /// An index into the owner's names or keys; meaningless at the root.
    pub key_id: u32,
    /// The nodes of this subtree, itself included.
    pub size: u32,
    /// The stacks that end here.
    pub own: Counts,
    /// The weight of the stacks that end here or pass through.
    pub total: u64,
}

/// Nodes in depth-first order, siblings by rising key. Node 0 is the root, above all stacks.
///
/// The layout depends only on the stacks, not on the order in which they arrived.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree {
    pub nodes: Vec<Node>,
}

/// One move of a depth-first walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkStep {
    Enter(usize),
    Leave(usize),
}

impl Tree {
    pub fn total(&self) -> u64 {
        self.nodes[0].total
    }

    /// The index after a node's last descendant.
    pub fn end(&self, node: usize) -> usize {
        node + self.nodes[node].size as usize
    }

    pub fn children(&self, node: usize) -> impl Iterator<Item = usize> + '_ {
        let within = move |child: usize| (child < self.end(node)).then_some(child);
        iter::successors(within(node + 1), move |&child| within(self.end(child)))
    }

    /// Enters and leaves every node below the root, without recursion.
    pub fn walk(&self) -> impl Iterator<Item = WalkStep> + '_ {
        let mut open: Vec<usize> = Vec::new();
        let mut next = 1;
        iter::from_fn(move || {
            if let Some(node) = open.pop_if(|node| self.end(*node) == next) {
                return Some(WalkStep::Leave(node));
            }
            self.nodes.get(next)?;
            open.push(next);
            next += 1;
            Some(WalkStep::Enter(next - 1))
        })
    }

    /// Calls `visit` with the keys, root first, and the counts of each distinct stack.
    pub fn try_for_each_stack<E>(
        &self,
        mut visit: impl FnMut(&[u32], Counts) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut path = Vec::new();
        for step in self.walk() {
            let WalkStep::Enter(index) = step else {
                path.pop();
                continue;
            };
            let node = &self.nodes[index];
            path.push(node.key_id);
            if !node.own.is_empty() {
                visit(&path, node.own)?;
            }
        }
        Ok(())
    }
}
