//! The table of monitors: how often and how long threads waited for each lock.

use std::ops::Range;

use foldhash::HashMap;
use stackmill_model::Cell::{self, Count, Nanoseconds};

use super::stacks::CONTENTION;
use crate::durations::Durations;

const ACQUIRED: u8 = 2;
const FAILED: u8 = 3;

#[derive(Default)]
pub struct LockTable {
    /// Each with the address at which it was first seen.
    locks: Vec<(u64, Durations)>,
    /// Objects move, so this is by their present address.
    by_address: HashMap<u64, usize>,
    /// By thread: the lock, since when it has been waited for, and the window that holds for the thread.
    waits: HashMap<u64, (usize, Range<u64>, Range<u64>)>,
    acquired: u64,
    failed: u64,
}

impl LockTable {
    pub fn count(&mut self, what: u8, object: u64, (thread, time): (u64, u64), window: &Range<u64>) {
        self.note_time(thread, time);
        self.end_wait(thread);
        match what {
            CONTENTION => {
                let lock = *self.by_address.entry(object).or_insert_with(|| {
                    self.locks.push((object, Durations::default()));
                    self.locks.len() - 1
                });
                self.waits.insert(thread, (lock, time..time, window.clone()));
            }
            ACQUIRED => self.acquired += u64::from(window.contains(&time)),
            FAILED => self.failed += u64::from(window.contains(&time)),
            _ => {}
        }
    }

    /// A wait that never ends lasts until its thread's last event.
    pub fn note_time(&mut self, thread: u64, time: u64) {
        self.waits.get_mut(&thread).into_iter().for_each(|(_, wait, _)| wait.end = wait.end.max(time));
    }

    pub fn end_wait(&mut self, thread: u64) {
        self.waits
            .remove(&thread)
            .into_iter()
            .for_each(|(lock, wait, window)| self.locks[lock].1.add(&window, wait));
    }

    /// The profiler writes out every thread's buffer before a collection, so the file's order holds here.
    pub fn follow(&mut self, moves: &[u64]) {
        for [old, new] in moves.as_chunks().0.iter().take_while(|_| !self.locks.is_empty()) {
            match self.by_address.remove(old) {
                Some(lock) => self.by_address.insert(*new, lock),
                None => self.by_address.remove(new),
            };
        }
    }

    pub fn table(mut self) -> Cell {
        Vec::from_iter(self.waits.keys().copied()).into_iter().for_each(|thread| self.end_wait(thread));
        self.locks.retain(|(_, durations)| !durations.is_empty());
        let row = |(address, durations): &(u64, Durations)| {
            durations.cells().into_iter().chain([("lock", Cell::Text(format!("{address:#x}")))])
        };
        Cell::record([
            ("contentions", Count(self.locks.iter().map(|(_, durations)| durations.count).sum())),
            (
                "wait_ns",
                Nanoseconds(
                    self.locks.iter().fold(0, |all: u64, (_, durations)| all.saturating_add(durations.total)),
                ),
            ),
            ("acquired", Count(self.acquired)),
            ("failed", Count(self.failed)),
            ("locks", Cell::rows(self.locks.iter().map(row)).ranked_by("total_ns")),
        ])
    }
}
