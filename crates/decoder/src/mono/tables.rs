//! The reports on a log. The window and the filter on threads apply to each event that is counted.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use stackmill_model::Cell::{self, Bytes, Count, Nanoseconds};
use stackmill_model::{DecoderFilter, Owner, TableRow, Text};

use super::abi::clause;
use super::calls::CallTable;
use super::container::LogHeader;
use super::counters::CounterTable;
use super::event::{EventLists, LogEvent, MetadataAction, MetadataItem};
use super::heap::{HeapTables, SizedCount};
use super::locks::LockTable;
use super::names::Names;
use super::stacks::location;
use crate::call_tree::CallTree;

pub struct MonoTables {
    header: LogHeader,
    time_zero: u64,
    scope: Box<dyn DecoderFilter>,
    /// The thread that wrote the current buffer, and the window; an empty one if the thread is filtered.
    thread: u64,
    window: Range<u64>,
    counts: TableData,
}

#[derive(Default)]
struct TableData {
    calls: CallTable,
    heap: HeapTables,
    locks: LockTable,
    counters: CounterTable,
    throws: u64,
    /// How often each kind of exception clause ran.
    clauses: HashMap<u8, u64>,
    /// The methods that have code, also from before the window, since a method counts only once.
    compiled: HashSet<u64>,
    method_code: SizedCount,
    helper_code: SizedCount,
    /// The number of samples, by address and innermost managed frame.
    samples: HashMap<(u64, Option<u64>), u64>,
    images: Vec<Text>,
    assemblies: Vec<Text>,
    domains: Vec<Text>,
    contexts: u64,
    writers: BTreeSet<u64>,
}

impl MonoTables {
    pub fn new(header: LogHeader, time_zero: u64, scope: Box<dyn DecoderFilter>) -> Self {
        Self { header, time_zero, scope, thread: 0, window: 0..0, counts: TableData::default() }
    }

    fn window_of(&mut self, thread: u64, time: u64, names: &Names) -> Range<u64> {
        let comm = self.scope.filters_by_comm().then(|| names.thread(thread, time));
        let owner =
            Owner { pid: Some(self.header.pid.into()), tid: Some(thread.cast_signed()), cpu: None, comm };
        if self.scope.includes(&owner) { self.scope.time_range() } else { 0..0 }
    }

    /// Call before a buffer's events.
    pub fn begin(&mut self, thread: u64, time: u64, names: &Names) {
        self.thread = thread;
        self.window = self.window_of(thread, time, names);
        self.counts.writers.insert(thread);
    }

    /// Call after a buffer's events, with the time of the last.
    pub fn end(&mut self, time: u64) {
        self.counts.locks.extend_wait(self.thread, time);
    }

    #[inline]
    pub fn count(&mut self, event: &LogEvent<'_>, time: u64, lists: &EventLists, names: &Names) {
        let counts = &mut self.counts;
        let is_inside = self.window.contains(&time);
        match *event {
            LogEvent::Allocation { vtable, size, .. } if is_inside => counts.heap.allocate(vtable, size),
            LogEvent::Throw { .. } => counts.throws += u64::from(is_inside),
            LogEvent::Clause { kind } if is_inside => *counts.clauses.entry(kind).or_default() += 1,
            LogEvent::Monitor { what, object, .. } => {
                counts.locks.count(what, object, self.thread, time, &self.window)
            }
            LogEvent::Jit { method, code: 1.., size, .. } if counts.compiled.insert(method) && is_inside => {
                counts.method_code.add(1, size)
            }
            LogEvent::Helper { size } if is_inside => counts.helper_code.add(1, size),
            LogEvent::Sample { thread, ip } if self.window_of(thread, time, names).contains(&time) => {
                *self.counts.samples.entry((ip.unwrap_or(0), lists.numbers.first().copied())).or_default() +=
                    1;
            }
            LogEvent::CountersDeclared => self.counts.counters.declare(&lists.declarations),
            // Values are deltas, so those before the window are needed too.
            LogEvent::CounterValues if time < self.scope.time_range().end => {
                self.counts.counters.set(time, &lists.values)
            }
            LogEvent::Metadata { action, id, what } => self.metadata(action, id, what, time, names),
            _ => {
                if matches!(event, LogEvent::Moves) {
                    self.counts.locks.apply_moves(&lists.numbers);
                }
                self.counts.heap.count(event, self.thread, time, &self.window, lists);
            }
        }
    }

    fn metadata(
        &mut self,
        action: MetadataAction,
        id: u64,
        what: MetadataItem<'_>,
        time: u64,
        names: &Names,
    ) {
        match (action, what) {
            (MetadataAction::Load, MetadataItem::Image(path)) => self.counts.images.push(path.into()),
            (MetadataAction::Load, MetadataItem::Assembly(name)) => self.counts.assemblies.push(name.into()),
            (MetadataAction::Name, MetadataItem::Domain(name)) => self.counts.domains.push(name.into()),
            (MetadataAction::Load, MetadataItem::Context) => self.counts.contexts += 1,
            (_, MetadataItem::Thread(_)) if id == self.thread => {
                self.end(if action == MetadataAction::Load { 0 } else { time });
                if action != MetadataAction::Name {
                    self.counts.locks.end_wait(id);
                }
                self.begin(id, time, names);
            }
            _ => {}
        }
    }

