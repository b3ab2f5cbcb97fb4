//! Turns calls that open and close into the intervals in which each was the innermost.

use super::series::{Column, Series};
use super::stack_table::EMPTY;

#[derive(Default)]
pub struct Intervals {
    /// The stacks that are open, outermost first, each with whether its call has been counted.
    open: Vec<(u32, bool)>,
    /// The latest time. An earlier one that follows counts as this.
    now: Option<i64>,
    stacks: Vec<u32>,
    starts: Vec<i64>,
    lengths: Vec<u64>,
    /// 1 for the first interval of a call, and 0 for the others.
    counts: Vec<u64>,
}

impl Intervals {
    /// The stack that is running.
    pub fn stack(&self) -> u32 {
        self.open.last().map_or(EMPTY, |&(stack, _)| stack)
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn open(&mut self, time: i64, stack: u32) {
        self.advance(time);
        self.open.push((stack, false));
    }

    pub fn close(&mut self, time: i64) {
        self.advance(time);
        self.open.pop();
    }

    /// Time in which nothing is open belongs to no stack.
    fn advance(&mut self, time: i64) {
        let start = self.now.unwrap_or(time);
        self.now = Some(start.max(time));
        if let Some((stack, is_counted)) = self.open.last_mut().filter(|_| time > start) {
            self.stacks.push(*stack);
            self.starts.push(start);
            self.lengths.push(time.abs_diff(start));
            self.counts.push(u64::from(!*is_counted));
            *is_counted = true;
        }
    }

    pub fn into_series(self, mut series: Series) -> Series {
        series.header.is_interval = true;
        let (weights, counts) = (Column::Each(self.lengths), Column::Each(self.counts));
        Series { stacks: self.stacks, times: self.starts, weights, counts, ..series }
    }
}
