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
    pub moments: Vec<TimedSample>,
    pub threads: Vec<Thread>,
    /// The times that the moments cover, if any has one.
    pub span: Option<Range<u64>>,
    /// Ranges are exact only if they end on multiples of this.
    pub grain: u64,
}

/// How a heat map cuts up time: into columns of [`Grid::ROWS`] cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub from: u64,
    pub cell: u64,
    pub columns: u64,
}

impl Grid {
    pub const ROWS: u64 = 50;

    /// A column is a second wherever that fills the map, and otherwise 1, 2 or 5 times a power of ten.
    pub fn over(span: &Range<u64>, grain: u64) -> Self {
        const SECOND: u64 = 1_000_000_000;
        let len = span.end.saturating_sub(span.start);
        let mut lengths = (2..19).flat_map(|power| [1, 2, 5].map(|factor| factor * 10u64.pow(power)));
        let most_columns = |column: u64| if column < SECOND { 60.min(8 * SECOND / column) } else { 300 };
        let fits = |&column: &u64| {
            len / column < most_columns(column) && (column / Self::ROWS).is_multiple_of(grain)
        };
        let column = lengths.find(fits).unwrap_or(10u64.pow(19));
        let from = span.start - span.start % column;
        Self {
            from,
            cell: column / Self::ROWS,
            columns: span.end.saturating_sub(from).div_ceil(column).max(1),
        }
    }

    /// The largest grain that serves this grid and every coarser one.
    pub fn grain(&self) -> u64 {
        2 * 10u64.pow((self.cell / 2).ilog10())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_a_second_for_all_but_short_and_long_traces() {
        let column =
            |milliseconds: u64| Grid::over(&(0..milliseconds * 1_000_000), 1).cell * Grid::ROWS / 1_000_000;
        assert_eq!(
            [750, 5_000, 7_999, 8_000, 299_000, 3_600_000].map(column),
            [20, 100, 200, 1_000, 1_000, 20_000]
        );
    }
}
