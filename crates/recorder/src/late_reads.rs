//! Decides whether the part of a stack that was read after its sample is the one that the sample had.
//!
//! Equal bytes do not show that, since a thread that returns leaves its inner frames lying as they were. Its switch records
//! do: they tell how long it ran between the sample and the end of the read.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Captured, KernelRecord};

use crate::records::Record;

/// The kernel takes up to this many nanoseconds of the thread's time to copy its stack and to wake the reader.
const MAX_RUNNING: u64 = 150_000;
const MAX_REMEMBERED: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct LateRead {
    pub tid: i32,
    /// The length of the kernel's own copy.
    pub copied: usize,
    pub ended_at: u64,
}

#[derive(Default)]
pub(crate) struct LateReads {
    /// By the address of what was captured.
    unchecked: HashMap<usize, LateRead>,
    /// The last stack of a thread that was read while it stood still.
    verified: HashMap<i32, Arc<Captured>>,
}

fn key_of(record: &KernelRecord) -> usize {
    record.captured.as_ref().map_or(0, |captured| Arc::as_ptr(captured).addr())
}

impl LateReads {
    pub fn add(&mut self, sample: &KernelRecord, read: LateRead) {
        self.unchecked.insert(key_of(sample), read);
    }

    /// Cuts the stacks among the first `count` records back to the kernel's copy, where the rest is in doubt.
    pub fn check(&mut self, sorted: &mut [KernelRecord], count: usize) {
        for index in 0..count {
            let Some(read) = self.unchecked.remove(&key_of(&sorted[index])) else { continue };
            let stood_still = running_time(&read, &sorted[index..]) <= MAX_RUNNING;
            let Some(captured) = &mut sorted[index].captured else { continue };
            let rest = &captured.stack[read.copied..];
            if stood_still {
                if self.verified.len() > MAX_REMEMBERED {
                    self.verified.clear();
                }
                self.verified.insert(read.tid, captured.clone());
            } else if !self.verified.get(&read.tid).is_some_and(|earlier| earlier.stack.ends_with(rest)) {
                Arc::make_mut(captured).stack.truncate(read.copied);
            }
        }
    }
}

/// `records` begin with the sample.
fn running_time(read: &LateRead, records: &[KernelRecord]) -> u64 {
    let mut total = 0;
    let mut running_since = Some(records[0].time);
    for own in records.iter().take_while(|own| own.time < read.ended_at) {
        let record = Record(&own.bytes);
        let (_, tid) = record.ids();
        if record.is_switch() && tid == read.tid {
            total += running_since.map_or(0, |since| own.time - since);
            running_since = (!record.is_switch_out()).then_some(own.time);
        }
    }
    total + running_since.map_or(0, |since| read.ended_at.saturating_sub(since))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records;

    #[test]
    fn the_rest_counts_if_the_thread_stood_still_or_if_it_is_what_was_read_then() {
        let mut reads = LateReads::default();
        let mut len_after = |stack: &[u8], stops_after: u64| {
            let captured = Some(Arc::new(Captured { stack: stack.to_vec(), ..Captured::default() }));
            let sample = KernelRecord { captured, ..records::wait_sample((7, 7), (0, 0), 0) };
            reads.add(&sample, LateRead { tid: 7, copied: 2, ended_at: 1_000_000 });
            let mut all = [sample, records::blocked((8, 8), 1), records::blocked((7, 7), stops_after)];
            reads.check(&mut all, 1);
            all[0].captured.as_ref().unwrap().stack.len()
        };
        assert_eq!(len_after(b"abcd", 900_000), 2);
        assert_eq!(len_after(b"abcd", 20_000), 4);
        assert_eq!(len_after(b"xycd", 900_000), 4);
        assert_eq!(len_after(b"abce", 900_000), 2);
    }
}
