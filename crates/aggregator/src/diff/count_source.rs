//! How many samples stand behind a weight.

use std::collections::BTreeSet;

use stackmill_model::{Counts, StackTree, Unit, ValueType};

/// So many different counts, all multiples of so large a number, are no coincidence.
const CONVINCING_COUNTS: usize = 8;
const SHORTEST_PERIOD: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountSource {
    /// The trace had the samples themselves.
    Recorded,
    /// The trace had only sums, of which nobody knows how many samples they hold.
    Unknown,
    /// The trace had only counts, as folded text does, which are taken for samples.
    Counts { per_sample: u64 },
    /// The trace's counts are evidently sums of one fixed period.
    Periods { per_sample: u64 },
}

impl CountSource {
    pub fn of(profile: &StackTree) -> Self {
        Self::of_weights(&profile.value_type, profile.tree.nodes.iter().map(|node| node.own.weight))
    }

    /// `weights` are those of the distinct stacks.
    pub(crate) fn of_weights(value_type: &ValueType, weights: impl Iterator<Item = u64>) -> Self {
        if value_type.lacks_counts {
            return Self::Unknown;
        }
        if value_type.unit != Unit::Samples {
            return Self::Recorded;
        }
        let mut divisor = 0;
        let mut distinct = BTreeSet::new();
        for mut weight in weights.filter(|&weight| weight > 0) {
            if distinct.len() < CONVINCING_COUNTS {
                distinct.insert(weight);
            }
            // Euclid's algorithm, for the greatest common divisor of all weights.
            while weight != 0 {
                (divisor, weight) = (weight, divisor % weight);
            }
        }
        let one = 10u64.pow(value_type.decimals.into());
        if distinct.len() == CONVINCING_COUNTS && divisor / one >= SHORTEST_PERIOD {
            Self::Periods { per_sample: divisor }
        } else {
            Self::Counts { per_sample: one }
        }
    }

    /// The weight of all stacks, and the samples behind it.
    pub fn total_of(self, profile: &StackTree) -> Counts {
        let mut total = Counts::default();
        for node in &profile.tree.nodes {
            total += node.own;
        }
        self.recount(total)
    }

    pub(crate) fn recount(self, counts: Counts) -> Counts {
        match self {
            Self::Recorded | Self::Unknown => counts,
            Self::Counts { per_sample } | Self::Periods { per_sample } => {
                Counts { samples: counts.weight / per_sample, ..counts }
            }
        }
    }
}
