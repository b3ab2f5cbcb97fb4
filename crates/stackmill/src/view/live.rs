//! `view --follow`: keeps the recent part of a growing trace, and shows it anew as it grows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use stackmill_aggregator::{Aggregate, ContextKey, Part, Trie};
use stackmill_model::text::{Grouped, counted};
use stackmill_model::{Counts, Interner, Location, SiteId, ValueType};
use stackmill_sink::Caption;
use stackmill_viewer::{About, SharedState};

use super::about::about;
use crate::caption::caption;
use crate::plan::Plan;
use crate::worker::{BatchResult, Needs};
use crate::{Error, ErrorKind, Summary, tail};

/// The past is dropped in this many slices of the retention, each with the names that only it has.
const SLICES: u32 = 10;
const MIN_PAUSE: Duration = Duration::from_millis(500);
/// The pause between two updates is at least this many times as long as one took.
const REST: u32 = 4;

struct Recent<'a> {
    plan: &'a Plan,
    retention: u64,
    /// Oldest first. Samples go into the last.
    parts: Vec<Part>,
    /// For each part, the clock when it began and when it last got a sample.
    times: Vec<(u64, u64)>,
    /// Of the last part.
    locations: Interner<Arc<Location>>,
    /// The latest time seen; for samples without times, that of their arrival.
    clock: u64,
    started: Instant,
    value_type: ValueType,
    kept: u64,
    has_dropped: bool,
}

pub(super) fn follow(plan: &Arc<Plan>, stage: &SharedState, retention: Duration) -> Result<Summary, Error> {
    let (parts, times, locations, value_type) = Default::default();
    let nanoseconds = retention.as_nanos().try_into().unwrap_or(u64::MAX);
    let mut recent = Recent {
        plan,
        retention: nanoseconds,
        parts,
        times,
        locations,
        clock: 0,
        started: Instant::now(),
        value_type,
        kept: 0,
        has_dropped: false,
    };
    let (mut due, mut shown) = (Instant::now(), None);
    let needs = Needs { rows: true, lines: true, row_lines: true, ..plan.needs() };
    let summary = tail::follow_from_start(plan, &needs, &mut |result| {
        recent.add(result);
        let (now, progress) = (Instant::now(), (plan.progress.samples_read(), recent.parts.len()));
        if now >= due && shown.replace(progress) != Some(progress) {
            let (read, lost) = (counted(progress.0, "sample"), Grouped(plan.progress.samples_lost()));
            let accounts = vec![format!(
                "{read} read so far: {} kept; {lost} lost by the recorder",
                Grouped(recent.kept)
            )];
            let caption = Caption { accounts, ..caption(&plan.config.traces, &Summary::default()) };
            recent.show(
                stage,
                About { retention: Some(retention.as_secs().max(1)), ..about(&plan.config, &caption) },
            )?;
            due = Instant::now() + MIN_PAUSE.max(now.elapsed() * REST);
        }
        Ok(())
    })?;
    let mut last = about(&plan.config, &caption(&plan.config.traces, &summary));
    last.notices.extend(
        recent
            .has_dropped
            .then(|| crate::Notice::note(format!("only the last {} s are shown", retention.as_secs_f64()))),
    );
    recent.show(stage, last).map(|()| summary)
}

impl Recent<'_> {
    fn add(&mut self, result: &BatchResult) {
        let has_times = result.settled.as_ref().is_some_and(|settled| settled.survey.has_times());
        let origin = result.settled.as_ref().and_then(|settled| settled.origin).unwrap_or(0);
        if !has_times && result.settled.is_some() {
            self.clock = self.started.elapsed().as_nanos() as u64;
        }
        let Some(block) = &result.rows else { return };
        let (mut known, mut stack) = (vec![None; block.locations.len()], Vec::new());
        for row in &block.rows {
            self.clock = if has_times { self.clock.max(row.time.unwrap_or(0)) } else { self.clock };
            if self.times.last().is_none_or(|&(since, _)| {
                self.clock.saturating_sub(since) > self.retention / u64::from(SLICES)
            }) {
                self.begin_part();
                known.fill(None);
            }
            let (Some(part), Some(times)) = (self.parts.last_mut(), self.times.last_mut()) else { return };
            let mut site_of = |location: &Arc<Location>| {
                let site = self.locations.number(location.clone());
                part.locations.extend((site as usize == part.locations.len()).then(|| location.clone()));
                SiteId(site)
            };
            stack.clear();
            stack.extend(block.stack(row).iter().map(|&(index, _)| {
                *known[index as usize].get_or_insert_with(|| site_of(&block.locations[index as usize]))
            }));
            if stack.is_empty() {
                stack.push(site_of(&Arc::new(Location::unknown())));
            }
            let (context, tally) = (
                ContextKey::of_row(row).only(&self.plan.naming.roots),
                Counts { weight: row.weight.units, samples: row.count },
            );
            let node =
                part.trie.add(&context, row.tid.unwrap_or(0) as u64, &stack, tally, row.weight.decimals);
            part.trie.note(node, &row.sample(), origin, row.weight, row.is_interval);
            (times.1, self.kept) = (self.clock, self.kept.saturating_add(row.count));
            if self.value_type.event.is_empty() {
                self.value_type = ValueType { event: row.event.family.clone(), unit: row.unit, decimals: 0 };
            }
        }
        let expired = self
            .times
            .iter()
            .take_while(|&&(_, last)| self.clock.saturating_sub(last) > self.retention)
            .count();
        self.has_dropped |= expired > 0;
        self.parts.drain(..expired);
        self.times.drain(..expired);
    }

    fn begin_part(&mut self) {
        self.parts.last_mut().map(|part| part.trie.close());
        self.parts.push(Part { trie: Trie::default(), locations: Vec::new() });
        self.times.push((self.clock, self.clock));
        self.locations = Interner::default();
    }

    fn show(&mut self, stage: &SharedState, about: About) -> Result<(), Error> {
        let aggregate = Aggregate::new(std::mem::take(&mut self.parts), self.value_type.clone())
            .map_err(|cause| Error::new(ErrorKind::Input, cause))?;
        stage.show(aggregate.timeline(&self.plan.naming), about);
        self.parts = aggregate.into_parts();
        Ok(())
    }
}
