//! The tables of the heap: allocations, collections and heap shots.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use stackmill_model::Cell::{self, Bytes, BytesChange, Change, Count, Nanoseconds};

use super::event::{EventLists, LogEvent};
use super::names::Names;
use crate::durations::Durations;

const START: u8 = 0;
const END: u8 = 5;
const STOPPING_WORLD: u8 = 6;
const WORLD_RESTARTED: u8 = 9;
const HANDLE_KINDS: [&str; 4] = ["weak", "weak tracking resurrection", "normal", "pinned"];

/// A number of objects, or of compiled methods, and their size.
#[derive(Clone, Copy, Default)]
pub struct SizedCount {
    pub count: u64,
    pub bytes: u64,
}

impl SizedCount {
    #[inline]
    pub fn add(&mut self, count: u64, bytes: u64) {
        self.count += count;
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

/// Objects by their vtable.
#[derive(Default)]
struct ObjectCounts(HashMap<u64, SizedCount>);

/// What a thread has logged since its last heap shot ended.
#[derive(Default)]
struct OpenShot {
    roots: u64,
    /// An index into the shots, once the thread has started one.
    index: Option<usize>,
}

#[derive(Default)]
struct HeapShot {
    time: u64,
    is_chosen: bool,
    roots: u64,
    objects: ObjectCounts,
}

#[derive(Default)]
struct Handles {
    created: u64,
    destroyed: u64,
    /// Counted whatever the filters say. It can be negative, since threads' buffers are out of order.
    alive: i64,
    most_alive: i64,
}

#[derive(Default)]
pub struct HeapTables {
    allocations: ObjectCounts,
    /// The start of each open collection, by thread and generation.
    open_collections: HashMap<(u64, u8), u64>,
    /// The start of each open pause, by thread.
    open_pauses: HashMap<u64, u64>,
    collections: BTreeMap<u8, Durations>,
    pauses: Durations,
    resizes: u64,
    largest: u64,
    moves: u64,
    finalizers: u64,
    /// The handles of each kind.
    handles: BTreeMap<u64, Handles>,
    shots: Vec<HeapShot>,
    open_shots: HashMap<u64, OpenShot>,
}

impl ObjectCounts {
    #[inline]
    fn add(&mut self, vtable: u64, size: u64) {
        self.0.entry(vtable).or_default().add(1, size);
    }

    fn by_class<'a>(&self, names: &'a Names) -> BTreeMap<&'a [u8], SizedCount> {
        let mut classes = BTreeMap::<_, SizedCount>::new();
        for (&vtable, objects) in &self.0 {
            classes.entry(names.class(vtable)).or_default().add(objects.count, objects.bytes);
        }
        classes
    }
}

impl Handles {
    fn count(&mut self, is_created: bool, is_inside: bool) {
        let before = self.alive;
        self.alive += if is_created { 1 } else { -1 };
        if is_inside {
            if is_created {
                self.created += 1;
            } else {
                self.destroyed += 1;
            }
            self.most_alive = self.most_alive.max(before).max(self.alive);
        }
    }
}

impl HeapTables {
    #[inline]
    pub fn allocate(&mut self, vtable: u64, size: u64) {
        self.allocations.add(vtable, size);
    }

    /// `window` is empty if the thread does not pass the filters.
    pub fn count(
        &mut self,
        event: &LogEvent<'_>,
        thread: u64,
        time: u64,
        window: &Range<u64>,
        lists: &EventLists,
    ) {
        let is_inside = window.contains(&time);
        match *event {
            LogEvent::Phase { phase: START, generation } => {
                self.collections.entry(generation).or_default().begin(window, time);
                self.open_collections.insert((thread, generation), time);
            }
            // A pause may end with another generation than it began with.
            LogEvent::Phase { phase: STOPPING_WORLD, .. } => {
                self.pauses.begin(window, time);
                self.open_pauses.insert(thread, time);
            }
            LogEvent::Phase { phase: END, generation } => {
                if let Some(start) = self.take_collection_start(thread, generation) {
                    self.collections.entry(generation).or_default().end(window, start..time);
                }
            }
            LogEvent::Phase { phase: WORLD_RESTARTED, .. } => {
                if let Some(start) = self.open_pauses.remove(&thread) {
                    self.pauses.end(window, start..time);
                }
            }
            LogEvent::Resize(size) if is_inside => {
                self.resizes += 1;
                self.largest = self.largest.max(size);
            }
            LogEvent::Moves if is_inside => self.moves += lists.numbers.len() as u64 / 2,
            LogEvent::Finalizer if is_inside => self.finalizers += 1,
            LogEvent::Handle { kind, is_created } => {
                self.handles.entry(kind).or_default().count(is_created, is_inside)
            }
            LogEvent::Roots(count) => self.open_shots.entry(thread).or_default().roots += count,
            LogEvent::ShotStart => {
                self.open_shots.entry(thread).or_default().index = Some(self.shots.len());
                self.shots.push(HeapShot { time, is_chosen: is_inside, ..HeapShot::default() });
            }
            LogEvent::ShotEnd => {
                if let Some(OpenShot { roots, index: Some(shot) }) = self.open_shots.remove(&thread) {
                    self.shots[shot].roots = roots;
                }
            }
            // An object of size 0 only adds references to an object that is listed already.
            LogEvent::ShotObject { vtable, size: size @ 1.. } => {
                if let Some(shot) = self.open_shots.get(&thread).and_then(|open| open.index) {
                    self.shots[shot].objects.add(vtable, size);
                }
            }
            _ => {}
        }
    }

