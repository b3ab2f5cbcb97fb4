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

/// By vtable, a number of objects and their bytes.
#[derive(Default)]
struct ObjectCounts(HashMap<u64, (u64, u64)>);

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
    /// Whatever the filters say. Another thread's buffer can hold a handle's end before its creation.
    alive: i64,
    most_alive: i64,
}

#[derive(Default)]
pub struct HeapTables {
    allocations: ObjectCounts,
    /// By thread and the phase that began it.
    begun: HashMap<(u64, u8, u8), u64>,
    collections: BTreeMap<u8, Durations>,
    pauses: Durations,
    resizes: u64,
    largest: u64,
    moves: u64,
    finalizers: u64,
    /// By kind.
    handles: BTreeMap<u64, Handles>,
    shots: Vec<HeapShot>,
    /// By thread: the roots since its last shot, and the shot that it is taking.
    open_shots: HashMap<u64, (u64, Option<usize>)>,
}

impl ObjectCounts {
    #[inline]
    fn add(&mut self, vtable: u64, size: u64) {
        let (count, bytes) = self.0.entry(vtable).or_default();
        (*count, *bytes) = (*count + 1, bytes.saturating_add(size));
    }

    fn by_class<'a>(&self, names: &'a Names) -> BTreeMap<&'a [u8], (u64, u64)> {
        let mut classes = BTreeMap::<_, (u64, u64)>::new();
        for (&vtable, &(count, bytes)) in &self.0 {
            let class = classes.entry(names.class(vtable)).or_default();
            *class = (class.0 + count, class.1.saturating_add(bytes));
        }
        classes
    }
}

impl Handles {
    fn count(&mut self, is_created: bool, is_inside: bool) {
        let before = self.alive;
        self.alive += if is_created { 1 } else { -1 };
        if is_inside {
            *if is_created { &mut self.created } else { &mut self.destroyed } += 1;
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
        (thread, time): (u64, u64),
        window: &Range<u64>,
        lists: &EventLists,
    ) {
        let is_inside = window.contains(&time);
        match *event {
            LogEvent::Phase { phase: START, generation } => {
                self.collections.entry(generation).or_default().begin(window, time);
                self.begun.insert((thread, START, generation), time);
            }
            // A pause may end with another generation than it began with.
            LogEvent::Phase { phase: STOPPING_WORLD, .. } => {
                self.pauses.begin(window, time);
                self.begun.insert((thread, STOPPING_WORLD, 0), time);
            }
            LogEvent::Phase { phase: END, generation } => {
                // A concurrent collection can end on another thread.
                let own = self.begun.remove(&(thread, START, generation));
                if let Some(start) = own.or_else(|| {
                    self.begun
                        .extract_if(|key, _| (key.1, key.2) == (START, generation))
                        .map(|(_, start)| start)
                        .min()
                }) {
                    self.collections.entry(generation).or_default().end(window, start..time);
                }
            }
            LogEvent::Phase { phase: WORLD_RESTARTED, .. } => {
                self.begun
                    .remove(&(thread, STOPPING_WORLD, 0))
                    .into_iter()
                    .for_each(|start| self.pauses.end(window, start..time));
            }
            LogEvent::Resize(size) if is_inside => {
                (self.resizes, self.largest) = (self.resizes + 1, self.largest.max(size))
            }
            LogEvent::Moves if is_inside => self.moves += lists.numbers.len() as u64 / 2,
            LogEvent::Finalizer if is_inside => self.finalizers += 1,
            LogEvent::Handle { kind, is_created } => {
                self.handles.entry(kind).or_default().count(is_created, is_inside)
            }
            LogEvent::Roots(count) => self.open_shots.entry(thread).or_default().0 += count,
            LogEvent::ShotStart => {
                self.open_shots.entry(thread).or_default().1 = Some(self.shots.len());
                self.shots.push(HeapShot { time, is_chosen: is_inside, ..HeapShot::default() });
            }
            LogEvent::ShotEnd => {
                if let Some((roots, Some(shot))) = self.open_shots.remove(&thread) {
                    self.shots[shot].roots = roots;
                }
            }
            // One of size 0 only adds references to an object that is listed already.
            LogEvent::ShotObject { vtable, size: size @ 1.. } => {
                self.open_shots
                    .get(&thread)
                    .and_then(|&(_, shot)| shot)
                    .into_iter()
                    .for_each(|shot| self.shots[shot].objects.add(vtable, size));
            }
            _ => {}
        }
    }

    pub fn allocation_table(&self, names: &Names) -> Cell {
        let row = |(class, (count, bytes))| {
            [
                ("bytes", Bytes(bytes)),
                ("count", Count(count)),
                ("mean_bytes", Bytes(bytes / count)),
                ("class", Cell::text(class)),
            ]
        };
        Cell::rows(self.allocations.by_class(names).into_iter().map(row)).ranked_by("bytes")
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
        Cell::record([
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
        Cell::rows((0..).zip(&self.shots).filter_map(|(index, shot)| {
            let classes = shot.objects.by_class(names);
            let earlier = std::mem::replace(&mut before, classes.clone());
            let (objects, bytes) = classes
                .values()
                .fold((0, 0u64), |all, class| (all.0 + class.0, all.1.saturating_add(class.1)));
            let row = |(class, (count, bytes)): (&[u8], (u64, u64))| {
                let (had, held) = earlier.get(class).copied().unwrap_or((0, 0));
                [
                    ("bytes", Bytes(bytes)),
                    ("bytes_change", BytesChange(bytes.wrapping_sub(held).cast_signed())),
                    ("count", Count(count)),
                    ("count_change", Change(count.wrapping_sub(had).cast_signed())),
                    ("class", Cell::text(class)),
                ]
            };
            shot.is_chosen.then(|| {
                [
                    ("index", Count(index)),
                    ("time_ns", Nanoseconds(shot.time.saturating_sub(time_zero))),
                    ("objects", Count(objects)),
                    ("bytes", Bytes(bytes)),
                    ("roots", Count(shot.roots)),
                    ("classes", Cell::rows(classes.into_iter().map(row)).ranked_by("bytes")),
                ]
            })
        }))
    }
}
