//! `report`: functions by self and total, the call tree, and callers and callees.

mod cells;
mod tables;
mod trace_tables;

use std::cmp::Reverse;
use std::sync::Arc;

use regex::bytes::RegexSet;
use serde::{Deserialize, Serialize};
use stackmill_aggregator::{Profile, Totals, callees, callers, functions};
use stackmill_model::{Diagnostic, LabelKey, StackTree};

use self::trace_tables::TraceTables;
use crate::amount::Amount;
use crate::branches::Branches;
use crate::config::syntax;
use crate::error::Error;
use crate::output::Outputs;
use crate::plan::{Plan, patterns};
use crate::query_input::QueryInput;
use crate::summary::Summary;

/// Without a limit on its rows, the tree shows the nodes that have one part in this many.
const TREE_DETAIL: u64 = 100;

/// What to report.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Query {
    /// How many rows each list has; 0 is all. The default is all functions, and a tree down to 1%.
    pub top: Option<usize>,
    /// The order of the functions. The default is by self, and for callers and callees by total.
    pub sort: Option<Sort>,
    /// Give the call tree.
    pub tree: bool,
    /// Give the direct callers of the functions that match this regular expression.
    pub callers: Option<String>,
    /// Give their direct callees.
    pub callees: Option<String>,
    /// For a Mono log or a Sysprof capture, its own reports by name, such as `gc` or `marks`. The default is all.
    pub reports: Vec<String>,
    /// Give the weight under each value of the label with this key.
    pub group: Option<String>,
}

/// An order of functions, heaviest first. Serde spells it as `--sort` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Sort {
    /// By the stacks that end in the function.
    #[serde(rename = "self")]
    Own,
    /// By the stacks that hold it.
    Total,
}

/// The answer to a [`Query`]. It displays as tables for an 80-column terminal.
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
    trace_tables: TraceTables,
    #[serde(skip)]
    layout: Layout,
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
struct Layout {
    sort: Option<Sort>,
    group_key: String,
    omitted: Omitted,
}

/// How many rows each list leaves out, so that a table that was cut can say so.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Omitted {
    groups: usize,
    functions: usize,
    tree: usize,
    callers: usize,
    callees: usize,
    matches: usize,
}

/// A function, or a node of the call tree.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its name.
    pub name: String,
    /// The weight of the stacks that end in it.
    #[serde(rename = "self")]
    pub own: Amount,
    /// The weight of the stacks that hold it, each counted once.
    pub total: Amount,
    /// In the tree, the number of nodes above it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<usize>,
}

pub(crate) fn run(plan: &Arc<Plan>, query: &Query) -> Result<(Report, Summary), Error> {
    let compile = |option, pattern: &Option<String>| {
        pattern.as_ref().map(|_| patterns(option, pattern.as_slice())).transpose()
    };
    let (of_callers, of_callees) =
        (compile("--callers", &query.callers)?, compile("--callees", &query.callees)?);
    let group_key =
        query.group.as_deref().map(syntax::key).transpose().map_err(Error::in_option("--group"))?;
    let outputs = Outputs::for_stats(&plan.config)?;
    let mut branches = Branches::for_query(plan)?;
    branches.check_one_event(0)?;
    // The totals of functions are one sum, whatever the tree's roots.
    branches.plans[0].has_one_sum = true;
    branches.require_tree(0, if query.tree { &plan.naming.roots } else { &[] });
    if let Some(key) = &group_key {
        branches.ask_for_key(key);
        branches.require_tree(0, std::slice::from_ref(key));
        // A group's total is its weight before the transforms.
        branches.requirements.branches[0].transforms.clear();
    }
    let input = QueryInput::new(plan, &plan.config.traces)?;
    let asks_for_stacks = query.tree
        || of_callers.is_some()
        || of_callees.is_some()
        || group_key.is_some()
        || !plan.config.filters.event.is_empty();
    branches.requirements.tables = input.is_one_trace() && (!query.reports.is_empty() || !asks_for_stacks);

    let mut merged = input.read(plan, &branches, &mut |_| Ok(()))?;
    let profile = &mut merged.profiles[0];
    let mut groups = None;
    if let Some(key) = &group_key {
        let before = profile.clone();
        merged.log.stats.samples.drop_kept(profile.transform(std::slice::from_ref(&plan.transforms)));
        groups = Some(groups_of(&before, profile, key));
    }
    // The roots of `--by` are no functions.
    let stacks = profile.named_tree(&plan.naming.without_roots());
    let mut report = Report::of(&stacks);
    report.layout.sort = query.sort;
    report.trace_tables = TraceTables::choose(
        merged.only_trace.unwrap_or_default().tables,
        &query.reports,
        query.top,
        query.sort == Some(Sort::Own),
    )?;
    report.list_functions(&stacks, of_callers, of_callees, query);
    if query.tree {
        let rooted = profile.named_tree(&plan.naming);
        let entries = report.tree.insert(call_tree(&rooted, query.top));
        report.layout.omitted.tree = (rooted.tree.nodes.len() - 1).saturating_sub(entries.len());
    }
    if let Some((mut groups, key)) = groups.zip(group_key) {
        report.layout.group_key = key.to_string();
        report.layout.omitted.groups = groups.len().saturating_sub(row_limit(query.top));
        groups.truncate(row_limit(query.top));
        report.groups = Some(groups);
    }
    if report.matches.as_ref().is_some_and(Vec::is_empty) {
        merged.log.diagnostics.push(Diagnostic::NoMatch);
    }
    Ok((report, outputs.finish(&plan.config, merged.log)?))
}

/// The functions with the most weight of their own.
pub(crate) fn hottest(stacks: &StackTree, top: usize) -> Report {
    Report { functions: ranked(stacks, functions(stacks), Sort::Own, Some(top)), ..Report::of(stacks) }
}

impl Report {
    /// With no rows yet.
    fn of(stacks: &StackTree) -> Self {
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

    fn list_functions(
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
        let matching = |patterns: RegexSet| {
            Vec::from_iter(stacks.names.iter().map(|name| patterns.is_match(&name.text)))
        };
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

fn row_limit(top: Option<usize>) -> usize {
    top.filter(|&top| top > 0).unwrap_or(usize::MAX)
}

/// `before` and `after` are one profile, before and after the transforms.
fn groups_of(before: &Profile, after: &Profile, key: &LabelKey) -> Vec<Group> {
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
    Entry { name: String::from_utf8_lossy(&stacks.names[name].text).into_owned(), own, total, depth }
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

fn call_tree(stacks: &StackTree, top: Option<usize>) -> Vec<Entry> {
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
        entries.extend(
            depth.map(|_| entry(stacks, found.key_id as usize, (found.own.weight, found.total), depth)),
        );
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
