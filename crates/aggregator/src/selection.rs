//! The part of a timeline that some times, threads and patterns select. Its cost grows with the samples
//! selected.

use std::ops::Range;

use stackmill_model::{Counts, NO_TIME, Node, StackTree, TimedSample, Timeline, Tree};

use crate::heat_grid::HeatGrid;

pub struct Selection<'a> {
    timeline: &'a Timeline,
    /// The runs of samples whose stacks are in focus, in rising order.
    runs: Vec<Range<usize>>,
}

/// What is done to the selected stacks.
pub struct Shaping {
    /// A flag for each name.
    pub hidden: Vec<bool>,
    pub hides_standard: bool,
    pub merges_recursion: bool,
}

impl Shaping {
    /// Whether a node of the timeline's tree is left out.
    #[inline]
    pub fn hides(&self, timeline: &Timeline, node: usize) -> bool {
        self.hidden[timeline.stacks.tree.nodes[node].key_id as usize]
            || self.hides_standard && timeline.standard_nodes[node]
    }
}

/// A selected sample with the node that it has in the tree of the selection.
pub struct PlacedSample {
    pub timed: TimedSample,
    pub weight: u64,
    pub node: u32,
}

impl<'a> Selection<'a> {
    pub fn new(timeline: &'a Timeline) -> Self {
        Self { timeline, runs: std::iter::once(0..timeline.timed_samples.len()).collect() }
    }

    /// Keeps only the stacks that hold a name which `focus` flags.
    pub fn within(&self, focus: &[bool]) -> Self {
        self.through(|node| focus[self.timeline.stacks.tree.nodes[node].key_id as usize])
    }

    /// Keeps only the stacks that pass through a marked node of the timeline's tree.
    pub fn through(&self, is_marked: impl Fn(usize) -> bool) -> Self {
        let Timeline { stacks: StackTree { tree, .. }, timed_samples, .. } = self.timeline;
        // Nodes are asked for in rising order, and mostly lie close together.
        let mut passed = 0;
        let mut first_at = |node: usize| {
            passed += timed_samples[passed..].iter().take_while(|timed| (timed.node as usize) < node).count();
            passed
        };
        let mut runs = Vec::new();
        for node in outermost(tree, is_marked) {
            let (start, end) = (first_at(node), first_at(tree.end(node)));
            let later = &self.runs[self.runs.partition_point(|run| run.end <= start)..];
            runs.extend(
                later
                    .iter()
                    .take_while(|run| run.start < end)
                    .map(|run| run.start.max(start)..run.end.min(end)),
            );
        }
        Self { timeline: self.timeline, runs }
    }

