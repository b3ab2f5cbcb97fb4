//! Finds the functions whose share changed over time, and when.

use std::ops::Range;

use super::change_point::{Change, Fit};
use super::pieces::{Noise, PIECE_PENALTY, wandering, without_jumps};
use super::series::{
    Evidence, FALSE_ALARMS, Series, Variation, all_series, cause_among, is_worth_reporting, large_cells,
};
use super::student::two_sided_p;
use super::{autocorrelation, mean, median};
use crate::breakdown::{Breakdown, Cells};

const MAX_WANDERING: f64 = 0.9;
const WANDERING_SIGN: f64 = 0.25;
const MAX_FUNCTIONS: usize = 10;
/// A pattern that repeats each day is taken off once each time of day has been seen this often.
const MIN_DAYS: usize = 3;
/// Autocorrelation above this suggests such a pattern.
const PATTERN_SIGN: f64 = 0.3;

/// A change of one function's share. A function can have several.
#[derive(Clone, Debug)]
pub struct Shift {
    pub name: usize,
    /// From the group at which the change starts, to the one at which it is undone or else to the end.
    pub changed: Range<usize>,
    /// Whether the change came about gradually.
    pub is_ramp: bool,
    /// Shares from 0 to 1: the usual one, and the new one.
    pub before: f64,
    pub after: f64,
}

/// A function whose share changed significantly.
struct Candidate {
    name: usize,
    fit: Fit,
    evidence: Evidence,
}

/// The breakdown's groups are steps in the order of time. `times_of_day` has the number of each within its day.
/// Only the marked names are tested. The largest shift comes first.
pub fn shifts(breakdown: &Breakdown, times_of_day: &[usize], marks: &[bool]) -> Vec<Shift> {
    if breakdown.groups.len() < 2 {
        return Vec::new();
    }
    let whole = large_cells(breakdown, &[]);
    let mut shifts = Vec::new();
    let mut excluded = Vec::new();
    let mut candidates = significant(breakdown, &whole, times_of_day, marks);
    let first_names = Vec::from_iter(candidates.iter().map(|candidate| candidate.name));
    while let Some(cause) =
        cause_among(&Vec::from_iter(candidates.iter().map(|candidate| candidate.evidence)))
    {
        let Candidate { name, fit, .. } = &candidates[cause];
        let shares = whole.shares_of(*name, |cell| cell.total);
        for change in &fit.changes {
            let [before, after] = levels(&shares, change, &whole);
            let Change { changed, is_ramp, .. } = change.clone();
            shifts.push(Shift { name: *name, changed, is_ramp, before, after });
        }
        excluded.push(*name);
        if excluded.len() == MAX_FUNCTIONS || candidates.len() == 1 {
            break;
        }
        // What remains without this function's stacks shows which other changes only followed from it.
        candidates = significant(breakdown, &large_cells(breakdown, &excluded), times_of_day, marks);
        candidates.retain(|candidate| first_names.contains(&candidate.name));
    }
    shifts.retain(|shift| is_worth_reporting(shift.before, shift.after));
    shifts.sort_by(|a, b| (b.after - b.before).abs().total_cmp(&(a.after - a.before).abs()));
    shifts
}

/// The share before a change and after it.
fn levels(shares: &[f64], change: &Change, cells: &Cells) -> [f64; 2] {
    [&change.before, &change.after].map(|range| {
        let weights = range.clone().map(|index| (shares[index], cells.weights[index] as f64));
        weights.clone().map(|(share, weight)| share * weight).sum::<f64>()
            / weights.map(|(_, weight)| weight).sum::<f64>().max(1.0)
    })
}

/// The change that stands for all of a function's: the first of the large ones, since later ones may only undo it.
fn main_change<'a>(shares: &[f64], fit: &'a Fit, cells: &Cells) -> Option<&'a Change> {
    let size = |change: &Change| {
        let [before, after] = levels(shares, change, cells);
        if is_worth_reporting(before, after) { (after - before).abs() } else { 0.0 }
    };
    let largest = fit.changes.iter().map(size).fold(0.0, f64::max);
    fit.changes.iter().find(|change| size(change) > largest / 2.0)
}

