//! What the user asked for, and whether a trace can answer it.

use std::ops::Range;

use stackmill_model::{Event, LabelKey};

use crate::event::{EventChoice, WantedEvents};
use crate::label::LabelFilter;
use crate::prescan::TraceFacts;
use crate::time::TimeRange;

/// A filter that needs something that the input lacks.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum FilterError {
    #[error("{option} cannot be used: the samples have no {missing}")]
    MissingField { option: &'static str, missing: &'static str },
    #[error("--off-cpu needs a perf.data recording of context switches")]
    NoSwitches,
}

/// The filters as the user gave them. Empty lists select everything.
#[derive(Clone, Debug, Default)]
pub struct Criteria {
    pub time: Option<TimeRange>,
    pub time_abs: Option<TimeRange>,
    pub since: Option<i64>,
    pub until: Option<i64>,
    pub pids: Vec<i64>,
    pub tids: Vec<i64>,
    pub cpus: Vec<i64>,
    pub comms: Option<LabelFilter>,
    pub labels: Vec<LabelFilter>,
    pub events: EventChoice,
}

impl Criteria {
    pub fn has_dates(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// Whether the criteria select by time or by date.
    pub fn has_times(&self) -> bool {
        self.time.is_some() || self.time_abs.is_some() || self.has_dates()
    }

    /// Adds the conditions of other criteria on labels and dates. Their range of times replaces this one.
    pub fn narrow(&mut self, other: Self) {
        self.since = self.since.max(other.since);
        self.until = self.until.into_iter().chain(other.until).min();
        self.labels.extend(other.labels.into_iter().chain(other.comms));
        self.time = other.time.or(self.time);
    }

    /// The keys of the labels that the criteria look at.
    pub fn keys(&self) -> Vec<LabelKey> {
        let mut keys = Vec::from_iter(self.comms.iter().chain(&self.labels).map(|filter| filter.key.clone()));
        for (key, ids) in
            [(LabelKey::Pid, &self.pids), (LabelKey::Tid, &self.tids), (LabelKey::Cpu, &self.cpus)]
        {
            if !ids.is_empty() {
                keys.push(key);
            }
        }
        keys
    }

    /// Whether the criteria keep every sample of the selected events.
    pub fn keeps_all(&self) -> bool {
        let has_ids = !self.pids.is_empty() || !self.tids.is_empty() || !self.cpus.is_empty();
        !self.has_times() && !has_ids && self.comms.is_none() && self.labels.is_empty()
    }

    /// Whether the prescan has seen enough samples to build the filter.
    pub fn is_settled_by(&self, facts: &TraceFacts) -> bool {
        if facts.prescan.is_full() {
            return true;
        }
        !facts.prescan.is_empty()
            && self.events.is_settled_by(facts, |event| self.passes(event))
            && self.check_fields(facts).is_ok()
    }

    /// Whether an event passes the conditions on the label `event`.
    pub(crate) fn passes(&self, event: &Event) -> bool {
        let mut on_event = self.labels.iter().filter(|filter| filter.key == LabelKey::Event);
        on_event.all(|filter| filter.passes(Some(event.family.as_bytes())))
    }

    pub fn check(&self, facts: &TraceFacts) -> Result<(), FilterError> {
        if facts.prescan.is_empty() {
            return Ok(());
        }
        self.check_fields(facts)?;
        if self.events.wanted == WantedEvents::OffCpu
            && !facts.events().any(|event| event.family == Event::OFF_CPU)
        {
            return Err(FilterError::NoSwitches);
        }
        Ok(())
    }

    fn check_fields(&self, facts: &TraceFacts) -> Result<(), FilterError> {
        const DATES: &str = "dates, and a pipe has no time of its own";
        let needs = [
            (self.time.is_some(), facts.has_times(), "--time", "times"),
            (self.time_abs.is_some(), facts.has_times(), "--time-abs", "times"),
            (self.since.is_some(), facts.has_dates(), "--since", DATES),
            (self.until.is_some(), facts.has_dates(), "--until", DATES),
            (!self.pids.is_empty(), facts.has_label(&LabelKey::Pid), "--pid", "process ids"),
            (!self.tids.is_empty(), facts.has_label(&LabelKey::Tid), "--tid", "thread ids"),
            (self.comms.is_some(), facts.has_label(&LabelKey::Comm), "--comm", "thread names"),
            (
                !self.cpus.is_empty(),
                facts.has_label(&LabelKey::Cpu),
                "--cpu",
                "CPU numbers; perf records them with `--sample-cpu`",
            ),
        ];
        for (is_asked, is_there, option, missing) in needs {
            if is_asked && !is_there {
                return Err(FilterError::MissingField { option, missing });
            }
        }
        Ok(())
    }

    /// The times that `--time` and `--time-abs` leave, on the trace's clock.
    pub(crate) fn time_range(&self, time_zero: u64) -> Option<Range<u64>> {
        // A sample that came out of order can precede the zero. It belongs to the first range.
        let shifted = |offset: u64| if offset == 0 { 0 } else { time_zero.saturating_add(offset) };
        let relative = self.time.map(|range| shifted(range.from)..range.to.map_or(u64::MAX, shifted));
        let absolute = self.time_abs.map(|range| range.from..range.to.unwrap_or(u64::MAX));
        intersect(relative, absolute)
    }
}

/// The times that lie in both ranges. `None` stands for all times.
pub(crate) fn intersect(a: Option<Range<u64>>, b: Option<Range<u64>>) -> Option<Range<u64>> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.start.max(b.start)..a.end.min(b.end)),
        (a, b) => a.or(b),
    }
}
