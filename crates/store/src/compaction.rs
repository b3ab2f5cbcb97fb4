//! Merges small segments, and drops old dates.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use foldhash::HashMap;
use stackmill_model::Diagnostic;

use crate::DAY;
use crate::change::Change;
use crate::folder::{Lock, Store};
use crate::sample_table::{MAX_CELLS, MAX_ROWS, SampleTable};
use crate::segment::Segment;
use crate::snapshot::Snapshot;
use crate::traces::TraceRecord;

/// A date that is still being written has its segments merged once this many are of one order of size. So a row is
/// rewritten a handful of times, and a date has a few dozen segments.
const FAN_IN: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Merges all that fits together, and waits for another compaction to end.
    Whole,
    /// For a date that is still being written. It leaves the work to another compaction, if one is running.
    Tiered,
}

/// What a compaction has done.
#[derive(Debug, Default)]
pub struct Compaction {
    pub merged_segments: u64,
    pub dropped_days: u64,
    /// The damaged files, which stay as they are until their date is dropped.
    pub diagnostics: Vec<Diagnostic>,
}

impl Store {
    /// Drops the days that end at or before `oldest`, and merges segments of `days`, or with `None` of all days.
    /// `goes_on` is asked between two merges.
    pub fn compact(
        &self,
        days: Option<&BTreeSet<i64>>,
        oldest: Option<i64>,
        effort: Effort,
        goes_on: impl Fn() -> bool,
    ) -> io::Result<Compaction> {
        let mut done = Compaction::default();
        let lock = match effort {
            Effort::Whole => Some(self.take(Lock::Compaction)?),
            Effort::Tiered => self.try_to_take(Lock::Compaction)?,
        };
        if lock.is_none() {
            return Ok(done);
        }
        self.apply_journals()?;
        self.clean_work_folder()?;
        let first_day = oldest.map_or(i64::MIN, |oldest| oldest.div_euclid(DAY));
        let old = Snapshot::new(self, ..first_day)?;
        let (all_days, mut change) = (old.all_days.clone(), Change::new(self)?);
        done.diagnostics.clone_from(&old.diagnostics);
        done.dropped_days = BTreeSet::from_iter(old.segments().iter().map(|name| name.day)).len() as u64;
        old.segments().into_iter().for_each(|name| Segment::remove(name, &mut change));
        merge_traces(&old, first_day.saturating_mul(DAY), effort, &mut change, &mut done)?;
        drop(old);
        change.commit()?;

        for &day in days.unwrap_or(&all_days).range(first_day..) {
            // What has been removed goes first, so that a full disk gets room.
            self.clean_work_folder()?;
            while goes_on() && merge_day(&Snapshot::new(self, day..=day)?, effort, &goes_on, &mut done)? {}
        }
        self.clean_work_folder()?;
        Ok(done)
    }
}

/// Returns whether it has made a segment that can be merged in its turn.
fn merge_day(
    snapshot: &Snapshot,
    effort: Effort,
    goes_on: impl Fn() -> bool,
    done: &mut Compaction,
) -> io::Result<bool> {
    let mut by_events = HashMap::<_, BTreeMap<u32, Vec<Segment>>>::default();
    for name in snapshot.segments() {
        match Segment::open(snapshot, name) {
            Ok(segment) if fullness(&segment) >= 0.5 => {}
            Ok(segment) => {
                let tier =
                    if effort == Effort::Whole { 0 } else { segment.summary.rows.max(1).ilog(FAN_IN as u64) };
                by_events
                    .entry(segment.summary.events.clone())
                    .or_default()
                    .entry(tier)
                    .or_default()
                    .push(segment);
            }
            Err(damage) => done.note(damage),
        }
    }
    let least = if effort == Effort::Whole { 2 } else { FAN_IN };
    let mut has_merged = false;
    for mut segments in
        by_events.into_values().flat_map(BTreeMap::into_values).filter(|all| all.len() >= least)
    {
        segments.sort_by_key(|segment| std::cmp::Reverse((segment.summary.first_date, segment.name)));
        while segments.len() > 1 && goes_on() {
            let (mut table, mut change, mut count) =
                (SampleTable::default(), Change::new(&snapshot.store)?, 0);
            while let Some(segment) =
                segments.pop_if(|next| count == 0 || table.fullness() + fullness(next) < 1.0)
            {
                match segment.add_to(&mut table, snapshot) {
                    Ok(()) => {
                        Segment::remove(segment.name, &mut change);
                        count += 1;
                    }
                    Err(damage) => done.note(damage),
                }
            }
            if count > 1 {
                table.write(&mut change)?;
                change.commit()?;
                done.merged_segments += count;
                has_merged = true;
            }
        }
    }
    Ok(has_merged && effort == Effort::Tiered)
}

fn fullness(segment: &Segment) -> f64 {
    (segment.summary.rows as f64 / MAX_ROWS as f64).max(segment.summary.cells as f64 / MAX_CELLS as f64)
}

/// Also forgets the traces that have no sample from `first_date` on.
fn merge_traces(
    snapshot: &Snapshot,
    first_date: i64,
    effort: Effort,
    change: &mut Change,
    done: &mut Compaction,
) -> io::Result<()> {
    let files = Vec::from_iter(snapshot.trace_files());
    let least = if effort == Effort::Whole { 2 } else { FAN_IN };
    if files.len() < least && done.dropped_days == 0 {
        return Ok(());
    }
    let mut records = Vec::new();
    for name in files {
        match TraceRecord::read_all(snapshot, name) {
            Ok(own) => {
                records.extend(own.into_iter().filter(|record| record.last_date >= first_date));
                change.remove(name);
            }
            Err(damage) => done.note(damage),
        }
    }
    TraceRecord::write_all(&records, change)
}

impl Compaction {
    fn note(&mut self, damage: Diagnostic) {
        if !self.diagnostics.contains(&damage) {
            self.diagnostics.push(damage);
        }
    }
}
