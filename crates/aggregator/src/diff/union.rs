//! Joins two sorted trees into one.

use std::ops::Range;

use stackmill_model::{Comparison, Counts, FrameName, Node, SideWeights, StackTree, Tree, ValueType};

/// The width of the heavier profile, in the union's units.
const FULL_WIDTH: f64 = 1e15;

pub fn compare(profiles: [&StackTree; 2], is_absolute: bool) -> Comparison {
    let mut names: Vec<FrameName> =
        profiles.iter().flat_map(|profile| profile.names.iter().cloned()).collect();
    names.sort_by(|a, b| a.text.cmp(&b.text));
    names.dedup_by(|a, b| a.text == b.text);
    let key_ids = profiles.map(|profile| {
        Vec::from_iter(
            profile.names.iter().map(|name| names.partition_point(|other| other.text < name.text) as u32),
        )
    });
    let totals = profiles.map(|profile| profile.value_type.decimal(profile.tree.total()).to_f64());
    let width = |side: usize, weight: u64| {
        let whole = if is_absolute { totals[0].max(totals[1]) } else { totals[side] };
        (profiles[side].value_type.decimal(weight).to_f64() / whole * FULL_WIDTH) as u64
    };

    let (mut nodes, mut sides) = (Vec::<Node>::new(), Vec::new());
    // Each open node, and on either side its children that are yet to be joined.
    let mut open: Vec<(usize, [Range<usize>; 2])> = Vec::new();
    let mut next = Some((0, [Some(0); 2]));
    loop {
        if let Some((key_id, pair)) = next {
            let found =
                [0, 1].map(|side| pair[side].map_or(Node::default(), |node| profiles[side].tree.nodes[node]));
            let weight = width(0, found[0].own.weight).max(width(1, found[1].own.weight));
            let own = Counts { weight, samples: found.iter().any(|node| !node.own.is_empty()).into() };
            open.push((
                nodes.len(),
                [0, 1].map(|side| pair[side].map_or(0..0, |node| node + 1..profiles[side].tree.end(node))),
            ));
            nodes.push(Node { key_id, size: 0, own, total: weight });
            sides.push(found.map(|node| SideWeights { own: node.own.weight, total: node.total }));
        } else if let Some((node, _)) = open.pop() {
            nodes[node].size = (nodes.len() - node) as u32;
            let total = nodes[node].total;
            open.last().into_iter().for_each(|&(parent, _)| nodes[parent].total += total);
        }
        let Some((_, children)) = open.last_mut() else { break };
        let firsts = [0, 1].map(|side| {
            children[side]
                .clone()
                .next()
                .map(|node| key_ids[side][profiles[side].tree.nodes[node].key_id as usize])
        });
        next = firsts.into_iter().flatten().min().map(|key_id| {
            let take = |side: usize| {
                (firsts[side] == Some(key_id)).then(|| {
                    let node = children[side].start;
                    children[side].start = profiles[side].tree.end(node);
                    node
                })
            };
            (key_id, [0, 1].map(take))
        });
    }
    let union = StackTree { tree: Tree { nodes }, names, value_type: ValueType::default() };
    Comparison { union, sides, value_types: profiles.map(|profile| profile.value_type.clone()), is_absolute }
}
