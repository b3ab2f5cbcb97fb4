//! Makes a breakdown of profiles as they come, so that no more than one has to be kept.

use std::collections::BTreeMap;

use foldhash::HashMap;
use stackmill_model::{Counts, FrameName, LabelKey, Node, ProfileHeader, StackTree, Text, Tree};

use super::{Breakdown, Group, GroupStack};
use crate::diff::CountSource;
use crate::frozen_trie::Root;
use crate::key_table::KeyTable;
use crate::naming::Naming;
use crate::profile::{Profile, WeightOverflow};

/// A group for each value of the label `key`.
#[derive(Clone, Debug)]
pub struct Grouping {
    pub key: LabelKey,
    pub naming: Naming,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Group(Option<Text>),
    Function(Text),
}

/// One profile's stacks of names. The nodes at the top are its groups.
pub struct GroupTree {
    /// `None` if its weights overflow.
    tree: Option<Tree>,
    keys: Vec<(Key, FrameName)>,
    decimals: u8,
}

impl Grouping {
    pub fn tree_of(&self, profile: &Profile) -> GroupTree {
        let add_root = |table: &mut KeyTable<Key, FrameName>, _, root: &Root| {
            let value = root.labels.get(&self.key).map(|value| Text::from(value.text()));
            table.push(Key::Group(value), FrameName::root(self.key.placeholder()));
        };
        let (inputs, keys) =
            profile.named_inputs_under(add_root, &self.naming, |name| Key::Function(name.text.clone()));
        let tree = profile.total_weight().is_ok().then(|| inputs.merge(profile.jobs));
        GroupTree { tree, keys, decimals: profile.value_type().decimals }
    }
}

#[derive(Default)]
struct OpenGroup {
    samples: u64,
    stacks: Vec<GroupStack>,
    /// How many of the first stacks are sorted and distinct.
    merged: usize,
}

impl OpenGroup {
    fn merge_stacks(&mut self) {
        self.stacks.sort_by_key(|stack| stack.node);
        self.stacks.dedup_by(|later, earlier| {
            if later.node == earlier.node {
                earlier.weight = earlier.weight.wrapping_add(later.weight);
            }
            later.node == earlier.node
        });
        self.stacks.shrink_to_fit();
        self.merged = self.stacks.len();
    }
}

/// The sum grows with the distinct stacks, and by 12 bytes for each that a group has.
#[derive(Default)]
pub struct BreakdownSum {
    names: KeyTable<Text, FrameName>,
    /// The nodes under the root, which is node 0, by parent and name. A parent is numbered before its children.
    nodes: HashMap<(u32, u32), u32>,
    /// The samples that end at each node, up to the last at which any do.
    own_samples: Vec<u64>,
    groups: BTreeMap<(usize, Option<Text>), OpenGroup>,
    decimals: u8,
    total_weight: u128,
}

impl BreakdownSum {
    /// Trees with different values of `profile` share no group.
    pub fn add(&mut self, profile: usize, other: &GroupTree) {
        let Some(tree) = &other.tree else {
            self.total_weight = u128::MAX;
            return;
        };
        self.rescale(other.decimals);
        let factor = 10u64.pow((self.decimals - other.decimals).into());
        self.total_weight = self.total_weight.saturating_add(u128::from(tree.total()) * u128::from(factor));
        let number_of = |(key, name): &(Key, FrameName)| match key {
            Key::Function(text) => self.names.push(text.clone(), name.clone()),
            Key::Group(_) => 0,
        };
        let names = Vec::from_iter(other.keys.iter().map(number_of));
        // Where each open node's subtree ends in `tree`, and its number here.
        let mut open: Vec<(usize, u32)> = Vec::new();
        for top in tree.children(0) {
            let (Key::Group(value), _) = &other.keys[tree.nodes[top].key_id as usize] else { continue };
            let group = self.groups.entry((profile, value.clone())).or_default();
            for index in top..tree.end(top) {
                let Node { key_id, own, .. } = tree.nodes[index];
                while open.pop_if(|(end, _)| *end <= index).is_some() {}
                let next = self.nodes.len() as u32 + 1;
                let child_of = |&(_, parent): &(usize, u32)| {
                    *self.nodes.entry((parent, names[key_id as usize])).or_insert(next)
                };
                let node = open.last().map_or(0, child_of);
                open.push((tree.end(index), node));
                if !own.is_empty() {
                    self.own_samples.resize(self.own_samples.len().max(node as usize + 1), 0);
                    let samples = &mut self.own_samples[node as usize];
                    *samples = samples.saturating_add(own.samples);
                    group.samples = group.samples.saturating_add(own.samples);
                    group.stacks.push(GroupStack { node, weight: own.weight.wrapping_mul(factor) });
                }
            }
            if group.stacks.len() > group.merged + group.merged / 4 {
                group.merge_stacks();
            }
        }
    }

