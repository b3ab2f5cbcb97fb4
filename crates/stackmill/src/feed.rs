//! The sequential stage: runs the decoder, settles the filter, and hands out batches.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, bounded};
use stackmill_decoder::{DecodeError, Findings, Request, Step};
use stackmill_filter::{Criteria, EventChoice, Filter, Survey};
use stackmill_model::{Batch, Event};

use crate::error::input_name;
use crate::open::Opened;
use crate::worker::{BatchResult, Needs};
use crate::{Error, ErrorKind};

/// How much input is held back while the default event is in doubt.
const MAX_SURVEY_BYTES: usize = 64 << 20;

/// The filter, and what it was settled on.
#[derive(Debug)]
pub(crate) struct Settled {
    pub filter: Filter,
    pub survey: Survey,
    pub declared: Vec<Arc<Event>>,
    pub origin: Option<u64>,
}

pub(crate) struct Job {
    pub number: u64,
    pub batch: Box<dyn Batch>,
    /// `None` before the first sample.
    pub settled: Option<Arc<Settled>>,
    pub reply: Sender<BatchResult>,
}

/// Where batches go. The receipts let the collector take their results in order, and since that
/// channel is bounded, a slow sink stops the reader.
pub(crate) struct Outlet {
    pub jobs: Sender<Job>,
    pub receipts: Sender<Receiver<BatchResult>>,
}

/// What the sequential stage knows at the end.
pub(crate) struct Fed {
    pub format: &'static str,
    pub findings: Findings,
    pub settled: Arc<Settled>,
    pub declared: Vec<Arc<Event>>,
    pub lines_before: u64,
}

pub(crate) fn feed(
    path: &Path,
    opened: Opened,
    mut criteria: Criteria,
    needs: &Needs,
    outlet: &Outlet,
) -> Result<Fed, Error> {
    let Opened { format, mut decoder, mut notices, lines_before } = opened;
    let unanswerable = |cause: String| Error::usage(format_args!("{}: {cause}", input_name(path)));
    let failure = |error| match error {
        DecodeError::Unreadable(cause) => Error::input(path, cause),
        DecodeError::Unanswerable(cause) => unanswerable(cause),
    };
    let (mut survey, mut settled) = (Survey::default(), None);
    let (mut held, mut held_bytes, mut number) = (VecDeque::new(), 0, 0);
    if let Some(origin) = decoder.header().time_zero {
        let only_sums = !needs.rows && !needs.census && !needs.timeline;
        decoder
            .prepare(Request { scope: criteria.scope(origin), only_sums, tables: needs.tables })
            .map_err(failure)?;
    }
    loop {
        let step = decoder.step().map_err(failure)?;
        let has_ended = matches!(step, Step::End);
        // A live trace is not kept waiting for an event that may never come.
        let is_due = has_ended || matches!(step, Step::Waiting) && !survey.is_empty();
        if let Step::Batch(batch) = step {
            if settled.is_none() {
                batch.decode(&mut survey);
                held_bytes += if survey.is_empty() { 0 } else { batch.byte_size() };
            }
            held.push_back(batch);
        }
        if settled.is_none() {
            if let Some(event) =
                decoder.header().default_event.filter(|_| criteria.events == EventChoice::First)
            {
                criteria.events = EventChoice::Like(event);
            }
            let (declared, origin) =
                (decoder.header().events.to_vec(), decoder.header().time_zero.or(survey.first_time()));
            if is_due || held_bytes >= MAX_SURVEY_BYTES || criteria.is_settled_by(&survey, &declared) {
                let filter = criteria
                    .settle(&survey, &declared, origin)
                    .map_err(|cause| unanswerable(cause.to_string()))?;
                settled =
                    Some(Arc::new(Settled { filter, survey: std::mem::take(&mut survey), declared, origin }));
            }
        }
        while let Some(batch) = held.pop_front_if(|_| survey.is_empty()) {
            let (reply, receipt) = bounded(1);
            number += 1;
            let job = Job { number, batch, settled: settled.clone(), reply };
            if outlet.receipts.send(receipt).is_err() || outlet.jobs.send(job).is_err() {
                return Err(Error::new(ErrorKind::Internal, "a later stage has stopped"));
            }
        }
        if let Some(settled) = settled.take_if(|_| has_ended) {
            let declared = decoder.header().events.to_vec();
            let mut findings = decoder.finish();
            findings.diagnostics.append(&mut notices);
            return Ok(Fed { format, findings, settled, declared, lines_before });
        }
    }
}
