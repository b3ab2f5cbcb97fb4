//! From a profile's threads to series of samples.

use stackmill_model::text::MAX_DECIMALS;
use stackmill_model::{Event, EventKind, Owner, Unit};

use super::frames::{Context, KnownLibrary, category_labels};
use super::table::Table;
use super::{Meta, Process, Tables, Thread};
use crate::date::recorded_clock;
use crate::json::series::{Column, Series};
use crate::json::stack_table::{EMPTY, MISSING, StackTable, text_labels};

const NS_PER_MS: f64 = 1e6;
/// No recording of samply waits this long for its first sample.
const LATE_START: i64 = 60_000_000_000;
const NEGATIVE: &str = "samples whose weight is negative, as in a comparison of profiles";

pub fn add_profile(profile: &Process, table: &mut StackTable) {
    add_process(profile, profile.meta.start, table);
    table.clock = profile.meta.start.map(|start| recorded_clock(0, start));
    // On Linux, samply counts from the machine's boot, and yet gives the date at which it started itself.
    let first = table.series.iter().filter_map(|series| series.times.first()).min();
    table.dates_first_sample =
        profile.meta.has_one_stack_type && first.is_some_and(|&first| first > LATE_START);
}

/// Each process of Gecko counts from its own start. `start` is that of the outermost.
fn add_process(process: &Process, start: Option<i64>, table: &mut StackTable) {
    let Process { meta, shared, threads, children } = process;
    let libraries = KnownLibrary::all_of(&shared.libraries);
    let category_labels = category_labels(meta, table);
    let stacks_of = |tables: &Tables, table: &mut StackTable| {
        let own_libraries = KnownLibrary::all_of(&tables.libraries);
        let context = Context {
            meta,
            tables,
            strings: if tables.strings.is_empty() { &shared.strings } else { &tables.strings },
            sources: &shared.sources,
            libraries: if own_libraries.is_empty() { &libraries } else { &own_libraries },
            category_labels: &category_labels,
        };
        context.stacks(table)
    };
    let shared_stacks = stacks_of(shared, table);
    let has_cpu_use =
        |thread: &Thread| thread.samples.column("threadCPUDelta").0.iter().any(|&delta| delta > 0.0);
    let cpu_unit = meta.cpu_unit.filter(|_| threads.iter().any(has_cpu_use));
    let shift = meta.start.zip(start).map_or(0, |(own, outermost)| own.saturating_sub(outermost));
    for thread in threads {
        let own_stacks = stacks_of(&thread.tables, table);
        let stacks = if own_stacks.is_empty() { &shared_stacks } else { &own_stacks };
        let reader = ThreadReader { meta, thread, stacks, shift };
        reader.add_samples(table, cpu_unit);
        for (name, rank, allocations) in
            [("alloc", 2, &thread.native_allocations), ("js-alloc", 3, &thread.js_allocations)]
        {
            reader.add_allocations(
                table,
                allocations,
                Event { rank, ..Event::new(name, Unit::Bytes).of_kind(EventKind::Alloc) },
            );
        }
    }
    for child in children {
        add_process(child, start, table);
    }
}

/// `None` for a weight that is negative, as in a comparison of two profiles.
fn whole(weight: f64) -> Option<u64> {
    (0.0..u64::MAX as f64).contains(&weight).then(|| weight.round() as u64)
}

struct ThreadReader<'a> {
    meta: &'a Meta,
    thread: &'a Thread,
    stacks: &'a [u32],
    shift: i64,
}

