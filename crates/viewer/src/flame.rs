//! Lays out the bars of a flame graph that are wide enough to see. Narrower parts are never visited.

use stackmill_model::{StackTree, WalkStep};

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
    /// In a flame chart, when it began and ended.
    pub times: Option<[u64; 2]>,
}

/// A node of one side, with the weight that it gives to a bar.
#[derive(Clone, Copy)]
struct NodeRef {
    name: u32,
    side: usize,
    node: usize,
    weight: u64,
}

pub(crate) struct FlameGraph<'a> {
    /// The selection, and the one that it is compared with.
    sides: &'a [StackTree],
    /// For each side, each node's parent. Set if the graph is inverted.
    parents: Option<Vec<Vec<u32>>>,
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
        Self { sides, parents: is_inverted.then(|| sides.iter().map(parents).collect()) }
    }

    /// `path` leads to the bar that fills the width, with a test of the name for each depth.
    pub fn lay_out(&self, path: &[impl Fn(u32) -> bool], narrowest: f64) -> FlameLayout {
        let whole = Vec::from_iter(self.sides.iter().enumerate().map(|(side, stacks)| NodeRef {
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

            let mut groups = next_row.chunk_by(|a, b| a.name == b.name);
            let is_next_step = path.get(depth).filter(|_| layout.zoomed == depth);
            if let Some(group) = is_next_step.and_then(|is_it| {
                groups.clone().find(|group| is_it(group[0].name) && self.share(group) > 0.0)
            }) {
                layout.zoomed = depth + 1;
                scale = self.share(group);
                pending.push((group.to_vec(), depth + 1, 0.0, 1.0));
                continue;
            }
            let first = pending.len();
            let mut left = start;
            for group in &mut groups {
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
        let mut next_row = Vec::new();
        for &NodeRef { side, node, weight, .. } in node_refs {
            let StackTree { tree, names, .. } = &self.sides[side];
            let node_ref =
                |node: usize, weight| NodeRef { name: tree.nodes[node].key_id, side, node, weight };
            // The roots of `--by` are nobody's callers.
            let is_frame =
                |&node: &usize| node > 0 && names[tree.nodes[node].key_id as usize].origin.is_some();
            match &self.parents {
                None => {
                    next_row.extend(tree.children(node).map(|child| node_ref(child, tree.nodes[child].total)))
                }
                Some(_) if node == 0 => {
                    let leaves = (1..tree.nodes.len())
                        .filter(|&leaf| tree.nodes[leaf].own.weight > 0)
                        .filter(is_frame);
                    next_row.extend(leaves.map(|leaf| node_ref(leaf, tree.nodes[leaf].own.weight)));
                }
                Some(parents) => {
                    let parent = parents[side][node] as usize;
                    if is_frame(&parent) {
                        next_row.push(node_ref(parent, weight));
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
        sums[node_ref.side] += node_ref.weight;
    }
    sums
}

pub(crate) fn parents(stacks: &StackTree) -> Vec<u32> {
    let mut parents = vec![0; stacks.tree.nodes.len()];
    let mut current = 0;
    for step in stacks.tree.walk() {
        match step {
            WalkStep::Enter(node) => parents[node] = std::mem::replace(&mut current, node as u32),
            WalkStep::Leave(node) => current = parents[node],
        }
    }
    parents
}
