//! The cells of a heat map.

use std::ops::Range;

/// How a heat map cuts up time: into columns of [`HeatGrid::ROWS`] cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeatGrid {
    pub from: u64,
    pub cell: u64,
    pub columns: u64,
}

impl HeatGrid {
    pub const ROWS: u64 = 50;

    /// A column is a second wherever that fills the map, and otherwise 1, 2 or 5 times a power of ten.
    pub fn over(span: &Range<u64>, resolution: u64) -> Self {
        const SECOND: u64 = 1_000_000_000;
        let len = span.end.saturating_sub(span.start);
        let mut lengths = (2..19).flat_map(|power| [1, 2, 5].map(|factor| factor * 10u64.pow(power)));
        let most_columns = |column: u64| if column < SECOND { 60.min(8 * SECOND / column) } else { 300 };
        let fits = |&column: &u64| {
            len / column < most_columns(column) && (column / Self::ROWS).is_multiple_of(resolution)
        };
        let column = lengths.find(fits).unwrap_or(10u64.pow(19));
        let from = span.start - span.start % column;
        Self {
            from,
            cell: column / Self::ROWS,
            columns: span.end.saturating_sub(from).div_ceil(column).max(1),
        }
    }

    /// The coarsest resolution that serves this grid and every coarser one.
    pub fn resolution(&self) -> u64 {
        2 * 10u64.pow((self.cell / 2).ilog10())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_a_second_for_all_but_short_and_long_traces() {
        let column = |milliseconds: u64| {
            HeatGrid::over(&(0..milliseconds * 1_000_000), 1).cell * HeatGrid::ROWS / 1_000_000
        };
        assert_eq!(
            [750, 5_000, 7_999, 8_000, 299_000, 3_600_000].map(column),
            [20, 100, 200, 1_000, 1_000, 20_000]
        );
    }
}