    fn samples(&self) -> impl Iterator<Item = &'a TimedSample> {
        self.runs.iter().flat_map(|run| &self.timeline.timed_samples[run.clone()])
    }

    /// The samples of all tracks, each with its counts within `times`.
    pub fn clipped(&self, times: Option<&Range<u64>>) -> impl Iterator<Item = (&'a TimedSample, Counts)> {
        self.samples()
            .map(move |timed| (timed, timed.clipped(times)))
            .filter(|(_, counts)| !counts.is_empty())
    }

    /// Cuts the time after `from` into `count` steps, and calls `visit` with each sample's weight in each step.
    pub fn for_each_step(
        &self,
        from: u64,
        step: u64,
        count: usize,
        tracks: &[bool],
        mut visit: impl FnMut(&TimedSample, usize, u64),
    ) {
        let start_of = |index: usize| from.saturating_add(step.saturating_mul(index as u64));
        let index_at = |time: u64| (time.saturating_sub(from) / step) as usize;
        let is_shown = |timed: &&TimedSample| {
            tracks[timed.thread as usize] && timed.time != NO_TIME && timed.end() > from
        };
        for timed in self.samples().filter(is_shown) {
            if !timed.is_interval {
                let index = index_at(timed.time);
                if index < count && timed.weight > 0 {
                    visit(timed, index, timed.weight);
                }
                continue;
            }
            for index in index_at(timed.time)..count.min(index_at(timed.end() - 1) + 1) {
                let weight = timed.within(&(start_of(index)..start_of(index + 1))).weight;
                if weight > 0 {
                    visit(timed, index, weight);
                }
            }
        }
    }

    /// The weight of each cell, in the order of time.
    pub fn heat(&self, grid: HeatGrid, tracks: &[bool]) -> Vec<u64> {
        let mut cells = vec![0; (grid.columns * HeatGrid::ROWS) as usize];
        self.for_each_step(grid.from, grid.cell, cells.len(), tracks, |_, cell, weight| {
            cells[cell] += weight
        });
        cells
    }

    fn on_tracks(
        &self,
        times: Option<&Range<u64>>,
        tracks: &[bool],
    ) -> impl Iterator<Item = (&'a TimedSample, Counts)> {
        self.clipped(times).filter(|(timed, _)| tracks[timed.thread as usize])
    }

    /// The tree of the selected samples. Where frames are left out, siblings can share a name and are not sorted.
    pub fn stacks(&self, times: Option<&Range<u64>>, tracks: &[bool], shaping: &Shaping) -> StackTree {
        let mut nodes = vec![Node::default()];
        self.add_nodes(&mut nodes, self.on_tracks(times, tracks), shaping, |_| ());
        self.with_names(nodes)
    }

    /// The tree of the selected samples, and those samples.
    pub fn placed_stacks(
        &self,
        times: Option<&Range<u64>>,
        tracks: &[bool],
        shaping: &Shaping,
    ) -> (StackTree, Vec<PlacedSample>) {
        let mut nodes = vec![Node::default()];
        let mut samples = Vec::new();
        self.add_nodes(&mut nodes, self.on_tracks(times, tracks), shaping, |placed| samples.push(placed));
        (self.with_names(nodes), samples)
    }

    /// The tree of the selected samples, with a root for each value of one of the timeline's labels.
    pub fn grouped_stacks(
        &self,
        times: Option<&Range<u64>>,
        tracks: &[bool],
        shaping: &Shaping,
        label: usize,
    ) -> StackTree {
        let mut groups = vec![Vec::new(); self.timeline.stacks.names.len()];
        for (timed, _) in self.on_tracks(times, tracks) {
            groups[self.timeline.tracks[timed.thread as usize].values[label] as usize].push(timed);
        }
        let mut nodes = vec![Node::default()];
        for (value, samples) in (0..).zip(groups).filter(|(_, samples)| !samples.is_empty()) {
            let top = nodes.len();
            nodes.push(Node { key_id: value, ..Node::default() });
            let samples = samples.into_iter().map(|timed| (timed, timed.clipped(times)));
            self.add_nodes(&mut nodes, samples, shaping, |_| ());
            nodes[0].total += nodes[top].total;
        }
        nodes[0].size = nodes.len() as u32;
        self.with_names(nodes)
    }

    fn with_names(&self, nodes: Vec<Node>) -> StackTree {
        let StackTree { names, value_type, .. } = &self.timeline.stacks;
        StackTree { tree: Tree { nodes }, names: names.clone(), value_type: value_type.clone() }
    }

    /// Adds stacks under the last of the `nodes`. `samples` are sorted by node.
    fn add_nodes(
        &self,
        nodes: &mut Vec<Node>,
        samples: impl Iterator<Item = (&'a TimedSample, Counts)>,
        shaping: &Shaping,
        mut place: impl FnMut(PlacedSample),
    ) {
        let Timeline { stacks: StackTree { tree, names, .. }, source_info, unknown, .. } = self.timeline;
        let is_function = Vec::from_iter(names.iter().map(|name| name.origin.is_some()));
        let function_of =
            |name: u32| is_function[name as usize].then(|| &source_info[name as usize].function);
        let top = nodes.len() - 1;
        // Each open node of the whole tree: its end, and the node that takes its stacks here.
        let mut open = vec![(tree.nodes.len(), top)];
        let mut next = 1;
        let close_until = |open: &mut Vec<(usize, usize)>, nodes: &mut Vec<Node>, leaf: usize| {
            while let Some((_, own)) = open.pop_if(|&mut (end, _)| end <= leaf) {
                if let Some(&(_, parent)) = open.last().filter(|&&(_, parent)| parent != own) {
                    nodes[parent].total += nodes[own].total;
                }
                nodes[own].size = (nodes.len() - own) as u32;
            }
        };
        let function_at =
            |nodes: &[Node], node: usize| function_of(nodes[node].key_id).filter(|_| node > top);
        for (timed, counts) in samples {
            let leaf = timed.node as usize;
            close_until(&mut open, nodes, leaf);
            let mut own = open.last().map_or(top, |&(_, own)| own);
            while next <= leaf {
                let end = tree.end(next);
                let key_id = tree.nodes[next].key_id;
                if end <= leaf {
                    next = end;
                    continue;
                }
                let is_repeat = shaping.merges_recursion
                    && function_of(key_id).is_some_and(|function| function_at(nodes, own) == Some(function));
                if !shaping.hides(self.timeline, next) && !is_repeat {
                    own = nodes.len();
                    nodes.push(Node { key_id, ..Node::default() });
                }
                open.push((end, own));
                next += 1;
            }
            if function_at(nodes, own).is_none() {
                own = nodes.len();
                nodes.push(Node { key_id: *unknown, ..Node::default() });
                open.push((leaf + 1, own));
            }
            nodes[own].own += counts;
            nodes[own].total += counts.weight;
            place(PlacedSample { timed: *timed, weight: counts.weight, node: own as u32 });
        }
        close_until(&mut open, nodes, usize::MAX);
    }
}

