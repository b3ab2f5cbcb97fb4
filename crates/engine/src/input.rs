//! A trace that is ready to be read, and what is known of it from outside.

use std::cell::LazyCell;

use stackmill_decoder::{Decoder, Format, TraceHeader};
use stackmill_model::{Clock, Diagnostic, TraceLabels};

pub struct OpenTrace {
    pub decoder: Box<dyn Decoder>,
    /// `None` where another tool's decoder is imitated.
    pub format: Option<&'static Format>,
    /// The lines that were passed over in search of the format.
    pub lines_before: u64,
    /// What was found wrong while it was opened.
    pub diagnostics: Vec<Diagnostic>,
    /// The labels that the trace's header records are added later.
    pub labels: TraceLabels,
    pub dates: DateHints,
    /// Where its samples end, if that can be found without reading it all. It is asked only where a date depends on it.
    pub last_time: LazyCell<Option<u64>, Box<dyn FnOnce() -> Option<u64>>>,
}

impl OpenTrace {
    pub fn new(decoder: Box<dyn Decoder>, format: Option<&'static Format>) -> Self {
        let (diagnostics, labels, dates) = Default::default();
        Self {
            decoder,
            format,
            lines_before: 0,
            diagnostics,
            labels,
            dates,
            last_time: LazyCell::new(Box::new(|| None)),
        }
    }

    pub(crate) fn clock(&self, header: &TraceHeader, time_zero: Option<u64>) -> Option<Clock> {
        if let Some(recorded) = header.clock.filter(|clock| !clock.is_estimated) {
            return Some(recorded);
        }
        let estimate =
            |time: Option<u64>, unix_ns| Clock { time: time.unwrap_or(0), unix_ns, is_estimated: true };
        if let Some(start) = self.dates.in_path {
            return Some(estimate(time_zero, start));
        }
        if let Some(stored) = header.clock {
            return Some(stored);
        }
        let modified = self.dates.modified?;
        let last_time = time_zero.map(|zero| header.last_time.or_else(|| *self.last_time).unwrap_or(zero));
        Some(estimate(last_time, modified))
    }
}

/// What dates a trace that records no date.
#[derive(Clone, Copy, Debug, Default)]
pub struct DateHints {
    /// The date in its path, which is taken as that of its start.
    pub in_path: Option<i64>,
    /// When its file was last written.
    pub modified: Option<i64>,
}
