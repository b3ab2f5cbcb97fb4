//! When, and in which thread, each stack of a trie was seen.

use foldhash::HashMap;
use stackmill_model::{Grid, Sample, TIMELESS, Text, Thread, TimedSample};

/// Up to this many samples are kept one by one.
const EXACT_MOMENTS: usize = 2 << 20;

#[derive(Debug)]
pub(crate) struct Log {
    pub moments: Vec<TimedSample>,
    /// Each with the time at which it last had its name.
    pub threads: Vec<(Thread, u64)>,
    numbers: HashMap<Thread, u32>,
    pub grain: u64,
    limit: usize,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            moments: Vec::new(),
            threads: Vec::new(),
            numbers: HashMap::default(),
            grain: 1,
            limit: EXACT_MOMENTS,
        }
    }
}

/// A thread is known by its ids, or where it has none by its name.
pub(crate) fn key_of(thread: &Thread) -> Thread {
    Thread { comm: thread.comm.clone().filter(|_| thread.tid.is_none()), ..*thread }
}

impl Log {
    #[inline]
    pub fn add(&mut self, sample: &Sample<'_>, origin: u64, node: u32, mut weight: u64, is_interval: bool) {
        let time = sample.time.map_or(TIMELESS, |time| time.saturating_sub(origin).min(TIMELESS - 1));
        let (thread, is_interval) = (self.thread(sample, time), is_interval && time != TIMELESS);
        let mut moment = TimedSample {
            node,
            thread,
            time,
            weight,
            samples: sample.count.try_into().unwrap_or(u32::MAX),
            is_interval,
        };
        // What lies before the zero belongs to the first range, however short that is.
        if let Some(early @ 1..) =
            sample.time.filter(|_| is_interval).map(|start| origin.saturating_sub(start).min(weight))
        {
            self.moments.push(TimedSample { weight: early, is_interval: false, ..moment });
            weight -= early;
            moment = TimedSample { weight, samples: 0, ..moment };
        }
        self.moments.push(moment);
        if self.moments.len() >= self.limit {
            self.coarsen();
        }
    }

    #[inline]
    fn thread(&mut self, sample: &Sample<'_>, time: u64) -> u32 {
        let key = Thread {
            pid: sample.pid,
            tid: sample.tid,
            comm: sample.comm.filter(|_| sample.tid.is_none()).map(Text::from),
        };
        let number = *self.numbers.entry(key).or_insert_with_key(|key| {
            self.threads.push((key.clone(), 0));
            self.threads.len() as u32 - 1
        });
        let (thread, since) = &mut self.threads[number as usize];
        if (time, sample.comm) > (*since, thread.comm.as_deref()) {
            *since = time;
            if thread.comm.as_deref() != sample.comm {
                thread.comm = sample.comm.map(Text::from);
            }
        }
        number
    }

    /// Merges what the heat map of the whole trace could not tell apart anyway.
    #[cold]
    fn coarsen(&mut self) {
        self.grain = span_of(&self.moments).map_or(1, |span| Grid::over(&span, self.grain).grain());
        coarsen(&mut self.moments, self.grain);
        self.limit = self.limit.max(2 * self.moments.len());
    }
}

pub(crate) fn span_of(moments: &[TimedSample]) -> Option<std::ops::Range<u64>> {
    let timed = moments.iter().filter(|moment| moment.time != TIMELESS);
    timed.map(|moment| moment.time..moment.end()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

/// Moves each moment that lies within one grain to the start of that, sorts them, and merges equals.
pub fn coarsen(moments: &mut Vec<TimedSample>, grain: u64) {
    for moment in moments.iter_mut().filter(|moment| grain > 1 && moment.time != TIMELESS) {
        if moment.time / grain == (moment.end() - 1) / grain {
            (moment.time, moment.is_interval) = (moment.time - moment.time % grain, false);
        }
    }
    let key = |moment: &TimedSample| (u64::from(moment.node) << 32 | u64::from(moment.thread), moment.time);
    moments.sort_unstable_by_key(key);
    moments.dedup_by(|later, earlier| {
        let is_same = key(later) == key(earlier) && !later.is_interval && !earlier.is_interval;
        if is_same {
            (earlier.weight, earlier.samples) =
                (earlier.weight.wrapping_add(later.weight), earlier.samples.saturating_add(later.samples));
        }
        is_same
    });
}