    fn take_collection_start(&mut self, thread: u64, generation: u8) -> Option<u64> {
        if let Some(start) = self.open_collections.remove(&(thread, generation)) {
            return Some(start);
        }
        // A concurrent collection can end on another thread.
        let of_generation = self.open_collections.extract_if(|&(_, own), _| own == generation);
        of_generation.map(|(_, start)| start).min()
    }

    pub fn allocation_table(&self, names: &Names) -> Cell {
        let row = |(class, SizedCount { count, bytes })| {
            [
                ("bytes", Bytes(bytes)),
                ("count", Count(count)),
                ("mean_bytes", Bytes(bytes / count)),
                ("class", Cell::text(class)),
            ]
        };
        Cell::rows(self.allocations.by_class(names).into_iter().map(row)).sorted_by("bytes")
    }

    pub fn collection_table(&self) -> Cell {
        let generation = |generation| self.collections.get(&generation).copied().unwrap_or_default();
        let row = |(&generation, durations): (&u8, &Durations)| {
            [("generation", Count(generation.into()))].into_iter().chain(durations.cells())
        };
        let handle = |(&kind, &Handles { created, destroyed, most_alive, .. }): (&u64, &Handles)| {
            let kind = HANDLE_KINDS.get(kind as usize).map_or(kind.to_string(), |&name| name.to_owned());
            [
                ("created", Count(created)),
                ("destroyed", Count(destroyed)),
                ("max_alive", Count(most_alive.unsigned_abs())),
                ("kind", Cell::Text(kind)),
            ]
        };
        Cell::row([
            ("gen0", Count(generation(0).count)),
            ("gen1", Count(generation(1).count)),
            ("pauses", Count(self.pauses.count)),
            ("pause_ns", Nanoseconds(self.pauses.total)),
            ("max_pause_ns", Nanoseconds(self.pauses.longest)),
            ("moves", Count(self.moves)),
            ("resizes", Count(self.resizes)),
            ("max_heap_bytes", Bytes(self.largest)),
            ("finalizers", Count(self.finalizers)),
            (
                "generations",
                Cell::rows(self.collections.iter().filter(|(_, durations)| !durations.is_empty()).map(row)),
            ),
            (
                "handles",
                Cell::rows(
                    self.handles.iter().filter(|(_, kind)| kind.created + kind.destroyed > 0).map(handle),
                ),
            ),
        ])
    }

    pub fn shot_table(&mut self, time_zero: u64, names: &Names) -> Cell {
        self.shots.sort_by_key(|shot| shot.time);
        let mut before = BTreeMap::new();
        let mut rows = Vec::new();
        for (index, shot) in (0..).zip(&self.shots) {
            let classes = shot.objects.by_class(names);
            if shot.is_chosen {
                let mut total = SizedCount::default();
                for objects in classes.values() {
                    total.add(objects.count, objects.bytes);
                }
                rows.push([
                    ("index", Count(index)),
                    ("time_ns", Nanoseconds(shot.time.saturating_sub(time_zero))),
                    ("objects", Count(total.count)),
                    ("bytes", Bytes(total.bytes)),
                    ("roots", Count(shot.roots)),
                    ("classes", class_table(&classes, &before)),
                ]);
            }
            before = classes;
        }
        Cell::rows(rows)
    }
}

/// The classes of a heap shot, with their changes since the shot `before`.
fn class_table(classes: &BTreeMap<&[u8], SizedCount>, before: &BTreeMap<&[u8], SizedCount>) -> Cell {
    let row = |(class, now): (&&[u8], &SizedCount)| {
        let earlier = before.get(class).copied().unwrap_or_default();
        [
            ("bytes", Bytes(now.bytes)),
            ("bytes_change", BytesChange(now.bytes.wrapping_sub(earlier.bytes).cast_signed())),
            ("count", Count(now.count)),
            ("count_change", Change(now.count.wrapping_sub(earlier.count).cast_signed())),
            ("class", Cell::text(class)),
        ]
    };
    Cell::rows(classes.iter().map(row)).sorted_by("bytes")
}
