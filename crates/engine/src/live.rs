//! An input that has not ended, and that may hold many traces. It says itself where windows close.

use std::any::Any;
use std::sync::Arc;

use stackmill_decoder::{DecodeError, Findings, TraceHeader};
use stackmill_filter::{FilterError, Prescan, TraceFacts, WantedEvents};
use stackmill_model::{Batch, Clock, Event, Host, Sample, TraceLabels};

use crate::dispatcher::{BATCHES_PER_CUT, Dispatch, InputEnd};
use crate::filters::ResolvedFilters;
use crate::job::{Cut, Job};
use crate::requirements::Requirements;

/// Something of the input's own that the caller gets back in the order of the samples, such as a checkpoint's positions.
pub type Attachment = Arc<dyn Any + Send + Sync>;

pub trait LiveInput {
    /// A step may wait a moment. Before the input ends or fails, it has to close the windows that are to be kept.
    fn step(&mut self) -> Result<LiveStep, DecodeError>;

    /// Returns the events that the traces declared, too.
    fn finish(self: Box<Self>) -> (Findings, Arc<[Arc<Event>]>);
}

pub enum LiveStep {
    Batch(LiveBatch),
    /// Closes the windows that start at or before `until`. `lost` is how many samples the recorders have dropped so far.
    Cut {
        until: u64,
        lost: u64,
        is_last: bool,
        attachment: Attachment,
    },
    /// Closes no window.
    Attachment(Attachment),
    /// Nothing has come, which lets the later stages see time pass.
    Idle,
    End,
}

pub struct LiveBatch {
    pub batch: Box<dyn Batch>,
    /// `None` before the trace's first sample.
    pub filters: Option<TraceFilters>,
    pub timing: Timing,
    /// How messages call the trace.
    pub trace_name: Arc<str>,
    /// The lines of the trace that lie before the batch.
    pub lines_before: u64,
}

/// How the samples of a batch get the times that decide their windows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    /// Whether those are dates, and not times on the trace's clock.
    pub uses_dates: bool,
    pub clock: Option<Clock>,
    /// For the samples that do not tell.
    pub fallback: u64,
}

impl Timing {
    #[inline]
    pub fn time_of(&self, sample: &Sample<'_>) -> u64 {
        if !self.uses_dates {
            let of_date = || Some(self.clock?.time_of(sample.unix_ns?));
            return sample.time.or_else(of_date).unwrap_or(self.fallback);
        }
        let date = match (sample.unix_ns, sample.time, self.clock) {
            (Some(date), ..) => date,
            (None, Some(time), Some(clock)) => clock.date_of(Some(time)),
            _ => return self.fallback,
        };
        date.max(0) as u64
    }
}

/// The run's filters, settled for one of the traces.
#[derive(Clone, Debug)]
pub struct TraceFilters(pub(crate) Arc<ResolvedFilters>);

/// What is known of a live trace when its filters are settled.
pub struct LiveFacts<'a> {
    pub header: &'a TraceHeader,
    /// The prescan of the trace's latest samples.
    pub prescan: Prescan,
    /// The events of its earlier samples.
    pub earlier_events: &'a [Arc<Event>],
    /// The name of the event that was its default before, and is to stay so.
    pub default_event: Option<&'a str>,
    pub time_zero: Option<u64>,
    pub clock: Option<Clock>,
    pub labels: TraceLabels,
}

impl TraceFilters {
    pub fn new(requirements: &Requirements, live: LiveFacts<'_>) -> Self {
        let facts = TraceFacts {
            prescan: live.prescan,
            declared: live.header.events.iter().chain(live.earlier_events).cloned().collect(),
            default_event: live.header.default_event.clone(),
            time_zero: live.time_zero,
            clock: live.clock,
            labels: Arc::new(TraceLabels { clock: live.clock, ..live.labels }),
            declared_keys: live.header.label_keys.clone(),
        };
        let mut requirements = requirements.clone();
        if let Some(name) = live.default_event
            && requirements.criteria.events.wanted == WantedEvents::Default
        {
            requirements.criteria.events.wanted = WantedEvents::Named(vec![name.to_owned()]);
        }
        Self(Arc::new(ResolvedFilters::new(&requirements, facts, live.header)))
    }

    /// Fails if a filter asks for something that the trace lacks.
    pub fn check(&self, requirements: &Requirements) -> Result<(), FilterError> {
        ResolvedFilters::check(requirements, &self.0.facts)
    }

    /// The first of the trace's events that passes.
    pub fn selected_event(&self) -> Option<&Arc<Event>> {
        self.0.facts.events().find(|event| self.0.pipeline.selects(event))
    }
}

pub(crate) struct LiveDispatcher {
    input: Box<dyn LiveInput>,
    /// If set, a cut after this many jobs lets builders forget old sites.
    jobs_per_cut: Option<u64>,
    job_count: u64,
    cut_count: u64,
    failure: Option<DecodeError>,
}

impl LiveDispatcher {
    pub fn new(input: Box<dyn LiveInput>, requirements: &Requirements, workers: usize) -> Self {
        let jobs_per_cut = (!requirements.holds_sites()).then_some(BATCHES_PER_CUT * workers as u64);
        Self { input, jobs_per_cut, job_count: 0, cut_count: 0, failure: None }
    }
}

impl Dispatch for LiveDispatcher {
    fn next_job(&mut self) -> Option<Job> {
        self.job_count += 1;
        let mut job = Job { number: self.job_count, epoch: self.cut_count, ..Job::default() };
        match self.input.step() {
            Ok(LiveStep::Batch(live)) => {
                job.batch = Some(live.batch);
                job.filters = live.filters.map(|filters| filters.0);
                job.timing = live.timing;
                job.origin = Some((live.trace_name, live.lines_before));
                if self.jobs_per_cut.is_some_and(|jobs| job.number.is_multiple_of(jobs)) {
                    job.cut = Some(Cut::default());
                }
            }
            Ok(LiveStep::Cut { until, lost, is_last, attachment }) => {
                job.cut = Some(Cut { until: Some(until), is_last, lost });
                job.attachment = Some(attachment);
            }
            Ok(LiveStep::Attachment(attachment)) => job.attachment = Some(attachment),
            Ok(LiveStep::Idle) => {}
            Ok(LiveStep::End) => return None,
            Err(failure) => {
                self.failure = Some(failure);
                return None;
            }
        }
        self.cut_count += u64::from(job.cut.is_some());
        Some(job)
    }

    fn finish(self) -> Result<InputEnd, DecodeError> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let (findings, declared) = self.input.finish();
        Ok(InputEnd { format: None, findings, declared, declared_keys: Arc::default() })
    }

    fn sampled_kernel(&mut self) -> Option<Arc<Host>> {
        None
    }
}