    /// Changes to at least this many decimals.
    fn rescale(&mut self, decimals: u8) {
        if decimals > self.decimals {
            let factor = 10u64.pow((decimals - self.decimals).into());
            for stack in self.groups.values_mut().flat_map(|group| &mut group.stacks) {
                stack.weight = stack.weight.wrapping_mul(factor);
            }
            self.total_weight = self.total_weight.saturating_mul(factor.into());
            self.decimals = decimals;
        }
    }

    /// A sum for which this fails must not be finished.
    pub fn total_weight(&self) -> Result<u64, WeightOverflow> {
        self.total_weight.try_into().map_err(|_| WeightOverflow)
    }

    /// `header` has the events of all its profiles.
    pub fn finish(mut self, header: &ProfileHeader) -> Breakdown {
        let mut links =
            Vec::from_iter(self.nodes.into_iter().map(|((parent, name), node)| Link { parent, name, node }));
        let run = self.names.run(|table| links.iter().for_each(|link| table.push_number(link.name)));
        let (ranks, names) = self.names.rank();
        for (link, &rank) in links.iter_mut().zip(&ranks[run.start as usize..]) {
            link.name = rank;
        }
        links.sort_unstable();
        let (mut nodes, parents, places) = lay_out(&links);

        for (&samples, &place) in self.own_samples.iter().zip(&places) {
            nodes[place as usize].own.samples = samples;
        }
        for group in self.groups.values_mut() {
            for stack in &mut group.stacks {
                stack.node = places[stack.node as usize];
                nodes[stack.node as usize].own.weight += stack.weight;
            }
            group.merge_stacks();
        }
        for node in (0..nodes.len()).rev() {
            nodes[node].total += nodes[node].own.weight;
            if node > 0 {
                nodes[parents[node] as usize].total += nodes[node].total;
            }
        }

        let value_type = header.value_type(self.decimals);
        let weights = self.groups.values().flat_map(|group| &group.stacks).map(|stack| stack.weight);
        let source = CountSource::of_weights(&value_type, weights);
        let finish = |((profile, value), OpenGroup { samples, stacks, .. })| {
            let counts = Counts { weight: stacks.iter().map(|stack| stack.weight).sum(), samples };
            let samples = (source != CountSource::Unknown).then(|| source.recount(counts).samples.max(1));
            Group { profile, value, weight: counts.weight, samples, stacks }
        };
        let names = names.into_iter().map(|(_, name)| name).collect();
        let stacks = StackTree { tree: Tree { nodes }, names, value_type };
        Breakdown { stacks, groups: self.groups.into_iter().map(finish).collect(), parents }
    }
}

/// A node of a sum, under its parent.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Link {
    parent: u32,
    name: u32,
    node: u32,
}

/// `links` are those of all nodes but the root, sorted. Returns the nodes in depth-first order and without weights, their
/// parents, and the place of each number.
fn lay_out(links: &[Link]) -> (Vec<Node>, Vec<u32>, Vec<u32>) {
    let len = links.len() + 1;
    let mut sizes = vec![1; len];
    for &Link { parent, node, .. } in links.iter().rev() {
        sizes[parent as usize] += sizes[node as usize];
    }
    let mut nodes = vec![Node { size: len as u32, ..Node::default() }; len];
    let mut parents = vec![0; len];
    let mut places = vec![0; len];
    for siblings in links.chunk_by(|a, b| a.parent == b.parent) {
        let parent = places[siblings[0].parent as usize];
        let mut place = parent + 1;
        for &Link { name: key_id, node, .. } in siblings {
            let size = sizes[node as usize];
            nodes[place as usize] = Node { key_id, size, ..Node::default() };
            parents[place as usize] = parent;
            places[node as usize] = place;
            place += size;
        }
    }
    (nodes, parents, places)
}
