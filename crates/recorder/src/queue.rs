//! The records that have left their rings, and wait for those of the other CPUs.

use stackmill_model::KernelRecord;

use crate::late_reads::{LateRead, LateReads};
use crate::records;

/// Past this, the pipeline has fallen behind, and samples are dropped.
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Queue {
    records: Vec<KernelRecord>,
    bytes: usize,
    late_reads: LateReads,
    /// How many samples have been dropped since the last release, and when the last record was.
    dropped: Option<(u64, u64)>,
}

fn size_of_record(record: &KernelRecord) -> usize {
    size_of::<KernelRecord>() + record.bytes.len() + record.captured.as_ref().map_or(0, |own| own.stack.len())
}

impl Queue {
    /// For a record that later ones depend on, such as a mapping.
    pub fn push(&mut self, record: KernelRecord) {
        self.bytes += size_of_record(&record);
        self.records.push(record);
    }

    pub fn push_sample(&mut self, record: KernelRecord) {
        self.push_within(MAX_BYTES, record, 1);
    }

    /// For a sample whose stack goes on beyond the kernel's copy.
    pub fn push_deep_sample(&mut self, record: KernelRecord, read: LateRead) {
        if self.bytes < MAX_BYTES {
            self.late_reads.add(&record, read);
        }
        self.push_sample(record);
    }

    pub fn is_filling(&self) -> bool {
        self.bytes > MAX_BYTES / 8
    }

    /// Switches keep the times right when samples are already being dropped.
    pub fn push_switch(&mut self, record: KernelRecord) {
        self.push_within(2 * MAX_BYTES, record, 0);
    }

    fn push_within(&mut self, limit: usize, record: KernelRecord, samples: u64) {
        if self.bytes < limit {
            return self.push(record);
        }
        self.dropped = Some((self.dropped.map_or(0, |(count, _)| count) + samples, record.time));
    }

    /// The records before a time, in order.
    pub fn release(&mut self, until: u64) -> Vec<KernelRecord> {
        if let Some((samples, time)) = self.dropped.take() {
            self.push(records::lost(samples, time.min(until.saturating_sub(1))));
        }
        self.records.sort_by_key(|record| record.time);
        let count = self.records.partition_point(|record| record.time < until);
        self.late_reads.check(&mut self.records, count);
        let later = self.records.split_off(count);
        self.bytes = later.iter().map(size_of_record).sum();
        std::mem::replace(&mut self.records, later)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use stackmill_model::Captured;

    use super::*;
    use crate::records::Record;

    #[test]
    fn overload_drops_and_counts_samples_but_keeps_other_records() {
        let captured = Some(Arc::new(Captured { stack: vec![0; 1 << 20], ..Captured::default() }));
        let mut queue = Queue::default();
        for time in (1..=100).rev() {
            queue.push_sample(KernelRecord {
                captured: captured.clone(),
                ..records::wait_sample((1, 1), (0, 0), time)
            });
        }
        queue.push(records::comm((1, 1), b"late", 200));
        let released = queue.release(1000);
        let of_kind = |kind| released.iter().filter(move |record| Record(&record.bytes).kind() == kind);
        let lost: u64 = of_kind(records::LOST).map(|record| Record(&record.bytes).word(16)).sum();
        assert_eq!((of_kind(records::SAMPLE).count(), lost, of_kind(records::COMM).count()), (64, 36, 1));
        assert!(released.is_sorted_by_key(|record| record.time));
    }
}
