//! How two profiles differ, function by function.

use serde::Serialize;
use stackmill_aggregator::{CountsChange, FunctionDelta, changes};
use stackmill_model::text::percent;
use stackmill_model::{Counts, StackTree};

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

/// How two profiles differ. It displays as tables for an 80-column terminal.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// What the functions' figures are: percentages, or weights.
    pub basis: Basis,
    /// The first profile.
    pub before: Whole,
    /// The second profile.
    pub after: Whole,
    /// Every function of either: significant changes first, and the larger first.
    pub functions: Vec<FunctionChange>,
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
}

/// One function in both profiles. Its figures are percentages or weights, as the [`Basis`] says.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FunctionChange {
    /// Its name, without what differs from build to build.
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
    /// The same for the total alone.
    pub total_significant: bool,
    /// The same for self alone.
    pub self_significant: bool,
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
        let [total, own] = self
            .figures()
            .map(|(before, after, is_significant)| (is_significant, (after - before).abs(), after - before));
        if (own.0, own.1) > (total.0, total.1) { own.2 } else { total.2 }
    }
}

impl Diff {
    /// The functions whose total or self rose significantly by more than this many percentage
    /// points. With weights, a point is a hundredth of the first profile's total.
    pub fn regressions(&self, points: f64) -> impl Iterator<Item = &FunctionChange> {
        let point = if self.basis == Basis::Absolute { self.before.total.as_f64() / 100.0 } else { 1.0 };
        // The margin keeps rounding from turning a rise of exactly that much into more.
        let is_regression = move |(before, after, is_significant): (f64, f64, bool)| {
            is_significant && (after - before) / point > points + 1e-9
        };
        self.functions.iter().filter(move |function| function.figures().into_iter().any(is_regression))
    }
}

impl Diff {
    pub(super) fn of(profiles: [&StackTree; 2], basis: Basis) -> Self {
        let (changes, wholes) = changes(profiles, basis == Basis::Absolute);
        let figures = |shift: CountsChange| {
            [0, 1].map(|side| match (basis, shift.counts[side].weight) {
                (Basis::Shares, weight) => percent(weight, wholes[side].weight),
                (Basis::Absolute, weight) => profiles[side].value_type.decimal(weight).to_f64(),
            })
        };
        let function = |FunctionDelta { name, own, total }| {
            let ([before, after], [self_before, self_after]) = (figures(total), figures(own));
            let (total_significant, self_significant) = (total.is_significant, own.is_significant);
            let (name, significant) =
                (String::from_utf8_lossy(&name).into_owned(), total_significant || self_significant);
            FunctionChange {
                name,
                before,
                after,
                self_before,
                self_after,
                significant,
                total_significant,
                self_significant,
            }
        };
        let mut functions: Vec<_> = changes.into_iter().map(function).collect();
        // Callers inherit a change, so among equals the function that caused it comes first.
        let rank = |function: &FunctionChange| {
            [function.main_change(), function.self_after - function.self_before]
                .map(|change| change.abs().to_bits())
        };
        functions.sort_by_key(|function| std::cmp::Reverse((function.significant, rank(function))));
        let [before, after] = [0, 1].map(|side| {
            let (value_type, Counts { weight, samples }) = (&profiles[side].value_type, wholes[side]);
            Whole {
                event: value_type.event.clone(),
                unit: value_type.unit.name().to_owned(),
                total: Amount::of(value_type.decimal(weight)),
                samples,
            }
        });
        Self { basis, before, after, functions }
    }
}
