//! The weights of functions in the groups of a breakdown.

use super::{Breakdown, Group};

/// One function's weights in one group.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cell {
    pub group: u32,
    pub own: u64,
    pub total: u64,
}

pub(crate) struct Cells {
    /// By name, with the groups in rising order.
    pub by_function: Vec<Vec<Cell>>,
    /// By group.
    pub weights: Vec<u64>,
}

#[derive(Clone, Default)]
struct FunctionState {
    /// The function's cell in the current group.
    cell: Option<Cell>,
    /// How many open nodes have the function.
    times_open: u32,
}

/// Sums up the functions of one group after another.
struct GroupWalk<'a> {
    breakdown: &'a Breakdown,
    /// By node.
    is_excluded: Vec<bool>,
    /// By name.
    functions: Vec<FunctionState>,
    /// The names that have a cell.
    seen: Vec<usize>,
    /// The nodes of the last stack from the top, each with the weight that came before it.
    open: Vec<(u32, u64)>,
}

impl Breakdown {
    /// Leaves out the stacks that hold an excluded name, and the functions that have `least_share` of no group.
    pub(crate) fn cells(&self, excluded: &[usize], least_share: f64) -> Cells {
        let names = self.stacks.names.len();
        let mut walk = GroupWalk {
            breakdown: self,
            is_excluded: self.nodes_under(|name| excluded.contains(&name)),
            functions: vec![FunctionState::default(); names],
            seen: Vec::new(),
            open: Vec::new(),
        };
        // Most functions are small, and a first pass takes less than their cells would.
        let mut weights = Vec::new();
        let mut is_large = vec![false; names];
        let mut lens = vec![0; names];
        for group in &self.groups {
            let weight = walk.sum_up(group);
            for (name, cell) in walk.take_cells() {
                is_large[name] |= cell.total as f64 >= least_share * weight.max(1) as f64;
                lens[name] += 1;
            }
            weights.push(weight);
        }
        let room_for = |name: usize| Vec::with_capacity(if is_large[name] { lens[name] } else { 0 });
        let mut by_function = Vec::from_iter((0..names).map(room_for));
        for (index, group) in (0..).zip(&self.groups) {
            walk.sum_up(group);
            for (name, cell) in walk.take_cells().filter(|&(name, _)| is_large[name]) {
                by_function[name].push(Cell { group: index, ..cell });
            }
        }
        Cells { by_function, weights }
    }
}

impl GroupWalk<'_> {
    /// Returns the weight of the stacks that are not excluded.
    fn sum_up(&mut self, group: &Group) -> u64 {
        let Breakdown { stacks, parents, .. } = self.breakdown;
        let mut weight = 0;
        for stack in &group.stacks {
            let leaf = stack.node;
            if leaf == 0 || self.is_excluded[leaf as usize] {
                continue;
            }
            self.close_before(leaf as usize, weight);
            let shared = self.open.last().map_or(0, |&(node, _)| node);
            let mut node = leaf;
            let first_new = self.open.len();
            while node != shared {
                self.function_at(node).times_open += 1;
                self.open.push((node, weight));
                node = parents[node as usize];
            }
            self.open[first_new..].reverse();
            self.cell_at(leaf).own += stack.weight;
            weight += stack.weight;
        }
        self.close_before(stacks.tree.nodes.len(), weight);
        weight
    }

    /// Closes the open nodes whose subtrees end before a node. A function that recurses counts at its outermost frame.
    #[inline]
    fn close_before(&mut self, next: usize, weight: u64) {
        let tree = &self.breakdown.stacks.tree;
        while let Some((node, before)) = self.open.pop_if(|(node, _)| tree.end(*node as usize) <= next) {
            let times_open = &mut self.function_at(node).times_open;
            *times_open -= 1;
            if *times_open == 0 {
                self.cell_at(node).total += weight - before;
            }
        }
    }

    #[inline]
    fn name_at(&self, node: u32) -> usize {
        self.breakdown.stacks.tree.nodes[node as usize].key_id as usize
    }

    #[inline]
    fn function_at(&mut self, node: u32) -> &mut FunctionState {
        let name = self.name_at(node);
        &mut self.functions[name]
    }

    #[inline]
    fn cell_at(&mut self, node: u32) -> &mut Cell {
        let name = self.name_at(node);
        self.functions[name].cell.get_or_insert_with(|| {
            self.seen.push(name);
            Cell::default()
        })
    }

    fn take_cells(&mut self) -> impl Iterator<Item = (usize, Cell)> {
        self.seen.drain(..).filter_map(|name| Some((name, self.functions[name].cell.take()?)))
    }
}

impl Cells {
    /// The names that have cells.
    pub fn names(&self) -> impl Iterator<Item = usize> {
        (0..self.by_function.len()).filter(|&name| !self.by_function[name].is_empty())
    }

    /// A function's self or total weight in each group.
    pub fn weights_of(&self, name: usize, weight_of: impl Fn(&Cell) -> u64) -> Vec<f64> {
        let mut weights = vec![0.0; self.weights.len()];
        for cell in &self.by_function[name] {
            weights[cell.group as usize] = weight_of(cell) as f64;
        }
        weights
    }

    /// A function's self or total weight as a part of each group's.
    pub fn shares_of(&self, name: usize, weight_of: impl Fn(&Cell) -> u64) -> Vec<f64> {
        let weights = self.weights_of(name, weight_of).into_iter().zip(&self.weights);
        weights.map(|(weight, &all)| weight / all.max(1) as f64).collect()
    }
}
