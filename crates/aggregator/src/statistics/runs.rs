//! Compares two sets of runs against the variation between the runs of each, by Welch's test.

use super::student::{critical_value, two_sided_p};
use super::{mean, squares};
use crate::breakdown::{Breakdown, Cell};

/// An interval holds the true change 95 times in 100.
const CONFIDENCE_LEVEL: f64 = 0.05;
/// Of the functions that are called significant, about this part is not.
const FALSE_DISCOVERIES: f64 = 0.05;
const MAX_RUNS: usize = 1000;

/// The difference between the means of two sets of runs.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub means: [f64; 2],
    /// Each side's variance between runs, and its number of runs.
    variances: [f64; 2],
    runs: [usize; 2],
}

impl Interval {
    /// `least_variances` is what sampling alone would give, since a few runs can agree by chance.
    pub fn of(sides: [&[f64]; 2], least_variances: [f64; 2]) -> Self {
        let variance = |side: usize| squares(sides[side]) / (sides[side].len().max(2) - 1) as f64;
        Self {
            means: sides.map(mean),
            variances: [0, 1].map(|side| variance(side).max(least_variances[side])),
            runs: sides.map(<[f64]>::len),
        }
    }

    /// The second mean as a part of the first, less 1. It is infinite if the first is 0.
    pub fn change(&self) -> f64 {
        if self.means[0] == self.means[1] { 0.0 } else { self.means[1] / self.means[0] - 1.0 }
    }

    /// The standard error of the second mean less `ratio` times the first, and its degrees of freedom.
    fn error(&self, ratio: f64, runs: [usize; 2]) -> (f64, f64) {
        let parts = [self.variances[0] * ratio * ratio / runs[0] as f64, self.variances[1] / runs[1] as f64];
        let spread: f64 = [0, 1].iter().map(|&side| parts[side].powi(2) / (runs[side] - 1) as f64).sum();
        let all = parts[0] + parts[1];
        // With as many runs on each side, unequal variances hardly matter.
        let is_pooled = runs[0] == runs[1] && runs[0] > 3 || spread == 0.0;
        (all.sqrt(), if is_pooled { (runs[0] + runs[1] - 2) as f64 } else { all * all / spread })
    }

    /// The lowest and the highest change that the runs allow. There are none unless each side has two runs.
    pub fn bounds(&self) -> Option<[f64; 2]> {
        if self.runs.iter().any(|&runs| runs < 2) {
            return None;
        }
        if self.means[0] == 0.0 {
            let is_certain = self.p_value() <= CONFIDENCE_LEVEL;
            return Some([if is_certain { f64::INFINITY } else { 0.0 }, self.change()]);
        }
        let half = self.half_width(self.runs);
        Some([(self.change() - half).max(-1.0), self.change() + half])
    }

    fn half_width(&self, runs: [usize; 2]) -> f64 {
        let (error, degrees) = self.error(self.change() + 1.0, runs);
        critical_value(CONFIDENCE_LEVEL, degrees) * error / self.means[0]
    }

    /// How many runs a side would narrow the interval to this distance from the change, if they vary as these do.
    pub fn runs_for(&self, half_width: f64) -> Option<usize> {
        self.bounds().filter(|_| self.means[0] > 0.0)?;
        let first = self.runs[0].min(self.runs[1]) + 1;
        let counts = Vec::from_iter(first..=MAX_RUNS.max(first));
        let index = counts.partition_point(|&runs| self.half_width([runs; 2]) > half_width);
        Some(counts[index.min(counts.len() - 1)])
    }

    fn p_value(&self) -> f64 {
        if self.runs.iter().any(|&runs| runs < 2) {
            return 1.0;
        }
        let (error, degrees) = self.error(1.0, self.runs);
        two_sided_p((self.means[1] - self.means[0]) / error, degrees)
    }
}

/// One function's mean weights or shares, before and after.
#[derive(Clone, Debug)]
pub struct FunctionRuns {
    pub name: usize,
    pub own: [f64; 2],
    pub total: [f64; 2],
    pub is_own_significant: bool,
    pub is_total_significant: bool,
}

impl Breakdown {
    /// Compares the first `before` groups with the others, each group being a run with one of the `weights`.
    /// With `as_shares`, they count as parts of their runs.
    pub fn compare_runs(&self, weights: &[f64], before: usize, as_shares: bool) -> Interval {
        let mut values = Vec::new();
        let mut noise = Vec::new();
        for (group, &weight) in self.groups.iter().zip(weights) {
            let all = group.weight.max(1) as f64;
            let unit = if as_shares { all } else { 10f64.powi(self.stacks.value_type.decimals.into()) };
            let per_sample = group.samples.map_or(0.0, |samples| all / samples as f64);
            values.push(weight / unit);
            // A share of the samples is binomial, and their whole number is off by up to one.
            noise.push(
                (weight * (1.0 - weight / all).max(0.0) + per_sample / 4.0) * per_sample / (unit * unit),
            );
        }
        Interval::of([&values[..before], &values[before..]], [mean(&noise[..before]), mean(&noise[before..])])
    }
}

/// The means before and after, and the p-value of their difference.
struct Test {
    means: [f64; 2],
    p_value: f64,
}

/// Every function of the breakdown, whose first `before` groups are the runs before.
pub fn compare_functions(breakdown: &Breakdown, before: usize, as_shares: bool) -> Vec<FunctionRuns> {
    let cells = breakdown.cells(&[], 0.0);
    let mut tests = Vec::new();
    for name in cells.names() {
        let compare = |weight_of: fn(&Cell) -> u64| {
            let interval = breakdown.compare_runs(&cells.weights_of(name, weight_of), before, as_shares);
            Test { means: interval.means, p_value: interval.p_value() }
        };
        tests.push((name, compare(|cell| cell.own), compare(|cell| cell.total)));
    }
    // Benjamini and Hochberg's rule, over the functions that are large enough to have a chance.
    let whole = breakdown.compare_runs(
        &Vec::from_iter(cells.weights.iter().map(|&all| all as f64)),
        before,
        as_shares,
    );
    let is_tested = |Test { means, .. }: &Test| means[0].max(means[1]) >= 0.002 * whole.means[0];
    let all = tests.iter().flat_map(|(_, own, total)| [own, total]);
    let mut p_values = Vec::from_iter(all.filter(|test| is_tested(test)).map(|test| test.p_value));
    p_values.sort_by(f64::total_cmp);
    let count = p_values.len() as f64;
    let passing =
        p_values.iter().enumerate().rfind(|&(rank, &p)| p <= FALSE_DISCOVERIES * (rank + 1) as f64 / count);
    let is_significant =
        |test: &Test| is_tested(test) && passing.is_some_and(|(_, &limit)| test.p_value <= limit);
    let function = |(name, own, total): (usize, Test, Test)| FunctionRuns {
        name,
        own: own.means,
        total: total.means,
        is_own_significant: is_significant(&own),
        is_total_significant: is_significant(&total),
    };
    tests.into_iter().map(function).collect()
}
