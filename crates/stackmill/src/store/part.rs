//! A store as an input. Each *part* has the samples of traces with the same events, and is read as one trace. So an event
//! is chosen in a store as it would be in its traces.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use sha2::{Digest, Sha256};
use stackmill_decoder::{DecodeError, Decoder, Findings, STORE, Step, TraceHeader};
use stackmill_engine::{OpenTrace, Requirements};
use stackmill_filter::{Criteria, format_date};
use stackmill_model::{Clock, DateRange, Diagnostic, Event, LabelKey, LabelSelection, SumKey};
use stackmill_store::{DAY, Detail, Segment, SegmentBatch, Snapshot, Store, Summary};

use crate::error::Error;
use crate::plan::Plan;

const MAX_WARNINGS: usize = 8;

pub(crate) struct StorePart {
    snapshot: Arc<Snapshot>,
    events: Vec<Arc<Event>>,
    /// In the order of their first dates.
    segments: Vec<Segment>,
    /// Of all parts.
    label_keys: Arc<[LabelKey]>,
    /// What was found on opening the store. Only the first part has it.
    diagnostics: Vec<Diagnostic>,
}

fn dates_of(criteria: &Criteria) -> Range<i64> {
    criteria.since.unwrap_or(i64::MIN)..criteria.until.unwrap_or(i64::MAX)
}

/// Whether the filters could pass one of a segment's samples.
fn may_pass(summary: &Summary, criteria: &Criteria, plan: &Plan) -> bool {
    let dates = dates_of(criteria);
    let has_value = |filter: &stackmill_filter::LabelFilter| {
        let is_stored = !matches!(filter.key, LabelKey::Event | LabelKey::File)
            && plan.labelling.keys().all(|given| *given != filter.key);
        let values = summary.values_of(&filter.key).filter(|_| is_stored);
        values.is_none_or(|values| values.iter().any(|value| filter.passes(value.as_deref())))
    };
    summary.first_date < dates.end
        && dates.start <= summary.last_date
        && criteria.comms.iter().chain(&criteria.labels).all(has_value)
}

impl StorePart {
    /// At least one. Those whose default event most traces have come first.
    pub fn all_of(plan: &Plan, path: &Path, requirements: &Requirements) -> Result<Vec<Self>, Error> {
        let criteria = &requirements.criteria;
        let dates = dates_of(criteria);
        let days = dates.start.div_euclid(DAY)..=dates.end.saturating_sub(1).div_euclid(DAY);
        let snapshot = Store::open(path).and_then(|store| Snapshot::new(&store, days));
        let snapshot = Arc::new(snapshot.map_err(|cause| Error::input(path, cause))?);
        let (mut segments, mut diagnostics) = (Vec::new(), snapshot.diagnostics.clone());
        for name in snapshot.segments() {
            match Segment::open(&snapshot, name) {
                Ok(segment) => segments.push(segment),
                Err(damage) => diagnostics.push(damage),
            }
        }
        segments.sort_by_key(|segment| (segment.summary.first_date, segment.name));
        let overlaps =
            |own: &Segment| own.summary.first_date < dates.end && dates.start <= own.summary.last_date;
        if diagnostics.is_empty() && !segments.iter().any(overlaps) {
            let day = |day: &i64| format_date(day * DAY).chars().take("2026-12-25".len()).collect();
            let days = snapshot.all_days.first().map(day).zip(snapshot.all_days.last().map(day));
            diagnostics.push(Diagnostic::OutsideStore { days });
        }

        let mut keys = BTreeSet::from([LabelKey::Event, LabelKey::File]);
        keys.extend(segments.iter().flat_map(|segment| segment.summary.keys()));
        let label_keys: Arc<[LabelKey]> = keys.into_iter().collect();
        let new_part = || Self {
            snapshot: snapshot.clone(),
            events: Vec::new(),
            segments: Vec::new(),
            label_keys: label_keys.clone(),
            diagnostics: Vec::new(),
        };
        let (mut parts, mut votes) = (vec![new_part()], HashMap::<Option<SumKey>, u64>::default());
        for segment in segments {
            let events = &segment.summary.events;
            if may_pass(&segment.summary, criteria, plan) {
                let count = votes.entry(events.first().map(|event| event.sum_key())).or_default();
                *count = count.saturating_add(segment.summary.traces);
            }
            // An inventory is of all events at once.
            let takes =
                |part: &Self| requirements.inventory || part.segments.is_empty() || part.events == *events;
            let index = parts.iter().position(takes).unwrap_or(parts.len());
            if index == parts.len() {
                parts.push(new_part());
            }
            let part = &mut parts[index];
            let new_events =
                Vec::from_iter(events.iter().filter(|event| !part.events.contains(event)).cloned());
            part.events.extend(new_events);
            part.segments.push(segment);
        }
        parts
            .sort_by_cached_key(|part| Reverse(votes.get(&part.events.first().map(|event| event.sum_key()))));
        parts[0].diagnostics = diagnostics;
        Ok(parts)
    }

