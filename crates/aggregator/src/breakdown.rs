//! Stacks in groups, such as the steps of a trend, the hosts of a fleet or the runs of a benchmark.

use stackmill_model::{Counts, FrameName, LabelKey, StackTree, Text};

use crate::diff::CountSource;
use crate::frozen_trie::Root;
use crate::key_table::KeyTable;
use crate::naming::Naming;
use crate::profile::Profile;

#[derive(Clone, Debug)]
pub struct Group {
    /// The index of the profile that it comes from.
    pub profile: usize,
    /// `None` for the samples that lack the label.
    pub value: Option<Text>,
    pub weight: u64,
    /// How many samples stand behind the weight; `None` if that is unknown.
    pub samples: Option<u64>,
    node: usize,
}

/// One function's weights in one group.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell {
    pub group: u32,
    pub own: u64,
    pub total: u64,
}

/// The weights of all functions in all groups.
pub(crate) struct Cells {
    /// By name, with the groups in rising order.
    pub by_function: Vec<Vec<Cell>>,
    /// By group.
    pub weights: Vec<u64>,
}

pub struct Breakdown {
    /// The nodes at the top are the groups.
    pub stacks: StackTree,
    /// The caller may sort them, or remove some.
    pub groups: Vec<Group>,
}

/// Groups come before functions.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Group(usize, Option<Text>),
    Function(Text),
}

impl Breakdown {
    /// A group for each profile and each value of its label `key`. The sum of all their weights has to fit.
    pub fn of(profiles: &[Profile], key: &LabelKey, naming: &Naming) -> Self {
        let (mut all, mut profile_of_part) = (Profile::default(), Vec::new());
        for (index, profile) in profiles.iter().enumerate() {
            all.append(profile.clone());
            profile_of_part.resize(all.part_count(), index);
        }
        let add_root = |table: &mut KeyTable<Key, FrameName>, part: usize, root: &Root| {
            let value = root.labels.get(key).map(|value| Text::from(value.text()));
            let name = FrameName::root(value.clone().unwrap_or_else(|| key.placeholder()));
            table.push(Key::Group(profile_of_part[part], value), name);
        };
        let (inputs, keys) =
            all.named_inputs_under(add_root, naming, |name| Key::Function(name.text.clone()));
        let (keys, names): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
        let stacks = StackTree { tree: inputs.merge(all.jobs), names, value_type: all.value_type() };

        let (tree, source, mut groups) = (&stacks.tree, CountSource::of(&stacks), Vec::new());
        for node in tree.children(0) {
            let Key::Group(profile, value) = &keys[tree.nodes[node].key_id as usize] else { continue };
            let mut counts = Counts::default();
            tree.nodes[node..tree.end(node)].iter().for_each(|node| counts += node.own);
            let samples = (source != CountSource::Unknown).then(|| source.recount(counts).samples.max(1));
            groups.push(Group {
                profile: *profile,
                value: value.clone(),
                weight: counts.weight,
                samples,
                node,
            });
        }
        Self { stacks, groups }
    }

    /// For each group, the weight of the stacks that hold a marked name.
    pub fn weights_under(&self, marks: &[bool]) -> Vec<u64> {
        let tree = &self.stacks.tree;
        let weight_in = |group: &Group| {
            let (mut node, mut weight) = (group.node + 1, 0);
            while node < tree.end(group.node) {
                if marks[tree.nodes[node].key_id as usize] {
                    weight += tree.nodes[node].total;
                    node = tree.end(node);
                } else {
                    node += 1;
                }
            }
            weight
        };
        self.groups.iter().map(weight_in).collect()
    }

    /// Leaves out the stacks that hold an excluded name.
    pub(crate) fn cells(&self, excluded: &[usize]) -> Cells {
        let (tree, names) = (&self.stacks.tree, self.stacks.names.len());
        let mut cells = Cells { by_function: vec![Vec::new(); names], weights: Vec::new() };
        let mut times_open = vec![0u32; names];
        for (index, group) in (0..).zip(&self.groups) {
            // Each open node's end, its name, and the weight seen before it.
            let mut open: Vec<(usize, usize, u64)> = Vec::new();
            let (mut node, mut weight) = (group.node + 1, 0);
            loop {
                while let Some((_, name, before)) = open.pop_if(|(end, ..)| *end <= node) {
                    times_open[name] -= 1;
                    if let Some(cell) = cells.by_function[name].last_mut().filter(|_| times_open[name] == 0) {
                        cell.total += weight - before;
                    }
                }
                if node >= tree.end(group.node) {
                    break;
                }
                let (name, own) = (tree.nodes[node].key_id as usize, tree.nodes[node].own.weight);
                if excluded.contains(&name) {
                    node = tree.end(node);
                    continue;
                }
                let of_function = &mut cells.by_function[name];
                match of_function.last_mut().filter(|cell| cell.group == index) {
                    Some(cell) => cell.own += own,
                    None => of_function.push(Cell { group: index, own, total: 0 }),
                }
                open.push((tree.end(node), name, weight));
                times_open[name] += 1;
                weight += own;
                node += 1;
            }
            cells.weights.push(weight);
        }
        cells
    }
}

impl Cells {
    /// One of a function's weights in each group.
    pub fn weights_of(&self, name: usize, weight_of: impl Fn(&Cell) -> u64) -> Vec<f64> {
        let mut weights = vec![0.0; self.weights.len()];
        for cell in &self.by_function[name] {
            weights[cell.group as usize] = weight_of(cell) as f64;
        }
        weights
    }

    /// The same as parts of each group's weight.
    pub fn shares_of(&self, name: usize, weight_of: impl Fn(&Cell) -> u64) -> Vec<f64> {
        let weights = self.weights_of(name, weight_of).into_iter().zip(&self.weights);
        weights.map(|(weight, &all)| weight / all.max(1) as f64).collect()
    }
}
