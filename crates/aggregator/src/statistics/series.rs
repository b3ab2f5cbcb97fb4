//! A function's shares in all groups, on a scale on which their noise is about the same at any share.
//!
//! A share varies for two reasons. Sampling noise follows from the number of samples. Ordinary variation, from load and
//! from chance, is a part of the share itself, and is learnt from the data: from the function's own values, and from those
//! of all other functions as far as those agree (Smyth's moderated t).

use super::{DEVIATION_PER_MAD, mean, median};
use crate::breakdown::{Breakdown, Cells};

/// The scale is a square root up to about `1 / SCALE²` samples, and a logarithm beyond.
const SCALE: f64 = 0.1;
/// No profile is taken to be steadier than this part of a share.
const MIN_VARIATION: f64 = 0.01;
/// The variation that is assumed where the samples are too few to show it.
const UNKNOWN_VARIATION: f64 = 0.2;
/// Weights without a count of samples behind them have no sampling noise.
const UNCOUNTED_SAMPLES: f64 = 1e5;
/// A smaller difference is not worth reporting: of the whole, and of the share itself.
const MIN_DIFFERENCE: f64 = 0.0025;
const MIN_RATIO: f64 = 0.1;
/// The chance of reporting anything when there is nothing to find.
pub(super) const FALSE_ALARMS: f64 = 0.02;

pub(super) struct Series {
    pub name: usize,
    pub shares: Vec<f64>,
    pub values: Vec<f64>,
    /// The function's samples in a usual group.
    pub count: f64,
}

/// The cells of the functions that are large enough somewhere, without the stacks that hold an excluded name.
pub(super) fn large_cells(breakdown: &Breakdown, excluded: &[usize]) -> Cells {
    breakdown.cells(excluded, MIN_DIFFERENCE)
}

/// The series of all functions that have cells, and how much each group's values count.
pub(super) fn all_series(breakdown: &Breakdown, cells: &Cells) -> (Vec<Series>, Vec<f64>) {
    let samples_in = |(group, &weight): (&crate::Group, &u64)| {
        group.samples.map_or(UNCOUNTED_SAMPLES, |all| all as f64) * weight as f64 / group.weight.max(1) as f64
    };
    let samples = Vec::from_iter(breakdown.groups.iter().zip(&cells.weights).map(samples_in));
    let usual = median(samples.iter().copied()).max(1.0);
    let mut all = Vec::new();
    for name in cells.names() {
        let shares = cells.shares_of(name, |cell| cell.total);
        // A share near the whole varies as the rest does.
        let is_most = mean(&shares) > 0.5;
        let count_of = |share: f64| usual * if is_most { 1.0 - share } else { share }.max(0.0);
        let scaled = |&share: &f64| {
            (SCALE * (count_of(share) + 0.375).sqrt()).asinh() * if is_most { -2.0 } else { 2.0 } / SCALE
        };
        let values = shares.iter().map(scaled).collect();
        let count = count_of(median(shares.iter().copied()));
        all.push(Series { name, shares, values, count });
    }
    (all, samples.iter().map(|samples| (samples / usual).clamp(1e-9, 1.0)).collect())
}

impl Series {
    /// The variance of a value if shares vary by the square root of `relative` besides their sampling noise.
    fn variance(&self, relative: f64) -> f64 {
        (1.0 + relative * self.count) / (1.0 + SCALE * SCALE * self.count)
    }

    pub fn least_variance(&self) -> f64 {
        self.variance(MIN_VARIATION.powi(2))
    }
}

pub(super) fn is_worth_reporting(usual: f64, share: f64) -> bool {
    let difference = (share - usual).abs();
    difference >= MIN_DIFFERENCE && difference >= MIN_RATIO * usual.min(1.0 - usual)
}

/// A variance, and the degrees of freedom of its estimate.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spread {
    pub variance: f64,
    pub degrees: f64,
}

/// What all functions together tell of ordinary variation.
pub(super) struct Variation {
    /// The square of the part by which a share varies.
    relative: f64,
    degrees: f64,
}

impl Variation {
    /// Each series comes with the spread of its own values.
    pub fn of<'a>(all: impl Iterator<Item = (&'a Series, Spread)>) -> Self {
        let usable =
            Vec::from_iter(all.filter(|(series, spread)| series.count >= 10.0 && spread.degrees > 0.0));
        let Some(&(_, Spread { degrees, .. })) = usable.first() else {
            return Self { relative: UNKNOWN_VARIATION.powi(2), degrees: 8.0 };
        };
        // The median of a variance's estimate lies below the variance by this factor.
        let bias = (1.0 - 2.0 / (9.0 * degrees.max(1.0))).powi(3);
        let relative_of = |(series, spread): &(&Series, Spread)| {
            (spread.variance / bias / series.variance(0.0) - 1.0) / series.count
        };
        let relative = median(usable.iter().map(relative_of)).max(MIN_VARIATION.powi(2));

        // The more the functions' variances differ beyond chance, the less one says about another.
        let log_ratio = |(series, spread): &(&Series, Spread)| {
            (spread.variance.max(1e-12) / series.variance(relative)).ln()
        };
        let centre = median(usable.iter().map(log_ratio));
        let deviation = DEVIATION_PER_MAD * median(usable.iter().map(|own| (log_ratio(own) - centre).abs()));
        let excess = deviation.powi(2) - (2.0 / degrees + 1.0 / degrees.powi(2));
        let most = (usable.len() as f64 * degrees / 8.0).clamp(3.0, 30.0);
        Self { relative, degrees: (2.0 / excess.max(1e-9)).clamp(3.0, most) }
    }

    /// The spread of one series, given that of its own values.
    pub fn moderate(&self, series: &Series, own: Spread) -> Spread {
        let usual = series.variance(self.relative);
        if own.degrees <= 0.0 {
            return Spread { variance: usual, degrees: self.degrees };
        }
        // A function that is plainly less steady than the others learns little from them.
        if own.variance > usual * (1.0 + 3.0 * (2.0 / own.degrees).sqrt()) {
            return Spread { degrees: own.degrees + 2.0, ..own };
        }
        let degrees = self.degrees + own.degrees;
        let variance = (self.degrees * usual + own.degrees * own.variance) / degrees;
        Spread { variance: variance.max(series.least_variance()), degrees }
    }
}

/// One function's significant difference.
#[derive(Clone, Copy, Debug)]
pub(super) struct Evidence {
    /// The difference in standard errors, without its sign.
    pub score: f64,
    /// The difference of its share, and of the share of the stacks that end in it.
    pub difference: f64,
    pub own_difference: f64,
}

/// Callers inherit a difference, and all other shares give way to it. Returns the index of the function that causes it.
pub(super) fn cause_among(all: &[Evidence]) -> Option<usize> {
    // Of two shares that only trade places, the one that rose is the news.
    let rank = |own: &Evidence| own.score * if own.difference > 0.0 { 1.3 } else { 1.0 };
    let strongest = (0..all.len()).max_by(|&a, &b| rank(&all[a]).total_cmp(&rank(&all[b])))?;
    let is_cause = |&index: &usize| all[index].own_difference / all[strongest].difference >= 0.8;
    let causes = (0..all.len()).filter(is_cause);
    causes.max_by(|&a, &b| all[a].score.total_cmp(&all[b].score)).or(Some(strongest))
}
