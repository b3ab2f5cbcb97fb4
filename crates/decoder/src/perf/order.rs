//! Puts the records of all CPUs into time order.
//!
//! perf copies each CPU's buffer in turn and marks the end of each pass. The next pass can still
//! hold earlier times than this one, but the pass after it cannot, so the watermark lags a round.

use std::collections::VecDeque;

use super::abi::record;
use super::events::{EventIndex, Events};
use super::records::RawRecord;
use super::sample::SampleRecord;

/// How many bytes of records wait in a trace that marks no rounds.
const LIMIT_WITHOUT_ROUNDS: usize = 48 << 20;
/// The limit where rounds are marked. Only very large buffers on many CPUs reach it.
const LIMIT_WITH_ROUNDS: usize = 512 << 20;
/// A limit on the number too, since a small record takes less memory than its entry.
const MAX_WAITING: usize = 1 << 21;

/// A record, and what had to be read from it anyway to queue it.
#[derive(Clone, Debug)]
pub struct QueuedRecord {
    /// 0 where the record has no time.
    pub time: u64,
    pub record: RawRecord,
    pub pid: i32,
    pub tid: i32,
    pub kind: u32,
    /// Set for samples only.
    pub event: EventIndex,
}

impl QueuedRecord {
    /// The error says what is wrong with the sample.
    #[inline]
    pub fn of_sample(record: RawRecord, events: &Events) -> Result<Self, &'static str> {
        let bytes = record.bytes();
        let event = events.of_sample(bytes).ok_or("the sample belongs to no event of the recording")?;
        let attr = &events.get(event).attr;
        if bytes.len() < attr.head.end.into() {
            return Err("the sample is too short for its event");
        }
        let sample = SampleRecord { bytes, attr, endian: events.endian };
        let time = sample.time().unwrap_or(0);
        let (pid, tid) = sample.pid_and_tid().unwrap_or((-1, -1));
        Ok(Self { time, record, pid, tid, kind: record::SAMPLE, event })
    }

    pub fn of_other(kind: u32, record: RawRecord, events: &Events) -> Self {
        let (bytes, endian) = (record.bytes(), events.endian);
        let trailer = events.of_trailer(bytes).map(|attr| attr.trailer).unwrap_or_default();
        let time = events.trailer_word(bytes, trailer.time).and_then(|word| endian.u64(word, 0));
        let time = time.filter(|&time| time != u64::MAX).unwrap_or(0);
        let id = |at| events.trailer_word(bytes, trailer.tid).and_then(|word| endian.i32(word, at));
        let (pid, tid) = (id(0).unwrap_or(-1), id(4).unwrap_or(-1));
        Self { time, record, pid, tid, kind, event: 0 }
    }
}

#[derive(Debug, Default)]
pub struct OrderedQueue {
    waiting: Vec<QueuedRecord>,
    waiting_bytes: usize,
    released: VecDeque<QueuedRecord>,
    watermark: u64,
    latest_in_round: u64,
    has_rounds: bool,
    latest_released: u64,
    /// Records that came after later ones had been released.
    pub late: u64,
}

impl OrderedQueue {
    #[inline]
    pub fn push(&mut self, entry: QueuedRecord) {
        self.latest_in_round = self.latest_in_round.max(entry.time);
        self.late += u64::from(entry.time < self.latest_released);
        self.waiting_bytes += entry.record.len as usize;
        self.waiting.push(entry);
        let limit = if self.has_rounds { LIMIT_WITH_ROUNDS } else { LIMIT_WITHOUT_ROUNDS };
        if self.waiting_bytes > limit || self.waiting.len() == MAX_WAITING {
            self.sort();
            self.release(self.waiting.len().div_ceil(2));
        }
    }

    /// Queues a record that has no time, ahead of all that wait.
    pub fn push_now(&mut self, entry: QueuedRecord) {
        self.released.push_back(entry);
    }

    pub fn finish_round(&mut self) {
        self.has_rounds = true;
        self.release_until(self.watermark);
        // The round's own latest time, so that one corrupt time cannot spoil the rest of the file.
        if self.latest_in_round != 0 {
            self.watermark = std::mem::take(&mut self.latest_in_round);
        }
    }

    pub fn release_until(&mut self, time: u64) {
        self.sort();
        self.release(self.waiting.partition_point(|entry| entry.time <= time));
    }

    #[inline]
    pub fn pop(&mut self) -> Option<QueuedRecord> {
        self.released.pop_front()
    }

    #[inline]
    pub fn has_released(&self) -> bool {
        !self.released.is_empty()
    }

    /// Stable, and linear in the common case of one sorted run for each CPU.
    fn sort(&mut self) {
        self.waiting.sort_by_key(|entry| entry.time);
    }

    fn release(&mut self, count: usize) {
        let due = &self.waiting[..count];
        self.waiting_bytes -= due.iter().map(|entry| entry.record.len as usize).sum::<usize>();
        self.latest_released = due.last().map_or(self.latest_released, |last| last.time);
        self.released.extend(self.waiting.drain(..count));
    }
}
