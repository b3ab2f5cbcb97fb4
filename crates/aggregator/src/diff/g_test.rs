//! The test for significance: a likelihood-ratio (G) test on sample counts, with a continuity correction, and
//! Tarone's form of the Bonferroni correction for the number of tests.

/// The chance, at most, that two draws from one profile show any significant change.
const SIGNIFICANCE_LEVEL: f64 = 0.03;

#[derive(Clone, Copy, Debug)]
pub(super) enum GTest {
    /// Is the function in the same share of all samples?
    Shares { samples: [f64; 2] },
    /// Does the function have the same weight? Each side takes `exposure` samples for a unit of weight.
    Rates { exposure: [f64; 2] },
}

impl GTest {
    /// How many of a function's samples would lie before, were there no change.
    fn expected_before(self, pooled: f64) -> f64 {
        let (Self::Shares { samples: [before, after] } | Self::Rates { exposure: [before, after] }) = self;
        pooled * before / (before + after)
    }

    pub fn has_risen(self, [before, after]: [f64; 2]) -> bool {
        before < self.expected_before(before + after)
    }

    /// The two-sided p-value. It is an upper bound, and a close one where it is small.
    pub fn p_value(self, [before, after]: [f64; 2]) -> f64 {
        let expected = self.expected_before(before + after);
        let excess = (before - expected).signum() * ((before - expected).abs() - 0.5).max(0.0);
        let term = |expected: f64, excess: f64| {
            if expected + excess > 0.0 { (expected + excess) * (excess / expected).ln_1p() } else { 0.0 }
        };
        let mut half_g = term(expected, excess) + term(before + after - expected, -excess);
        if let Self::Shares { samples } = self {
            half_g +=
                term(samples[0] - expected, -excess) + term(samples[1] - (before + after - expected), excess);
        }
        // Mills' ratio bounds the normal tail beyond the root of G.
        if half_g > 0.0 { ((-half_g).exp() / (std::f64::consts::PI * half_g).sqrt()).min(1.0) } else { 1.0 }
    }

    /// The p-value up to which a change is significant. A function with too few samples to get there,
    /// however they fell, cannot raise a false alarm, and so does not make the test stricter.
    pub fn threshold(self, tests: impl Iterator<Item = [f64; 2]>) -> f64 {
        let smallest_possible = |[before, after]: [f64; 2]| {
            let pooled = before + after;
            let most = if let Self::Shares { samples } = self {
                samples.map(|all| all.min(pooled))
            } else {
                [pooled; 2]
            };
            self.p_value([most[0], pooled - most[0]]).min(self.p_value([pooled - most[1], most[1]]))
        };
        let mut smallest_p_values: Vec<_> = tests.map(smallest_possible).collect();
        smallest_p_values.sort_by(f64::total_cmp);
        let suffices = |&count: &usize| {
            smallest_p_values.get(count).is_none_or(|&next| next > SIGNIFICANCE_LEVEL / count as f64)
        };
        SIGNIFICANCE_LEVEL / (1..).find(suffices).unwrap_or(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUNS: usize = 200;
    const SAMPLES: usize = 20_000;

    /// SplitMix64.
    fn uniform(state: &mut u64) -> f64 {
        *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (*state ^ *state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Function 0 has `hot` of the samples. A higher `skew` gives the others a longer tail.
    fn draw(hot: f64, functions: usize, skew: i32, state: &mut u64) -> Vec<f64> {
        let mut counts = vec![0.0; functions];
        for _ in 0..SAMPLES {
            let function = if uniform(state) < hot {
                0
            } else {
                1 + (uniform(state).powi(skew) * (functions - 1) as f64) as usize
            };
            counts[function] += 1.0;
        }
        counts
    }

    /// In how many runs any function, and function 0, changed significantly.
    fn alarms(test: GTest, after: f64, functions: usize, skew: i32) -> (usize, usize) {
        let mut state = 1;
        let mut any_function = 0;
        let mut first_function = 0;
        for _ in 0..RUNS {
            let tests: Vec<[f64; 2]> = draw(0.10, functions, skew, &mut state)
                .into_iter()
                .zip(draw(after, functions, skew, &mut state))
                .map(Into::into)
                .collect();
            let threshold = test.threshold(tests.iter().copied());
            any_function += usize::from(tests.iter().any(|&counts| test.p_value(counts) <= threshold));
            first_function += usize::from(test.p_value(tests[0]) <= threshold);
        }
        (any_function, first_function)
    }

    #[test]
    fn noise_is_rarely_significant_and_two_points_are_found() {
        let shares = GTest::Shares { samples: [SAMPLES as f64; 2] };
        for (test, functions, skew) in [
            (shares, 20, 1),
            (shares, 1000, 1),
            (shares, 5000, 4),
            (GTest::Rates { exposure: [1.0; 2] }, 200, 2),
        ] {
            let (false_alarms, _) = alarms(test, 0.10, functions, skew);
            let (_, found) = alarms(test, 0.12, functions, skew);
            println!("{functions} functions: {false_alarms} false alarms, {found} found, of {RUNS} runs");
            assert!(false_alarms * 100 <= 5 * RUNS && found * 100 >= 95 * RUNS, "{functions} functions");
        }
    }

    #[test]
    fn a_profile_without_samples_shows_no_change() {
        assert_eq!(GTest::Shares { samples: [0.0, 50.0] }.p_value([0.0, 50.0]), 1.0);
        assert_eq!(GTest::Rates { exposure: [f64::NAN, 1.0] }.p_value([0.0, 50.0]), 1.0);
    }
}
