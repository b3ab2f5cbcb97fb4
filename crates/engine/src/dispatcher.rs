//! The sequential stage: runs the decoder, settles the filters, and turns batches into jobs.

use std::collections::VecDeque;
use std::sync::Arc;

use stackmill_decoder::{DecodeError, Findings, Format, Request, Step, TraceHeader};
use stackmill_filter::{Filter, Prescan, TraceFacts};
use stackmill_model::{Batch, Event, Host, LabelKey, TraceLabels};

use crate::filters::ResolvedFilters;
use crate::input::OpenTrace;
use crate::job::{Cut, Job};
use crate::requirements::Requirements;

/// How much input is held back while the default event is in doubt.
const MAX_SURVEY_BYTES: usize = 64 << 20;
/// Where nothing holds on to sites, a cut after this many batches for each worker lets builders forget old ones.
pub(crate) const BATCHES_PER_CUT: u64 = 8;

/// What the sequential stage knows at the end.
pub(crate) struct InputEnd {
    pub format: Option<&'static Format>,
    pub findings: Findings,
    pub declared: Arc<[Arc<Event>]>,
    pub declared_keys: Arc<[LabelKey]>,
}

/// A source of jobs.
pub(crate) trait Dispatch {
    /// The machine whose kernel the samples will lie in, if that is known before the first job.
    fn sampled_kernel(&mut self) -> Option<Arc<Host>>;

    fn next_job(&mut self) -> Option<Job>;

    fn finish(self) -> Result<InputEnd, DecodeError>;
}

/// The dispatcher of a trace that has an end.
pub(crate) struct Dispatcher {
    trace: OpenTrace,
    requirements: Arc<Requirements>,
    workers: u64,
    prescan: Prescan,
    filters: Option<Arc<ResolvedFilters>>,
    /// The batches that wait for the filters to be settled.
    held: VecDeque<Box<dyn Batch>>,
    held_bytes: usize,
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
}

impl Dispatch for Dispatcher {
    fn sampled_kernel(&mut self) -> Option<Arc<Host>> {
        self.trace.decoder.sampled_kernel()
    }

    fn next_job(&mut self) -> Option<Job> {
        loop {
            if self.prescan.is_empty()
                && let Some(batch) = self.held.pop_front()
            {
                return Some(self.job_of(batch));
            }
            match &self.outcome {
                None => self.outcome = self.step().transpose(),
                Some(_) if self.has_sent_last_cut => return None,
                Some(Err(_)) => return None,
                Some(Ok(())) => return Some(self.last_job()),
            }
        }
    }

    fn finish(mut self) -> Result<InputEnd, DecodeError> {
        self.outcome.transpose()?;
        let TraceHeader { events: declared, label_keys: declared_keys, .. } = self.trace.decoder.header();
        let mut findings = self.trace.decoder.finish();
        findings.diagnostics.append(&mut self.trace.diagnostics);
        Ok(InputEnd { format: self.trace.format, findings, declared, declared_keys })
    }
}

impl Dispatcher {
    /// Returns `Some` at the end of the input.
    fn step(&mut self) -> Result<Option<()>, DecodeError> {
        let step = self.trace.decoder.step()?;
        let has_ended = matches!(step, Step::End);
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
            self.try_to_settle(has_ended || self.held_bytes >= MAX_SURVEY_BYTES)?;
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
        if let Err(cause) = ResolvedFilters::check(&self.requirements, &facts) {
            self.held.clear();
            return Err(DecodeError::Unanswerable(cause.to_string()));
        }
        self.filters = Some(Arc::new(ResolvedFilters::new(&self.requirements, facts, &header)));
        Ok(())
    }

    fn facts(&self, header: &TraceHeader, prescan: Prescan) -> TraceFacts {
        let time_zero = header.time_zero.or(prescan.first_time());
        let clock = self.trace.clock(header, time_zero);
        TraceFacts {
            prescan,
            declared: header.events.to_vec(),
            default_event: header.default_event.clone(),
            time_zero,
            clock,
            labels: Arc::new(TraceLabels {
                recorded: header.labels.clone(),
                clock,
                ..self.trace.labels.clone()
            }),
            declared_keys: header.label_keys.clone(),
        }
    }

    fn job_of(&mut self, batch: Box<dyn Batch>) -> Job {
        let mut job = Job { batch: Some(batch), ..self.new_job() };
        let is_due = job.number.is_multiple_of(BATCHES_PER_CUT * self.workers);
        if self.requirements.pieces || !self.requirements.holds_sites() && is_due {
            job.cut = Some(Cut::default());
            self.cut_count += 1;
        }
        job
    }

    fn last_job(&mut self) -> Job {
        self.has_sent_last_cut = true;
        Job { cut: Some(Cut { until: Some(u64::MAX), is_last: true, lost: 0 }), ..self.new_job() }
    }

    fn new_job(&mut self) -> Job {
        self.job_count += 1;
        Job {
            number: self.job_count,
            filters: self.filters.clone(),
            epoch: self.cut_count,
            lines_before: std::mem::take(&mut self.trace.lines_before),
            ..Job::default()
        }
    }
}
