//! Random numbers that are the same in every run, so that a failure repeats.

/// A linear congruential generator, with Knuth's constants.
pub struct Random {
    state: u64,
}

const MULTIPLIER: u64 = 6_364_136_223_846_793_005;
const INCREMENT: u64 = 1_442_695_040_888_963_407;

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { state: seed }
    }

    /// A number from 0 up to `limit`, and below 2^31.
    pub fn below(&mut self, limit: u64) -> u64 {
        self.state = self.state.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT);
        // The low bits repeat soon.
        (self.state >> 33) % limit
    }

    /// A draw between 0 and 1, and never either.
    fn uniform(&mut self) -> f64 {
        (self.below(1 << 30) as f64 + 0.5) / f64::from(1 << 30)
    }

    /// A draw from the standard normal distribution.
    pub fn normal(&mut self) -> f64 {
        let (radius, angle) = (self.uniform(), self.uniform());
        (-2.0 * radius.ln()).sqrt() * (std::f64::consts::TAU * angle).cos()
    }

    /// A draw from Poisson's distribution, or for a large mean from the normal one that is near it.
    pub fn poisson(&mut self, mean: f64) -> u64 {
        if mean > 50.0 {
            return (mean + mean.sqrt() * self.normal()).round() as u64;
        }
        let (mut count, mut elapsed) = (0, 0.0);
        loop {
            elapsed -= self.uniform().ln();
            if elapsed > mean {
                return count;
            }
            count += 1;
        }
    }

    /// An index into a slice of this length.
    pub fn index(&mut self, len: usize) -> usize {
        self.below(len as u64) as usize
    }
}
