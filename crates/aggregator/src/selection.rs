//! The part of a timeline that some times, threads and patterns select. Its cost grows with the samples
//! selected.

use std::ops::Range;

use stackmill_model::{Counts, NO_TIME, Node, StackTree, TimedSample, Timeline, Tree};

use crate::heat_grid::HeatGrid;

pub struct Selection<'a> {
    timeline: &'a Timeline,
    /// The runs of samples whose stacks are in focus.
    runs: Vec<&'a [TimedSample]>,
}

impl<'a> Selection<'a> {
    /// `focus` has a flag for each name. With it, only the stacks that hold a flagged name are kept.
    pub fn new(timeline: &'a Timeline, focus: Option<&[bool]>) -> Self {
        let tree = &timeline.stacks.tree;
        let timed_samples = &timeline.timed_samples[..];
        let Some(focus) = focus else { return Self { timeline, runs: vec![timed_samples] } };
        let first_at = |node: usize| timed_samples.partition_point(|timed| (timed.node as usize) < node);
        Self {
            timeline,
            runs: outermost(tree, focus)
                .map(|node| &timed_samples[first_at(node)..first_at(tree.end(node))])
                .collect(),
        }
    }

    fn clipped(&self, times: Option<&Range<u64>>) -> impl Iterator<Item = (&TimedSample, Counts)> {
        let counts_of = move |timed: &TimedSample| match times {
            Some(times) => timed.within(times),
            None => Counts { weight: timed.weight, samples: timed.samples.into() },
        };
        self.runs
            .iter()
            .copied()
            .flatten()
            .map(move |timed| (timed, counts_of(timed)))
            .filter(|(_, counts)| !counts.is_empty())
    }

    pub fn thread_weights(&self, times: Option<&Range<u64>>) -> Vec<u64> {
        let mut weights = vec![0; self.timeline.threads.len()];
        for (timed, counts) in self.clipped(times) {
            weights[timed.thread as usize] += counts.weight;
        }
        weights
    }

    /// The weight of each cell, in the order of time.
    pub fn heat(&self, grid: HeatGrid, threads: &[bool]) -> Vec<u64> {
        let mut cells = vec![0; (grid.columns * HeatGrid::ROWS) as usize];
        let start_of = |cell: usize| grid.from.saturating_add(grid.cell.saturating_mul(cell as u64));
        let cell_at = |time: u64| (time.saturating_sub(grid.from) / grid.cell) as usize;
        let is_shown = |timed: &&TimedSample| {
            threads[timed.thread as usize] && timed.time != NO_TIME && timed.end() > grid.from
        };
        for timed in self.runs.iter().copied().flatten().filter(is_shown) {
            for (cell, weight) in
                cells.iter_mut().enumerate().take(cell_at(timed.end() - 1) + 1).skip(cell_at(timed.time))
            {
                *weight += timed.within(&(start_of(cell)..start_of(cell + 1))).weight;
            }
        }
        cells
    }

    /// The tree of the selected samples. Where frames are hidden, siblings can share a name and are not
    /// sorted.
    pub fn stacks(&self, times: Option<&Range<u64>>, threads: &[bool], hidden: &[bool]) -> StackTree {
        let StackTree { tree, names, value_type } = &self.timeline.stacks;
        let mut nodes = vec![Node::default()];
        // Each open node of the whole tree: its end, and the node that takes its stacks here.
        let mut open = vec![(tree.nodes.len(), 0)];
        let mut next = 1;
        let close_until = |open: &mut Vec<(usize, usize)>, nodes: &mut Vec<Node>, leaf: usize| {
            while let Some((_, own)) = open.pop_if(|&mut (end, _)| end <= leaf) {
                if let Some(&(_, parent)) = open.last().filter(|&&(_, parent)| parent != own) {
                    nodes[parent].total += nodes[own].total;
                }
                nodes[own].size = (nodes.len() - own) as u32;
            }
        };
        for (timed, counts) in self.clipped(times).filter(|(timed, _)| threads[timed.thread as usize]) {
            let leaf = timed.node as usize;
            close_until(&mut open, &mut nodes, leaf);
            let mut own = open.last().map_or(0, |&(_, own)| own);
            while next <= leaf {
                let end = tree.end(next);
                let key_id = tree.nodes[next].key_id;
                if end <= leaf {
                    next = end;
                    continue;
                }
                if !hidden[key_id as usize] {
                    own = nodes.len();
                    nodes.push(Node { key_id, ..Node::default() });
                }
                open.push((end, own));
                next += 1;
            }
            nodes[own].own += counts;
            nodes[own].total += counts.weight;
        }
        close_until(&mut open, &mut nodes, usize::MAX);
        StackTree { tree: Tree { nodes }, names: names.clone(), value_type: value_type.clone() }
    }
}

/// The nodes with a marked name that lie under no other.
pub fn outermost<'a>(tree: &'a Tree, marks: &'a [bool]) -> impl Iterator<Item = usize> + 'a {
    let from =
        move |start: usize| (start..tree.nodes.len()).find(|&node| marks[tree.nodes[node].key_id as usize]);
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
            focus: Option<[bool; 4]>,
            hidden: [bool; 4],
            resolution in prop::sample::select(vec![1, 2, 20]),
        ) {
            let times = from * 20..(from + len) * 20;
            let mut expected = BTreeMap::<Vec<u32>, u64>::new();
            for (stack, thread, time, weight, is_interval) in &seen {
                let inside = (0..*weight).filter(|part| times.contains(&(time + part * u64::from(*is_interval)).saturating_sub(ORIGIN))).count();
                if inside > 0 && threads[*thread] && focus.is_none_or(|marks| stack.iter().any(|&name| marks[name as usize])) {
                    *expected.entry(stack.iter().copied().filter(|&name| !hidden[name as usize]).collect()).or_default() += inside as u64;
                }
            }

            let mut timeline = timeline(&seen);
            coarsen(&mut timeline.timed_samples, resolution);
            let selection = Selection::new(&timeline, focus.as_ref().map(|marks| &marks[..]));
            let tree = selection.stacks(Some(&times), &threads, &hidden).tree;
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
