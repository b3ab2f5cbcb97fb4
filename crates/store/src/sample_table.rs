//! Samples in memory, on their way into segments. Those of one second, stack, event and set of labels are one row.

use std::io;
use std::sync::Arc;

use foldhash::HashSet;
use stackmill_model::{Counts, Diagnostic, Event, Interner, LabelKey, LabelSet, LabelValue, Row, RowBlock};

use crate::change::Change;
use crate::stack_table::StackTable;
use crate::{DAY, RESOLUTION, segment};

/// The limits of a segment, which bound the time and the memory that reading one takes.
pub(crate) const MAX_ROWS: usize = 1 << 19;
pub(crate) const MAX_CELLS: usize = 1 << 23;
const MAX_FRAMES: usize = 1 << 19;
/// An interval is cut into this many seconds at most. The last takes the rest.
const MAX_SECONDS: usize = 1 << 17;
const MIN_ROWS_TO_MERGE: usize = 1 << 16;
const MAX_WARNINGS: usize = 8;

/// What rows share besides their stack and their date.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Series {
    pub event: Arc<Event>,
    /// With `comm`, `pid`, `tid` and `cpu`. Numbers are stored as their digits.
    pub labels: LabelSet,
    pub decimals: u8,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct StoredRow {
    pub unix_ns: i64,
    pub series: u32,
    pub stack: u32,
    /// The caller's number for the trace that it came from.
    pub trace: u32,
    pub counts: Counts,
}

/// Samples of traces that have the same events.
#[derive(Debug, Default)]
pub struct SampleTable {
    /// The first is the traces' default.
    pub(crate) events: Vec<Arc<Event>>,
    pub(crate) series: Interner<Series>,
    pub(crate) stacks: StackTable,
    pub(crate) rows: Vec<StoredRow>,
    /// How many rows there were after they were last merged.
    merged_rows: usize,
    pub(crate) warnings: Vec<Diagnostic>,
    /// For rows that come from segments, how many traces those were of.
    pub(crate) traces: Option<u64>,
}

impl SampleTable {
    pub fn events(&self) -> &[Arc<Event>] {
        &self.events
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The table's size in segments.
    pub fn fullness(&self) -> f64 {
        let part = |count: usize, limit: usize| count as f64 / limit as f64;
        part(self.rows.len(), MAX_ROWS)
            .max(part(self.stacks.cell_count(), MAX_CELLS))
            .max(part(self.stacks.frame_count, MAX_FRAMES))
    }

    /// Adds the rows that `is_wanted` accepts. Those without a date get `fallback`.
    pub fn add(&mut self, block: &RowBlock, fallback: i64, is_wanted: impl Fn(&Row) -> bool) {
        block.trace_events.iter().for_each(|event| self.add_event(event, false));
        let locations =
            Vec::from_iter(block.locations.iter().map(|location| self.stacks.add_location(location)));
        let mut stack = Vec::new();
        // Events and threads take turns, so more than the last series is remembered.
        let mut recent: Vec<(&Row, u32)> = Vec::new();
        for row in block.rows.iter().filter(|row| is_wanted(row)) {
            let series = match recent.iter().find(|(other, _)| has_same_series(row, other)) {
                Some(&(_, series)) => series,
                None => {
                    self.add_event(&row.event, true);
                    let series = self.series.intern(series_of(row));
                    recent.truncate(7);
                    recent.insert(0, (row, series));
                    series
                }
            };
            stack.clear();
            stack.extend(block.stack(row).iter().map(|&location| locations[location as usize]));
            let stack = self.stacks.add_stack(&stack);
            self.add_row(row, row.unix_ns.unwrap_or(fallback).max(0), series, stack);
        }
        if self.rows.len() >= MIN_ROWS_TO_MERGE.max(2 * self.merged_rows) {
            self.merge_rows();
        }
    }

    /// A log declares no events, so its default one may show only with a late sample.
    fn add_event(&mut self, event: &Arc<Event>, is_late: bool) {
        if self.events.contains(event) {
            return;
        }
        if is_late && self.events.first().is_some_and(|first| event.rank < first.rank) {
            self.events.insert(0, event.clone());
        } else {
            self.events.push(event.clone());
        }
    }

    fn add_row(&mut self, row: &Row, mut date: i64, series: u32, stack: u32) {
        let mut rest = Counts { weight: row.weight.units, samples: row.count };
        for second in 1.. {
            let room = RESOLUTION - date % RESOLUTION;
            let is_cut = row.is_interval && second < MAX_SECONDS;
            let counts =
                Counts { weight: if is_cut { rest.weight.min(room as u64) } else { rest.weight }, ..rest };
            self.rows.push(StoredRow { unix_ns: date - date % RESOLUTION, series, stack, trace: 0, counts });
            rest = Counts { weight: rest.weight - counts.weight, samples: 0 };
            if rest.weight == 0 {
                break;
            }
            date = date.saturating_add(room);
        }
    }

    /// Keeps one warning of each kind, as a profile stores it.
    pub fn add_warnings<'a>(&mut self, diagnostics: impl IntoIterator<Item = &'a Diagnostic>) {
        for warning in diagnostics.into_iter().filter_map(Diagnostic::stored) {
            let is_new = warning.is_new_among(&self.warnings);
            if is_new && self.warnings.len() < MAX_WARNINGS {
                self.warnings.push(warning);
            }
        }
    }

