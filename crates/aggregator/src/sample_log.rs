//! When, and in which thread, each stack of a trie was seen.

use foldhash::HashMap;
use stackmill_model::{NO_TIME, Sample, Text, Thread, TimedSample};

use crate::heat_grid::HeatGrid;
use crate::nodes::NONE;

/// Up to this many samples are kept one by one.
const EXACT_SAMPLES: usize = 2 << 20;

#[derive(Debug)]
pub(crate) struct SampleLog {
    pub timed_samples: Vec<TimedSample>,
    /// Each thread with the time at which it last had its name.
    pub threads: Vec<(Thread, u64)>,
    numbers: HashMap<Thread, u32>,
    pub resolution: u64,
    limit: usize,
    /// The stacks of this many samples at the end are still queued. Their `node` is their place in the queue.
    unsettled: usize,
}

impl Default for SampleLog {
    fn default() -> Self {
        Self {
            timed_samples: Vec::new(),
            threads: Vec::new(),
            numbers: HashMap::default(),
            resolution: 1,
            limit: EXACT_SAMPLES,
            unsettled: 0,
        }
    }
}

/// A thread is known by its ids, or where it has none by its name.
pub(crate) fn key_of(thread: &Thread) -> Thread {
    Thread { comm: thread.comm.clone().filter(|_| thread.tid.is_none()), ..*thread }
}

impl SampleLog {
    /// `place` is that of the sample's stack in the trie's queue.
    #[inline]
    pub fn add(&mut self, sample: &Sample<'_>, time_zero: u64, place: u32, mut weight: u64) {
        let time = sample.time.map_or(NO_TIME, |time| time.saturating_sub(time_zero).min(NO_TIME - 1));
        let thread = self.thread(sample.pid, sample.tid, sample.comm, time);
        let is_interval = sample.is_interval && time != NO_TIME;
        let mut timed = TimedSample {
            node: place,
            thread,
            time,
            weight,
            samples: sample.count.try_into().unwrap_or(u32::MAX),
            is_interval,
        };
        // What lies before the zero belongs to the first range, however short that is.
        let early = match sample.time {
            Some(start) if is_interval => time_zero.saturating_sub(start).min(weight),
            _ => 0,
        };
        if early > 0 {
            self.timed_samples.push(TimedSample { weight: early, is_interval: false, ..timed });
            weight -= early;
            timed = TimedSample { weight, samples: 0, ..timed };
        }
        self.timed_samples.push(timed);
        self.unsettled += 1 + usize::from(early > 0);
    }

    /// Takes the nodes of the stacks that were queued.
    pub fn settle(&mut self, nodes: &[u32]) {
        let settled = self.timed_samples.len() - std::mem::take(&mut self.unsettled);
        for timed in &mut self.timed_samples[settled..] {
            timed.node = nodes[timed.node as usize];
        }
        if self.timed_samples.len() >= self.limit {
            self.coarsen();
        }
    }

    /// Adds another trie's log. `nodes` gives the node that each of its nodes has become, or `NONE`, and its weights
    /// are multiplied by `factor`.
    pub fn extend(&mut self, other: &Self, nodes: &[u32], factor: u64) {
        let number = |(thread, since): &(Thread, u64)| {
            self.thread(thread.pid, thread.tid, thread.comm.as_deref(), *since)
        };
        let threads = Vec::from_iter(other.threads.iter().map(number));
        self.resolution = self.resolution.max(other.resolution);
        for timed in other.timed_samples.iter().filter(|timed| nodes[timed.node as usize] != NONE) {
            self.timed_samples.push(TimedSample {
                node: nodes[timed.node as usize],
                thread: threads[timed.thread as usize],
                weight: timed.weight.wrapping_mul(factor),
                ..*timed
            });
        }
        if self.timed_samples.len() >= self.limit {
            self.coarsen();
        }
    }

    pub fn scale_weights(&mut self, factor: u64) {
        for timed in &mut self.timed_samples {
            timed.weight = timed.weight.wrapping_mul(factor);
        }
    }

    /// The number of a thread, which had this name at this time.
    #[inline]
    fn thread(&mut self, pid: Option<i64>, tid: Option<i64>, comm: Option<&[u8]>, time: u64) -> u32 {
        let key = Thread { pid, tid, comm: comm.filter(|_| tid.is_none()).map(Text::from) };
        let number = *self.numbers.entry(key).or_insert_with_key(|key| {
            self.threads.push((key.clone(), 0));
            self.threads.len() as u32 - 1
        });
        let (thread, since) = &mut self.threads[number as usize];
        if (time, comm) > (*since, thread.comm.as_deref()) {
            *since = time;
            if thread.comm.as_deref() != comm {
                thread.comm = comm.map(Text::from);
            }
        }
        number
    }

    /// Merges what the heat map of the whole trace could not tell apart anyway.
    #[cold]
    fn coarsen(&mut self) {
        self.resolution = span_of(&self.timed_samples)
            .map_or(1, |span| HeatGrid::over(&span, self.resolution).resolution());
        coarsen(&mut self.timed_samples, self.resolution);
        self.limit = self.limit.max(2 * self.timed_samples.len());
    }
}

pub(crate) fn span_of(timed_samples: &[TimedSample]) -> Option<std::ops::Range<u64>> {
    let timed = timed_samples.iter().filter(|timed| timed.time != NO_TIME);
    timed.map(|timed| timed.time..timed.end()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

/// Rounds down the time of each sample that lies within one step of `resolution`. Then sorts the samples, and
/// merges those of the same node, thread and time.
pub fn coarsen(timed_samples: &mut Vec<TimedSample>, resolution: u64) {
    if resolution > 1 {
        for timed in timed_samples.iter_mut() {
            if timed.time != NO_TIME && timed.time / resolution == (timed.end() - 1) / resolution {
                timed.time -= timed.time % resolution;
                timed.is_interval = false;
            }
        }
    }
    let key = |timed: &TimedSample| (u64::from(timed.node) << 32 | u64::from(timed.thread), timed.time);
    timed_samples.sort_unstable_by_key(key);
    timed_samples.dedup_by(|later, earlier| {
        let is_same = key(later) == key(earlier) && !later.is_interval && !earlier.is_interval;
        if is_same {
            earlier.weight = earlier.weight.wrapping_add(later.weight);
            earlier.samples = earlier.samples.saturating_add(later.samples);
        }
        is_same
    });
}
