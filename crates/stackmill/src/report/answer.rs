//! A report's figures, and how they come from a tree.

use std::cmp::Reverse;

use regex::bytes::RegexSet;
use serde::Serialize;
use stackmill_aggregator::{Profile, Totals, callees, callers, functions, matching};
use stackmill_model::{FrameName, LabelKey, StackTree};

use super::query::{Query, Sort};
use super::trace_tables::TraceTables;
use crate::amount::Amount;

/// Without a limit on its rows, the tree shows the nodes that have one part in this many.
const TREE_DETAIL: u64 = 100;

/// The answer to a [`Query`]. It displays as tables of 80 columns, or of the width in `{report:120}`.
///
/// The reports of Mono and Sysprof are in that text, and each under its name when it is serialised.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The event that is weighed.
    pub event: String,
    /// `nanoseconds`, `bytes`, `samples` or `events`.
    pub unit: String,
    /// The weight of all stacks.
    pub total: Amount,
    /// The functions; or if only callers or only callees were asked for, those.
    pub functions: Vec<Entry>,
    /// The call tree, depth first and heaviest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<Vec<Entry>>,
    /// For each caller, the stacks that end in its call of a match, and those that hold one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callers: Option<Vec<Entry>>,
    /// For each callee, the stacks that end in a match's call of it, and those that hold one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callees: Option<Vec<Entry>>,
    /// The functions that either pattern matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matches: Option<Vec<Entry>>,
    /// A row for each value of the label that was asked for; those with the most that matched come first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<Group>>,
    #[serde(flatten)]
    pub(super) trace_tables: TraceTables,
    #[serde(skip)]
    pub(super) layout: Layout,
}

/// The samples that have one value of a label.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// The value, or `[no KEY]` for the samples that lack the label.
    pub value: String,
    /// The weight of all its stacks.
    pub total: Amount,
    /// The weight of those that pass `focus` and `ignore`.
    pub matched: Amount,
}

/// What the tables show besides the figures.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Layout {
    pub(super) sort: Option<Sort>,
    pub(super) group_key: String,
    pub(super) omitted: Omitted,
    /// The call tree with a row above the stacks that are cut.
    pub(super) tree: Vec<Entry>,
    /// Under `--wall`, the time in each state.
    pub(super) states: Vec<Group>,
}

/// How many rows each list leaves out, so that a table that was cut can say so.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Omitted {
    pub(super) groups: usize,
    pub(super) functions: usize,
    pub(super) tree: usize,
    pub(super) callers: usize,
    pub(super) callees: usize,
    pub(super) matches: usize,
}

/// A function, or a node of the call tree.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// The function's name.
    pub name: String,
    /// The weight of the stacks that end in it.
    #[serde(rename = "self")]
    pub own: Amount,
    /// The weight of the stacks that hold it, each counted once.
    pub total: Amount,
    /// In the tree, the number of nodes above it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<usize>,
    #[serde(skip)]
    pub(super) frame: FrameName,
}

/// The functions with the most weight of their own.
pub(crate) fn hottest(stacks: &StackTree, top: usize) -> Report {
    Report { functions: ranked(stacks, functions(stacks), Sort::Own, Some(top)), ..Report::of(stacks) }
}

impl Report {
    pub(crate) fn show_states(&mut self, profile: &Profile) {
        self.layout.states = groups_of(profile, profile, &LabelKey::state());
    }

    /// With no rows yet.
    pub(super) fn of(stacks: &StackTree) -> Self {
        Self {
            event: stacks.value_type.event.clone(),
            unit: stacks.value_type.unit.name().to_owned(),
            total: Amount::of(stacks.value_type.decimal(stacks.tree.total())),
            functions: Vec::new(),
            tree: None,
            callers: None,
            callees: None,
            matches: None,
            groups: None,
            trace_tables: TraceTables::default(),
            layout: Layout::default(),
        }
    }

