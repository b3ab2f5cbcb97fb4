//! Finds out whether a recording that leaves out the kernel has missed much time there.
//!
//! A clock event's timer goes on firing while its thread is in the kernel, and only those samples are dropped. The
//! next sample then comes a whole number of periods after the last, which it does not after a sleep.

use stackmill_model::{Diagnostic, EventKind, Share};

use super::abi::flag;
use super::events::Events;

const THREADS: usize = 256;
/// A gap is of whole periods if it is within this part of a period of them.
const TOLERANCE: u64 = 25;
/// By this many nanoseconds an interrupt can be late, which short periods have to allow for.
const JITTER: u64 = 10_000;
/// Longer gaps are taken for sleeps.
const MAX_PERIODS: u64 = 2000;
const MIN_GAPS: u64 = 5;
/// With fewer gaps than this, their being short shows nothing.
const TELLING_GAPS: u64 = 50;

pub struct SystemTime {
    /// By a hash of the thread: its id, and the time of its last sample.
    last_samples: Box<[(i32, u64); THREADS]>,
    /// The gaps between one thread's samples: of one period, of two, of any whole number above one, and the rest.
    single: u64,
    double: u64,
    whole: u64,
    broken: u64,
    /// The broken gaps that are nearest to two periods.
    nearly_double: u64,
    /// The samples that are missing in the gaps of whole periods.
    missing: u64,
}

impl Default for SystemTime {
    fn default() -> Self {
        Self {
            last_samples: Box::new([(0, 0); THREADS]),
            single: 0,
            double: 0,
            whole: 0,
            broken: 0,
            nearly_double: 0,
            missing: 0,
        }
    }
}

impl SystemTime {
    /// Takes a sample of a clock event that leaves out the kernel.
    pub fn add(&mut self, tid: i32, time: u64, period: u64) {
        let (last_tid, last_time) =
            std::mem::replace(&mut self.last_samples[tid as usize % THREADS], (tid, time));
        if last_tid != tid || last_time == 0 || time <= last_time || period == 0 {
            return;
        }
        let gap = time - last_time;
        let periods = gap.saturating_add(period / 2) / period;
        let is_whole =
            gap.abs_diff(periods.saturating_mul(period)) <= (period / TOLERANCE).max(JITTER.min(period / 10));
        if periods <= 1 {
            self.single += 1;
        } else if is_whole && periods <= MAX_PERIODS {
            self.double += u64::from(periods == 2);
            self.whole += 1;
            self.missing += periods - 1;
        } else {
            self.nearly_double += u64::from(periods == 2);
            self.broken += 1;
        }
    }

    pub fn diagnostic(&self, events: &Events) -> Option<Diagnostic> {
        let sampled =
            Vec::from_iter(events.all().iter().filter(|desc| desc.event.kind == Some(EventKind::Cpu)));
        let first =
            sampled.first().filter(|_| sampled.iter().all(|desc| desc.attr.flag(flag::EXCLUDE_KERNEL)))?;
        let event = first.event.family.clone();
        if !first.attr.counts_cpu_time() {
            return Some(Diagnostic::UserSpaceOnly { event });
        }
        // A time slice that another program takes can also be whole periods long. But it is seldom just one, and
        // several samples come between two such.
        // One in twelve of a sleeping program's gaps is of whole periods by chance.
        let has_short_calls = self.double >= MIN_GAPS.max(self.nearly_double).max(self.single / 7);
        let has_long_calls = self.whole >= MIN_GAPS.max(self.broken / 2).max(self.single);
        let time = Share { part: self.missing, whole: self.missing + self.single + self.whole };
        if has_short_calls || has_long_calls {
            return Some(Diagnostic::HiddenSystemTime { event, time });
        }
        // Long calls on a busy machine cannot be told from sleeps.
        let is_mostly_in_user_space =
            self.single >= TELLING_GAPS && (self.whole + self.broken) * 10 < self.single;
        (!is_mostly_in_user_space).then_some(Diagnostic::UserSpaceOnly { event })
    }
}
