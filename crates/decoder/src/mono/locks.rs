//! The table of monitors: how often and how long threads waited for each lock.

use std::ops::Range;

use foldhash::HashMap;
use stackmill_model::Cell::{self, Count, Nanoseconds};

use super::abi::monitor::{ACQUIRED, CONTENTION, FAILED};
use crate::durations::Durations;

struct Lock {
    /// The address at which the lock was first seen.
    address: u64,
    waits: Durations,
}

struct OpenWait {
    /// An index into the locks.
    lock: usize,
    span: Range<u64>,
    /// The time window that holds for the waiting thread.
    window: Range<u64>,
}

#[derive(Default)]
pub struct LockTable {
    locks: Vec<Lock>,
    /// Indexes into `locks`, by present address, since objects move.
    by_address: HashMap<u64, usize>,
    /// The open wait of each thread.
    waits: HashMap<u64, OpenWait>,
    acquired: u64,
    failed: u64,
}

impl LockTable {
    pub fn count(&mut self, what: u8, object: u64, thread: u64, time: u64, window: &Range<u64>) {
        self.extend_wait(thread, time);
        self.end_wait(thread);
        match what {
            CONTENTION => {
                let lock = *self.by_address.entry(object).or_insert_with(|| {
                    self.locks.push(Lock { address: object, waits: Durations::default() });
                    self.locks.len() - 1
                });
                self.waits.insert(thread, OpenWait { lock, span: time..time, window: window.clone() });
            }
            ACQUIRED => self.acquired += u64::from(window.contains(&time)),
            FAILED => self.failed += u64::from(window.contains(&time)),
            _ => {}
        }
    }

    /// A wait that never ends lasts until its thread's last event.
    pub fn extend_wait(&mut self, thread: u64, time: u64) {
        if let Some(wait) = self.waits.get_mut(&thread) {
            wait.span.end = wait.span.end.max(time);
        }
    }

    pub fn end_wait(&mut self, thread: u64) {
        if let Some(wait) = self.waits.remove(&thread) {
            self.locks[wait.lock].waits.add(&wait.window, wait.span);
        }
    }

    /// The profiler writes out every thread's buffer before a collection, so the file's order holds here.
    pub fn apply_moves(&mut self, moves: &[u64]) {
        if self.locks.is_empty() {
            return;
        }
        for [old, new] in moves.as_chunks().0 {
            match self.by_address.remove(old) {
                Some(lock) => self.by_address.insert(*new, lock),
                None => self.by_address.remove(new),
            };
        }
    }

    pub fn table(mut self) -> Cell {
        for wait in self.waits.into_values() {
            self.locks[wait.lock].waits.add(&wait.window, wait.span);
        }
        self.locks.retain(|lock| !lock.waits.is_empty());
        let contentions = self.locks.iter().map(|lock| lock.waits.count).sum();
        let wait_ns = self.locks.iter().map(|lock| lock.waits.total).fold(0, u64::saturating_add);
        let row = |lock: &Lock| {
            lock.waits.cells().into_iter().chain([("lock", Cell::Text(format!("{:#x}", lock.address)))])
        };
        Cell::row([
            ("contentions", Count(contentions)),
            ("wait_ns", Nanoseconds(wait_ns)),
            ("acquired", Count(self.acquired)),
            ("failed", Count(self.failed)),
            ("locks", Cell::rows(self.locks.iter().map(row)).sorted_by("total_ns")),
        ])
    }
}