    pub(super) fn list_functions(
        &mut self,
        stacks: &StackTree,
        of_callers: Option<RegexSet>,
        of_callees: Option<RegexSet>,
        query: &Query,
    ) {
        let list = |totals: Vec<Totals>, default_sort, omitted: &mut usize| {
            let present = totals.iter().filter(|totals| !totals.total.is_empty()).count();
            let entries = ranked(stacks, totals, query.sort.unwrap_or(default_sort), query.top);
            *omitted = present - entries.len();
            entries
        };
        let matching = |patterns: RegexSet| matching(stacks, &patterns);
        let (of_callers, of_callees) = (of_callers.map(matching), of_callees.map(matching));
        let (all, omitted) = (functions(stacks), &mut self.layout.omitted);
        if of_callers.is_some() || of_callees.is_some() {
            let mut matched = all.clone();
            for (name, totals) in matched.iter_mut().enumerate() {
                if !of_callers.iter().chain(&of_callees).any(|matches| matches[name]) {
                    *totals = Totals::default();
                }
            }
            self.matches = Some(list(matched, Sort::Total, &mut omitted.matches));
        }
        self.callers =
            of_callers.map(|matches| list(callers(stacks, &matches), Sort::Total, &mut omitted.callers));
        self.callees =
            of_callees.map(|matches| list(callees(stacks, &matches), Sort::Total, &mut omitted.callees));
        self.functions = match (&self.callers, &self.callees) {
            (Some(only), None) | (None, Some(only)) => only.clone(),
            _ => list(all, Sort::Own, &mut omitted.functions),
        };
    }
}

pub(crate) fn row_limit(top: Option<usize>) -> usize {
    top.filter(|&top| top > 0).unwrap_or(usize::MAX)
}

/// `before` and `after` are one profile, before and after the transforms.
pub(super) fn groups_of(before: &Profile, after: &Profile, key: &LabelKey) -> Vec<Group> {
    let (total_type, matched_type, matched) =
        (before.value_type(), after.value_type(), after.weights_by(key));
    let mut groups = Vec::new();
    for (value, total) in before.weights_by(key) {
        groups.push(Group {
            total: Amount::of(total_type.decimal(total)),
            matched: Amount::of(matched_type.decimal(matched.get(&value).copied().unwrap_or(0))),
            value: String::from_utf8_lossy(&value.unwrap_or_else(|| key.placeholder())).into_owned(),
        });
    }
    groups.sort_by_key(|group| Reverse((group.matched, group.total)));
    groups
}

fn entry(stacks: &StackTree, name: usize, (own, total): (u64, u64), depth: Option<usize>) -> Entry {
    let [own, total] = [own, total].map(|weight| Amount::of(stacks.value_type.decimal(weight)));
    let frame = stacks.names[name].clone();
    Entry { name: String::from_utf8_lossy(&frame.text).into_owned(), own, total, depth, frame }
}

fn ranked(stacks: &StackTree, totals: Vec<Totals>, sort: Sort, top: Option<usize>) -> Vec<Entry> {
    let present = totals.into_iter().enumerate().filter(|(_, totals)| !totals.total.is_empty());
    let mut rows: Vec<_> =
        present.map(|(name, totals)| (name, (totals.own.weight, totals.total.weight))).collect();
    rows.sort_by_key(|&(_, (own, total))| {
        Reverse(if sort == Sort::Own { (own, total) } else { (total, own) })
    });
    rows.truncate(row_limit(top));
    rows.into_iter().map(|(name, weights)| entry(stacks, name, weights, None)).collect()
}

pub(super) fn call_tree(stacks: &StackTree, top: Option<usize>) -> Vec<Entry> {
    let tree = &stacks.tree;
    // A parent ranks before its children, so the first nodes of this order form a tree.
    let rank = |node: usize| (Reverse(tree.nodes[node].total), node);
    let last_shown = match top {
        None => (Reverse(tree.total().div_ceil(TREE_DETAIL)), usize::MAX),
        Some(top) if top == 0 || top >= tree.nodes.len() - 1 => (Reverse(0), usize::MAX),
        Some(top) => *Vec::from_iter((1..tree.nodes.len()).map(rank)).select_nth_unstable(top - 1).1,
    };
    let (mut entries, mut pending) = (Vec::new(), vec![(0, None)]);
    while let Some((node, depth)) = pending.pop() {
        let found = &tree.nodes[node];
        if depth.is_some() {
            entries.push(entry(stacks, found.key_id as usize, (found.own.weight, found.total), depth));
        }
        let first = pending.len();
        pending.extend(
            tree.children(node)
                .filter(|&child| rank(child) <= last_shown)
                .map(|child| (child, Some(depth.map_or(0, |depth| depth + 1)))),
        );
        pending[first..].sort_by_key(|&(child, _)| Reverse(rank(child)));
    }
    entries
}
