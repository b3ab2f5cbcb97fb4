//! Lays out a flame chart: each thread's samples in the order of time, where only neighbours merge.
//! `page/offline-flame.js` gives the same.

use std::ops::Range;

use stackmill_model::{StackTree, TimedSample, Timeline, WalkStep};

use crate::choice::Choice;
use crate::flame::{FlameBar, FlameLayout, MAX_BARS};

/// With more, single samples are far too narrow to see.
pub(crate) const MAX_CHART_SAMPLES: u64 = 50_000;
/// The frames of all samples together. Only absurdly deep stacks get there.
const MAX_FRAMES: usize = 20_000_000;

struct OpenBar {
    name: u32,
    /// The weight to its left.
    start: u64,
    own: u64,
    times: Range<u64>,
}

pub(crate) fn lay_out_chart(timeline: &Timeline, choice: &Choice<'_>, narrowest: f64) -> FlameLayout {
    let (stacks, mut samples) =
        choice.selection.placed_stacks(choice.times.as_ref(), &choice.tracks, &choice.shaping);
    let thread_of = |timed: &TimedSample| timeline.tracks[timed.thread as usize].thread;
    samples.retain(|placed| placed.weight > 0);
    samples.sort_by_key(|placed| (thread_of(&placed.timed), placed.timed.time, placed.node));
    let parents = parents(&stacks);
    let total = stacks.tree.total();
    let root = FlameBar { width: 1.0, totals: [total, 0], ..FlameBar::default() };
    let mut bars = vec![root];
    let mut close_from = |open: &mut Vec<OpenBar>, depth: usize, position: u64| {
        for (index, OpenBar { name, start, own, times }) in open.drain(depth..).enumerate() {
            let [left, width] = [start, position - start].map(|weight| weight as f64 / total as f64);
            if width >= narrowest {
                bars.push(FlameBar {
                    name: Some(name),
                    depth: depth + index + 1,
                    start: left,
                    width,
                    totals: [position - start, 0],
                    owns: [own, 0],
                    times: Some([times.start, times.end]),
                });
            }
        }
    };

    let mut open = Vec::<OpenBar>::new();
    let mut position = 0;
    let mut last_thread = None;
    let mut frames = 0;
    for placed in &samples {
        let nodes = std::iter::successors(Some(placed.node), |&node| Some(parents[node as usize]));
        let mut path = Vec::from_iter(
            nodes.take_while(|&node| node > 0).map(|node| stacks.tree.nodes[node as usize].key_id),
        );
        path.reverse();
        frames += path.len();
        if frames > MAX_FRAMES {
            break;
        }
        let thread = Some(thread_of(&placed.timed));
        let is_same_thread = thread == last_thread;
        last_thread = thread;
        let shared =
            open.iter().zip(&path).take_while(|(bar, name)| is_same_thread && bar.name == **name).count();
        close_from(&mut open, shared, position);
        let times = placed.timed.time..placed.timed.end();
        open.extend(path[shared..].iter().map(|&name| OpenBar {
            name,
            start: position,
            own: 0,
            times: times.clone(),
        }));
        for bar in &mut open {
            bar.times.end = bar.times.end.max(times.end);
        }
        if let Some(leaf) = open.last_mut() {
            leaf.own += placed.weight;
        }
        position += placed.weight;
    }
    close_from(&mut open, 0, position);
    bars.sort_by_key(|bar| bar.depth);
    let is_cut = frames > MAX_FRAMES || bars.len() > MAX_BARS;
    bars.truncate(MAX_BARS);
    FlameLayout { bars, zoomed: 0, is_cut }
}

fn parents(stacks: &StackTree) -> Vec<u32> {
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
