//! Tells real differences between groups of stacks from sampling noise and ordinary variation.

mod change_point;
mod outliers;
mod runs;
mod series;
mod shifts;
mod student;

pub use self::outliers::{Outlier, outliers};
pub use self::runs::{FunctionRuns, Interval, compare_functions};
pub use self::shifts::{Shift, shifts};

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

/// The sum of the squared distances from the mean.
fn squares(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|value| (value - centre).powi(2)).sum()
}
