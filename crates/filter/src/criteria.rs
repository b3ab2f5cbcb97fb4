//! What the user asked for, and how it becomes a filter for one trace.

use std::sync::Arc;

use globset::{GlobBuilder, GlobSet};
use stackmill_model::{Event, Scope};

use crate::{Filter, Survey, TimeRange};

/// A filter that the input cannot answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unanswerable(String);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum EventChoice {
    /// The first event that has samples.
    #[default]
    First,
    /// By name, by family, or by name without modifiers.
    Named(Vec<String>),
    /// The event of an earlier trace, which this one may spell with other modifiers.
    Like(Arc<Event>),
    /// The time that threads spent switched out.
    OffCpu,
    All,
}

/// Empty lists select everything.
#[derive(Clone, Debug, Default)]
pub struct Criteria {
    pub time: Option<TimeRange>,
    pub time_abs: Option<TimeRange>,
    pub pids: Vec<i64>,
    pub tids: Vec<i64>,
    pub cpus: Vec<u32>,
    pub comms: Option<Arc<GlobSet>>,
    pub events: EventChoice,
}

impl Criteria {
    pub fn compile_comms(patterns: &[String]) -> Result<Option<Arc<GlobSet>>, globset::Error> {
        let globs = patterns.iter().map(|pattern| GlobBuilder::new(pattern).backslash_escape(true).build());
        let set = GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?)?;
        Ok((!patterns.is_empty()).then(|| Arc::new(set)))
    }

    /// Whether a look at more samples could change nothing.
    pub fn is_settled_by(&self, survey: &Survey, declared: &[Arc<Event>]) -> bool {
        let is_seen = |name: &String| survey.events.iter().any(|event| is_called(event, name));
        let knows_event = match &self.events {
            EventChoice::First => survey.events.iter().any(|event| event.rank == 0),
            EventChoice::Named(names) => !declared.is_empty() || names.iter().all(is_seen),
            EventChoice::Like(earlier) => !declared.is_empty() || is_seen(&earlier.family),
            EventChoice::OffCpu | EventChoice::All => true,
        };
        survey.is_full() || !survey.is_empty() && knows_event && self.unanswered(survey).is_none()
    }

    /// `origin` is the zero of relative times, if the decoder knows better than the first sample.
    pub fn settle(
        &self,
        survey: &Survey,
        declared: &[Arc<Event>],
        origin: Option<u64>,
    ) -> Result<Filter, Unanswerable> {
        if let Some((option, lack)) = self.unanswered(survey).filter(|_| !survey.is_empty()) {
            return Err(Unanswerable(format!("{option} cannot be used: the samples have no {lack}")));
        }
        let known = || survey.events.iter().chain(declared);
        let events = match &self.events {
            EventChoice::All => None,
            EventChoice::First => Some(
                survey
                    .events
                    .iter()
                    .min_by_key(|event| event.rank)
                    .iter()
                    .map(|first| first.family.clone())
                    .collect(),
            ),
            EventChoice::OffCpu
                if survey.is_empty() || known().any(|event| event.family == Event::OFF_CPU) =>
            {
                Some(vec![Event::OFF_CPU.to_owned()])
            }
            EventChoice::OffCpu => {
                return Err(Unanswerable(
                    "--off-cpu needs a perf.data recording of context switches".to_owned(),
                ));
            }
            EventChoice::Like(earlier) => {
                let same = known().find(|event| event.family == earlier.family);
                Some(vec![
                    same.or_else(|| known().find(|event| event.is_like(earlier)))
                        .unwrap_or(earlier)
                        .family
                        .clone(),
                ])
            }
            EventChoice::Named(names) => {
                let resolve = |name: &String| match known().find(|event| event.plain_name() == *name) {
                    Some(event) if !known().any(|event| is_called(event, name)) => event.family.clone(),
                    _ => name.clone(),
                };
                Some(names.iter().map(resolve).collect())
            }
        };
        Ok(self.filter(origin.or(survey.first_time).unwrap_or(0), events))
    }

    /// For all events, before any sample has been seen.
    pub fn scope(&self, origin: u64) -> Box<dyn Scope> {
        Box::new(self.filter(origin, None))
    }

    fn filter(&self, origin: u64, events: Option<Vec<String>>) -> Filter {
        // A sample that came out of order can precede the origin. It belongs to the first window.
        let shifted = |offset: u64| if offset == 0 { 0 } else { origin.saturating_add(offset) };
        let relative = self.time.map(|range| shifted(range.from)..range.to.map_or(u64::MAX, shifted));
        let absolute = self.time_abs.map(|range| range.from..range.to.unwrap_or(u64::MAX));
        let window =
            relative.into_iter().chain(absolute).reduce(|a, b| a.start.max(b.start)..a.end.min(b.end));
        Filter::new(self.clone(), window, events)
    }

    /// An option that was given, and what it needs that no sample has.
    fn unanswered(&self, survey: &Survey) -> Option<(&'static str, &'static str)> {
        let needs = [
            (self.time.is_some(), survey.first_time.is_some(), "--time", "times"),
            (self.time_abs.is_some(), survey.first_time.is_some(), "--time-abs", "times"),
            (!self.pids.is_empty(), survey.has_pid, "--pid", "process ids"),
            (!self.tids.is_empty(), survey.has_tid, "--tid", "thread ids"),
            (self.comms.is_some(), survey.has_comm, "--comm", "thread names"),
            (
                !self.cpus.is_empty(),
                survey.has_cpu,
                "--cpu",
                "CPU numbers; perf records them with `--sample-cpu`",
            ),
        ];
        needs
            .into_iter()
            .find(|&(is_asked, is_there, ..)| is_asked && !is_there)
            .map(|(.., option, lack)| (option, lack))
    }
}

pub(crate) fn is_called(event: &Event, name: &str) -> bool {
    // A wait is named after the event that marks its start, but only its family selects it.
    event.family == name
        || event.name == name && (event.family != Event::OFF_CPU || name.starts_with("offcpu"))
}
