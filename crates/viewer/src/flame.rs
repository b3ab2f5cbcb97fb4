//! Lays out the bars of a flame graph that are wide enough to see. Narrower parts are never visited.

use stackmill_model::{Node, StackTree};

/// More would only stall the page.
pub(crate) const MAX_BARS: usize = 60_000;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FlameBar {
    /// `None` for the root bar.
    pub name: Option<u32>,
    pub depth: usize,
    /// `start` and `width` are fractions of the graph's width.
    pub start: f64,
    pub width: f64,
    /// `totals` and `owns` have a weight for each side.
    pub totals: [u64; 2],
    pub owns: [u64; 2],
    /// In a flame chart, when the bar began and ended.
    pub times: Option<[u64; 2]>,
}

/// A node of one side, with the weight that it gives to a bar.
#[derive(Clone, Copy)]
struct NodeRef {
    name: u32,
    side: u8,
    node: u32,
    weight: u64,
}

/// One side as an inverted graph reads it. The whole tree is far larger, and would be visited out of order.
struct InvertedTree {
    /// Where stacks end.
    leaves: Vec<NodeRef>,
    /// For each node, the node and the name of its caller. The node is 0 if there is none.
    callers: Vec<(u32, u32)>,
}

impl InvertedTree {
    fn of(side: u8, StackTree { tree, names, .. }: &StackTree) -> Self {
        // The roots of `--by` are nobody's callers.
        let is_frame = Vec::from_iter(names.iter().map(|name| name.origin.is_some()));
        let mut leaves = Vec::new();
        let mut callers = vec![(0, 0); tree.nodes.len()];
        // The frames above a node, each with the end of its subtree.
        let mut open = Vec::new();
        for (index, node) in tree.nodes.iter().enumerate().skip(1) {
            while open.pop_if(|&mut (_, end)| end <= index).is_some() {}
            if !is_frame[node.key_id as usize] {
                continue;
            }
            callers[index] = open.last().map_or((0, 0), |&(caller, _)| caller);
            open.push(((index as u32, node.key_id), tree.end(index)));
            if node.own.weight > 0 {
                leaves.push(NodeRef { name: node.key_id, side, node: index as u32, weight: node.own.weight });
            }
        }
        Self { leaves, callers }
    }
}

pub(crate) struct FlameGraph<'a> {
    /// The selection, and the one that it is compared with.
    sides: &'a [StackTree],
    /// One for each side, if the graph is inverted.
    inverted: Option<Vec<InvertedTree>>,
}

pub(crate) struct FlameLayout {
    /// The bars of each depth come from left to right.
    pub bars: Vec<FlameBar>,
    /// How many steps of the path to zoom into exist.
    pub zoomed: usize,
    pub is_cut: bool,
}

impl<'a> FlameGraph<'a> {
    pub fn new(sides: &'a [StackTree], is_inverted: bool) -> Self {
        let invert = |(side, stacks)| InvertedTree::of(side, stacks);
        Self { sides, inverted: is_inverted.then(|| (0..).zip(sides).map(invert).collect()) }
    }

    /// `path` leads to the bar that fills the width, with a test of the name for each depth.
    pub fn lay_out(&self, path: &[impl Fn(u32) -> bool], narrowest: f64) -> FlameLayout {
        let whole = Vec::from_iter((0..).zip(self.sides).map(|(side, stacks)| NodeRef {
            name: 0,
            side,
            node: 0,
            weight: stacks.tree.total(),
        }));
        let mut layout = FlameLayout { bars: Vec::new(), zoomed: 0, is_cut: false };
        let mut scale = self.share(&whole);
        let mut pending = vec![(whole, 0, 0.0, 1.0)];
        while let Some((node_refs, depth, start, width)) = pending.pop() {
            if layout.bars.len() >= MAX_BARS + layout.zoomed {
                return FlameLayout { is_cut: true, ..layout };
            }
            let next_row = self.next_row(&node_refs);
            let totals = sums(&node_refs);
            let passing = sums(&next_row);
            let owns = [0, 1].map(|side| totals[side] - passing[side]);
            layout.bars.push(FlameBar {
                name: (depth > 0).then(|| node_refs[0].name),
                depth,
                start,
                width,
                totals,
                owns,
                times: None,
            });

            let groups = next_row.chunk_by(|a, b| a.name == b.name);
            if layout.zoomed == depth
                && let Some(is_wanted) = path.get(depth)
                && let Some(group) =
                    groups.clone().find(|group| is_wanted(group[0].name) && self.share(group) > 0.0)
            {
                layout.zoomed = depth + 1;
                scale = self.share(group);
                pending.push((group.to_vec(), depth + 1, 0.0, 1.0));
                continue;
            }
            let first = pending.len();
            let mut left = start;
            for group in groups {
                let width = self.share(group) / scale;
                if width >= narrowest {
                    pending.push((group.to_vec(), depth + 1, left, width));
                }
                left += width;
            }
            pending[first..].reverse();
        }
        layout
    }

    /// In a comparison both sides count alike, so that what has vanished still shows.
    fn share(&self, node_refs: &[NodeRef]) -> f64 {
        self.sides
            .iter()
            .zip(sums(node_refs))
            .map(|(stacks, weight)| weight as f64 / stacks.tree.total().max(1) as f64)
            .sum()
    }

    /// The nodes of the row under a bar, sorted by name.
    fn next_row(&self, node_refs: &[NodeRef]) -> Vec<NodeRef> {
        let mut next_row = Vec::with_capacity(node_refs.len());
        for &NodeRef { side, node, weight, .. } in node_refs {
            match self.inverted.as_ref().map(|sides| &sides[usize::from(side)]) {
                None => {
                    let tree = &self.sides[usize::from(side)].tree;
                    next_row.extend(tree.children(node as usize).map(|child| {
                        let Node { key_id, total, .. } = tree.nodes[child];
                        NodeRef { name: key_id, side, node: child as u32, weight: total }
                    }));
                }
                Some(inverted) if node == 0 => next_row.extend(&inverted.leaves),
                Some(inverted) => {
                    let (caller, name) = inverted.callers[node as usize];
                    if caller > 0 {
                        next_row.push(NodeRef { name, side, node: caller, weight });
                    }
                }
            }
        }
        next_row.sort_unstable_by_key(|node_ref| node_ref.name);
        next_row
    }
}

fn sums(node_refs: &[NodeRef]) -> [u64; 2] {
    let mut sums = [0; 2];
    for node_ref in node_refs {
        sums[usize::from(node_ref.side)] += node_ref.weight;
    }
    sums
}
