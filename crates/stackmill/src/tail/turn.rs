//! A turn: the samples that one trace gives for one stretch of its bytes. It goes to the engine window by window.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stackmill_engine::{LiveBatch, Timing, TraceFilters, Windowing};
use stackmill_model::{Batch, Event, Place, Sample, SiteTable, Stack, Visitor};

pub(super) struct Turn {
    pub trace: u64,
    pub name: Arc<str>,
    pub batches: Vec<SurveyedBatch>,
    pub filters: Option<TraceFilters>,
    pub timing: Timing,
    /// The window of its last sample, and that of the trace's sample before its first.
    pub last_window: Option<u64>,
    pub previous_window: Option<u64>,
    /// The samples of the windows before this have been passed on.
    pub until: u64,
    /// After a restart, how many of its samples the earlier run knew. `until` does not yet hold for the others.
    pub known_samples: u64,
    pub read_at: Instant,
    /// Whether it has new input, and not only samples that were held back.
    pub has_new_bytes: bool,
    pub has_backlog: bool,
    /// Whether the trace has at some time been read as far as it had been written.
    pub has_caught_up: bool,
    /// Set if its windows go by the wall clock: how long the last of them has yet to run.
    pub time_left: Option<Duration>,
}

/// A batch, of which the first `skipped` samples belong to an earlier run.
#[derive(Clone)]
pub(super) struct OwnBatch {
    pub batch: Arc<dyn Batch>,
    pub skipped: u64,
}

pub(super) struct SurveyedBatch {
    own: OwnBatch,
    samples: u64,
    /// In rising order.
    windows: Vec<u64>,
    lines_before: u64,
}

/// Looks at samples without reading their stacks.
pub(super) struct Survey<'a> {
    windowing: &'a Windowing,
    timing: Timing,
    to_skip: u64,
    windows: Vec<u64>,
    pub samples: u64,
    pub lines: u64,
    pub has_rejections: bool,
    /// The time that decides the first sample's window.
    pub first_time: Option<u64>,
    pub last_window: Option<u64>,
    /// On the trace's clock.
    pub latest_time: Option<u64>,
    pub events: Vec<Arc<Event>>,
    last_event: Option<Arc<Event>>,
    sites: SiteTable,
}

impl<'a> Survey<'a> {
    pub fn new(windowing: &'a Windowing, timing: Timing, lines: u64) -> Self {
        Self {
            windowing,
            timing,
            to_skip: 0,
            windows: Vec::new(),
            samples: 0,
            lines,
            has_rejections: false,
            first_time: None,
            last_window: None,
            latest_time: None,
            events: Vec::new(),
            last_event: None,
            sites: SiteTable::default(),
        }
    }

    pub fn add(&mut self, own: OwnBatch) -> SurveyedBatch {
        let (samples_before, lines_before) = (self.samples, self.lines);
        self.to_skip = own.skipped;
        own.batch.decode(self);
        let mut windows = std::mem::take(&mut self.windows);
        windows.sort_unstable();
        windows.dedup();
        SurveyedBatch { own, samples: self.samples - samples_before, windows, lines_before }
    }
}

impl Visitor for Survey<'_> {
    #[inline]
    fn admit(&mut self, sample: &mut Sample<'_>) -> bool {
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return false;
        }
        self.samples += 1;
        self.latest_time = self.latest_time.max(sample.time);
        let (time, length) = (self.timing.time_of(sample), self.windowing.length.get());
        if !self.windows.last().is_some_and(|&start| time >= start && time - start < length) {
            let start = self.windowing.start_of(time);
            self.windows.push(start);
            self.first_time = self.first_time.or(Some(time));
            self.last_window = Some(start);
        }
        if !self.last_event.as_ref().is_some_and(|last| Arc::ptr_eq(last, sample.event)) {
            self.last_event = Some(sample.event.clone());
            if self.events.len() < MAX_EVENTS && !self.events.contains(sample.event) {
                self.events.push(sample.event.clone());
            }
        }
        false
    }

    fn keep(&mut self, _: &Sample<'_>, _: Stack<'_>) {}

    fn reject(&mut self, _: Place, _: &str) {
        self.has_rejections = true;
    }

    fn sites(&mut self) -> &mut SiteTable {
        &mut self.sites
    }

    fn count_lines(&mut self, all: u64, _skipped: u64) {
        self.lines += all;
    }
}

