//! Lays out the bars of a flame graph that are wide enough to see. Narrower parts are never visited.

use stackmill_model::{StackTree, WalkStep};

/// More would only stall the page.
const MAX_BARS: usize = 60_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bar {
    /// `None` for the whole.
    pub name: Option<u32>,
    pub depth: usize,
    /// As parts of the width.
    pub start: f64,
    pub width: f64,
    /// For each side.
    pub totals: [u64; 2],
    pub owns: [u64; 2],
}

/// Some stacks of one side, as they pass through a bar.
#[derive(Clone, Copy)]
struct Strand {
    name: u32,
    side: usize,
    node: usize,
    weight: u64,
}

pub(crate) struct Flame<'a> {
    /// The selection, and the one that it is compared with.
    sides: &'a [StackTree],
    /// Set if leaves come first.
    parents: Option<Vec<Vec<u32>>>,
}

pub(crate) struct Layout {
    /// Depth first.
    pub bars: Vec<Bar>,
    /// How many steps of the path to zoom into exist.
    pub zoomed: usize,
    pub is_cut: bool,
}

impl<'a> Flame<'a> {
    pub fn new(sides: &'a [StackTree], is_inverted: bool) -> Self {
        Self { sides, parents: is_inverted.then(|| sides.iter().map(parents).collect()) }
    }

    /// `path` is to the bar that fills the width, as tests of the name at each depth.
    pub fn lay_out(&self, path: &[impl Fn(u32) -> bool], narrowest: f64) -> Layout {
        let whole = Vec::from_iter(self.sides.iter().enumerate().map(|(side, stacks)| Strand {
            name: 0,
            side,
            node: 0,
            weight: stacks.tree.total(),
        }));
        let mut layout = Layout { bars: Vec::new(), zoomed: 0, is_cut: false };
        let mut scale = self.share(&whole);
        let mut pending = vec![(whole, 0, 0.0, 1.0)];
        while let Some((strands, depth, start, width)) = pending.pop() {
            if layout.bars.len() >= MAX_BARS + layout.zoomed {
                return Layout { is_cut: true, ..layout };
            }
            let next = self.next(&strands);
            let (totals, passing) = (sums(&strands), sums(&next));
            let owns = [0, 1].map(|side| totals[side] - passing[side]);
            layout.bars.push(Bar {
                name: (depth > 0).then(|| strands[0].name),
                depth,
                start,
                width,
                totals,
                owns,
            });

            let mut groups = next.chunk_by(|a, b| a.name == b.name);
            let is_next_step = path.get(depth).filter(|_| layout.zoomed == depth);
            if let Some(group) = is_next_step.and_then(|is_it| {
                groups.clone().find(|group| is_it(group[0].name) && self.share(group) > 0.0)
            }) {
                (layout.zoomed, scale) = (depth + 1, self.share(group));
                pending.push((group.to_vec(), depth + 1, 0.0, 1.0));
                continue;
            }
            let (first, mut left) = (pending.len(), start);
            for group in &mut groups {
                let width = self.share(group) / scale;
                pending.extend((width >= narrowest).then(|| (group.to_vec(), depth + 1, left, width)));
                left += width;
            }
            pending[first..].reverse();
        }
        layout
    }

    /// In a comparison both sides count alike, so that what has vanished still shows.
    fn share(&self, strands: &[Strand]) -> f64 {
        self.sides
            .iter()
            .zip(sums(strands))
            .map(|(stacks, weight)| weight as f64 / stacks.tree.total().max(1) as f64)
            .sum()
    }

    /// Where the strands go one row further, sorted by name.
    fn next(&self, strands: &[Strand]) -> Vec<Strand> {
        let mut next = Vec::new();
        for &Strand { side, node, weight, .. } in strands {
            let StackTree { tree, names, .. } = &self.sides[side];
            let strand = |node: usize, weight| Strand { name: tree.nodes[node].key_id, side, node, weight };
            // The roots of `--by` are nobody's callers.
            let is_frame =
                |&node: &usize| node > 0 && names[tree.nodes[node].key_id as usize].origin.is_some();
            match &self.parents {
                None => next.extend(tree.children(node).map(|child| strand(child, tree.nodes[child].total))),
                Some(_) if node == 0 => {
                    let leaves = (1..tree.nodes.len())
                        .filter(|&leaf| tree.nodes[leaf].own.weight > 0)
                        .filter(is_frame);
                    next.extend(leaves.map(|leaf| strand(leaf, tree.nodes[leaf].own.weight)));
                }
                Some(parents) => next.extend(
                    Some(parents[side][node] as usize).filter(is_frame).map(|parent| strand(parent, weight)),
                ),
            }
        }
        next.sort_unstable_by_key(|strand| strand.name);
        next
    }
}

fn sums(strands: &[Strand]) -> [u64; 2] {
    let mut sums = [0; 2];
    strands.iter().for_each(|strand| sums[strand.side] += strand.weight);
    sums
}

fn parents(stacks: &StackTree) -> Vec<u32> {
    let (mut parents, mut current) = (vec![0; stacks.tree.nodes.len()], 0);
    for step in stacks.tree.walk() {
        match step {
            WalkStep::Enter(node) => parents[node] = std::mem::replace(&mut current, node as u32),
            WalkStep::Leave(node) => current = parents[node],
        }
    }
    parents
}