/// One short series tells little of its autocorrelation, but load moves all functions alike.
fn usual_wandering(all: &[Series]) -> f64 {
    let mut by_size = Vec::from_iter(all);
    by_size.sort_by(|a, b| b.count.total_cmp(&a.count));
    let own = Vec::from_iter(by_size.iter().map(|series| wandering(&series.values)));
    let of_all = median(own.iter().copied());
    // Sampling noise hides it in the small functions, but the few large ones can also show it by chance.
    let of_large = median(own[..own.len().div_ceil(4)].iter().copied());
    (if of_all > WANDERING_SIGN { of_all.max(of_large) } else { of_all }).clamp(0.0, MAX_WANDERING)
}

fn significant(
    breakdown: &Breakdown,
    cells: &Cells,
    times_of_day: &[usize],
    marks: &[bool],
) -> Vec<Candidate> {
    let (all, weights) = all_series(breakdown, cells);
    let wandering = usual_wandering(&all);
    let fit_of = |series: &Series| {
        best_fit(
            &series.values,
            &weights,
            times_of_day,
            Noise { least_variance: series.least_variance(), wandering },
        )
    };
    let fits = Vec::from_iter(all.iter().map(fit_of));
    let variation = Variation::of(all.iter().zip(fits.iter().map(|fit| fit.spread)));
    let usual_autocorrelation =
        median(fits.iter().map(|fit| autocorrelation(&fit.residuals, &weights))).max(wandering);
    let mut found = Vec::new();
    let tested = all.iter().filter(|series| marks[series.name]).count();
    for (series, fit) in all.iter().zip(fits).filter(|(series, _)| marks[series.name]) {
        let spread = variation.moderate(series, fit.spread);
        let own = autocorrelation(&fit.residuals, &weights);
        let is_own_evident = own > usual_autocorrelation + 2.0 / (weights.len() as f64).sqrt();
        let score = fit.score(spread.variance, if is_own_evident { own } else { usual_autocorrelation });
        let p = two_sided_p(score, spread.degrees) * fit.trials * tested as f64;
        if p <= FALSE_ALARMS
            && let Some(change) = main_change(&series.shares, &fit, cells)
        {
            let [before, after] = levels(&series.shares, change, cells);
            let [own_before, own_after] =
                levels(&cells.shares_of(series.name, |cell| cell.own), change, cells);
            let evidence =
                Evidence { score, difference: after - before, own_difference: own_after - own_before };
            found.push(Candidate { name: series.name, fit, evidence });
        }
    }
    found
}

fn best_fit(values: &[f64], weights: &[f64], times_of_day: &[usize], noise: Noise) -> Fit {
    let single = Fit::single(values, weights);
    let in_pieces = single.in_pieces(values, weights, noise);
    let slots = times_of_day.iter().max().map_or(0, |last| last + 1);
    if slots < 2 || slots * MIN_DAYS > weights.len() {
        return in_pieces.unwrap_or(single);
    }
    // Large changes would hide a pattern, or become part of it.
    let calm = Fit::single(&without_jumps(values, weights, noise.least_variance), weights);
    if autocorrelation(&calm.residuals, weights) < PATTERN_SIGN {
        return in_pieces.unwrap_or(single);
    }
    // Pieces can also follow a daily pattern, but it takes many of them.
    let cost = |fit: &Fit| {
        let variance = fit.spread.variance.max(noise.least_variance);
        weights.len() as f64 * variance.ln() + PIECE_PENALTY * fit.changes.len() as f64
    };
    let daily = without_daily_pattern(values.to_vec(), calm, weights, times_of_day, slots, noise);
    in_pieces.filter(|fit| cost(fit) < cost(&daily) + slots as f64).unwrap_or(daily)
}

/// The residuals of `fit` give the first guess at the pattern.
fn without_daily_pattern(
    mut values: Vec<f64>,
    mut fit: Fit,
    weights: &[f64],
    times_of_day: &[usize],
    slots: usize,
    noise: Noise,
) -> Fit {
    for _ in 0..3 {
        let mut by_slot = vec![Vec::new(); slots];
        for (&slot, &residual) in times_of_day.iter().zip(&fit.residuals) {
            by_slot[slot].push(residual);
        }
        let pattern = Vec::from_iter(by_slot.iter().map(|residuals| mean(residuals)));
        for (value, &slot) in values.iter_mut().zip(times_of_day) {
            *value -= pattern[slot];
        }
        fit = Fit::single(&values, weights);
        fit = fit.in_pieces(&values, weights, noise).unwrap_or(fit);
    }
    let degrees = (fit.spread.degrees - slots as f64).max(1.0);
    fit.spread.variance *= fit.spread.degrees / degrees;
    fit.spread.degrees = degrees;
    fit
}
