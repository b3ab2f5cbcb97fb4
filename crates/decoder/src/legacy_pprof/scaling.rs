//! From what a profiler sampled to an estimate of all that happened.

/// Some objects, and their size together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Objects {
    pub count: u64,
    pub bytes: u64,
}

impl Objects {
    /// The allocator takes a sample after `rate` bytes on average, and so misses small objects more often.
    pub fn unsampled(self, rate: u64) -> Self {
        if self.count == 0 || self.bytes == 0 || rate <= 1 {
            return self;
        }
        let mean_size = self.bytes as f64 / self.count as f64;
        let scale = 1.0 / -(-mean_size / rate as f64).exp_m1();
        Self { count: (self.count as f64 * scale) as u64, bytes: (self.bytes as f64 * scale) as u64 }
    }
}

/// Divides `total` in proportion to `weights`, so that the parts add up to it.
pub(super) fn divide(total: u64, weights: &[u64]) -> Vec<u64> {
    let sum: f64 = weights.iter().map(|&weight| weight as f64).sum();
    let (mut weight_so_far, mut given) = (0.0, 0);
    let mut parts = Vec::new();
    for (index, &weight) in weights.iter().enumerate() {
        weight_so_far += weight as f64;
        let due = if index + 1 == weights.len() {
            total
        } else {
            (total as f64 * weight_so_far / sum).round() as u64
        };
        parts.push(due.clamp(given, total) - given);
        given = due.clamp(given, total);
    }
    parts
}
