//! The test that each sample goes through.

use std::ops::Range;

use globset::Candidate;
use stackmill_model::{Event, Owner, Sample, Scope};

use crate::criteria::{Criteria, is_called};

/// Criteria that are settled for one trace. Each worker has a copy.
#[derive(Clone, Debug)]
pub struct Filter {
    criteria: Criteria,
    /// On the trace's clock.
    window: Option<Range<u64>>,
    /// `None` keeps all events.
    events: Option<Vec<String>>,
    /// The last name that was matched against the globs, and the result.
    last_comm: Option<(Vec<u8>, bool)>,
}

impl Filter {
    pub(crate) fn new(criteria: Criteria, window: Option<Range<u64>>, events: Option<Vec<String>>) -> Self {
        Self { criteria, window, events, last_comm: None }
    }

    pub fn selects(&self, event: &Event) -> bool {
        self.events.as_ref().is_none_or(|names| names.iter().any(|name| is_called(event, name)))
    }

    /// The selected names that fit none of the events.
    pub fn unmatched<'a>(&'a self, events: &'a [&Event]) -> impl Iterator<Item = &'a String> {
        self.events.iter().flatten().filter(|name| !events.iter().any(|event| is_called(event, name)))
    }

    /// Whether a sample of a selected event is kept.
    ///
    /// An interval is clipped to the window. It is counted only in the window where it starts, so
    /// that adjacent windows add up in samples as they do in weight.
    #[inline]
    pub fn admits(&mut self, sample: &mut Sample<'_>) -> bool {
        is_among(&self.criteria.pids, sample.pid)
            && is_among(&self.criteria.tids, sample.tid)
            && is_among(&self.criteria.cpus, sample.cpu)
            && self.has_wanted_comm(sample.comm)
            && self.clip(sample)
    }

    #[inline]
    fn has_wanted_comm(&mut self, comm: Option<&[u8]>) -> bool {
        let Some(globs) = &self.criteria.comms else { return true };
        let Some(comm) = comm else { return false };
        self.last_comm.take_if(|(last, _)| last != comm);
        self.last_comm
            .get_or_insert_with(|| (comm.to_vec(), globs.is_match_candidate(&Candidate::from_bytes(comm))))
            .1
    }

    #[inline]
    fn clip(&self, sample: &mut Sample<'_>) -> bool {
        let Some(window) = &self.window else { return true };
        let Some(start) = sample.time else { return false };
        if !sample.is_interval || sample.weight == 0 {
            return window.contains(&start);
        }
        let (from, to) = (start.max(window.start), start.saturating_add(sample.weight).min(window.end));
        if from < to {
            (sample.time, sample.weight) = (Some(from), to - from);
            sample.count = if from == start { sample.count } else { 0 };
        }
        from < to
    }
}

impl Scope for Filter {
    fn window(&self) -> Range<u64> {
        self.window.clone().unwrap_or(0..u64::MAX)
    }

    fn includes(&mut self, owner: &Owner) -> bool {
        is_among(&self.criteria.pids, owner.pid)
            && (owner.tid.is_none() || is_among(&self.criteria.tids, owner.tid))
            && is_among(&self.criteria.cpus, owner.cpu)
            && self.has_wanted_comm(owner.comm.as_deref())
    }

    fn goes_by_name(&self) -> bool {
        self.criteria.comms.is_some()
    }
}

fn is_among<T: PartialEq>(wanted: &[T], value: Option<T>) -> bool {
    wanted.is_empty() || value.is_some_and(|value| wanted.contains(&value))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn kept(window: Range<u64>, mut sample: Sample<'_>) -> (u64, u64) {
        let is_kept = Filter::new(Criteria::default(), Some(window), None).admits(&mut sample);
        if is_kept { (sample.count, sample.weight) } else { (0, 0) }
    }

    #[test]
    fn a_window_holds_its_start_and_not_its_end() {
        let event = Arc::new(Event::unnamed());
        let at = |time| kept(10..20, Sample { time: Some(time), ..Sample::new(&event, 5) });
        assert_eq!([at(9), at(10), at(19), at(20)], [(0, 0), (1, 5), (1, 5), (0, 0)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn adjacent_windows_add_up(time in 0..50u64, weight in 0..50u64, is_interval: bool, a in 0..50u64, b in 0..50u64) {
            let event = Arc::new(Event::unnamed());
            let sample = Sample { time: Some(time), is_interval, ..Sample::new(&event, weight) };
            let parts = [0..a, a..a + b, a + b..u64::MAX].map(|window| kept(window, sample));
            prop_assert_eq!(parts.into_iter().fold((0, 0), |sum, part| (sum.0 + part.0, sum.1 + part.1)), (1, weight));
        }
    }
}
