//! The test that each sample goes through.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use stackmill_model::{
    Clock, DateRange, DecoderFilter, Event, LabelKey, Owner, Sample, SampleLabels, TraceLabels,
};

use crate::criteria::{Criteria, intersect};
use crate::event::EventSelector;
use crate::prescan::TraceFacts;

/// The criteria, resolved for one trace. Each worker has a copy.
#[derive(Clone, Debug)]
pub struct Filter {
    criteria: Criteria,
    keeps_all: bool,
    /// The range of `--time` and `--time-abs`, on the trace's clock.
    times: Option<Range<u64>>,
    /// The dates that were asked for, on the trace's clock.
    dates_as_times: Option<Range<u64>>,
    clock: Option<Clock>,
    /// `None` keeps all events.
    events: Option<Vec<EventSelector>>,
    trace_labels: Arc<TraceLabels>,
}

impl Filter {
    pub fn new(criteria: &Criteria, facts: &TraceFacts) -> Self {
        let on_clock = |clock: Clock| {
            criteria.since.map_or(0, |since| clock.time_of(since))
                ..criteria.until.map_or(u64::MAX, |until| clock.time_of(until))
        };
        Self {
            keeps_all: criteria.keeps_all(),
            times: criteria.time_range(facts.time_zero.unwrap_or(0)),
            dates_as_times: facts.clock.filter(|_| criteria.has_dates()).map(on_clock),
            clock: facts.clock,
            events: criteria.events.resolve(facts, |event| criteria.passes(event)),
            trace_labels: facts.labels.clone(),
            criteria: criteria.clone(),
        }
    }

    pub fn selects(&self, event: &Event) -> bool {
        let choice = &self.criteria.events;
        match &self.events {
            Some(selectors) => selectors.iter().any(|selector| choice.selects(selector, event)),
            None => !choice.is_strict || choice.adds_up_with_like(event),
        }
    }

    #[inline]
    pub fn keeps_all(&self) -> bool {
        self.keeps_all
    }

    /// The part of a trace's dates that the filter keeps.
    pub fn narrow(&self, mut dates: DateRange) -> DateRange {
        if let (Some(clock), Some(times)) = (self.clock, &self.times) {
            dates.start = dates.start.max(clock.date_of(Some(times.start)));
            dates.end = dates.end.min(clock.date_of(Some(times.end)));
        }
        if let Some(since) = self.criteria.since {
            dates.start = dates.start.max(since);
        }
        if let Some(until) = self.criteria.until {
            dates.end = dates.end.min(until);
        }
        dates.end = dates.end.max(dates.start);
        dates
    }

    /// Whether a sample of a selected event is kept, as far as that shows before its stack is read.
    ///
    /// An interval is clipped to the range of times. It is counted only in the range where it starts, so that
    /// adjacent ranges add up in samples as they do in weight.
    #[inline]
    pub fn admits(&mut self, sample: &mut Sample<'_>) -> bool {
        self.keeps_all
            || self.has_wanted_labels(sample, |key| *key == LabelKey::Stack)
                && clip(&self.times, sample)
                && self.has_wanted_date(sample)
    }

    /// Whether a sample that was admitted is still kept, now that it is known how its stack ends.
    #[inline]
    pub fn admits_stack(&mut self, labels: SampleLabels<'_>) -> bool {
        let mut on_stack = self.criteria.labels.iter_mut().filter(|filter| filter.key == LabelKey::Stack);
        on_stack.all(|filter| filter.admits(labels.get(&LabelKey::Stack)))
    }

