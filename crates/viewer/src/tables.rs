//! The rows of the page's tables. `page/offline-tables.js` gives the same.

use std::cmp::Reverse;

use foldhash::HashMap;
use stackmill_aggregator::{Totals, changes};
use stackmill_model::{StackTree, Text};

/// Each function with its self and total, and those of the other side. A comparison is ordered by change of share.
pub(crate) fn ranked(
    sides: &[StackTree],
    totals_of: &dyn Fn(&StackTree) -> Vec<Totals>,
    only: Option<&[bool]>,
    sort: &str,
) -> Vec<(usize, [u64; 4])> {
    let totals_by_side = Vec::from_iter(sides.iter().map(totals_of));
    let names = &sides[0].names;
    let weights = |name: usize| {
        let [now, before] =
            [0, 1].map(|side| totals_by_side.get(side).map_or(Totals::default(), |totals| totals[name]));
        (name, [now.own, now.total, before.own, before.total].map(|counts| counts.weight))
    };
    let listed =
        (0..names.len()).filter(|&name| names[name].origin.is_some() && only.is_none_or(|flags| flags[name]));
    let mut rows = Vec::from_iter(listed.map(weights).filter(|(_, weights)| *weights != [0; 4]));
    let share = |side: usize, weight: u64| {
        sides.get(side).map_or(0.0, |stacks| weight as f64 / stacks.tree.total().max(1) as f64)
    };
    let size = |weights: &[u64; 4], column: usize| {
        (share(0, weights[column]) - share(1, weights[column + 2])).abs().to_bits()
    };
    if sort != "name" {
        let column = usize::from(sort == "total");
        rows.sort_by_key(|(_, weights)| Reverse((size(weights, column), size(weights, 1 - column))));
    }
    rows
}

/// The functions whose self or total changed by more than sampling noise, by the test of `diff`.
pub(crate) fn significant_changes(before: &StackTree, now: &StackTree) -> HashMap<Text, [bool; 2]> {
    if before.tree.total() == 0 || now.tree.total() == 0 {
        return HashMap::default();
    }
    let (deltas, _) = changes([before, now], false);
    let marks = deltas
        .into_iter()
        .map(|delta| (delta.name.text, [delta.own, delta.total].map(|change| change.is_significant)));
    marks.filter(|(_, marks)| marks.contains(&true)).collect()
}
