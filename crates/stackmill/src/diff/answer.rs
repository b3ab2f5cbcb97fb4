//! How two profiles differ, function by function.

use serde::Serialize;
use stackmill_aggregator::{Breakdown, CountSource, CountsChange, FunctionDelta, changes, compare_functions};
use stackmill_model::text::percent;
use stackmill_model::{FrameName, StackTree};

use super::verdict::{Cause, TotalChange, Verdict};
use crate::amount::Amount;

/// What is compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Basis {
    /// Each function's percentage of its profile's total.
    #[default]
    Shares,
    /// The weights themselves.
    Absolute,
}

/// How two profiles differ. It displays as tables of 80 columns, or of the width in `{diff:120}`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// What the runs say. With one run a side, it is unsure.
    pub verdict: Verdict,
    /// The change that the verdict rests on.
    pub total: TotalChange,
    /// With runs, the program's own functions that explain that change.
    pub causes: Vec<Cause>,
    /// What the functions' figures are: percentages, or weights.
    pub basis: Basis,
    /// The first profile.
    pub before: Whole,
    /// The second profile.
    pub after: Whole,
    /// Every function of either: significant changes first, and the larger first.
    pub functions: Vec<FunctionChange>,
    #[serde(skip)]
    pub(super) layout: Layout,
}

/// What the tables show besides the figures.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Layout {
    /// Whether a verdict was asked for.
    pub has_runs: bool,
    pub function: Option<String>,
    pub top: Option<usize>,
    /// Why the sides cannot be compared as they are.
    pub caveat: Option<String>,
}

/// One of the two profiles.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Whole {
    /// The event that is weighed.
    pub event: String,
    /// `nanoseconds`, `bytes`, `samples` or `events`.
    pub unit: String,
    /// The weight of all stacks.
    pub total: Amount,
    /// The number of samples, on which significance rests.
    pub samples: u64,
    /// The number of runs that these are the sums of.
    pub runs: usize,
}

/// One function in both profiles. Its figures are percentages or weights, as the [`Basis`] says.
/// With several runs they are means, and significance rests on the variation between runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FunctionChange {
    /// The function's name, without what differs from build to build.
    pub name: String,
    /// The stacks that held it.
    pub before: f64,
    /// The stacks that hold it.
    pub after: f64,
    /// The stacks that ended in it.
    pub self_before: f64,
    /// The stacks that end in it.
    pub self_after: f64,
    /// Whether sampling noise fails to explain the change of either figure.
    pub significant: bool,
    /// Whether the change of the total alone is significant.
    pub total_significant: bool,
    /// Whether the change of self alone is significant.
    pub self_significant: bool,
    #[serde(skip)]
    pub(super) frame: FrameName,
}

impl FunctionChange {
    /// Before, after and significance: of the total, and of self.
    pub(super) fn figures(&self) -> [(f64, f64, bool); 2] {
        [
            (self.before, self.after, self.total_significant),
            (self.self_before, self.self_after, self.self_significant),
        ]
    }

    /// The change that matters most: a significant one, and then the larger.
    pub(super) fn main_change(&self) -> f64 {
        let [(total_rank, total), (own_rank, own)] = self.figures().map(|(before, after, is_significant)| {
            ((is_significant, (after - before).abs()), after - before)
        });
        if own_rank > total_rank { own } else { total }
    }
}

impl Diff {
    /// The functions whose total or self rose significantly by more than this many percentage
    /// points. With weights, a point is a hundredth of the first profile's total.
    pub fn regressions(&self, points: f64) -> impl Iterator<Item = &FunctionChange> {
        let point = if self.basis == Basis::Absolute { self.before.mean() / 100.0 } else { 1.0 };
        // The margin keeps rounding from turning a rise of exactly that much into more.
        let is_regression = move |(before, after, is_significant): (f64, f64, bool)| {
            is_significant && (after - before) / point > points + 1e-9
        };
        self.functions.iter().filter(move |function| function.figures().into_iter().any(is_regression))
    }
}

impl Whole {
    pub(super) fn of(profile: &StackTree, runs: usize) -> Self {
        let value_type = &profile.value_type;
        Self {
            event: value_type.event.clone(),
            unit: value_type.unit.name().to_owned(),
            total: Amount::of(value_type.decimal(profile.tree.total())),
            samples: CountSource::of(profile).total_of(profile).samples,
            runs,
        }
    }

    pub(super) fn mean(&self) -> f64 {
        self.total.as_f64() / self.runs as f64
    }
}

impl FunctionChange {
    /// Each figure comes with whether its change is significant.
    fn new(frame: FrameName, own: ([f64; 2], bool), total: ([f64; 2], bool)) -> Self {
        let (([self_before, self_after], self_significant), ([before, after], total_significant)) =
            (own, total);
        Self {
            name: String::from_utf8_lossy(&frame.text).into_owned(),
            before,
            after,
            self_before,
            self_after,
            significant: total_significant || self_significant,
            total_significant,
            self_significant,
            frame,
        }
    }

    /// Tests two profiles against sampling noise.
    pub(super) fn of_profiles(profiles: [&StackTree; 2], basis: Basis, runs: [usize; 2]) -> Vec<Self> {
        let (changes, wholes) = changes(profiles, basis == Basis::Absolute);
        let figures = |change: CountsChange| {
            let figure = |side: usize| match (basis, change.counts[side].weight) {
                (Basis::Shares, weight) => percent(weight, wholes[side].weight),
                (Basis::Absolute, weight) => {
                    profiles[side].value_type.decimal(weight).to_f64() / runs[side] as f64
                }
            };
            // Sums of unequal numbers of runs differ whatever each run weighs.
            ([figure(0), figure(1)], change.is_significant && (basis == Basis::Shares || runs[0] == runs[1]))
        };
        sorted(
            changes
                .into_iter()
                .map(|FunctionDelta { name, own, total }| Self::new(name, figures(own), figures(total))),
        )
    }

    /// Tests the first `before` runs against the others.
    pub(super) fn of_runs(runs: &Breakdown, before: usize, basis: Basis) -> Vec<Self> {
        let scaled =
            |means: [f64; 2]| means.map(|mean| if basis == Basis::Shares { 100.0 * mean } else { mean });
        sorted(compare_functions(runs, before, basis == Basis::Shares).into_iter().map(|function| {
            let own = (scaled(function.own), function.is_own_significant);
            Self::new(
                runs.stacks.names[function.name].clone(),
                own,
                (scaled(function.total), function.is_total_significant),
            )
        }))
    }
}

fn sorted(functions: impl Iterator<Item = FunctionChange>) -> Vec<FunctionChange> {
    let mut functions = Vec::from_iter(functions);
    // Callers inherit a change, so among equals the function that caused it comes first.
    let rank = |function: &FunctionChange| {
        [function.main_change(), function.self_after - function.self_before]
            .map(|change| change.abs().to_bits())
    };
    functions.sort_by_key(|function| std::cmp::Reverse((function.significant, rank(function))));
    functions
}
