//! Stacks in groups, such as the steps of a trend, the hosts of a fleet or the runs of a benchmark.
//!
//! Groups have most of their stacks in common. So one tree holds them all, and a group has only a weight for each of its own.

mod cells;
mod sum;

use stackmill_model::{LabelKey, ProfileHeader, StackTree, Text};

pub(crate) use self::cells::{Cell, Cells};
pub use self::sum::{BreakdownSum, GroupTree, Grouping};
use crate::naming::Naming;
use crate::profile::Profile;

#[derive(Clone, Debug)]
pub struct Group {
    /// The index of the profile that the group comes from.
    pub profile: usize,
    /// `None` for the samples that lack the label.
    pub value: Option<Text>,
    pub weight: u64,
    /// How many samples stand behind the weight; `None` if that is unknown.
    pub samples: Option<u64>,
    /// By rising node.
    stacks: Vec<GroupStack>,
}

/// The weight of one stack in one group. A long trend has millions, so it has no padding.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(4))]
struct GroupStack {
    node: u32,
    weight: u64,
}

pub struct Breakdown {
    /// The stacks of all groups together.
    pub stacks: StackTree,
    /// By profile and value. The caller may sort them, or remove some.
    pub groups: Vec<Group>,
    /// By node.
    parents: Vec<u32>,
}

impl Breakdown {
    /// A group for each profile and each value of its label `key`. The sum of all their weights has to fit.
    pub fn of(profiles: &[Profile], key: &LabelKey, naming: &Naming) -> Self {
        let grouping = Grouping { key: key.clone(), naming: naming.clone() };
        let mut sum = BreakdownSum::default();
        let mut header = ProfileHeader::default();
        for (index, profile) in profiles.iter().enumerate() {
            header.merge(&profile.header);
            sum.add(index, &grouping.tree_of(profile));
        }
        sum.finish(&header)
    }

    /// For each group, the weight of the stacks that hold a marked name.
    pub fn weights_under(&self, marks: &[bool]) -> Vec<u64> {
        let is_marked = self.nodes_under(|name| marks[name]);
        let weight_in = |group: &Group| {
            group.stacks.iter().filter(|stack| is_marked[stack.node as usize]).map(|stack| stack.weight).sum()
        };
        self.groups.iter().map(weight_in).collect()
    }

    /// For each node, whether its stack holds a marked name.
    fn nodes_under(&self, is_marked: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut marks = vec![false; self.parents.len()];
        for (index, node) in self.stacks.tree.nodes.iter().enumerate().skip(1) {
            marks[index] = marks[self.parents[index] as usize] || is_marked(node.key_id as usize);
        }
        marks
    }
}

#[cfg(test)]
mod tests;