impl ThreadReader<'_> {
    fn add_samples(&self, table: &mut StackTable, cpu_unit: Option<f64>) {
        let (samples, weights) = (&self.thread.samples, self.thread.samples.column("weight"));
        let weight = |row| if weights.is_empty() { 1.0 } else { weights.number(row).unwrap_or(0.0) };
        let scaled = |scale: f64| move |row| Some((whole(weight(row) * scale)?, 1));
        let stored = self.thread.stored.as_ref().map(|stored| stored.event());
        let time = |name, kind| Event::new(name, Unit::Nanoseconds).of_kind(kind);
        let is_vernier = self.meta.is_from("Ruby/Vernier");
        // Our first release wrote an event's counts as the weights, and no interval goes with those.
        let interval = self.meta.interval.filter(|_| stored.is_none() && !self.meta.is_from("stackmill"));
        let has_fractions = weights.0.iter().any(|weight| weight.fract() > 0.0);
        let rejected = match (samples.weight_type.as_deref(), interval) {
            (Some(b"tracing-ms"), _) => self.add(
                table,
                samples,
                stored.unwrap_or(time("wall", EventKind::Wall)),
                0,
                scaled(NS_PER_MS),
            ),
            (Some(b"bytes"), _) => {
                // Vernier's bytes are those of the objects that were retained.
                let kind = if is_vernier { EventKind::Heap } else { EventKind::Alloc };
                self.add(
                    table,
                    samples,
                    stored.unwrap_or(Event::new(kind.name(), Unit::Bytes).of_kind(kind)),
                    0,
                    scaled(1.0),
                )
            }
            (_, Some(interval)) if !has_fractions => {
                // A row stands for several samples where the thread has not moved.
                let elapsed = |row| whole(weight(row)).map(|count| (count.saturating_mul(interval), count));
                let (cpu, wall) = (time("cpu", EventKind::Cpu), time("wall", EventKind::Wall));
                let Some(unit) = cpu_unit else {
                    let rejected = self.add(table, samples, if is_vernier { wall } else { cpu }, 0, elapsed);
                    return table.reject(NEGATIVE, rejected);
                };
                let deltas = samples.column("threadCPUDelta");
                let used = |row| {
                    Some((whole(deltas.number(row).unwrap_or(0.0) * unit).unwrap_or(0), whole(weight(row))?))
                };
                self.add(table, samples, cpu, 0, used);
                self.add(table, samples, Event { rank: 1, ..wall }, 0, elapsed)
            }
            _ => {
                let decimals = if has_fractions { MAX_DECIMALS } else { 0 };
                self.add(
                    table,
                    samples,
                    stored.unwrap_or(Event::unnamed()),
                    decimals,
                    scaled(10f64.powi(decimals.into())),
                )
            }
        };
        table.reject(NEGATIVE, rejected);
    }

    /// The rows with a negative weight are frees.
    fn add_allocations(&self, table: &mut StackTable, allocations: &Table, event: Event) {
        let weights = allocations.column("weight");
        self.add(table, allocations, event, 0, |row| Some((whole(weights.number(row)?)?, 1)));
    }

    /// Adds the rows to which `weigh` gives a weight and a count, and returns the number of the others.
    fn add(
        &self,
        table: &mut StackTable,
        rows: &Table,
        event: Event,
        decimals: u8,
        weigh: impl Fn(usize) -> Option<(u64, u64)>,
    ) -> usize {
        // A table that is cut off may lack the column that says what its rows weigh.
        if !rows.is_whole {
            return 0;
        }
        let (stacks, times, deltas) = (rows.column("stack"), rows.column("time"), rows.column("timeDeltas"));
        let is_timed = self.thread.stored.as_ref().is_none_or(|stored| stored.has_times)
            && !(times.is_empty() && deltas.is_empty());
        let mut series = self.series(event);
        let (mut weights, mut counts, mut now) = (Vec::new(), Vec::new(), 0i64);
        let nanoseconds = |milliseconds: f64| (milliseconds * NS_PER_MS).round() as i64;
        for row in 0..rows.rows_with("stack") {
            now = now.saturating_add(deltas.number(row).map_or(0, nanoseconds));
            now = times.number(row).map_or(now, nanoseconds);
            let Some((weight, count)) = weigh(row) else { continue };
            series.stacks.push(
                stacks.index(row).map_or(EMPTY, |stack| self.stacks.get(stack).copied().unwrap_or(MISSING)),
            );
            if is_timed {
                series.times.push(now.saturating_add(self.shift));
            }
            weights.push(weight);
            counts.push(count);
        }
        let left_out = rows.rows_with("stack") - weights.len();
        series.header.decimals = decimals;
        table.add_series(Series { weights: Column::Each(weights), counts: Column::Each(counts), ..series });
        left_out
    }

    fn series(&self, event: Event) -> Series {
        let Thread { name, process_name, pid, tid, stored, offset, .. } = self.thread;
        let is_ours = self.meta.is_from("stackmill");
        let comm = match name.as_deref() {
            Some(b"all") if is_ours => None,
            // The main thread of every process has this name.
            Some(b"GeckoMain") | None => process_name.clone().or(name.clone()),
            Some(_) => name.clone(),
        };
        let owner =
            stored.as_ref().map_or(Owner { pid: *pid, tid: *tid, cpu: None, comm }, |stored| stored.owner());
        let mut series = Series::new(event, owner);
        series.header.labels = text_labels([("process", process_name.clone().filter(|_| !is_ours))]);
        series.header.offset = *offset;
        series
    }
}
