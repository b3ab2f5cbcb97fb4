//! Finds where a series of values changes: in a step, a ramp, or a step that is later undone.

use std::ops::Range;

use super::series::Spread;

/// A shape with more freedom has to fit better by this many variances.
const RAMP_PENALTY: f64 = 8.0;
const PULSE_PENALTY: f64 = 14.0;
const MIN_PULSE: usize = 3;
/// The starts and the ends of pulses are tried at this many places at most.
const MAX_PULSE_EDGES: usize = 100;

#[derive(Clone, Debug)]
pub(super) struct Fit {
    /// The values that differ from the rest.
    pub changed: Range<usize>,
    pub is_ramp: bool,
    /// How much of the sum of squares it explains.
    gain: f64,
    /// What is left of each value.
    pub residuals: Vec<f64>,
    pub spread: Spread,
    /// About how many independent shapes of its kind were tried.
    pub trials: f64,
}

/// A straight line's fit to the values, given the weighted sums over a shape `x`: of `x`, `x²` and `x` times the value.
/// The values have their mean taken off. Returns the gain and the slope.
fn regress([x, xx, xy]: [f64; 3], all: f64) -> (f64, f64) {
    let squares = xx - x * x / all;
    if squares > 1e-9 { (xy * xy / squares, xy / squares) } else { (0.0, 0.0) }
}

impl Fit {
    /// There are at least two values, each with its weight.
    pub fn of(values: &[f64], weights: &[f64]) -> Self {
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
            (regress([weight, weight, sum], all), range)
        };
        let best = |fits: &mut dyn Iterator<Item = ((f64, f64), Range<usize>)>| {
            fits.max_by(|a, b| a.0.0.total_cmp(&b.0.0)).unwrap_or(((0.0, 0.0), 1..len))
        };
        let step = best(&mut (1..len).map(|start| level(start..len)));

        let mut sums = [0.0; 3];
        let ramp = best(&mut (1..len).rev().map(|start| {
            let [weight, sum] = after[start];
            sums = [sums[0] + weight, sums[1] + 2.0 * sums[0] + weight, sums[2] + sum];
            (regress(sums, all), start..len)
        }));
        let stride = len.div_ceil(MAX_PULSE_EDGES);
        let pulses_from =
            |start| (start + MIN_PULSE..len.saturating_sub(1)).step_by(stride).map(move |end| start..end);
        let pulse = best(&mut (2..len).step_by(stride).flat_map(pulses_from).map(level));

        let total: f64 =
            values.iter().zip(weights).map(|(value, weight)| weight * (value - centre).powi(2)).sum();
        let variance = |gain: f64| (total - gain).max(0.0) / len.saturating_sub(2).max(1) as f64;
        let (mut chosen, mut is_ramp, mut trials) = (step, false, len as f64);
        if len >= 8 && ramp.0.0 > chosen.0.0 + RAMP_PENALTY * variance(ramp.0.0) {
            (chosen, is_ramp) = (ramp, true);
        }
        if len >= 10 && pulse.0.0 > chosen.0.0 + PULSE_PENALTY * variance(pulse.0.0) {
            (chosen, is_ramp, trials) = (pulse, false, (len * len) as f64 / 2.0);
        }
        let ((gain, slope), changed) = chosen;
        let shape = |index: usize| match changed.contains(&index) {
            true if is_ramp => (index + 1 - changed.start) as f64,
            is_changed => f64::from(u8::from(is_changed)),
        };
        let shape_mean = (0..len).map(|index| shape(index) * weights[index]).sum::<f64>() / all;
        let residual = |index: usize| values[index] - centre - slope * (shape(index) - shape_mean);
        // The choice of the best place costs about one degree of freedom.
        let degrees = (len as f64 - 3.0).max((len as f64 - 2.0) / 2.0);
        let spread = Spread { variance: (total - gain).max(0.0) / degrees.max(0.5), degrees };
        Self { residuals: (0..len).map(residual).collect(), changed, is_ramp, gain, spread, trials }
    }

    /// How much each residual is like the one before it, from 0 to 1.
    pub fn autocorrelation(&self, weights: &[f64]) -> f64 {
        let scaled =
            Vec::from_iter(self.residuals.iter().zip(weights).map(|(value, weight)| value * weight.sqrt()));
        let squares: f64 = scaled.iter().map(|value| value * value).sum();
        let products: f64 = scaled.windows(2).map(|pair| pair[0] * pair[1]).sum();
        let plain = products / squares.max(1e-12);
        // A fit takes some of it with it.
        (plain + (2.0 + 4.0 * plain) / scaled.len() as f64).clamp(0.0, 0.95)
    }

    /// The change in standard errors. Values that are like their neighbours count as fewer.
    pub fn score(&self, variance: f64, autocorrelation: f64) -> f64 {
        let shorter = self.changed.len().min(self.residuals.len() - self.changed.len()).max(1);
        let shorter = if self.is_ramp { self.changed.len() } else { shorter };
        let inflation = ((1.0 + autocorrelation) / (1.0 - autocorrelation)).min(shorter as f64);
        (self.gain / (variance * inflation)).sqrt()
    }
}
