//! The part of a timeline that some times, threads and patterns select. It costs what it selects.

use std::ops::Range;

use stackmill_model::{Grid, Moment, Node, StackTree, TIMELESS, Tally, Timeline, Tree};

pub struct Selection<'a> {
    timeline: &'a Timeline,
    /// The runs of moments whose stacks are in focus.
    runs: Vec<&'a [Moment]>,
}

impl<'a> Selection<'a> {
    /// With `focus`, which goes with the names, only stacks that hold a marked one are kept.
    pub fn new(timeline: &'a Timeline, focus: Option<&[bool]>) -> Self {
        let (tree, moments) = (&timeline.stacks.tree, &timeline.moments[..]);
        let Some(focus) = focus else { return Self { timeline, runs: vec![moments] } };
        let first_at = |node: usize| moments.partition_point(|moment| (moment.node as usize) < node);
        Self {
            timeline,
            runs: outermost(tree, focus)
                .map(|node| &moments[first_at(node)..first_at(tree.end(node))])
                .collect(),
        }
    }

    fn parts(&self, times: Option<&Range<u64>>) -> impl Iterator<Item = (&Moment, Tally)> {
        let part = move |moment: &Moment| match times {
            Some(times) => moment.within(times),
            None => Tally { weight: moment.weight, samples: moment.samples.into() },
        };
        self.runs
            .iter()
            .copied()
            .flatten()
            .map(move |moment| (moment, part(moment)))
            .filter(|(_, tally)| !tally.is_empty())
    }

    pub fn thread_weights(&self, times: Option<&Range<u64>>) -> Vec<u64> {
        let mut weights = vec![0; self.timeline.threads.len()];
        self.parts(times).for_each(|(moment, tally)| weights[moment.thread as usize] += tally.weight);
        weights
    }

    /// The weight of each cell, in the order of time.
    pub fn heat(&self, grid: Grid, threads: &[bool]) -> Vec<u64> {
        let mut cells = vec![0; (grid.columns * Grid::ROWS) as usize];
        let start_of = |cell: usize| grid.from.saturating_add(grid.cell.saturating_mul(cell as u64));
        let cell_at = |time: u64| (time.saturating_sub(grid.from) / grid.cell) as usize;
        let is_shown = |moment: &&Moment| {
            threads[moment.thread as usize] && moment.time != TIMELESS && moment.end() > grid.from
        };
        for moment in self.runs.iter().copied().flatten().filter(is_shown) {
            for (cell, weight) in
                cells.iter_mut().enumerate().take(cell_at(moment.end() - 1) + 1).skip(cell_at(moment.time))
            {
                *weight += moment.within(&(start_of(cell)..start_of(cell + 1))).weight;
            }
        }
        cells
    }

    /// Where frames are hidden, siblings can share a name and are not sorted.
    pub fn stacks(&self, times: Option<&Range<u64>>, threads: &[bool], hidden: &[bool]) -> StackTree {
        let StackTree { tree, names, measure } = &self.timeline.stacks;
        let mut nodes = vec![Node::default()];
        // Each open node of the whole tree: its end, and the node that takes its stacks here.
        let (mut open, mut next) = (vec![(tree.nodes.len(), 0)], 1);
        let close_until = |open: &mut Vec<(usize, usize)>, nodes: &mut Vec<Node>, leaf: usize| {
            while let Some((_, own)) = open.pop_if(|&mut (end, _)| end <= leaf) {
                if let Some(&(_, parent)) = open.last().filter(|&&(_, parent)| parent != own) {
                    nodes[parent].total += nodes[own].total;
                }
                nodes[own].size = (nodes.len() - own) as u32;
            }
        };
        for (moment, tally) in self.parts(times).filter(|(moment, _)| threads[moment.thread as usize]) {
            let leaf = moment.node as usize;
            close_until(&mut open, &mut nodes, leaf);
            let mut own = open.last().map_or(0, |&(_, own)| own);
            while next <= leaf {
                let (end, label) = (tree.end(next), tree.nodes[next].label);
                if end <= leaf {
                    next = end;
                    continue;
                }
                if !hidden[label as usize] {
                    own = nodes.len();
                    nodes.push(Node { label, ..Node::default() });
                }
                open.push((end, own));
                next += 1;
            }
            nodes[own].own += tally;
            nodes[own].total += tally.weight;
        }
        close_until(&mut open, &mut nodes, usize::MAX);
        StackTree { tree: Tree { nodes }, names: names.clone(), measure: measure.clone() }
    }
}

/// The nodes with a marked name that lie under no other.
pub fn outermost<'a>(tree: &'a Tree, marks: &'a [bool]) -> impl Iterator<Item = usize> + 'a {
    let from =
        move |start: usize| (start..tree.nodes.len()).find(|&node| marks[tree.nodes[node].label as usize]);
    std::iter::successors(from(1), move |&node| from(tree.end(node)))
}
