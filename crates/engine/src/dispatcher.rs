//! The sequential stage: runs the decoder, settles the filters, and turns batches into jobs.

use std::collections::VecDeque;
use std::sync::Arc;

use stackmill_decoder::{DecodeError, Findings, Format, Request, Step, TraceHeader};
use stackmill_filter::{Filter, Prescan, TraceFacts};
use stackmill_model::{Batch, Event, TraceLabels};

use crate::filters::ResolvedFilters;
use crate::input::{OpenTrace, now};
use crate::job::{Cut, Job};
use crate::requirements::Requirements;
use crate::window_clock::WindowClock;

/// How much input is held back while the default event is in doubt.
const MAX_SURVEY_BYTES: usize = 64 << 20;
/// Where nothing holds on to sites, a cut after this many batches for each worker lets builders forget old ones.
const BATCHES_PER_CUT: u64 = 8;

/// What the sequential stage knows at the end.
pub(crate) struct InputEnd {
    pub format: Option<&'static Format>,
    pub findings: Findings,
    pub declared: Arc<[Arc<Event>]>,
}

pub(crate) struct Dispatcher {
    trace: OpenTrace,
    requirements: Arc<Requirements>,
    workers: u64,
    prescan: Prescan,
    filters: Option<Arc<ResolvedFilters>>,
    /// The batches that wait for the filters to be settled.
    held: VecDeque<Box<dyn Batch>>,
    held_bytes: usize,
    clock: Option<WindowClock>,
    job_count: u64,
    cut_count: u64,
    /// Set once the decoder has ended, or failed.
    outcome: Option<Result<(), DecodeError>>,
    has_sent_last_cut: bool,
}

impl Dispatcher {
    pub fn new(
        trace: OpenTrace,
        requirements: Arc<Requirements>,
        workers: usize,
    ) -> Result<Self, DecodeError> {
        let mut dispatcher = Self {
            trace,
            clock: requirements.windows.map(WindowClock::new),
            requirements,
            workers: workers as u64,
            prescan: Prescan::default(),
            filters: None,
            held: VecDeque::new(),
            held_bytes: 0,
            job_count: 0,
            cut_count: 0,
            outcome: None,
            has_sent_last_cut: false,
        };
        let header = dispatcher.trace.decoder.header();
        if header.time_zero.is_some() {
            let facts = dispatcher.facts(&header, Prescan::default());
            let requirements = &dispatcher.requirements;
            dispatcher.trace.decoder.prepare(Request {
                scope: Box::new(Filter::new(&requirements.criteria, &facts)),
                only_sums: requirements.needs_only_sums(),
                tables: requirements.tables,
            })?;
        }
        Ok(dispatcher)
    }

    pub fn next_job(&mut self) -> Option<Job> {
        loop {
            if self.prescan.is_empty()
                && let Some(batch) = self.held.pop_front()
            {
                return Some(self.job_of(batch));
            }
            match &self.outcome {
                None => self.outcome = self.step().transpose(),
                Some(_) if self.has_sent_last_cut => return None,
                // After a failure of a stream, what was read is still delivered.
                Some(Err(_)) if self.clock.is_none() => return None,
                Some(_) => return Some(self.last_job()),
            }
        }
    }

    pub fn finish(mut self) -> Result<InputEnd, DecodeError> {
        self.outcome.transpose()?;
        let declared = self.trace.decoder.header().events;
        let mut findings = self.trace.decoder.finish();
        findings.diagnostics.append(&mut self.trace.diagnostics);
        Ok(InputEnd { format: self.trace.format, findings, declared })
    }

    /// Returns `Some` at the end of the input.
    fn step(&mut self) -> Result<Option<()>, DecodeError> {
        let step = self.trace.decoder.step()?;
        let has_ended = matches!(step, Step::End);
        // A live trace is not kept waiting for an event that may never come.
        let is_due = has_ended || matches!(step, Step::Waiting) && !self.prescan.is_empty();
        if let Step::Batch(batch) = step {
            if self.filters.is_none() {
                batch.decode(&mut self.prescan);
            }
            if !self.prescan.is_empty() {
                self.held_bytes += batch.byte_size();
            }
            self.held.push_back(batch);
        }
        if self.filters.is_none() && (has_ended || !self.prescan.is_empty()) {
            self.try_to_settle(is_due || self.held_bytes >= MAX_SURVEY_BYTES)?;
        }
        Ok(has_ended.then_some(()))
    }

    fn try_to_settle(&mut self, is_due: bool) -> Result<(), DecodeError> {
        let header = self.trace.decoder.header();
        let prescan = std::mem::take(&mut self.prescan);
        let facts = self.facts(&header, prescan);
        if !is_due && !ResolvedFilters::are_settled_by(&self.requirements, &facts) {
            self.prescan = facts.prescan;
            return Ok(());
        }
        match ResolvedFilters::new(&self.requirements, facts, &header) {
            Ok(filters) => self.filters = Some(Arc::new(filters)),
            Err(cause) => {
                self.held.clear();
                return Err(DecodeError::Unanswerable(cause.to_string()));
            }
        }
        Ok(())
    }

    fn facts(&self, header: &TraceHeader, prescan: Prescan) -> TraceFacts {
        let time_zero = header.time_zero.or(prescan.first_time());
        TraceFacts {
            prescan,
            declared: header.events.to_vec(),
            default_event: header.default_event.clone(),
            time_zero,
            clock: self.trace.clock(header, time_zero),
            labels: Arc::new(TraceLabels { recorded: header.labels.clone(), ..self.trace.labels.clone() }),
        }
    }

    fn job_of(&mut self, batch: Box<dyn Batch>) -> Job {
        let mut job = self.new_job();
        if let Some(clock) = &mut self.clock {
            job.arrival = self.filters.as_ref().filter(|filters| filters.uses_arrival()).map(|_| now());
            job.cuts = clock.cuts_in(&*batch, job.arrival);
        }
        if !self.requirements.holds_sites() && job.number.is_multiple_of(BATCHES_PER_CUT * self.workers) {
            job.cuts.push(Cut { ordinal: u64::MAX, ..Cut::default() });
        }
        job.batch = Some(batch);
        self.with_complete_cuts(job)
    }

    fn last_job(&mut self) -> Job {
        self.has_sent_last_cut = true;
        let cut = self.clock.as_ref().map(WindowClock::last_cut).unwrap_or_default();
        let job = Job { cuts: vec![Cut { until: Some(u64::MAX), is_last: true, ..cut }], ..self.new_job() };
        self.with_complete_cuts(job)
    }

    fn new_job(&mut self) -> Job {
        self.job_count += 1;
        Job {
            number: self.job_count,
            batch: None,
            filters: self.filters.clone(),
            epoch: self.cut_count,
            cuts: Vec::new(),
            watermark: self.clock.as_ref().map_or(0, WindowClock::watermark),
            arrival: None,
            lines_before: std::mem::take(&mut self.trace.lines_before),
        }
    }

    /// Adds to the cuts what the window clock does not know.
    fn with_complete_cuts(&mut self, mut job: Job) -> Job {
        for cut in &mut job.cuts {
            self.cut_count += 1;
            cut.lost = self.trace.decoder.header().lost;
            if let Some(filters) = &self.filters {
                cut.position.time_zero = filters.facts.time_zero;
                cut.position.clock = filters.facts.clock.filter(|clock| clock.is_estimated);
            }
        }
        job
    }
}
