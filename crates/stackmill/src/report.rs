//! `report`: functions by self and total, the call tree, and callers and callees.

mod extras;
mod figures;
mod tables;

use std::cmp::Reverse;
use std::sync::Arc;

use regex::bytes::RegexSet;
use serde::{Deserialize, Serialize};
use stackmill_aggregator::{Naming, Totals, callees, callers, functions};
use stackmill_model::{Notice, StackTree};

use self::extras::Extras;
use crate::gather::gather;
use crate::outputs::Outputs;
use crate::plan::{Plan, check_events, patterns};
use crate::table::unit_name;
use crate::{Amount, Error, Summary};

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
    #[serde(flatten)]
    extras: Extras,
    #[serde(skip)]
    omitted: Omitted,
}

/// How many rows each list leaves out, so that a table that was cut can say so.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Omitted {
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
    let mut outputs = Outputs::open(&plan.config, &[])?;
    let mut needs = plan.needs();
    needs.tree = Some(if query.tree { plan.naming.roots.clone() } else { Vec::new() });
    let asks_for_stacks =
        query.tree || of_callers.is_some() || of_callees.is_some() || !plan.config.filters.event.is_empty();
    needs.tables = plan.config.traces.len() == 1 && (!query.reports.is_empty() || !asks_for_stacks);
    check_events(plan, Some(&[]))?;
    plan.check_inputs()?;
    let mut gathered =
        gather(plan, &plan.config.traces, plan.criteria.events.clone(), &needs, &mut |_| Ok(()))?;
    let aggregate = gathered.take_aggregate()?;
    // The roots of `--by` are no functions.
    let stacks = aggregate.named_tree(&Naming { roots: Vec::new(), ..plan.naming.clone() });

    let mut omitted = Omitted::default();
    let list = |totals: Vec<Totals>, default, omitted: &mut usize| {
        let present = totals.iter().filter(|totals| !totals.total.is_empty()).count();
        let entries = ranked(&stacks, totals, query.sort.unwrap_or(default), query.top);
        *omitted = present - entries.len();
        entries
    };
    let matching =
        |patterns: RegexSet| Vec::from_iter(stacks.names.iter().map(|name| patterns.is_match(&name.text)));
    let (of_callers, of_callees, all) =
        (of_callers.map(matching), of_callees.map(matching), functions(&stacks));
    let is_match = |name: usize| of_callers.iter().chain(&of_callees).any(|matches| matches[name]);
    let matched =
        all.iter().enumerate().map(|(name, &totals)| if is_match(name) { totals } else { Totals::default() });
    let mut report = Report {
        event: stacks.value_type.event.clone(),
        unit: unit_name(&stacks.value_type).to_owned(),
        total: Amount::of(stacks.value_type.decimal(stacks.tree.total())),
        matches: (of_callers.is_some() || of_callees.is_some())
            .then(|| list(matched.collect(), Sort::Total, &mut omitted.matches)),
        callers: of_callers
            .as_ref()
            .map(|matches| list(callers(&stacks, matches), Sort::Total, &mut omitted.callers)),
        callees: of_callees
            .as_ref()
            .map(|matches| list(callees(&stacks, matches), Sort::Total, &mut omitted.callees)),
        tree: query.tree.then(|| {
            let rooted = aggregate.named_tree(&plan.naming);
            let entries = call_tree(&rooted, query.top);
            omitted.tree = (rooted.tree.nodes.len() - 1).saturating_sub(entries.len());
            entries
        }),
        functions: Vec::new(),
        extras: Extras::choose(std::mem::take(&mut gathered.tables), query)?,
        omitted,
    };
    report.functions = report
        .callers
        .clone()
        .xor(report.callees.clone())
        .unwrap_or_else(|| list(all, Sort::Own, &mut report.omitted.functions));
    outputs.notices.extend(
        report
            .matches
            .as_ref()
            .filter(|matches| matches.is_empty())
            .map(|_| Notice::warning("no function matches the pattern")),
    );
    Ok((report, outputs.finish(&plan.config, gathered.summary)?))
}

/// The functions with the most weight of their own.
pub(crate) fn hottest(stacks: &StackTree, top: usize) -> Report {
    Report {
        omitted: Default::default(),
        extras: Extras::default(),
        event: stacks.value_type.event.clone(),
        unit: unit_name(&stacks.value_type).to_owned(),
        total: Amount::of(stacks.value_type.decimal(stacks.tree.total())),
        functions: ranked(stacks, functions(stacks), Sort::Own, Some(top)),
        tree: None,
        callers: None,
        callees: None,
        matches: None,
    }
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
    rows.truncate(top.filter(|&top| top > 0).unwrap_or(usize::MAX));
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
            depth.map(|_| entry(stacks, found.label as usize, (found.own.weight, found.total), depth)),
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
