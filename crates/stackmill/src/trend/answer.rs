//! A trend's figures.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use stackmill_aggregator::{Breakdown, Group, functions, shifts};
use stackmill_model::FrameName;

use crate::amount::Amount;
use crate::date::rfc_3339;

const DAY: i64 = 86_400_000_000_000;
/// So many functions are drawn at least, if fewer have changed.
const MIN_ROWS: usize = 8;

/// How the shares of functions went over time. It displays as a table with sparklines.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trend {
    /// The event that is weighed.
    pub event: String,
    /// `nanoseconds`, `bytes`, `samples` or `events`.
    pub unit: String,
    /// The length of a step, in nanoseconds.
    pub step_ns: u64,
    /// The steps that have samples, in the order of time.
    pub steps: Vec<Step>,
    /// The changes that neither sampling noise nor ordinary variation explains, the largest first. A function can have
    /// several.
    pub changes: Vec<Change>,
    /// A row for each change first, in the same order.
    #[serde(skip)]
    pub(crate) rows: Vec<Row>,
    #[serde(skip)]
    pub(super) has_pattern: bool,
}

/// One stretch of time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// The step's start, by RFC 3339 in UTC.
    pub start: String,
    /// The step's start in nanoseconds since 1970.
    pub start_unix_ns: i64,
    /// The weight of all its stacks.
    pub total: Amount,
    /// The weight of those that hold a function that was asked for; or of all, if none was.
    pub matched: Amount,
}

/// A change in the share of the stacks that hold one function.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The function's name, without what differs from run to run.
    pub name: String,
    /// The start of the first step that is different.
    pub start: String,
    /// If the share went back, the start of the first step that is as before.
    pub end: Option<String>,
    /// The share before, in percent.
    pub before: f64,
    /// The share after; or if the change is gradual, in the last steps.
    pub after: f64,
    /// Whether it came about over many steps.
    pub gradual: bool,
}

/// One function's line.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Row {
    pub frame: FrameName,
    /// In percent, for each step.
    pub shares: Vec<f64>,
    /// The function's share of all steps together.
    pub share: f64,
    /// The index of the step at which it changed.
    pub change: Option<usize>,
}

fn start_of(group: &Group) -> i64 {
    group.value.as_deref().and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()).unwrap_or(0)
}

impl Trend {
    /// The breakdown's groups are steps of this length. `marks` has the functions that were asked for.
    pub(crate) fn of(breakdown: &mut Breakdown, step: Duration, marks: Option<&[bool]>) -> Self {
        breakdown.groups.retain(|group| group.weight > 0);
        breakdown.groups.sort_by_cached_key(start_of);
        let (stacks, groups) = (&breakdown.stacks, &breakdown.groups);
        let step_ns = i64::try_from(step.as_nanos()).unwrap_or(i64::MAX);
        let starts = Vec::from_iter(groups.iter().map(start_of));
        let all = Vec::from_iter(stacks.names.iter().map(|name| name.origin.is_some()));
        let wanted = marks.unwrap_or(&all);

        // Steps that lie whole days apart have the same number.
        let mut distinct_times = Vec::from_iter(starts.iter().map(|start| start.rem_euclid(DAY)));
        distinct_times.sort_unstable();
        distinct_times.dedup();
        let number_of = |start: &i64| distinct_times.partition_point(|&time| time < start.rem_euclid(DAY));
        let shifts = shifts(breakdown, &Vec::from_iter(starts.iter().map(number_of)), wanted);

        let totals = functions(stacks);
        let mut others = Vec::from_iter((0..wanted.len()).filter(|&name| wanted[name]));
        others.retain(|&name| shifts.iter().all(|shift| shift.name != name));
        others.sort_by_key(|&name| {
            Reverse(if marks.is_some() { totals[name].total.weight } else { totals[name].own.weight })
        });
        let changed_names = BTreeSet::from_iter(shifts.iter().map(|shift| shift.name));
        others.truncate(MIN_ROWS.saturating_sub(changed_names.len()));
        let row = |(name, change): (usize, Option<usize>)| {
            let weights =
                breakdown.weights_under(&Vec::from_iter((0..wanted.len()).map(|other| other == name)));
            Row {
                frame: stacks.names[name].clone(),
                shares: weights
                    .iter()
                    .zip(groups)
                    .map(|(&weight, group)| 100.0 * weight as f64 / group.weight as f64)
                    .collect(),
                share: stackmill_model::text::percent(totals[name].total.weight, stacks.tree.total()),
                change,
            }
        };
        let changed = shifts.iter().map(|shift| (shift.name, Some(shift.changed.start)));
        let rows = changed.chain(others.into_iter().map(|name| (name, None))).map(row).collect();

        let amount = |weight| Amount::of(stacks.value_type.decimal(weight));
        let step = |((group, &start), matched): ((&Group, &i64), u64)| Step {
            start: rfc_3339(start),
            start_unix_ns: start,
            total: amount(group.weight),
            matched: amount(matched),
        };
        let change = |shift: &stackmill_aggregator::Shift| Change {
            name: String::from_utf8_lossy(&stacks.names[shift.name].text).into_owned(),
            start: rfc_3339(starts[shift.changed.start]),
            end: starts.get(shift.changed.end).copied().map(rfc_3339),
            before: 100.0 * shift.before,
            after: 100.0 * shift.after,
            gradual: shift.is_ramp,
        };
        Self {
            event: stacks.value_type.event.clone(),
            unit: stacks.value_type.unit.name().to_owned(),
            step_ns: step_ns as u64,
            steps: groups.iter().zip(&starts).zip(breakdown.weights_under(wanted)).map(step).collect(),
            changes: shifts.iter().map(change).collect(),
            rows,
            has_pattern: marks.is_some(),
        }
    }
}
