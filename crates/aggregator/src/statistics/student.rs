//! Student's t distribution.

/// The chance of a value at least this far from 0, on either side.
pub(super) fn two_sided_p(t: f64, degrees: f64) -> f64 {
    if t.is_nan() || degrees <= 0.0 {
        return 1.0;
    }
    incomplete_beta(degrees / 2.0, 0.5, degrees / (degrees + t * t))
}

/// The value whose two-sided chance is `p`.
pub(super) fn critical_value(p: f64, degrees: f64) -> f64 {
    let (mut low, mut high) = (0.0, 1e3);
    for _ in 0..50 {
        let middle = (low + high) / 2.0;
        if two_sided_p(middle, degrees) > p {
            low = middle;
        } else {
            high = middle;
        }
    }
    high
}

/// The regularised function, by its continued fraction (DLMF 8.17.22).
fn incomplete_beta(a: f64, b: f64, x: f64) -> f64 {
    if x <= 0.0 || x >= 1.0 {
        return x.clamp(0.0, 1.0);
    }
    // The fraction converges quickly only below this point.
    if x > (a + 1.0) / (a + b + 2.0) {
        return 1.0 - incomplete_beta(b, a, 1.0 - x);
    }
    let mut tail = 1.0;
    for index in (1..=80).rev() {
        let m = f64::from(index / 2);
        let numerator = if index % 2 == 0 { m * (b - m) } else { -(a + m) * (a + b + m) };
        tail = 1.0 + numerator * x / ((a + f64::from(index) - 1.0) * (a + f64::from(index))) / tail;
    }
    let log_front = a * x.ln() + b * (-x).ln_1p() + ln_gamma(a + b) - ln_gamma(a) - ln_gamma(b);
    log_front.exp() / (a * tail)
}

/// By Stirling's series, after the argument has been raised to where that is exact enough.
fn ln_gamma(mut x: f64) -> f64 {
    let mut correction = 0.0;
    while x < 8.0 {
        correction -= x.ln();
        x += 1.0;
    }
    let series = 1.0 / (12.0 * x) - 1.0 / (360.0 * x.powi(3)) + 1.0 / (1260.0 * x.powi(5));
    correction + (x - 0.5) * x.ln() - x + std::f64::consts::TAU.ln() / 2.0 + series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_are_those_of_the_printed_tables() {
        let table = [
            (0.05, 1.0, 12.706),
            (0.05, 4.0, 2.776),
            (0.05, 8.0, 2.306),
            (0.001, 10.0, 4.587),
            (0.01, 120.0, 2.617),
        ];
        for (p, degrees, expected) in table {
            assert!((critical_value(p, degrees) - expected).abs() < 1e-3, "{p} at {degrees}");
        }
    }
}
