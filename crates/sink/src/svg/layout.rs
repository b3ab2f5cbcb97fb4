//! Which nodes are wide enough to draw, and where.

use stackmill_model::StackTree;
use stackmill_model::text::percent;

/// A bar narrower than one part in this many is left out: a tenth of a pixel, at 2,000 pixels.
pub(crate) const MAX_PARTS: u64 = 20_000;
/// A large graph is drawn with fewer parts, but with about this many at least.
const MIN_PARTS: u64 = 200;
/// The size to aim for. Browsers grow slow above it.
const BUDGET_BYTES: usize = 5 << 20;
const MARKUP_BYTES: usize = 140;

#[derive(Clone, Copy, Debug)]
pub(super) struct SvgBar {
    pub node: usize,
    pub depth: usize,
    /// The weight to the left of the bar.
    pub start: u64,
}

#[derive(Debug)]
pub(super) struct BarLayout {
    /// The bars in depth-first order.
    pub bars: Vec<SvgBar>,
    pub rows: usize,
    /// The share, in percent, under which bars were left out, if any were.
    pub omitted_below: Option<f64>,
}

impl BarLayout {
    pub fn of(stacks: &StackTree, max_name: usize) -> Self {
        let total = stacks.tree.total();
        let mut parts = MAX_PARTS;
        loop {
            let layout = Self::at_least(stacks, total.div_ceil(parts).max(1));
            let bytes = |bar: &SvgBar| {
                let name = stacks.name(bar.node);
                // A short name is at most as long as the whole one, and mostly far shorter.
                MARKUP_BYTES + name.text.len().min(max_name) * 5 / 4
            };
            if parts <= MIN_PARTS || layout.bars[1..].iter().map(bytes).sum::<usize>() <= BUDGET_BYTES {
                return layout;
            }
            parts = parts * 3 / 4;
        }
    }

    fn at_least(stacks: &StackTree, weight: u64) -> Self {
        let tree = &stacks.tree;
        let mut layout =
            Self { bars: vec![SvgBar { node: 0, depth: 0, start: 0 }], rows: 1, omitted_below: None };
        // For each open node: its end, and where its next child starts.
        let mut open = vec![(tree.nodes.len(), 0)];
        let mut node = 1;
        while let Some((end, position)) = open.last_mut() {
            if node == *end {
                open.pop();
                continue;
            }
            let start = *position;
            let total = tree.nodes[node].total;
            *position += total;
            if total < weight {
                if total > 0 {
                    layout.omitted_below = Some(percent(weight, tree.total()));
                }
                node = tree.end(node);
                continue;
            }
            layout.bars.push(SvgBar { node, depth: open.len(), start });
            layout.rows = layout.rows.max(open.len() + 1);
            open.push((tree.end(node), start));
            node += 1;
        }
        layout
    }
}