/// The marked nodes that lie under no other.
pub fn outermost(tree: &Tree, is_marked: impl Fn(usize) -> bool) -> impl Iterator<Item = usize> {
    let from = move |start: usize| (start..tree.nodes.len()).find(|&node| is_marked(node));
    std::iter::successors(from(1), move |&node| from(tree.end(node)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use stackmill_model::{Event, Location, Sample, SiteId};

    use super::*;
    use crate::{Naming, Profile, Root, Trie, coarsen};

    /// A stack, its thread, its time, its weight, and whether that is an interval.
    type Seen = (Vec<u32>, usize, u64, u64, bool);
    const ORIGIN: u64 = 20;
    const UNKNOWN: u32 = 4;

    /// Each of 4 names and 2 threads occurs, so that their indexes are their numbers.
    fn timeline(seen: &[Seen]) -> Timeline {
        let event = Arc::new(Event::unnamed());
        let mut tries = [Trie::default(), Trie::default()];
        let all = [0, 1].map(|thread| (vec![0, 1, 2, 3], thread, ORIGIN, 0, false));
        for (index, (stack, thread, time, weight, is_interval)) in all.iter().chain(seen).enumerate() {
            let sample = Sample {
                time: Some(*time),
                is_interval: *is_interval,
                tid: Some(*thread as i64),
                ..Sample::new(&event, *weight)
            };
            let sites = Vec::from_iter(stack.iter().copied().map(SiteId));
            let trie = &mut tries[index % 2];
            let root = trie.root(Root::plain());
            trie.add_timed(root, &sites, &sample, ORIGIN);
        }
        let locations =
            Vec::from_iter((0..4).map(|name| Arc::new(Location::named(name.to_string().as_bytes()))));
        Profile::of_tries(tries, &locations).timeline(&Naming::default())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_selection_agrees_with_a_count_of_each_nanosecond(
            seen in prop::collection::vec((prop::collection::vec(0..4u32, 1..6), 0..2usize, 0..200u64, 1..40u64, any::<bool>()), 0..40),
            (from, len) in (0..10u64, 1..10u64),
            threads: [bool; 2],
            focus in prop::collection::vec(any::<[bool; 4]>(), 0..3),
            hidden: [bool; 4],
            merges_recursion: bool,
            resolution in prop::sample::select(vec![1, 2, 20]),
        ) {
            let times = from * 20..(from + len) * 20;
            let mut expected = BTreeMap::<Vec<u32>, u64>::new();
            for (stack, thread, time, weight, is_interval) in &seen {
                let inside = (0..*weight).filter(|part| times.contains(&(time + part * u64::from(*is_interval)).saturating_sub(ORIGIN))).count();
                if inside > 0 && threads[*thread] && focus.iter().all(|marks| stack.iter().any(|&name| marks[name as usize])) {
                    let mut shaped = Vec::from_iter(stack.iter().copied().filter(|&name| !hidden[name as usize]));
                    shaped.dedup_by(|a, b| merges_recursion && a == b);
                    *expected.entry(if shaped.is_empty() { vec![UNKNOWN] } else { shaped }).or_default() += inside as u64;
                }
            }

            let mut timeline = timeline(&seen);
            coarsen(&mut timeline.timed_samples, resolution);
            let selection = focus.iter().fold(Selection::new(&timeline), |selection, marks| selection.within(marks));
            let tree = selection.stacks(Some(&times), &threads, &Shaping { hidden: [&hidden[..], &[false]].concat(), hides_standard: false, merges_recursion }).tree;
            let mut found = BTreeMap::from([(Vec::new(), tree.nodes[0].own.weight)]);
            tree.try_for_each_stack(|path, counts| {
                *found.entry(path.to_vec()).or_default() += counts.weight;
                Ok::<_, ()>(())
            }).unwrap();
            found.retain(|_, weight| *weight > 0);
            let total: u64 = expected.values().sum();
            prop_assert_eq!((found, tree.total()), (expected, total));
            let cells = selection.heat(HeatGrid { from: 0, cell: 20, columns: 1 }, &threads);
            prop_assert_eq!(cells[from as usize..][..len as usize].iter().sum::<u64>(), total);
        }
    }
}