    /// Whether a sample's labels pass. The conditions on a key are not tested if `is_skipped` says so.
    #[inline]
    fn has_wanted_labels(&mut self, sample: &Sample<'_>, is_skipped: impl Fn(&LabelKey) -> bool) -> bool {
        let labels = SampleLabels { sample, trace: &self.trace_labels, stack_end: None };
        let is_among = |wanted: &[i64], key| {
            wanted.is_empty() || is_skipped(key) || labels.number(key).is_some_and(|id| wanted.contains(&id))
        };
        let Criteria { pids, tids, cpus, comms, labels: filters, .. } = &mut self.criteria;
        is_among(pids, &LabelKey::Pid)
            && is_among(tids, &LabelKey::Tid)
            && is_among(cpus, &LabelKey::Cpu)
            && comms
                .iter_mut()
                .chain(filters)
                .all(|filter| is_skipped(&filter.key) || filter.admits(labels.get(&filter.key)))
    }

    #[inline]
    fn has_wanted_date(&self, sample: &mut Sample<'_>) -> bool {
        if !self.criteria.has_dates() {
            return true;
        }
        if sample.unix_ns.is_none() && sample.time.is_some() && self.clock.is_some() {
            return clip(&self.dates_as_times, sample);
        }
        let Some(date) = sample.unix_ns.or(self.clock.map(|clock| clock.date_of(None))) else { return false };
        self.criteria.since.is_none_or(|since| since <= date)
            && self.criteria.until.is_none_or(|until| date < until)
    }
}

/// Cuts an interval down to `times`. Returns whether any of the sample lies in them.
#[inline]
fn clip(times: &Option<Range<u64>>, sample: &mut Sample<'_>) -> bool {
    let Some(times) = times else { return true };
    let Some(start) = sample.time else { return false };
    if !sample.is_interval || sample.weight == 0 {
        return times.contains(&start);
    }
    let from = start.max(times.start);
    let to = start.saturating_add(sample.weight).min(times.end);
    if from >= to {
        return false;
    }
    sample.time = Some(from);
    sample.weight = to - from;
    if from != start {
        sample.count = 0;
    }
    true
}

impl DecoderFilter for Filter {
    fn time_range(&self) -> Range<u64> {
        intersect(self.times.clone(), self.dates_as_times.clone()).unwrap_or(0..u64::MAX)
    }

    fn includes(&mut self, owner: &Owner) -> bool {
        static EVENT: LazyLock<Arc<Event>> = LazyLock::new(|| Arc::new(Event::unnamed()));
        let Owner { pid, tid, cpu, ref comm } = *owner;
        let sample = Sample { pid, tid, cpu, comm: comm.as_deref(), ..Sample::new(&EVENT, 0) };
        // Only samples have an event and a stack, and what has no thread belongs to all threads.
        self.has_wanted_labels(&sample, |key| {
            matches!(key, LabelKey::Event | LabelKey::Stack) || *key == LabelKey::Tid && tid.is_none()
        })
    }

    fn filters_by_comm(&self) -> bool {
        self.criteria.comms.iter().chain(&self.criteria.labels).any(|filter| filter.key == LabelKey::Comm)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn kept(range: Range<u64>, mut sample: Sample<'_>) -> (u64, u64) {
        let is_kept = clip(&Some(range), &mut sample);
        if is_kept { (sample.count, sample.weight) } else { (0, 0) }
    }

    #[test]
    fn a_range_holds_its_start_and_not_its_end() {
        let event = Arc::new(Event::unnamed());
        let at = |time| kept(10..20, Sample { time: Some(time), ..Sample::new(&event, 5) });
        assert_eq!([at(9), at(10), at(19), at(20)], [(0, 0), (1, 5), (1, 5), (0, 0)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn adjacent_ranges_add_up(time in 0..50u64, weight in 0..50u64, is_interval: bool, a in 0..50u64, b in 0..50u64) {
            let event = Arc::new(Event::unnamed());
            let sample = Sample { time: Some(time), is_interval, ..Sample::new(&event, weight) };
            let parts = [0..a, a..a + b, a + b..u64::MAX].map(|range| kept(range, sample));
            prop_assert_eq!(parts.iter().map(|(count, _)| count).sum::<u64>(), 1);
            prop_assert_eq!(parts.iter().map(|(_, weight)| weight).sum::<u64>(), weight);
        }
    }
}