/// More events of one trace than this are not watched for.
pub(super) const MAX_EVENTS: usize = 64;

impl Turn {
    /// The windows that have yet to be passed on, with repeats.
    pub fn windows(&self) -> impl Iterator<Item = u64> {
        let own = self.batches.iter().flat_map(|batch| batch.windows.iter().copied());
        own.filter(|&start| start >= self.until)
    }

    /// Passes on the samples of the windows before `until`; or with `None`, all that is left.
    pub fn take(&mut self, until: Option<u64>, out: &mut impl Extend<LiveBatch>) {
        let windows = self.until..until.unwrap_or(u64::MAX).max(self.until);
        for batch in &self.batches {
            if until.is_none() || batch.windows.iter().any(|start| windows.contains(start)) {
                out.extend([self.slice(batch, 0, windows.clone(), until.is_none())]);
            }
        }
        self.until = windows.end;
    }

    /// Passes on what an earlier run did not know of in the windows that it wrote, and returns those windows.
    pub fn take_unknown(&mut self, out: &mut impl Extend<LiveBatch>) -> Vec<u64> {
        let (mut known, mut windows) = (self.known_samples, Vec::new());
        for batch in &self.batches {
            if known < batch.samples && batch.windows.first().is_some_and(|&first| first < self.until) {
                out.extend([self.slice(batch, known, 0..self.until, false)]);
                windows.extend(batch.windows.iter().filter(|&&start| start < self.until));
            }
            known = known.saturating_sub(batch.samples);
        }
        windows
    }

    fn slice(&self, batch: &SurveyedBatch, skipped: u64, times: Range<u64>, is_last: bool) -> LiveBatch {
        let own = OwnBatch { batch: batch.own.batch.clone(), skipped: batch.own.skipped + skipped };
        LiveBatch {
            batch: Box::new(Slice { own, times, timing: self.timing, is_last }),
            filters: self.filters.clone(),
            timing: self.timing,
            trace_name: self.name.clone(),
            lines_before: batch.lines_before,
        }
    }
}

/// The samples of a batch that lie in some windows.
struct Slice {
    own: OwnBatch,
    /// An end of `u64::MAX` is none.
    times: Range<u64>,
    timing: Timing,
    /// The last slice of a batch also has all that is no sample, such as damaged records.
    is_last: bool,
}

impl Batch for Slice {
    fn byte_size(&self) -> usize {
        self.own.batch.byte_size()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        if self.is_last && self.own.skipped == 0 && self.times.start == 0 {
            return self.own.batch.decode(visitor);
        }
        let to_skip = self.own.skipped;
        self.own.batch.decode(&mut SlicingVisitor {
            slice: self,
            inner: visitor,
            to_skip,
            is_admitted: false,
        });
    }
}

struct SlicingVisitor<'a> {
    slice: &'a Slice,
    inner: &'a mut dyn Visitor,
    to_skip: u64,
    /// Whether a sample has been admitted, and neither kept nor rejected yet.
    is_admitted: bool,
}

impl Visitor for SlicingVisitor<'_> {
    #[inline]
    fn admit(&mut self, sample: &mut Sample<'_>) -> bool {
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return false;
        }
        let Slice { times, timing, is_last, .. } = self.slice;
        let time = timing.time_of(sample);
        self.is_admitted = time >= times.start && (*is_last || time < times.end) && self.inner.admit(sample);
        self.is_admitted
    }

    #[inline]
    fn keep(&mut self, sample: &Sample<'_>, stack: Stack<'_>) {
        self.is_admitted = false;
        self.inner.keep(sample, stack);
    }

    fn reject(&mut self, place: Place, cause: &str) {
        if std::mem::take(&mut self.is_admitted) || self.slice.is_last && self.to_skip == 0 {
            self.inner.reject(place, cause);
        }
    }

    fn sites(&mut self) -> &mut SiteTable {
        self.inner.sites()
    }

    fn count_lines(&mut self, all: u64, skipped: u64) {
        if self.slice.is_last {
            self.inner.count_lines(all, skipped);
        }
    }

    fn note_unread_frames(&mut self, lines: u64, first: Place, first_text: &[u8]) {
        if self.slice.is_last {
            self.inner.note_unread_frames(lines, first, first_text);
        }
    }

    fn remark(&mut self, what: &str, count: u64) {
        if self.slice.is_last {
            self.inner.remark(what, count);
        }
    }
}
