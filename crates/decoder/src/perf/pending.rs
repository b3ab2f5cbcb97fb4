//! Samples that wait for a later record: their deferred call chain, or the end of their wait.
//!
//! The samples behind them wait too, so that the output stays in time order, but only up to a
//! limit. Past that they are released, and the sample that blocked them comes late.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bytes::Bytes;
use foldhash::HashMap;

use super::batch::SampleOverride;
use super::events::EventIndex;
use super::records::RawRecord;
use super::tasks::Task;
use crate::cursor::Chunk;

const MAX_BLOCKED_BYTES: usize = 32 << 20;
/// How many samples of one thread wait for its return to user mode: minutes of kernel work.
const MAX_PER_THREAD: usize = 1 << 18;

#[derive(Clone, Debug)]
pub struct PendingSample {
    pub record: RawRecord,
    pub event: EventIndex,
    pub task: Task,
    pub overrides: SampleOverride,
    /// Set while the user part of its call chain has yet to come.
    pub cookie: Option<u64>,
    /// When the sample's thread was switched out, while it has yet to run again.
    pub stopped_at: Option<u64>,
}

impl PendingSample {
    fn is_ready(&self) -> bool {
        self.cookie.is_none() && self.stopped_at.is_none()
    }

    /// Copies the record, so that a long wait does not keep a whole chunk of the input alive.
    pub fn detach(&mut self) {
        let bytes = Bytes::copy_from_slice(self.record.bytes());
        let chunk = Rc::new(Chunk { bytes, offset: self.record.offset() });
        self.record = RawRecord { chunk, at: 0, len: self.record.len };
    }

    pub fn bytes(&self) -> usize {
        self.record.len as usize + size_of::<Self>()
    }
}

#[derive(Debug, Default)]
pub struct PendingSamples {
    /// False on a live trace, where one sleeping thread must not hold up all others.
    pub keeps_order: bool,
    next_number: u64,
    waiting: HashMap<i32, Vec<(u64, PendingSample)>>,
    waiting_numbers: BTreeSet<u64>,
    ready: BTreeMap<u64, PendingSample>,
    ready_bytes: usize,
}

impl PendingSamples {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiting_numbers.is_empty() && self.ready.is_empty()
    }

    pub fn push(&mut self, mut sample: PendingSample) {
        self.next_number += 1;
        if sample.is_ready() {
            self.ready_bytes += sample.bytes();
            self.ready.insert(self.next_number, sample);
            return;
        }
        sample.detach();
        let tid = sample.task.tid;
        let of_thread = self.waiting.entry(tid).or_default();
        of_thread.push((self.next_number, sample));
        self.waiting_numbers.insert(self.next_number);
        if of_thread.len() > MAX_PER_THREAD {
            self.release_thread(tid);
        }
    }

    /// Changes each waiting sample of a thread, and releases those that then wait for nothing.
    pub fn update(&mut self, tid: i32, mut change: impl FnMut(&mut PendingSample)) {
        let Some(of_thread) = self.waiting.get_mut(&tid) else { return };
        let is_settled = |(_, sample): &mut (u64, PendingSample)| {
            change(sample);
            sample.is_ready()
        };
        for (number, sample) in of_thread.extract_if(.., is_settled) {
            self.waiting_numbers.remove(&number);
            self.ready_bytes += sample.bytes();
            self.ready.insert(number, sample);
        }
        if of_thread.is_empty() {
            self.waiting.remove(&tid);
        }
    }

    /// Releases a thread's samples as they are.
    pub fn release_thread(&mut self, tid: i32) {
        self.update(tid, |sample| {
            sample.cookie = None;
            sample.stopped_at = None;
        });
    }

    pub fn release_all(&mut self) {
        for tid in self.waiting.keys().copied().collect::<Vec<_>>() {
            self.release_thread(tid);
        }
    }

    /// The next sample that is ready, unless an earlier one blocks it.
    pub fn pop(&mut self) -> Option<PendingSample> {
        let first = self.ready.first_entry()?;
        let is_blocked = self.waiting_numbers.first().is_some_and(|waiting| waiting < first.key());
        if is_blocked && self.keeps_order && self.ready_bytes <= MAX_BLOCKED_BYTES {
            return None;
        }
        self.ready_bytes -= first.get().bytes();
        Some(first.remove())
    }
}
