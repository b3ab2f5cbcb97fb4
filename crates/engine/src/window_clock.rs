//! Decides where in the stream of samples windows close.
//!
//! Invariant: when one window closes, so do all that are open up to the watermark. Every sample before the cut is
//! then in a closed window, which is what lets a checkpoint be a single position.

use std::collections::BTreeSet;
use std::time::Instant;

use stackmill_model::{Batch, InputPosition, Place, Sample, SiteTable, Stack, Visitor};

use crate::job::Cut;
use crate::requirements::Windowing;

/// How many windows late samples can hold open.
const MAX_LATE_WINDOWS: usize = 32;

pub(crate) struct WindowClock {
    windowing: Windowing,
    /// The latest time seen, and the start of its window.
    watermark: u64,
    current_window: u64,
    late_windows: BTreeSet<u64>,
    /// Of the start of the current batch.
    position: InputPosition,
    /// How many samples of the current batch have come.
    ordinal: u64,
    has_uncut_samples: bool,
    last_sample: Instant,
    last_cut: Instant,
    cuts: Vec<Cut>,
    sites: SiteTable,
}

impl WindowClock {
    pub fn new(windowing: Windowing) -> Self {
        Self {
            windowing,
            watermark: windowing.watermark,
            current_window: windowing.start_of(windowing.watermark),
            late_windows: BTreeSet::new(),
            position: InputPosition::default(),
            ordinal: 0,
            has_uncut_samples: false,
            last_sample: Instant::now(),
            last_cut: Instant::now(),
            cuts: Vec::new(),
            sites: SiteTable::default(),
        }
    }

    pub fn watermark(&self) -> u64 {
        self.watermark
    }

    /// Looks at the times of the next batch. With `arrival`, that is the time of all its samples.
    pub fn cuts_in(&mut self, batch: &dyn Batch, arrival: Option<u64>) -> Vec<Cut> {
        self.position.done_samples += std::mem::take(&mut self.ordinal);
        if let Some(place) = batch.position() {
            let done_samples = if place.restarts_count { &place.start } else { &self.position }.done_samples;
            self.position = InputPosition { done_samples, ..place.start.clone() };
        }
        if let Some(arrival) = arrival {
            self.advance(arrival);
        }
        batch.decode(self);
        if self.ordinal > 0 {
            self.last_sample = Instant::now();
        }

        // Lines can keep coming while samples do not. On arrival time, only the clock closes windows.
        let has_stalled = self.last_sample.elapsed() > self.windowing.quiet_period.saturating_mul(2);
        let is_quiet = has_stalled || batch.position().is_some_and(|place| place.is_quiet);
        let is_refresh_due = self.windowing.refresh.is_some_and(|pause| self.last_cut.elapsed() >= pause);
        if self.has_uncut_samples && is_refresh_due {
            self.cut(u64::MAX);
        } else if self.has_uncut_samples && is_quiet && arrival.is_none() {
            self.cut(self.watermark);
        }
        std::mem::take(&mut self.cuts)
    }

    /// The cut after the last batch.
    pub fn last_cut(&self) -> Cut {
        Cut { ordinal: 0, ..self.cut_here(u64::MAX) }
    }

    fn advance(&mut self, time: u64) {
        if time.saturating_sub(self.current_window) >= self.windowing.length.get() {
            let start = self.windowing.start_of(time);
            self.cut(start - 1);
            self.current_window = start;
        }
        self.watermark = self.watermark.max(time);
    }

    fn cut_here(&self, until: u64) -> Cut {
        let done_samples = self.position.done_samples + self.ordinal;
        Cut {
            ordinal: self.ordinal,
            until: Some(until),
            watermark: self.watermark,
            position: InputPosition { done_samples, ..self.position.clone() },
            ..Cut::default()
        }
    }

    fn cut(&mut self, until: u64) {
        self.cuts.push(self.cut_here(until));
        self.late_windows.clear();
        self.has_uncut_samples = false;
        self.last_cut = Instant::now();
    }
}

impl Visitor for WindowClock {
    #[inline]
    fn admit(&mut self, sample: &mut Sample<'_>) -> bool {
        match sample.time {
            Some(time) if time < self.current_window => {
                if self.late_windows.len() == MAX_LATE_WINDOWS {
                    self.cut(self.watermark);
                }
                self.late_windows.insert(self.windowing.start_of(time));
            }
            Some(time) => self.advance(time),
            None => {}
        }
        self.ordinal += 1;
        self.has_uncut_samples = true;
        false
    }

    fn keep(&mut self, _: &Sample<'_>, _: Stack<'_>) {}

    fn reject(&mut self, _: Place, _: &str) {}

    fn sites(&mut self) -> &mut SiteTable {
        &mut self.sites
    }
}