    /// The same in every run.
    pub fn key(&self) -> u64 {
        let digest = Sha256::digest(serde_json::to_vec(&self.events).unwrap_or_default());
        digest.first_chunk().copied().map_or(0, u64::from_le_bytes)
    }

    pub fn name(&self) -> String {
        self.events.first().map_or("samples", |event| &event.name).to_owned()
    }

    pub fn open(self, plan: &Arc<Plan>, requirements: &Requirements) -> OpenTrace {
        let criteria = &requirements.criteria;
        let first = self.segments.first().map(|segment| segment.summary.first_date);
        let (segments, others): (Vec<_>, Vec<_>) =
            self.segments.into_iter().partition(|segment| may_pass(&segment.summary, criteria, plan));
        let dates_of = |Segment { summary, .. }: &Segment| {
            Some(DateRange { start: summary.first_date, end: summary.last_date, is_estimated: false })
        };
        let header = TraceHeader {
            time_zero: first.map(|date| date.max(0) as u64),
            default_event: self.events.first().cloned(),
            events: self.events.into(),
            clock: Some(Clock { time: 0, unix_ns: 0, is_estimated: false }),
            label_keys: self.label_keys,
            dates: segments.iter().map(dates_of).fold(None, DateRange::union),
            ..TraceHeader::default()
        };
        let findings = Findings {
            passed_over: others.iter().map(|segment| segment.summary.samples).fold(0, u64::saturating_add),
            diagnostics: self.diagnostics,
            is_sound_at_start: true,
            ..Findings::default()
        };
        let decoder = StoreDecoder {
            snapshot: self.snapshot,
            batch_len: 1,
            later_batch_len: segments.len().saturating_sub(1).div_ceil(plan.jobs),
            segments: segments.into(),
            detail: Arc::new(detail_of(requirements, plan)),
            header,
            findings,
            warnings: Vec::new(),
        };
        OpenTrace::new(Box::new(decoder), Some(&STORE))
    }
}

fn detail_of(requirements: &Requirements, plan: &Plan) -> Detail {
    let criteria = &requirements.criteria;
    let mut labels = LabelSelection::of(&criteria.keys());
    let mut has_times =
        requirements.uses_exact_times() || criteria.time.is_some() || criteria.time_abs.is_some();
    labels.has_all_others = requirements.inventory;
    for branch in &requirements.branches {
        labels.add(&branch.criteria.keys());
        has_times |= branch.criteria.has_times();
        labels.has_all_others |= branch.rows;
        if branch.timeline {
            labels.add(&[LabelKey::Comm, LabelKey::Pid, LabelKey::Tid]);
        }
        if let Some(tree) = &branch.tree {
            labels.add(&tree.keys);
            labels.has_all_others |= tree.has_all_others;
        }
    }
    let names = &plan.config.names;
    let has_rows = requirements.branches.iter().any(|branch| branch.rows);
    let has_addresses = requirements.addresses || has_rows || names.lines || names.addrs;
    Detail { dates: dates_of(criteria), has_times, labels, has_addresses }
}

struct StoreDecoder {
    snapshot: Arc<Snapshot>,
    segments: VecDeque<Segment>,
    /// The most segments in the next batch. The first has one, since the prescan reads it while all workers wait.
    batch_len: usize,
    later_batch_len: usize,
    detail: Arc<Detail>,
    header: TraceHeader,
    findings: Findings,
    /// One of each kind.
    warnings: Vec<Diagnostic>,
}

impl Decoder for StoreDecoder {
    fn step(&mut self) -> Result<Step, DecodeError> {
        let mut batch = SegmentBatch::new(&self.detail);
        while batch.segment_count() < self.batch_len
            && let Some(segment) = self.segments.pop_front()
        {
            if !batch.takes(&segment) {
                self.segments.push_front(segment);
                break;
            }
            for warning in segment.summary.warnings() {
                let is_new = warning.is_new_among(&self.warnings);
                if is_new && self.warnings.len() < MAX_WARNINGS {
                    self.warnings.push(warning);
                }
            }
            self.findings.diagnostics.extend(batch.add(&segment, &self.snapshot).err());
        }
        self.batch_len = self.later_batch_len;
        Ok(if batch.segment_count() == 0 { Step::End } else { Step::Batch(Box::new(batch)) })
    }

    fn header(&self) -> TraceHeader {
        self.header.clone()
    }

    fn finish(mut self: Box<Self>) -> Findings {
        self.findings.diagnostics.append(&mut self.warnings);
        self.findings
    }
}
