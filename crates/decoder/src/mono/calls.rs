//! The table of calls, summed from the call tree.

use std::collections::BTreeMap;

use stackmill_model::{Cell, Interner, Text};

use super::names::Names;
use super::stacks::{CALLS, location};
use crate::call_tree::CallTree;

#[derive(Clone, Copy, Default)]
struct MethodTotals {
    calls: u64,
    own: u64,
    total: u64,
}

/// The totals by name, since wrappers of one name are many methods.
#[derive(Default)]
pub struct CallTable(BTreeMap<Text, MethodTotals>);

impl CallTable {
    /// `is_admitted` has an entry for each root of the tree.
    pub fn add(&mut self, tree: &CallTree<u64>, is_admitted: &[bool], names: &Names) {
        let nodes = &tree.nodes;
        let sums = &tree.sums[usize::from(CALLS)];
        let mut distinct = Interner::default();
        let name_of = Vec::from_iter(
            tree.keys
                .iter()
                .map(|&key| distinct.intern(location(key, names).frames.remove(0).function) as usize),
        );
        let mut totals =
            Vec::from_iter((0..nodes.len()).map(|node| sums.get(node).map_or(0, |sum| sum.weight)));
        // A parent lies before its children. Node 0 is a root, and so stands for none.
        let mut first_child = vec![0; nodes.len()];
        let mut next_sibling = vec![0; nodes.len()];
        for (index, node) in nodes.iter().enumerate().rev().filter(|(_, node)| node.depth > 0) {
            let parent = node.parent as usize;
            totals[parent] = totals[parent].saturating_add(totals[index]);
            next_sibling[index] = std::mem::replace(&mut first_child[parent], index);
        }

        let mut methods = vec![MethodTotals::default(); distinct.values.len()];
        let mut times_open = vec![0u32; distinct.values.len()];
        let roots =
            (0..nodes.len()).filter(|&node| nodes[node].depth == 0 && is_admitted[nodes[node].root as usize]);
        // Each entry is a node, and whether it is being left.
        let mut pending = Vec::from_iter(roots.map(|root| (first_child[root], false)));
        while let Some((node, is_left)) = pending.pop() {
            let Some(&name) = name_of.get(nodes[node].frame as usize).filter(|_| node != 0) else { continue };
            if is_left {
                times_open[name] -= 1;
                continue;
            }
            let sum = sums.get(node).copied().unwrap_or_default();
            // A method that recurses counts only where it is outermost.
            let total = if times_open[name] == 0 { totals[node] } else { 0 };
            methods[name].add(MethodTotals { calls: sum.inside, own: sum.weight, total });
            times_open[name] += 1;
            pending.extend([(next_sibling[node], false), (node, true), (first_child[node], false)]);
        }
        for (name, method) in distinct
            .values
            .into_iter()
            .zip(methods)
            .filter(|(_, method)| method.calls > 0 || method.total > 0)
        {
            self.0.entry(name).or_default().add(method);
        }
    }

    pub fn table(&self) -> Cell {
        let row = |(name, method): (&Text, &MethodTotals)| {
            let [own, total] = [method.own, method.total].map(Cell::Nanoseconds);
            [
                ("total_ns", total),
                ("self_ns", own),
                ("calls", Cell::Count(method.calls)),
                ("name", Cell::text(name)),
            ]
        };
        Cell::rows(self.0.iter().map(row)).sorted_by("total_ns")
    }
}

impl MethodTotals {
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.own = self.own.saturating_add(other.own);
        self.total = self.total.saturating_add(other.total);
    }
}
