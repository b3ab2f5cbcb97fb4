//! A timeline for each thread: how its time was spent, and in what. `page/offline-when.js` gives the same.

use std::cmp::Reverse;

use stackmill_aggregator::{HeatGrid, Selection};
use stackmill_model::{LabelKey, Origin, StackTree, Timeline, Track};

const MAX_STEPS: u64 = 300;
const MAX_THREADS: usize = 10;
/// A thread gets no lane if the busiest weighs more than this many times as much.
const MAX_RATIO: u64 = 100;
const MINUTE: u64 = 60_000_000_000;
/// Recordings recur by the clock. Steps of other lengths would hold now more of them and now fewer, and show a false rhythm.
const ROUND_MINUTES: [u64; 12] = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440];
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
        let (step, count) = steps_of(grid, timeline.resolution);
        let thread_of = |track: u32| timeline.tracks[track as usize].thread;

        let mut weights = vec![0; timeline.threads.len()];
        selection.for_each_step(grid.from, step, count, tracks, |timed, _, weight| {
            weights[thread_of(timed.thread) as usize] += weight;
        });
        let least = weights.iter().max().map_or(0, |most| most.div_ceil(MAX_RATIO)).max(1);
        let mut threads =
            Vec::from_iter((0..weights.len() as u32).filter(|&own| weights[own as usize] >= least));
        threads.sort_by_key(|&thread| Reverse(weights[thread as usize]));
        threads.truncate(if threads.len() > 1 { MAX_THREADS } else { 0 });
        let own_lane =
            |track: &Track| threads.iter().position(|&thread| thread == track.thread).map(|at| at + 1);
        let own_lanes = Vec::from_iter(timeline.tracks.iter().map(own_lane));
        let lanes_of = |track: u32| [0].into_iter().chain(own_lanes[track as usize]);

        let (states, own_functions) = (states_of(timeline), own_functions(timeline));
        let mut lanes = vec![vec![Step::default(); count]; threads.len() + 1];
        let mut by_step = vec![Vec::<(u32, u32, u64)>::new(); count];
        selection.for_each_step(grid.from, step, count, tracks, |timed, index, weight| {
            let function = own_functions[timed.node as usize];
            // Samples come in the order of their stacks, so many are like the one before.
            match by_step[index].last_mut() {
                Some((track, own, sum)) if *track == timed.thread && *own == function => *sum += weight,
                _ => by_step[index].push((timed.thread, function, weight)),
            }
        });
        let mut sums = vec![vec![0u64; timeline.stacks.names.len()]; lanes.len()];
        for (index, samples) in by_step.iter().enumerate() {
            let mut hottest = vec![None; lanes.len()];
            for &(track, function, weight) in samples {
                for lane in lanes_of(track) {
                    lanes[lane][index].by_state[states[track as usize]] += weight;
                    sums[lane][function as usize] += weight;
                    hottest[lane] =
                        hottest[lane].max(Some((sums[lane][function as usize], Reverse(function))));
                }
            }
            for &(track, function, _) in samples {
                lanes_of(track).for_each(|lane| sums[lane][function as usize] = 0);
            }
            for (steps, hottest) in lanes.iter_mut().zip(hottest) {
                steps[index].hottest = hottest.map(|(_, Reverse(function))| function);
            }
        }
        if let Some(marked) = marked {
            marked.for_each_step(grid.from, step, count, tracks, |timed, index, weight| {
                lanes_of(timed.thread).for_each(|lane| lanes[lane][index].marked += weight);
            });
        }
        Self { step, lanes: [None].into_iter().chain(threads.iter().copied().map(Some)).zip(lanes).collect() }
    }
}

/// The length and the number of the steps that cover a grid.
fn steps_of(grid: HeatGrid, resolution: u64) -> (u64, usize) {
    let cells = grid.columns.saturating_mul(HeatGrid::ROWS);
    let shortest = grid.cell.saturating_mul(cells.div_ceil(MAX_STEPS));
    let fits = |&step: &u64| shortest > MINUTE / 2 && step >= shortest && step.is_multiple_of(resolution);
    let step = ROUND_MINUTES.iter().map(|minutes| minutes * MINUTE).find(fits).unwrap_or(shortest);
    (step, cells.saturating_mul(grid.cell).div_ceil(step) as usize)
}

/// For each node, the innermost function of its stack that has a name, and is not of the kernel or a standard library;
/// or else the node's own. Those tell phases apart far better than leaves do.
fn own_functions(timeline: &Timeline) -> Vec<u32> {
    let StackTree { tree, names, .. } = &timeline.stacks;
    let can_be_own = Vec::from_iter(
        names.iter().map(|name| matches!(name.origin, Some(Origin::User | Origin::Jit)) && !name.is_unnamed),
    );
    let mut functions = vec![0; tree.nodes.len()];
    // The own functions above a node, each with the end of its subtree.
    let mut open = Vec::new();
    for (node, function) in functions.iter_mut().enumerate().skip(1) {
        while open.pop_if(|&mut (_, end)| end <= node).is_some() {}
        let name = tree.nodes[node].key_id;
        if can_be_own[name as usize] && !timeline.standard_nodes[node] {
            open.push((name, tree.end(node)));
        }
        *function = open.last().map_or(name, |&(own, _)| own);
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
