//! Finds where a series of values changes: in a step, a ramp, or a step that is later undone; or in several.

use std::ops::Range;

use super::pieces::{Division, Noise, PIECE_PENALTY, Piece};
use super::series::Spread;

/// A shape with more freedom has to fit better by this many variances.
const RAMP_PENALTY: f64 = 8.0;
const PULSE_PENALTY: f64 = 14.0;
const MIN_PULSE: usize = 3;
/// The starts and the ends of pulses are tried at this many places at most.
const MAX_PULSE_EDGES: usize = 100;
/// Where a slope meets another piece, a gap of fewer standard deviations than this is no step.
const MIN_JUMP: f64 = 4.0;

#[derive(Clone, Debug)]
pub(super) struct Change {
    /// From the first value that differs, to the first that is as before or else to the end.
    pub changed: Range<usize>,
    pub is_ramp: bool,
    /// The values that show the old level, and the new one.
    pub before: Range<usize>,
    pub after: Range<usize>,
}

#[derive(Clone, Debug)]
pub(super) struct Fit {
    /// In the order of time.
    pub changes: Vec<Change>,
    /// How many values show the smaller side of the change.
    support: usize,
    /// How much of the sum of squares the fit explains.
    gain: f64,
    /// What is left of each value.
    pub residuals: Vec<f64>,
    pub spread: Spread,
    /// About how many independent shapes of its kind were tried.
    pub trials: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum ShapeKind {
    Step,
    Ramp,
    /// A step that is later undone.
    Pulse,
}

/// A straight line's fit of the values to a shape that is 0 outside `changed`.
struct Regression {
    changed: Range<usize>,
    /// How much of the sum of squares the line explains.
    gain: f64,
    slope: f64,
}

impl Regression {
    /// Takes the weighted sums over the shape `x`: of `x`, `x²` and `x` times the value. The values have their mean
    /// taken off.
    fn of(changed: Range<usize>, [x, xx, xy]: [f64; 3], all: f64) -> Self {
        let squares = xx - x * x / all;
        let (gain, slope) = if squares > 1e-9 { (xy * xy / squares, xy / squares) } else { (0.0, 0.0) };
        Self { changed, gain, slope }
    }

