//! Sums up a profile by the lines and addresses of some functions.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Frame, FrameName, Location, LocationTree, ModuleName, Origin, Text, WalkStep};

/// Inlined calls deeper than this count to the last that is shown.
const MAX_INLINE_DEPTH: usize = 48;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Weights {
    pub own: u64,
    pub total: u64,
    /// The end of the subtree that was last counted. In a recursion, what lies within it adds nothing to the total.
    counted_until: usize,
}

impl Weights {
    fn add(&mut self, own: u64, total: u64, (node, end): (usize, usize)) {
        self.own += own;
        if node >= self.counted_until {
            self.total += total;
            self.counted_until = end;
        }
    }
}

#[derive(Debug)]
pub(super) struct LineWeights {
    pub weights: Weights,
    /// One of the places at which it was sampled.
    pub location: Arc<Location>,
    /// By whole name.
    pub inlined: BTreeMap<Text, (FrameName, Lines)>,
}

/// By file and line.
pub(super) type Lines = BTreeMap<(Text, u32), LineWeights>;

#[derive(Debug)]
pub(super) struct FunctionWeights {
    pub name: FrameName,
    pub weights: Weights,
    pub lines: Lines,
    /// By module, and by the offset of a byte within the instruction.
    pub offsets: BTreeMap<Arc<ModuleName>, BTreeMap<u64, Weights>>,
}

/// The heaviest first.
pub(super) fn of_functions(stacks: &LocationTree, matches: &dyn Fn(&Frame) -> bool) -> Vec<FunctionWeights> {
    let tree = &stacks.tree;
    let location_of = |node: usize| match &stacks.keys[tree.nodes[node].key_id as usize] {
        stackmill_model::NodeKey::Location(location) => Some(location),
        stackmill_model::NodeKey::Root { .. } => None,
    };
    let mut functions = HashMap::<&[u8], Option<FunctionWeights>>::default();
    for step in tree.walk() {
        let WalkStep::Enter(node) = step else { continue };
        let Some(location) = location_of(node) else { continue };
        let (own, total, span) =
            (tree.nodes[node].own.weight, tree.nodes[node].total, (node, tree.end(node)));
        // The outermost first, so that a function which was inlined into itself counts once.
        for (depth, frame) in location.frames.iter().enumerate().rev() {
            let new = || FunctionWeights {
                name: FrameName::of(location, frame),
                weights: Weights::default(),
                lines: Lines::new(),
                offsets: BTreeMap::new(),
            };
            let Some(function) = functions.entry(&frame.function).or_insert_with(|| matches(frame).then(new))
            else {
                continue;
            };
            function.weights.add(if depth == 0 { own } else { 0 }, total, span);
            add_lines(&mut function.lines, location, depth, (own, total), span);
            let is_outermost_copy =
                location.frames[depth + 1..].iter().all(|outer| outer.function != frame.function);
            if let Some((module, offset)) =
                location.module.clone().zip(location.offset).filter(|_| is_outermost_copy)
            {
                // A caller's address lies after its call. A thread that is in the kernel was stopped at its own.
                let enters_kernel = |&child: &usize| {
                    location.origin != Origin::Kernel
                        && location_of(child).is_some_and(|callee| callee.origin == Origin::Kernel)
                };
                let stopped = own
                    + tree
                        .children(node)
                        .filter(enters_kernel)
                        .map(|child| tree.nodes[child].total)
                        .sum::<u64>();
                let offsets = function.offsets.entry(module).or_default();
                for (offset, own, total) in
                    [(offset, own, stopped), (offset.saturating_sub(1), 0, total - stopped)]
                {
                    if total > 0 {
                        offsets.entry(offset).or_default().add(own, total, span);
                    }
                }
            }
        }
    }
    let mut found = Vec::from_iter(functions.into_values().flatten());
    found.sort_by_key(|function| {
        (Reverse((function.weights.total, function.weights.own)), function.name.text.clone())
    });
    found
}

/// Counts a node in the line of the frame at `depth`, and under that in the lines of the frames that were inlined there.
fn add_lines(
    mut lines: &mut Lines,
    location: &Arc<Location>,
    depth: usize,
    (own, total): (u64, u64),
    span: (usize, usize),
) {
    for depth in (0..=depth).rev().take(MAX_INLINE_DEPTH) {
        let frame = &location.frames[depth];
        let Some(file) = frame.file.clone() else { return };
        let new = || LineWeights {
            weights: Weights::default(),
            location: location.clone(),
            inlined: BTreeMap::new(),
        };
        let line = lines.entry((file, frame.line)).or_insert_with(new);
        line.weights.add(if depth == 0 { own } else { 0 }, total, span);
        let Some(callee) = depth.checked_sub(1).map(|inner| &location.frames[inner]) else { return };
        let new = || (FrameName::of(location, callee), Lines::new());
        lines = &mut line.inlined.entry(callee.function.clone()).or_insert_with(new).1;
    }
}
