//! A profile that still knows when, and in which thread, each stack was seen.

use std::ops::Range;

use crate::{Counts, LabelKey, StackTree, Text};

/// The time of a sample that has none. It lies in no range of times.
pub const NO_TIME: u64 = u64::MAX;

/// One sample, or several of one stack and thread within one step of the timeline's resolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedSample {
    pub node: u32,
    /// In a [`Timeline`], the index of the sample's track.
    pub thread: u32,
    /// Nanoseconds from the zero of `--time`.
    pub time: u64,
    pub weight: u64,
    pub samples: u32,
    /// Whether the weight is the length of an interval that starts at `time`.
    pub is_interval: bool,
}

impl TimedSample {
    /// The first nanosecond after the sample.
    pub fn end(&self) -> u64 {
        self.time.saturating_add(if self.is_interval { self.weight.max(1) } else { 1 })
    }

    /// The sample's counts within a range of times, or all of them.
    #[inline]
    pub fn clipped(&self, times: Option<&Range<u64>>) -> Counts {
        times.map_or(Counts { weight: self.weight, samples: self.samples.into() }, |times| self.within(times))
    }

    /// The sample's counts within a range of times. An interval is clipped, and counts as a sample where it
    /// starts.
    #[inline]
    pub fn within(&self, times: &Range<u64>) -> Counts {
        let starts_inside = times.contains(&self.time);
        let weight = if self.is_interval {
            overlap(times, self.time, self.time.saturating_add(self.weight))
        } else {
            self.weight * u64::from(starts_inside)
        };
        Counts { weight, samples: u64::from(self.samples) * u64::from(starts_inside) }
    }
}

/// A thread of a timeline. What the input lacks is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Thread {
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    /// The last name that the thread had.
    pub comm: Option<Text>,
}

/// The samples of one thread that have the same labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Track {
    pub thread: u32,
    /// For each of the timeline's label keys, the index of its value among the names.
    pub values: Vec<u32>,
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
    /// A root of `--by` and a function never share a name here. The sorted names are followed by some that no node
    /// has: the values of labels, and perhaps `[unknown]`.
    pub stacks: StackTree,
    /// For each node, whether `--hide-std` removes it. That goes by where the code lies, so two siblings that differ
    /// in this can share a name.
    pub standard_nodes: Vec<bool>,
    /// One entry for each of the names in `stacks`.
    pub source_info: Vec<SourceInfo>,
    /// Sorted by node, track and time.
    pub timed_samples: Vec<TimedSample>,
    pub threads: Vec<Thread>,
    pub tracks: Vec<Track>,
    /// The labels in which the tracks of a thread can differ.
    pub label_keys: Vec<LabelKey>,
    /// The index of the name that a stack gets when all its frames are hidden.
    pub unknown: u32,
    /// The times that the samples cover, unless they have none, or all have the same.
    pub span: Option<Range<u64>>,
    /// In nanoseconds. Ranges are exact only if they end on multiples of this.
    pub resolution: u64,
}

/// How much of `start..end` lies in a range.
#[inline]
pub fn overlap(range: &Range<u64>, start: u64, end: u64) -> u64 {
    end.min(range.end).saturating_sub(start.max(range.start))
}
