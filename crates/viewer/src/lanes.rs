//! A timeline for each thread: how its time was spent, and in what. `page/offline-when.js` gives the same.

use std::cmp::Reverse;

use foldhash::HashMap;
use stackmill_aggregator::{HeatGrid, Selection};
use stackmill_model::{LabelKey, Origin, Timeline};

use crate::flame::parents;

const MAX_STEPS: u64 = 300;
const MAX_THREADS: usize = 10;
/// The values of the label `state`. Any other counts as the first.
const STATES: [&[u8]; 3] = [b"running", b"preempted", b"blocked"];

#[derive(Clone, Copy, Default)]
pub(crate) struct Step {
    pub by_state: [u64; 3],
    pub marked: u64,
    /// The program's own function with the most weight.
    pub hottest: Option<u32>,
}

pub(crate) struct Lanes {
    pub step: u64,
    /// The lane of all threads comes first, and has no thread. The others follow by weight, if there are several.
    pub lanes: Vec<(Option<u32>, Vec<Step>)>,
}

impl Lanes {
    pub fn of(
        timeline: &Timeline,
        selection: &Selection<'_>,
        marked: Option<&Selection<'_>>,
        tracks: &[bool],
        grid: HeatGrid,
    ) -> Self {
        let cells = grid.columns.saturating_mul(HeatGrid::ROWS);
        let cells_per_step = cells.div_ceil(MAX_STEPS);
        let (step, count) =
            (grid.cell.saturating_mul(cells_per_step), cells.div_ceil(cells_per_step) as usize);
        let thread_of = |track: u32| timeline.tracks[track as usize].thread;

        let mut weights = vec![0; timeline.threads.len()];
        selection.for_each_step(grid.from, step, count, tracks, |timed, _, weight| {
            weights[thread_of(timed.thread) as usize] += weight;
        });
        let mut threads = Vec::from_iter((0..weights.len() as u32).filter(|&own| weights[own as usize] > 0));
        threads.sort_by_key(|&thread| Reverse(weights[thread as usize]));
        threads.truncate(if threads.len() > 1 { MAX_THREADS } else { 0 });
        let lanes_of = |track: u32| {
            let own = threads.iter().position(|&thread| thread == thread_of(track));
            [0].into_iter().chain(own.map(|position| position + 1))
        };

        let (states, own_functions) = (states_of(timeline), own_functions(timeline));
        let mut lanes = vec![vec![Step::default(); count]; threads.len() + 1];
        let mut by_function = HashMap::<(usize, usize, u32), u64>::default();
        selection.for_each_step(grid.from, step, count, tracks, |timed, index, weight| {
            let leaf = timed.node as usize;
            let function = own_functions[leaf].unwrap_or(timeline.stacks.tree.nodes[leaf].key_id);
            for lane in lanes_of(timed.thread) {
                lanes[lane][index].by_state[states[timed.thread as usize]] += weight;
                *by_function.entry((lane, index, function)).or_default() += weight;
            }
        });
        let mut ranked = Vec::from_iter(by_function);
        ranked.sort_unstable_by_key(|&((_, _, function), weight)| (weight, Reverse(function)));
        for ((lane, index, function), _) in ranked {
            lanes[lane][index].hottest = Some(function);
        }
        if let Some(marked) = marked {
            marked.for_each_step(grid.from, step, count, tracks, |timed, index, weight| {
                lanes_of(timed.thread).for_each(|lane| lanes[lane][index].marked += weight);
            });
        }
        Self { step, lanes: [None].into_iter().chain(threads.iter().copied().map(Some)).zip(lanes).collect() }
    }
}

/// For each node, the innermost function of its stack that has a name, and is not of the kernel or a standard library.
/// Those tell phases apart far better than leaves do.
fn own_functions(timeline: &Timeline) -> Vec<Option<u32>> {
    let mut functions = vec![None; timeline.stacks.tree.nodes.len()];
    for (node, parent) in parents(&timeline.stacks).into_iter().enumerate().skip(1) {
        let (name, index) = (timeline.stacks.name(node), timeline.stacks.tree.nodes[node].key_id);
        let is_own = matches!(name.origin, Some(Origin::User | Origin::Jit))
            && !name.is_unnamed
            && !timeline.source_info[index as usize].is_standard;
        functions[node] = if is_own { Some(index) } else { functions[parent as usize] };
    }
    functions
}

/// For each track, its index in [`STATES`].
fn states_of(timeline: &Timeline) -> Vec<usize> {
    let label = timeline.label_keys.iter().position(|key| *key == LabelKey::state());
    let state_of = |values: &[u32]| {
        let value = &timeline.stacks.names[values[label?] as usize].text;
        STATES.iter().position(|state| **state == **value)
    };
    timeline.tracks.iter().map(|track| state_of(&track.values).unwrap_or(0)).collect()
}
