//! Totals of things that take time, such as collections, waits and marks.

use std::ops::Range;

use stackmill_model::{Cell, overlap};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Durations {
    pub count: u64,
    pub total: u64,
    pub longest: u64,
}

impl Durations {
    /// A span counts where it starts, and its time is clipped, so that adjacent windows add up.
    pub fn add(&mut self, window: &Range<u64>, span: Range<u64>) {
        self.begin(window, span.start);
        self.end(window, span);
    }

    /// The first half of `add`, for a span that may never end.
    pub fn begin(&mut self, window: &Range<u64>, start: u64) {
        self.count += u64::from(window.contains(&start));
    }

    pub fn end(&mut self, window: &Range<u64>, span: Range<u64>) {
        let inside = overlap(window, span.start, span.end);
        self.total = self.total.saturating_add(inside);
        self.longest = self.longest.max(inside);
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0 && self.total == 0
    }

    pub fn cells(&self) -> [(&'static str, Cell); 4] {
        [
            ("count", Cell::Count(self.count)),
            ("total_ns", Cell::Nanoseconds(self.total)),
            ("max_ns", Cell::Nanoseconds(self.longest)),
            ("mean_ns", Cell::Nanoseconds(self.total / self.count.max(1))),
        ]
    }
}
