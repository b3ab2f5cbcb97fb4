//! The input of `record`: takes what the kernel has recorded, and closes windows as their time passes.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use stackmill_decoder::{DecodeError, Findings, LiveRecording, LiveSetup};
use stackmill_engine::{LiveBatch, LiveFacts, LiveInput, LiveStep, Requirements, Timing, TraceFilters};
use stackmill_filter::Prescan;
use stackmill_model::{Event, TraceLabels};
use stackmill_recorder::{Recorder, now};
use stackmill_sys::threads::lock;

use crate::plan::Plan;
use crate::tail::Snapshot;

/// How often the records are taken, and how many times in between the target's end is looked for.
const INTERVAL: Duration = Duration::from_millis(100);
const CHECKS: u32 = 4;
/// A record is sure to be in its ring this long after its time, in nanoseconds.
const DELAY: u64 = 20_000_000;

pub(super) struct RecordedInput {
    plan: Arc<Plan>,
    requirements: Arc<Requirements>,
    recorder: Arc<Mutex<Recorder>>,
    recording: LiveRecording,
    timing: Timing,
    filters: Option<TraceFilters>,
    /// On the clock of the records: the end of the current window, and that of `--duration`.
    window_end: u64,
    deadline: u64,
    window_length: u64,
    steps: VecDeque<LiveStep>,
    has_ended: bool,
}

impl RecordedInput {
    pub fn new(
        plan: Arc<Plan>,
        requirements: Arc<Requirements>,
        recorder: Arc<Mutex<Recorder>>,
        is_calendar: bool,
    ) -> Result<Self, DecodeError> {
        let (attrs, (host, host_name), clock) = {
            let recorder = lock(&recorder);
            (recorder.attrs(), recorder.host(), recorder.clock)
        };
        let recording =
            LiveRecording::new(LiveSetup { attrs, host, host_name, clock, wall: plan.config.shape.wall })?;
        let window_length =
            requirements.windows.as_ref().map_or(u64::MAX, |windowing| windowing.length.get());
        let start = if is_calendar { clock.unix_ns.cast_unsigned() } else { clock.time };
        let duration = plan.config.record.as_ref().and_then(|record| record.duration);
        let duration = duration.and_then(|duration| duration.as_nanos().try_into().ok()).unwrap_or(u64::MAX);
        Ok(Self {
            plan,
            requirements,
            recorder,
            recording,
            timing: Timing { uses_dates: is_calendar, clock: Some(clock), fallback: start },
            filters: None,
            window_end: clock.time.saturating_add(window_length - start % window_length),
            deadline: clock.time.saturating_add(duration),
            window_length,
            steps: VecDeque::new(),
            has_ended: false,
        })
    }

    fn is_over(&self) -> bool {
        self.plan.progress.is_stop_requested()
            || now() >= self.deadline
            || lock(&self.recorder).has_target_ended()
    }

    fn read(&mut self) {
        for _ in 0..CHECKS {
            self.has_ended = self.is_over();
            if self.has_ended {
                lock(&self.recorder).stop();
                break;
            }
            thread::sleep(INTERVAL / CHECKS);
            if lock(&self.recorder).is_filling() {
                break;
            }
        }
        let until = if self.has_ended { now() } else { now().saturating_sub(DELAY) }.min(self.deadline);
        let records = lock(&self.recorder).take(until);
        for record in records {
            self.close_windows_before(record.time);
            self.recording.add(record);
        }
        self.close_windows_before(until);
        if self.has_ended {
            self.recording.advance_to(until);
            self.recording.conclude();
            self.cut(true);
        } else {
            self.pass_on_batches();
        }
        self.plan.progress.set_lost(self.recording.lost());
    }

    fn close_windows_before(&mut self, time: u64) {
        while self.window_end < time {
            self.recording.advance_to(self.window_end);
            self.cut(false);
            self.window_end = self.window_end.saturating_add(self.window_length);
        }
    }

    fn cut(&mut self, is_last: bool) {
        self.pass_on_batches();
        let attachment = Arc::new(Snapshot { files: None, diagnostics: Vec::new() });
        self.steps.push_back(LiveStep::Cut {
            until: u64::MAX,
            lost: self.recording.lost(),
            is_last,
            attachment,
        });
    }

    fn pass_on_batches(&mut self) {
        for batch in self.recording.take_batches() {
            if self.filters.is_none() {
                let mut prescan = Prescan::default();
                batch.decode(&mut prescan);
                self.filters = Some(self.settle_filters(prescan));
            }
            let (filters, trace_name) = (self.filters.clone(), "the recording".into());
            self.steps.push_back(LiveStep::Batch(LiveBatch {
                batch,
                filters,
                timing: self.timing,
                trace_name,
                lines_before: 0,
            }));
        }
    }

    fn settle_filters(&self, prescan: Prescan) -> TraceFilters {
        let header = self.recording.header();
        let (labels, _) = self.plan.labelling.of_trace(&self.plan.config.traces[0], None);
        let facts = LiveFacts {
            header,
            prescan,
            earlier_events: &[],
            default_event: None,
            time_zero: header.time_zero,
            clock: header.clock,
            labels: TraceLabels { recorded: header.labels.clone(), ..labels },
        };
        TraceFilters::new(&self.requirements, facts)
    }
}

impl LiveInput for RecordedInput {
    fn step(&mut self) -> Result<LiveStep, DecodeError> {
        if self.steps.is_empty() && !self.has_ended {
            self.read();
        }
        Ok(self.steps.pop_front().unwrap_or(if self.has_ended { LiveStep::End } else { LiveStep::Idle }))
    }

    fn finish(self: Box<Self>) -> (Findings, Arc<[Arc<Event>]>) {
        let events = self.recording.header().events.clone();
        (self.recording.finish(), events)
    }
}
