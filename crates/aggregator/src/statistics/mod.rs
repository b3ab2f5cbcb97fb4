//! Tells real differences between groups of stacks from sampling noise and ordinary variation.

mod change_point;
mod outliers;
mod pieces;
mod runs;
mod series;
mod shifts;
mod student;

pub use self::outliers::{Outlier, outliers};
pub use self::runs::{FunctionRuns, Interval, compare_functions};
pub use self::shifts::{Shift, shifts};

/// The standard deviation of normal noise, as a multiple of its median absolute deviation.
const DEVIATION_PER_MAD: f64 = 1.4826;

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => 0.0,
        len => (values[(len - 1) / 2] + values[len / 2]) / 2.0,
    }
}

/// How much each residual of a fit is like the one before it, from 0 to 1.
fn autocorrelation(residuals: &[f64], weights: &[f64]) -> f64 {
    let scaled = Vec::from_iter(residuals.iter().zip(weights).map(|(value, weight)| value * weight.sqrt()));
    let squares: f64 = scaled.iter().map(|value| value * value).sum();
    let products: f64 = scaled.windows(2).map(|pair| pair[0] * pair[1]).sum();
    let plain = products / squares.max(1e-12);
    // A fit takes some of it with it.
    (plain + (2.0 + 4.0 * plain) / scaled.len() as f64).clamp(0.0, 0.95)
}

/// The sum of the squared distances from the mean.
fn squares(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|value| (value - centre).powi(2)).sum()
}