    pub fn count_calls(&mut self, tree: &CallTree<u64>, owners: &[Owner], names: &Names) {
        let is_admitted = Vec::from_iter(owners.iter().map(|owner| self.scope.includes(owner)));
        self.counts.calls.add(tree, &is_admitted, names);
    }

    pub fn finish(self, names: &Names) -> TableRow {
        let Self { header, time_zero, mut counts, .. } = self;
        let [catch, filter, finally, fault] = [clause::CATCH, clause::FILTER, clause::FINALLY, clause::FAULT]
            .map(|kind| Count(counts.clauses.get(&kind).copied().unwrap_or(0)));
        let name_table = |names: &[Text]| Cell::rows(names.iter().map(|name| [("name", Cell::text(name))]));
        let started = i64::try_from(header.started_ms)
            .ok()
            .and_then(|time| jiff::Timestamp::from_millisecond(time).ok());
        let samples = counts.sample_table(names);
        let threads = counts.thread_table(names);
        TableRow::from_iter([
            (
                "header",
                Cell::row([
                    ("data_version", Count(header.version.into())),
                    ("arguments", Cell::text(&header.arguments)),
                    ("architecture", Cell::text(&header.architecture)),
                    ("system", Cell::text(&header.system)),
                    ("started", Cell::Text(started.map(|time| time.to_string()).unwrap_or_default())),
                    ("pid", Cell::Id(header.pid.into())),
                    ("origin_ns", Cell::Id(time_zero.cast_signed())),
                    ("timer_cost_ns", Nanoseconds(header.timer_cost.into())),
                ]),
            ),
            ("call", counts.calls.table()),
            ("alloc", counts.heap.allocation_table(names)),
            ("gc", counts.heap.collection_table()),
            ("monitor", counts.locks.table()),
            (
                "exception",
                Cell::row([
                    ("throws", Count(counts.throws)),
                    ("catch", catch),
                    ("filter", filter),
                    ("finally", finally),
                    ("fault", fault),
                ]),
            ),
            (
                "jit",
                Cell::row([
                    ("methods", Count(counts.method_code.count)),
                    ("code_bytes", Bytes(counts.method_code.bytes)),
                    ("helpers", Count(counts.helper_code.count)),
                    ("helper_bytes", Bytes(counts.helper_code.bytes)),
                ]),
            ),
            ("sample", samples),
            ("thread", threads),
            (
                "metadata",
                Cell::row([
                    ("contexts", Count(counts.contexts)),
                    ("images", name_table(&counts.images)),
                    ("assemblies", name_table(&counts.assemblies)),
                    ("domains", name_table(&counts.domains)),
                ]),
            ),
            ("counters", counts.counters.table()),
            ("heapshot", counts.heap.shot_table(time_zero, names)),
        ])
    }
}

impl TableData {
    fn sample_table(&self, names: &Names) -> Cell {
        let name = |method| location(method, names).frames.remove(0).function;
        let mut managed = BTreeMap::<Text, u64>::new();
        let mut unmanaged = BTreeMap::<Text, u64>::new();
        for (&(ip, top), &count) in &self.samples {
            if let Some(method) = names.method_at(ip) {
                let method = top.filter(|&top| names.is_same_code(top, method)).unwrap_or(method);
                *managed.entry(name(method)).or_default() += count;
            } else {
                let caller = names.symbol_at(ip).cloned().or(top.map(name));
                *unmanaged.entry(caller.unwrap_or_else(|| b"[unmanaged]"[..].into())).or_default() += count;
            }
        }
        let [in_managed, in_unmanaged] = [&managed, &unmanaged].map(|samples| samples.values().sum::<u64>());
        let [methods, callers] = [managed, unmanaged].map(|samples| {
            Cell::rows(
                samples
                    .into_iter()
                    .map(|(name, count)| [("samples", Count(count)), ("name", Cell::text(name))]),
            )
            .sorted_by("samples")
        });
        Cell::row([
            ("count", Count(in_managed + in_unmanaged)),
            ("managed", Count(in_managed)),
            ("unmanaged", Count(in_unmanaged)),
            ("methods", methods),
            ("unmanaged_under", callers),
        ])
    }

    /// An id has a row for each name that it went by, with the latest last.
    fn thread_table(&self, names: &Names) -> Cell {
        let ids = BTreeSet::from_iter(self.writers.iter().chain(names.threads.keys()).copied());
        let threads = ids.into_iter().flat_map(|id| {
            let times = names.threads.get(&id).into_iter().flat_map(BTreeMap::keys).copied();
            let latest =
                BTreeMap::from_iter(times.chain([u64::MAX]).map(|time| (names.thread(id, time), time)));
            let in_order = BTreeSet::from_iter(latest.into_iter().map(|(name, time)| (time, name)));
            in_order.into_iter().map(move |(_, name)| (id, name))
        });
        let row = |(id, name): (u64, Text)| {
            [
                ("id", Cell::Text(format!("{id:#x}"))),
                ("tid", Cell::Id(id.cast_signed())),
                ("name", Cell::text(name)),
            ]
        };
        Cell::rows(threads.map(row))
    }
}
