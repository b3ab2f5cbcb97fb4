//! Settles a followed trace's clock, labels and filters, on its first samples and on what an earlier run knew.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use bstr::ByteSlice;
use stackmill_decoder::TraceHeader;
use stackmill_engine::{LiveFacts, Timing, TraceFilters};
use stackmill_filter::Prescan;
use stackmill_model::{Clock, Event, LabelKey, LabelValue, TraceLabels};

use super::position::Position;
use super::{ReadError, Setting};
use crate::date::unix_ns;
use crate::input::last_time::last_time;
use crate::tail::turn::{MAX_EVENTS, OwnBatch, Survey};

/// A file keeps the estimated clock of the one before it, unless its own differs by more than this, as after a reboot.
const MAX_CLOCK_DRIFT_NS: u64 = 60_000_000_000;

/// What is known of a trace from outside.
#[derive(Clone, Copy)]
pub(crate) struct Outside<'a> {
    /// The path that gives its labels.
    pub name: &'a Path,
    /// `None` for a pipe.
    pub path: Option<&'a Path>,
    pub modified: Option<SystemTime>,
    pub created: Option<SystemTime>,
    /// The time base of the file that this one took the place of.
    pub earlier: TimeBase,
}

/// What holds for all files of a rotation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct TimeBase {
    pub time_zero: Option<u64>,
    pub clock: Option<Clock>,
}

pub(super) struct Facts {
    pub filters: TraceFilters,
    has_times: bool,
    events: Vec<Arc<Event>>,
}

impl Facts {
    /// `None` if the batches have no sample. `has_backlog` says that later samples have been written.
    pub fn settle(
        position: &mut Position,
        header: &TraceHeader,
        batches: &[OwnBatch],
        has_backlog: bool,
        outside: Outside<'_>,
        setting: &Setting,
    ) -> Result<Option<Self>, ReadError> {
        let prescan = prescan_of(batches);
        if prescan.is_empty() {
            return Ok(None);
        }
        let first_time = prescan.first_time();
        position.time_zero =
            position.time_zero.or(outside.earlier.time_zero).or(header.time_zero).or(first_time);
        let recorded = header.clock.filter(|clock| !clock.is_estimated);
        position.clock = position.clock.or(recorded).or_else(|| {
            let mut survey = Survey::new(&setting.windowing, Timing::default(), 0);
            batches.iter().for_each(|own| drop(survey.add(own.clone())));
            let last = header.last_time.or(survey.latest_time.filter(|_| !has_backlog));
            Some(estimate_clock(header.clock, first_time, last, outside, setting))
        });
        if !header.labels.is_empty() {
            let text = |value: LabelValue<&[u8]>| value.text().to_str_lossy().into_owned();
            position.labels =
                header.labels.first_values().map(|(key, value)| (key.to_string(), text(value))).collect();
        }
        let filters = filters_of(position, header, prescan, &[], outside, setting);
        if setting.is_one_trace {
            filters
                .check(&setting.requirements)
                .map_err(|cause| ReadError::Unanswerable(cause.to_string()))?;
        }
        let has_times = *position.has_times.get_or_insert(first_time.is_some());
        Ok(Some(Self { filters, has_times, events: Vec::new() }))
    }

    /// Settles the filters again if there is a new event, since `--event` may stand for it.
    pub fn note_events(
        &mut self,
        events: &[Arc<Event>],
        position: &mut Position,
        header: &TraceHeader,
        batches: &[OwnBatch],
        outside: Outside<'_>,
        setting: &Setting,
    ) {
        let known = self.events.len();
        for event in events {
            if self.events.len() < MAX_EVENTS && !self.events.contains(event) {
                self.events.push(event.clone());
            }
        }
        if known > 0 && self.events.len() > known {
            self.filters = filters_of(position, header, prescan_of(batches), &self.events, outside, setting);
        }
    }

    /// `latest_time` is that of the trace's samples so far. `is_finished` says that the trace was written at once.
    pub fn timing(
        &self,
        position: &Position,
        latest_time: Option<u64>,
        is_finished: bool,
        outside: Outside<'_>,
        setting: &Setting,
    ) -> Timing {
        let clock = position.clock;
        if self.has_times && !setting.is_calendar {
            return Timing {
                uses_dates: false,
                clock,
                fallback: latest_time.or(position.time_zero).unwrap_or(0),
            };
        }
        let date = match clock {
            Some(clock) if self.has_times => Some(clock.date_of(latest_time)),
            Some(clock) if is_finished => Some(clock.unix_ns),
            _ if setting.is_calendar => date_in_path(outside, setting).or(outside.modified.map(unix_ns)),
            _ => None,
        };
        let fallback = date.unwrap_or_else(|| unix_ns(SystemTime::now()));
        Timing { uses_dates: true, clock, fallback: fallback.max(0) as u64 }
    }

    pub fn has_times(&self) -> bool {
        self.has_times
    }
}

fn prescan_of(batches: &[OwnBatch]) -> Prescan {
    let mut prescan = Prescan::default();
    for own in batches {
        own.batch.decode(&mut prescan);
    }
    prescan
}

fn filters_of(
    position: &mut Position,
    header: &TraceHeader,
    prescan: Prescan,
    earlier_events: &[Arc<Event>],
    outside: Outside<'_>,
    setting: &Setting,
) -> TraceFilters {
    let stored = position.labels.iter();
    let stored = stored
        .map(|(key, value)| (LabelKey::named(key.as_bytes()), LabelValue::Text(value.as_bytes().into())));
    let recorded = if header.labels.is_empty() { stored.collect() } else { header.labels.clone() };
    let facts = LiveFacts {
        header,
        prescan,
        earlier_events,
        default_event: position.event.as_deref(),
        time_zero: position.time_zero,
        clock: position.clock,
        labels: TraceLabels { recorded, ..setting.plan.labelling.of_trace(outside.name, None).0 },
    };
    let filters = TraceFilters::new(&setting.requirements, facts);
    if position.event.is_none() {
        position.event = filters.selected_event().map(|event| event.family.clone());
    }
    filters
}

fn date_in_path(outside: Outside<'_>, setting: &Setting) -> Option<i64> {
    setting.plan.labelling.of_path(outside.name)?.date
}

/// `stored` is an estimate that the trace itself holds, and `last_time` that of its last sample if that is known.
fn estimate_clock(
    stored: Option<Clock>,
    first_time: Option<u64>,
    known_last_time: Option<u64>,
    outside: Outside<'_>,
    setting: &Setting,
) -> Clock {
    let estimate =
        |time: Option<u64>, unix_ns| Clock { time: time.unwrap_or(0), unix_ns, is_estimated: true };
    if let Some(start) = date_in_path(outside, setting) {
        return estimate(first_time, start);
    }
    if let Some(stored) = stored {
        return stored;
    }
    let modified = outside.modified.unwrap_or_else(SystemTime::now);
    let own = match first_time.and_then(|_| known_last_time.or_else(|| last_time(outside.path?))) {
        Some(last) => estimate(Some(last), unix_ns(modified)),
        None if first_time.is_none() => return estimate(None, unix_ns(modified)),
        None => {
            estimate(first_time, unix_ns(outside.created.map_or(modified, |created| created.min(modified))))
        }
    };
    let agrees = |earlier: &Clock| earlier.date_of(Some(own.time)).abs_diff(own.unix_ns) < MAX_CLOCK_DRIFT_NS;
    outside.earlier.clock.filter(|earlier| earlier.is_estimated && agrees(earlier)).unwrap_or(own)
}
