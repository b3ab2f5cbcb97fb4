//! Joins two sorted trees into one.

use std::ops::Range;

use stackmill_model::{Comparison, Counts, FrameName, Node, SideWeights, StackTree, Tree, ValueType};

/// The width of the heavier profile, in the union's units.
const FULL_WIDTH: f64 = 1e15;

/// A node of the union whose children are being added.
struct OpenNode {
    node: usize,
    /// On either side, the nodes under it that are yet to be joined.
    children: [Range<usize>; 2],
}

impl OpenNode {
    /// Takes the child with the lowest key from each side that has it. `key_ids` maps each side's keys to the
    /// union's.
    fn take_child(
        &mut self,
        profiles: [&StackTree; 2],
        key_ids: &[Vec<u32>; 2],
    ) -> Option<(u32, [Option<usize>; 2])> {
        let first_keys = [0, 1].map(|side| {
            let node = self.children[side].clone().next()?;
            Some(key_ids[side][profiles[side].tree.nodes[node].key_id as usize])
        });
        let key_id = first_keys.into_iter().flatten().min()?;
        let mut pair = [None; 2];
        for (side, children) in self.children.iter_mut().enumerate() {
            if first_keys[side] == Some(key_id) {
                pair[side] = Some(children.start);
                children.start = profiles[side].tree.end(children.start);
            }
        }
        Some((key_id, pair))
    }
}

/// `runs` is how many runs each profile is the sum of.
pub fn compare(profiles: [&StackTree; 2], is_absolute: bool, runs: [usize; 2]) -> Comparison {
    let mut names: Vec<FrameName> =
        profiles.iter().flat_map(|profile| profile.names.iter().cloned()).collect();
    names.sort_by(|a, b| a.text.cmp(&b.text));
    names.dedup_by(|a, b| a.text == b.text);
    let key_ids = profiles.map(|profile| {
        Vec::from_iter(
            profile.names.iter().map(|name| names.partition_point(|other| other.text < name.text) as u32),
        )
    });
    let per_run =
        |side: usize, weight| profiles[side].value_type.decimal(weight).to_f64() / runs[side] as f64;
    let totals = [0, 1].map(|side| per_run(side, profiles[side].tree.total()));
    let width = |side: usize, weight: u64| {
        let whole = if is_absolute { totals[0].max(totals[1]) } else { totals[side] };
        (per_run(side, weight) / whole * FULL_WIDTH) as u64
    };

    let mut nodes = Vec::<Node>::new();
    let mut sides = Vec::new();
    let mut open = Vec::<OpenNode>::new();
    // The key of the next node to add, and the node that it has on either side.
    let mut next = Some((0, [Some(0); 2]));
    loop {
        if let Some((key_id, pair)) = next {
            let found =
                [0, 1].map(|side| pair[side].map_or(Node::default(), |node| profiles[side].tree.nodes[node]));
            let children =
                [0, 1].map(|side| pair[side].map_or(0..0, |node| node + 1..profiles[side].tree.end(node)));
            let weight = width(0, found[0].own.weight).max(width(1, found[1].own.weight));
            let own = Counts { weight, samples: found.iter().any(|node| !node.own.is_empty()).into() };
            open.push(OpenNode { node: nodes.len(), children });
            nodes.push(Node { key_id, size: 0, own, total: weight });
            sides.push(found.map(|node| SideWeights { own: node.own.weight, total: node.total }));
        } else if let Some(OpenNode { node, .. }) = open.pop() {
            nodes[node].size = (nodes.len() - node) as u32;
            if let Some(parent) = open.last() {
                nodes[parent.node].total += nodes[node].total;
            }
        }
        let Some(parent) = open.last_mut() else { break };
        next = parent.take_child(profiles, &key_ids);
    }
    let union = StackTree { tree: Tree { nodes }, names, value_type: ValueType::default() };
    Comparison {
        union,
        sides,
        value_types: profiles.map(|profile| profile.value_type.clone()),
        is_absolute,
        runs,
    }
}
