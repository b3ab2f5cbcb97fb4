//! Finds the groups that are unlike the others, and the function that makes each so.

use super::series::{
    Evidence, FALSE_ALARMS, Series, Spread, Variation, all_series, cause_among, is_worth_reporting,
    large_cells,
};
use super::student::two_sided_p;
use super::{DEVIATION_PER_MAD, median};
use crate::breakdown::Breakdown;

/// Of two groups, neither is the usual one.
const MIN_GROUPS: usize = 3;
/// A value this many robust deviations from the median is not among the usual ones, so that outliers do not hide each other.
const USUAL_DEVIATIONS: f64 = 5.0;

#[derive(Clone, Debug)]
pub struct Outlier {
    pub group: usize,
    pub name: usize,
    /// Shares from 0 to 1: the group's, and the median of the others'.
    pub share: f64,
    pub usual: f64,
    score: f64,
}

/// Weighted sums over the usual values of one series.
#[derive(Clone, Copy, Default)]
struct Sums {
    count: f64,
    weight: f64,
    values: f64,
    squares: f64,
}

impl Sums {
    /// A `sign` of -1 takes the value out.
    fn with(self, value: f64, weight: f64, sign: f64) -> Self {
        Self {
            count: self.count + sign,
            weight: self.weight + sign * weight,
            values: self.values + sign * weight * value,
            squares: self.squares + sign * weight * value * value,
        }
    }

    fn spread(self) -> Spread {
        let degrees = self.count - 1.0;
        Spread {
            variance: (self.squares - self.values.powi(2) / self.weight).max(0.0) / degrees.max(1.0),
            degrees,
        }
    }
}

/// The values of one series that lie near its median.
struct UsualValues<'a> {
    series: &'a Series,
    weights: &'a [f64],
    /// By group.
    is_usual: Vec<bool>,
    sums: Sums,
}

impl<'a> UsualValues<'a> {
    fn of(series: &'a Series, weights: &'a [f64]) -> Self {
        let centre = median(series.values.iter().copied());
        let distances =
            series.values.iter().zip(weights).map(|(value, weight)| (value - centre).abs() * weight.sqrt());
        // The median of a few distances can be near 0 by chance.
        let allowance = 1.0 + 8.0 / weights.len() as f64;
        let limit = USUAL_DEVIATIONS * allowance * DEVIATION_PER_MAD * median(distances.clone()).max(1e-6);
        let is_usual = Vec::from_iter(distances.map(|distance| distance <= limit));
        let usual = (0..weights.len()).filter(|&group| is_usual[group]);
        let sums =
            usual.fold(Sums::default(), |sums, group| sums.with(series.values[group], weights[group], 1.0));
        Self { series, weights, is_usual, sums }
    }

    fn sums_without(&self, group: usize) -> Sums {
        if !self.is_usual[group] {
            return self.sums;
        }
        self.sums.with(self.series.values[group], self.weights[group], -1.0)
    }
}

/// The most unusual comes first.
pub fn outliers(breakdown: &Breakdown) -> Vec<Outlier> {
    let count = breakdown.groups.len();
    if count < MIN_GROUPS {
        return Vec::new();
    }
    let cells = large_cells(breakdown, &[]);
    let (all, weights) = all_series(breakdown, &cells);
    let usual = Vec::from_iter(all.iter().map(|series| UsualValues::of(series, &weights)));
    // All shares of an odd group give way to one, so a group has no say in what is ordinary for itself.
    let variation_without =
        |group| Variation::of(usual.iter().map(|usual| (usual.series, usual.sums_without(group).spread())));
    let variations = Vec::from_iter((0..count).map(variation_without));
    let mut by_group = vec![Vec::new(); count];
    let mut is_odd = vec![false; count];
    for (series, usual) in all.iter().zip(&usual) {
        let usual_share = median(series.shares.iter().copied());
        let own_shares = cells.shares_of(series.name, |cell| cell.own);
        let own_usual = median(own_shares.iter().copied());
        for group in (0..count).filter(|&group| is_worth_reporting(usual_share, series.shares[group])) {
            let (value, weight) = (series.values[group], weights[group]);
            let others = usual.sums_without(group);
            let spread = variations[group].moderate(series, others.spread());
            let error = (spread.variance * (1.0 / weight + 1.0 / others.weight)).sqrt();
            let score = (value - others.values / others.weight).abs() / error;
            // A cause need not be as plain as what follows from it.
            if score > 3.0 {
                is_odd[group] |=
                    two_sided_p(score, spread.degrees) * (count * all.len()) as f64 <= FALSE_ALARMS;
                let difference = series.shares[group] - usual_share;
                by_group[group].push((
                    series,
                    Evidence { score, difference, own_difference: own_shares[group] - own_usual },
                ));
            }
        }
    }
    let mut found = Vec::new();
    for (group, candidates) in by_group.into_iter().enumerate().filter(|&(group, _)| is_odd[group]) {
        let Some(cause) = cause_among(&Vec::from_iter(candidates.iter().map(|(_, evidence)| *evidence)))
        else {
            continue;
        };
        let (series, Evidence { score, .. }) = candidates[cause];
        let usual = median((0..count).filter(|&other| other != group).map(|other| series.shares[other]));
        found.push(Outlier { group, name: series.name, share: series.shares[group], usual, score });
    }
    found.sort_by(|a, b| b.score.total_cmp(&a.score));
    found
}
