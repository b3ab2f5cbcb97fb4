//! `report`: functions by self and total, the call tree, and callers and callees.

pub(crate) mod answer;
mod cells;
pub(crate) mod query;
mod suggestion;
pub(crate) mod tables;
mod trace_tables;

use std::sync::Arc;

use stackmill_aggregator::{Profile, Transforms};
use stackmill_model::{Diagnostic, EventKind, LabelKey, LabelSet};

use self::answer::{Report, call_tree, groups_of, row_limit};
use self::query::{Query, Sort};
use self::trace_tables::TraceTables;
use crate::branches::Branches;
use crate::config::syntax;
use crate::error::Error;
use crate::output::Outputs;
use crate::plan::{Plan, optional_pattern};
use crate::query_input::QueryInput;
use crate::store::is_store;
use crate::summary::Summary;

pub(crate) fn run(plan: &Arc<Plan>, query: &Query) -> Result<(Report, Summary), Error> {
    let of_callers = optional_pattern("--callers", &query.callers)?;
    let of_callees = optional_pattern("--callees", &query.callees)?;
    let group_key =
        query.group.as_deref().map(syntax::key).transpose().map_err(Error::in_option("--group"))?;
    let outputs = Outputs::for_stats(&plan.config)?;
    let mut branches = Branches::for_groups(plan, if query.tree { &plan.naming.roots } else { &[] })?;
    if let Some(key) = &group_key {
        branches.ask_for_key(key);
        branches.require_tree(0, std::slice::from_ref(key));
        // A group's total is its weight before the transforms.
        branches.requirements.branches[0].transforms.clear();
    }
    if query.tree {
        branches.require_tree(0, &[LabelKey::Stack]);
    }
    let input = QueryInput::new(plan, &plan.config.traces)?;
    // A stored profile may hold elapsed time too. In a store, one more label would cost its sums.
    if plan.config.shape.wall || input.is_one_trace() && !is_store(&plan.config.traces[0]) {
        branches.require_tree(0, &[LabelKey::state()]);
    }
    branches.requirements.addresses |= plan.config.shape.wall;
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
    let has_waits = profile.header.events.iter().all(|event| event.kind == Some(EventKind::Wall))
        && profile
            .weights_by(&LabelKey::state())
            .keys()
            .flatten()
            .any(|state| matches!(&**state, b"blocked" | b"preempted"));
    let leads_with_waiters = has_waits && of_callers.is_none() && of_callees.is_none();
    let listed = if leads_with_waiters { waits_to_callers(profile) } else { profile.clone() };
    // The roots of `--by` are no functions.
    let stacks = listed.named_tree(&plan.naming.without_roots());
    let mut report = Report::of(&stacks);
    if has_waits {
        report.show_states(profile);
    }
    merged.log.diagnostics.extend(suggestion::for_stacks(&stacks, &plan.config));
    report.layout.sort = query.sort;
    report.trace_tables = TraceTables::choose(
        merged.only_trace.unwrap_or_default().tables,
        &query.reports,
        query.top,
        query.sort == Some(Sort::Own),
    )?;
    report.list_functions(&stacks, of_callers, of_callees, query);
    if query.tree {
        report.tree = Some(call_tree(&profile.named_tree(&plan.naming), query.top));
        let marked = profile.named_tree(&branches.plans[0].naming_with_cuts());
        report.layout.tree = call_tree(&marked, query.top);
        report.layout.omitted.tree = (marked.tree.nodes.len() - 1).saturating_sub(report.layout.tree.len());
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

/// Every wait ends in the scheduler, so it counts to the innermost function that is the program's own.
pub(crate) fn waits_to_callers(profile: &Profile) -> Profile {
    let is_running =
        |labels: &LabelSet| labels.get(&LabelKey::state()).is_some_and(|state| *state.text() == *b"running");
    let mut all = profile.filtered(|labels| !is_running(labels));
    all.transform(&[Transforms { leaves_to_callers: true, ..Transforms::default() }]);
    all.append(profile.filtered(is_running));
    all
}
