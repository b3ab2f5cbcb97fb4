//! Samples that wait for a later record: their deferred call chain, or the end of their wait.
//!
//! The samples behind them wait too, so that the output stays in time order, but only up to a
//! limit. Past it they go ahead, and the sample that held them up comes late.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bytes::Bytes;
use foldhash::HashMap;

use super::batch::Amendment;
use super::events::EventIndex;
use super::records::Record;
use super::tasks::Task;
use crate::cursor::Chunk;

const MAX_HELD_UP_BYTES: usize = 32 << 20;
/// How many samples of one thread wait for its return to user mode: minutes of kernel work.
const MAX_PER_THREAD: usize = 1 << 18;

#[derive(Clone, Debug)]
pub struct Pending {
    pub record: Record,
    pub event: EventIndex,
    pub task: Task,
    pub amendment: Amendment,
    /// Set while the user part of its call chain has yet to come.
    pub cookie: Option<u64>,
    /// Set while its thread has yet to run again: when it stopped.
    pub stopped_at: Option<u64>,
}

impl Pending {
    fn is_ready(&self) -> bool {
        self.cookie.is_none() && self.stopped_at.is_none()
    }

    fn bytes(&self) -> usize {
        self.record.len as usize + size_of::<Self>()
    }
}

#[derive(Debug, Default)]
pub struct Held {
    /// False on a live trace, where one sleeping thread must not hold up all others.
    pub keeps_order: bool,
    next_number: u64,
    waiting: HashMap<i32, Vec<(u64, Pending)>>,
    waiting_numbers: BTreeSet<u64>,
    ready: BTreeMap<u64, Pending>,
    ready_bytes: usize,
}

impl Held {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiting_numbers.is_empty() && self.ready.is_empty()
    }

    pub fn push(&mut self, mut pending: Pending) {
        self.next_number += 1;
        if pending.is_ready() {
            self.ready_bytes += pending.bytes();
            self.ready.insert(self.next_number, pending);
            return;
        }
        // A copy, so that a long wait does not keep a whole chunk of the input alive.
        let bytes = Bytes::copy_from_slice(pending.record.bytes());
        let chunk = Rc::new(Chunk { bytes, offset: pending.record.offset() });
        pending.record = Record { chunk, at: 0, len: pending.record.len };
        let tid = pending.task.tid;
        let of_thread = self.waiting.entry(tid).or_default();
        of_thread.push((self.next_number, pending));
        self.waiting_numbers.insert(self.next_number);
        if of_thread.len() > MAX_PER_THREAD {
            self.give_up(tid);
        }
    }

    /// Changes each waiting sample of a thread, and releases those that then wait for nothing.
    pub fn update(&mut self, tid: i32, mut change: impl FnMut(&mut Pending)) {
        let Some(of_thread) = self.waiting.get_mut(&tid) else { return };
        let is_settled = |(_, pending): &mut (u64, Pending)| {
            change(pending);
            pending.is_ready()
        };
        for (number, pending) in of_thread.extract_if(.., is_settled) {
            self.waiting_numbers.remove(&number);
            self.ready_bytes += pending.bytes();
            self.ready.insert(number, pending);
        }
        if of_thread.is_empty() {
            self.waiting.remove(&tid);
        }
    }

    /// Releases a thread's samples as they are.
    pub fn give_up(&mut self, tid: i32) {
        self.update(tid, |pending| (pending.cookie, pending.stopped_at) = (None, None));
    }

    pub fn give_up_all(&mut self) {
        for tid in self.waiting.keys().copied().collect::<Vec<_>>() {
            self.give_up(tid);
        }
    }

    /// The next sample whose turn has come.
    pub fn pop(&mut self) -> Option<Pending> {
        let first = self.ready.first_entry()?;
        let is_held_up = self.waiting_numbers.first().is_some_and(|waiting| waiting < first.key());
        if is_held_up && self.keeps_order && self.ready_bytes <= MAX_HELD_UP_BYTES {
            return None;
        }
        self.ready_bytes -= first.get().bytes();
        Some(first.remove())
    }
}