    fn best(all: impl Iterator<Item = Self>, len: usize) -> Self {
        all.max_by(|a, b| a.gain.total_cmp(&b.gain)).unwrap_or(Self {
            changed: 1..len,
            gain: 0.0,
            slope: 0.0,
        })
    }
}

/// The values that show the level at the end of a slope.
fn end_of(range: &Range<usize>) -> Range<usize> {
    range.end - range.len().div_ceil(8)..range.end
}

/// The steps between the pieces and the slopes within them. `deviation` is that of one value's noise.
fn changes_of(pieces: &[Piece], len: usize, deviation: f64) -> Vec<Change> {
    let head = |Piece { range, slope, .. }: &Piece| {
        if *slope == 0.0 { range.clone() } else { range.start..range.start + range.len().div_ceil(8) }
    };
    let tail = |piece: &Piece| if piece.slope == 0.0 { piece.range.clone() } else { end_of(&piece.range) };
    // Each change with the fitted values from and to which it goes.
    let mut changes: Vec<(Change, f64, f64)> = Vec::new();
    for (index, piece) in pieces.iter().enumerate() {
        let changed = piece.range.start..len;
        let mut before = head(piece);
        let mut is_joined = false;
        if let Some(earlier) = pieces[..index].last() {
            let (from, to) = (earlier.last(), piece.first);
            let is_between_levels = earlier.slope == 0.0 && piece.slope == 0.0;
            is_joined = !is_between_levels && (to - from).abs() < MIN_JUMP * deviation;
            let undone = changes.last_mut().filter(|(change, old, new)| {
                change.changed.end == len && (to - old).abs() < (2.0 * deviation).min((new - old).abs() / 4.0)
            });
            if is_joined {
                before = tail(earlier);
            } else if let Some((change, ..)) = undone {
                change.changed.end = piece.range.start;
            } else {
                let step = Change {
                    changed: changed.clone(),
                    is_ramp: false,
                    before: tail(earlier),
                    after: head(piece),
                };
                changes.push((step, from, to));
            }
        }
        // A curve takes several slopes.
        let goes_on = is_joined && pieces[index - 1].slope * piece.slope > 0.0;
        if let Some((change, _, to)) = changes.last_mut().filter(|_| goes_on) {
            change.after = tail(piece);
            *to = piece.last();
        } else if piece.slope != 0.0 {
            let ramp = Change { changed, is_ramp: true, before, after: tail(piece) };
            changes.push((ramp, piece.first, piece.last()));
        }
    }
    changes.into_iter().map(|(change, ..)| change).collect()
}

impl Fit {
    /// The best single change. There are at least two values, each with its weight.
    pub fn single(values: &[f64], weights: &[f64]) -> Self {
        let (len, all) = (values.len(), weights.iter().sum::<f64>());
        let centre = values.iter().zip(weights).map(|(value, weight)| value * weight).sum::<f64>() / all;
        // The sums from each index on: of the weights, and of the weighted values.
        let mut after = vec![[0.0; 2]; len + 1];
        for index in (0..len).rev() {
            let [weight, sum] = after[index + 1];
            after[index] = [weight + weights[index], sum + weights[index] * (values[index] - centre)];
        }
        let level = |range: Range<usize>| {
            let [weight, sum] = [0, 1].map(|which| after[range.start][which] - after[range.end][which]);
            Regression::of(range, [weight, weight, sum], all)
        };
        let step = Regression::best((1..len).map(|start| level(start..len)), len);

        let mut sums = [0.0; 3];
        let ramps = (1..len).rev().map(|start| {
            let [weight, sum] = after[start];
            sums = [sums[0] + weight, sums[1] + 2.0 * sums[0] + weight, sums[2] + sum];
            Regression::of(start..len, sums, all)
        });
        let ramp = Regression::best(ramps, len);
        let stride = len.div_ceil(MAX_PULSE_EDGES);
        let pulses_from =
            |start| (start + MIN_PULSE..len.saturating_sub(1)).step_by(stride).map(move |end| start..end);
        let pulse = Regression::best((2..len).step_by(stride).flat_map(pulses_from).map(level), len);

        let total: f64 =
            values.iter().zip(weights).map(|(value, weight)| weight * (value - centre).powi(2)).sum();
        let variance = |gain: f64| (total - gain).max(0.0) / len.saturating_sub(2).max(1) as f64;
        let mut chosen = step;
        let mut kind = ShapeKind::Step;
        if len >= 8 && ramp.gain > chosen.gain + RAMP_PENALTY * variance(ramp.gain) {
            chosen = ramp;
            kind = ShapeKind::Ramp;
        }
        if len >= 10 && pulse.gain > chosen.gain + PULSE_PENALTY * variance(pulse.gain) {
            chosen = pulse;
            kind = ShapeKind::Pulse;
        }
        let Regression { changed, gain, slope } = chosen;
        let is_ramp = kind == ShapeKind::Ramp;
        let trials = if kind == ShapeKind::Pulse { (len * len) as f64 / 2.0 } else { len as f64 };
        let shape = |index: usize| match changed.contains(&index) {
            true if is_ramp => (index + 1 - changed.start) as f64,
            is_changed => f64::from(u8::from(is_changed)),
        };
        let shape_mean = (0..len).map(|index| shape(index) * weights[index]).sum::<f64>() / all;
        let residual = |index: usize| values[index] - centre - slope * (shape(index) - shape_mean);
        // The choice of the best place costs about one degree of freedom.
        let degrees = (len as f64 - 3.0).max((len as f64 - 2.0) / 2.0);
        let spread = Spread { variance: (total - gain).max(0.0) / degrees.max(0.5), degrees };
        let residuals = (0..len).map(residual).collect();
        let (support, after) = match is_ramp {
            true => (changed.len(), end_of(&changed)),
            false => (changed.len().min(len - changed.len()).max(1), changed.clone()),
        };
        let changes = vec![Change { before: 0..changed.start, changed, is_ramp, after }];
        Self { changes, support, gain, residuals, spread, trials }
    }

    /// A fit of the same values in pieces, if that is plainly better than this single change.
    pub fn in_pieces(&self, values: &[f64], weights: &[f64], noise: Noise) -> Option<Self> {
        let Division { pieces, residuals, squares, degrees, penalty } = Division::of(values, weights, noise)?;
        let gain = self.spread.variance * self.spread.degrees - squares;
        if gain < penalty {
            return None;
        }
        let len = values.len();
        let longest = pieces.iter().map(|piece| piece.range.len()).max()?;
        Some(Self {
            changes: changes_of(&pieces, len, (penalty / PIECE_PENALTY).sqrt()),
            support: len - longest,
            gain: self.gain + gain,
            residuals,
            spread: Spread { variance: squares / degrees, degrees },
            trials: (len * len) as f64 / 2.0,
        })
    }

    /// The change in standard errors. Values that are like their neighbours count as fewer.
    pub fn score(&self, variance: f64, autocorrelation: f64) -> f64 {
        let inflation = ((1.0 + autocorrelation) / (1.0 - autocorrelation)).min(self.support as f64);
        (self.gain / (variance * inflation)).sqrt()
    }
}
