//! Finds the functions whose share changed over time, and when.

use std::ops::Range;

use super::change_point::Fit;
use super::series::{Evidence, FALSE_ALARMS, Series, Variation, all_series, cause_among, is_worth_reporting};
use super::student::two_sided_p;
use super::{mean, median};
use crate::breakdown::{Breakdown, Cells};

const MAX_SHIFTS: usize = 10;
/// A pattern that repeats each day is taken off once each time of day has been seen this often.
const MIN_DAYS: usize = 3;
/// Autocorrelation above this suggests such a pattern.
const PATTERN_SIGN: f64 = 0.3;

/// A lasting change of one function's share.
#[derive(Clone, Debug)]
pub struct Shift {
    pub name: usize,
    /// The groups that differ from the others. The first is where the change starts.
    pub changed: Range<usize>,
    /// Whether it came about gradually.
    pub is_ramp: bool,
    /// Shares from 0 to 1: the usual one, and the new one.
    pub before: f64,
    pub after: f64,
}

/// The breakdown's groups are steps in the order of time. `times_of_day` has the number of each within its day.
/// Only the marked names are tested. The largest shift comes first.
pub fn shifts(breakdown: &Breakdown, times_of_day: &[usize], marks: &[bool]) -> Vec<Shift> {
    if breakdown.groups.len() < 2 {
        return Vec::new();
    }
    let whole = breakdown.cells(&[]);
    let (mut shifts, mut excluded) = (Vec::new(), Vec::new());
    let mut candidates = significant(breakdown, &whole, times_of_day, marks);
    let first_names = Vec::from_iter(candidates.iter().map(|(name, ..)| *name));
    while let Some(cause) = cause_among(&Vec::from_iter(candidates.iter().map(|(.., evidence)| *evidence))) {
        let (name, fit, _) = &candidates[cause];
        let shares = whole.shares_of(*name, |cell| cell.total);
        let [before, after] = levels(&shares, fit, &whole);
        shifts.push(Shift { name: *name, changed: fit.changed.clone(), is_ramp: fit.is_ramp, before, after });
        excluded.push(*name);
        if shifts.len() == MAX_SHIFTS || candidates.len() == 1 {
            break;
        }
        // What remains without this function's stacks shows which other changes only followed from it.
        candidates = significant(breakdown, &breakdown.cells(&excluded), times_of_day, marks);
        candidates.retain(|(name, ..)| first_names.contains(name));
    }
    shifts.retain(|shift| is_worth_reporting(shift.before, shift.after));
    shifts.sort_by(|a, b| (b.after - b.before).abs().total_cmp(&(a.after - a.before).abs()));
    shifts
}

/// The share outside the change and within it; or for a ramp, at its end.
fn levels(shares: &[f64], fit: &Fit, cells: &Cells) -> [f64; 2] {
    let mut after = fit.changed.clone();
    if fit.is_ramp {
        after.start = after.end - after.len().div_ceil(8);
    }
    let level = |is_counted: &dyn Fn(&usize) -> bool| {
        let weights =
            (0..shares.len()).filter(is_counted).map(|index| (shares[index], cells.weights[index] as f64));
        weights.clone().map(|(share, weight)| share * weight).sum::<f64>()
            / weights.map(|(_, weight)| weight).sum::<f64>().max(1.0)
    };
    [level(&|index| !fit.changed.contains(index)), level(&|index| after.contains(index))]
}

fn significant(
    breakdown: &Breakdown,
    cells: &Cells,
    times_of_day: &[usize],
    marks: &[bool],
) -> Vec<(usize, Fit, Evidence)> {
    let (all, weights) = all_series(breakdown, cells);
    let fits = Vec::from_iter(all.iter().map(|series| best_fit(series, &weights, times_of_day)));
    let variation = Variation::of(all.iter().zip(fits.iter().map(|fit| fit.spread)));
    // One short series tells little of it, but load moves all functions alike.
    let usual_autocorrelation = median(fits.iter().map(|fit| fit.autocorrelation(&weights)));
    let mut found = Vec::new();
    let tested = all.iter().filter(|series| marks[series.name]).count();
    for (series, fit) in all.iter().zip(fits).filter(|(series, _)| marks[series.name]) {
        let spread = variation.moderate(series, fit.spread);
        let own = fit.autocorrelation(&weights);
        let is_own_evident = own > usual_autocorrelation + 2.0 / (weights.len() as f64).sqrt();
        let score = fit.score(spread.variance, if is_own_evident { own } else { usual_autocorrelation });
        let [before, after] = levels(&series.shares, &fit, cells);
        let p = two_sided_p(score, spread.degrees) * fit.trials * tested as f64;
        if p <= FALSE_ALARMS && is_worth_reporting(before, after) {
            let [own_before, own_after] = levels(&cells.shares_of(series.name, |cell| cell.own), &fit, cells);
            let evidence =
                Evidence { score, difference: after - before, own_difference: own_after - own_before };
            found.push((series.name, fit, evidence));
        }
    }
    found
}

fn best_fit(series: &Series, weights: &[f64], times_of_day: &[usize]) -> Fit {
    let mut fit = Fit::of(&series.values, weights);
    let slots = times_of_day.iter().max().map_or(0, |last| last + 1);
    if slots < 2 || slots * MIN_DAYS > weights.len() || fit.autocorrelation(weights) < PATTERN_SIGN {
        return fit;
    }
    let mut values = series.values.clone();
    for _ in 0..3 {
        let mut by_slot = vec![Vec::new(); slots];
        times_of_day.iter().zip(&fit.residuals).for_each(|(&slot, &residual)| by_slot[slot].push(residual));
        let pattern = Vec::from_iter(by_slot.iter().map(|residuals| mean(residuals)));
        values.iter_mut().zip(times_of_day).for_each(|(value, &slot)| *value -= pattern[slot]);
        fit = Fit::of(&values, weights);
    }
    let degrees = (fit.spread.degrees - slots as f64).max(1.0);
    fit.spread.variance *= fit.spread.degrees / degrees;
    fit.spread.degrees = degrees;
    fit
}
