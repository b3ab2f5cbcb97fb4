//! The spans of one thread. Their times say how they nest, and each stretch of a span's self time is a sample.

use std::cmp::Reverse;

use crate::json::budget::Budget;
use crate::json::intervals::Intervals;
use crate::json::series::Series;
use crate::json::stack_table::StackTable;

/// Writers round times to microseconds, so a span may seem to start before the one ahead of it has ended.
const ROUNDING: i64 = 1000;

#[derive(Clone, Copy, Debug)]
struct Span {
    start: i64,
    end: i64,
    /// An index into the frames and labels of spans.
    kind: u32,
}

/// The begin of a span of some kind, or an end.
#[derive(Clone, Copy, Debug)]
struct Mark {
    time: i64,
    kind: Option<u32>,
}

/// The spans that had to be given another end.
#[derive(Default)]
pub struct Repairs {
    unended: u64,
    clipped: u64,
}

impl Repairs {
    pub fn report(self, table: &mut StackTable) {
        table.remark("spans without an end, which were ended with their thread's last event", self.unended);
        table.remark("spans that outlast the one in which they began, and were ended with it", self.clipped);
    }
}

#[derive(Default)]
pub struct ThreadSpans {
    complete: Vec<Span>,
    marks: Vec<Mark>,
}

impl ThreadSpans {
    pub fn is_empty(&self) -> bool {
        self.complete.is_empty() && self.marks.is_empty()
    }

    pub fn add_complete(&mut self, start: i64, duration: i64, kind: u32, budget: &Budget) {
        budget.push(&mut self.complete, Span { start, end: start.saturating_add(duration), kind });
    }

    pub fn add_mark(&mut self, time: i64, kind: Option<u32>, budget: &Budget) {
        budget.push(&mut self.marks, Mark { time, kind });
    }

    /// The marks as spans, in the order of their starts. An end closes the innermost span, whatever its name.
    fn pair_marks(&mut self, repairs: &mut Repairs) -> Vec<Span> {
        let mut marks = std::mem::take(&mut self.marks);
        marks.sort_by_key(|mark| mark.time);
        let ends = self.complete.iter().map(|span| span.end);
        let last = ends.chain(marks.last().map(|mark| mark.time)).max().unwrap_or(0);
        let (mut spans, mut open) = (Vec::new(), Vec::new());
        for Mark { time, kind } in marks {
            if let Some(kind) = kind {
                open.push(spans.len());
                spans.push(Span { start: time, end: last, kind });
            } else if let Some(index) = open.pop() {
                spans[index].end = time;
            }
        }
        repairs.unended += open.len() as u64;
        spans
    }

    /// All spans, each before those that lie in it.
    fn into_sorted(mut self, repairs: &mut Repairs) -> Vec<Span> {
        let mut spans = self.pair_marks(repairs);
        // Spans that are out of order were written as they ended, so of two equal ones the later is the outer.
        if !self.complete.is_sorted_by_key(|span| span.start) {
            self.complete.reverse();
        }
        if spans.is_empty() {
            spans = self.complete;
        } else {
            spans.append(&mut self.complete);
        }
        spans.retain(|span| span.start < span.end);
        spans.sort_by_key(|span| (span.start, Reverse(span.end)));
        spans
    }

    /// `kinds` has the frame and the labels of each kind of span.
    pub fn add_to(self, table: &mut StackTable, series: Series, kinds: &[(u32, u32)], repairs: &mut Repairs) {
        let mut intervals = Intervals::default();
        // The end of each span that is open, outermost first.
        let mut ends: Vec<i64> = Vec::new();
        for span in self.into_sorted(repairs) {
            let is_over = |end: &mut i64| {
                let overlap = end.saturating_sub(span.start);
                overlap <= 0 || overlap < ROUNDING && span.end.saturating_sub(*end) > overlap
            };
            while let Some(end) = ends.pop_if(is_over) {
                intervals.close(end.min(span.start));
            }
            let end = ends.last().map_or(span.end, |&outer| outer.min(span.end));
            repairs.clipped += u64::from(span.end.saturating_sub(end) > ROUNDING);
            ends.push(end);
            let (frame, labels) = kinds[span.kind as usize];
            intervals.open(span.start, table.stack(intervals.stack(), frame, labels));
        }
        while let Some(end) = ends.pop() {
            intervals.close(end);
        }
        table.add_series(intervals.into_series(series));
    }
}
