//! A profile that still knows when, and in which thread, each stack was seen.

use std::ops::Range;

use crate::{Counts, StackTree, Text};

/// The time of a sample that has none. It lies in no range of times.
pub const TIMELESS: u64 = u64::MAX;

/// One sample, or several of one stack and thread within one grain of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedSample {
    pub node: u32,
    pub thread: u32,
    /// Nanoseconds from the zero of `--time`.
    pub time: u64,
    pub weight: u64,
    pub samples: u32,
    /// Whether the weight is the length of an interval that starts at `time`.
    pub is_interval: bool,
}

impl TimedSample {
    /// The first nanosecond after it.
    pub fn end(&self) -> u64 {
        self.time.saturating_add(if self.is_interval { self.weight.max(1) } else { 1 })
    }

    /// Its part in a range of times. An interval is clipped, and counts as a sample where it starts.
    #[inline]
    pub fn within(&self, times: &Range<u64>) -> Counts {
        let starts_inside = times.contains(&self.time);
        let weight = match self.is_interval {
            true => crate::overlap(times, self.time, self.time.saturating_add(self.weight)),
            false => self.weight * u64::from(starts_inside),
        };
        Counts { weight, samples: u64::from(self.samples) * u64::from(starts_inside) }
    }
}

/// What the input lacks is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Thread {
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    /// Its last name.
    pub comm: Option<Text>,
}

/// Where most of the frames of one name lie.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceInfo {
    /// The name without what `--lines` and `--annotate` add. Patterns match this.
    pub function: Text,
    pub module: Option<Text>,
    pub file: Option<Text>,
    pub line: u32,
}

#[derive(Clone, Debug)]
pub struct Timeline {
    /// A root of `--by` and a function never share a name here.
    pub stacks: StackTree,
    /// For each name.
    pub source_info: Vec<SourceInfo>,
    /// Sorted by node, thread and time.
    pub timed_samples: Vec<TimedSample>,
    pub threads: Vec<Thread>,
    /// The times that the moments cover, if any has one.
    pub span: Option<Range<u64>>,
    /// Ranges are exact only if they end on multiples of this.
    pub grain: u64,
}