    /// Adds a table of the same events, whose rows count as those of one trace.
    pub fn append(&mut self, mut other: Self, trace: u32) {
        other.merge_rows();
        self.events.clone_from(&other.events);
        self.add_warnings(&other.warnings);
        let series =
            Vec::from_iter(other.series.values.iter().map(|series| self.series.intern(series.clone())));
        let mut buffer = Vec::new();
        for row in &other.rows {
            let stack = self.stacks.copy_stack(&other.stacks, row.stack, &mut buffer);
            self.rows.push(StoredRow { series: series[row.series as usize], stack, trace, ..*row });
        }
    }

    pub fn retain_traces(&mut self, is_kept: impl Fn(u32) -> bool) {
        self.rows.retain(|row| is_kept(row.trace));
    }

    pub(crate) fn merge_rows(&mut self) {
        let key = |row: &StoredRow| (row.unix_ns, row.series, row.stack, row.trace);
        self.rows.sort_unstable_by_key(key);
        self.rows.dedup_by(|later, earlier| {
            let weight = earlier.counts.weight.checked_add(later.counts.weight);
            let samples = earlier.counts.samples.checked_add(later.counts.samples);
            match weight.zip(samples).filter(|_| key(later) == key(earlier)) {
                Some((weight, samples)) => earlier.counts = Counts { weight, samples },
                None => return false,
            }
            true
        });
        self.merged_rows = self.rows.len();
    }

    /// Writes its rows into new segments.
    pub fn write(mut self, change: &mut Change) -> io::Result<()> {
        self.merge_rows();
        let mut buffer = Vec::new();
        for mut rows in self.rows.chunk_by(|a, b| a.unix_ns / DAY == b.unix_ns / DAY) {
            while !rows.is_empty() {
                let (events, warnings) = (self.events.clone(), self.warnings.clone());
                let mut part = Self { events, warnings, ..Self::default() };
                let (mut series, mut traces, mut label_cells) = (None, HashSet::default(), 0);
                while part.fullness() < 1.0
                    && label_cells < MAX_CELLS
                    && let Some(row) = rows.split_off_first()
                {
                    let own = &self.series.values[row.series as usize];
                    series.take_if(|(old, _)| *old != row.series);
                    let (_, series) =
                        *series.get_or_insert_with(|| (row.series, part.series.intern(own.clone())));
                    let stack = part.stacks.copy_stack(&self.stacks, row.stack, &mut buffer);
                    part.rows.push(StoredRow { series, stack, trace: 0, ..*row });
                    traces.insert(row.trace);
                    label_cells += own.labels.iter().count();
                }
                let share =
                    |all: u64| (all.saturating_mul(part.rows.len() as u64)).div_ceil(self.rows.len() as u64);
                part.traces = Some(self.traces.map_or(traces.len() as u64, share));
                segment::write(part, change)?;
            }
        }
        Ok(())
    }
}

fn has_same_series(a: &Row, b: &Row) -> bool {
    Arc::ptr_eq(&a.event, &b.event)
        && (a.pid, a.tid, a.cpu, a.weight.decimals) == (b.pid, b.tid, b.cpu, b.weight.decimals)
        && a.comm == b.comm
        && a.labels == b.labels
}

fn series_of(row: &Row) -> Series {
    let as_text = |value: LabelValue<&[u8]>| LabelValue::Text(value.text().into());
    let mut labels =
        Vec::from_iter(row.labels.first_values().map(|(key, value)| (key.clone(), as_text(value))));
    labels.extend(row.comm.clone().map(|comm| (LabelKey::Comm, LabelValue::Text(comm))));
    for (key, number) in [(LabelKey::Pid, row.pid), (LabelKey::Tid, row.tid), (LabelKey::Cpu, row.cpu)] {
        labels.extend(number.map(|number| (key, as_text(LabelValue::of_number(number)))));
    }
    Series { event: row.event.clone(), labels: labels.into_iter().collect(), decimals: row.weight.decimals }
}
