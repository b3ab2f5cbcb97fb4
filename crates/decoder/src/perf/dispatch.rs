//! Takes records in time order, and gathers the samples into batches with their thread's state.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use stackmill_model::{Captured, CpuMode, Event};

use super::abi::{self, flag, misc, record};
use super::batch::{BatchBuilder, SampleOverride};
use super::events::Events;
use super::join::Joiner;
use super::machine::Machine;
use super::off_cpu::OffCpu;
use super::order::QueuedRecord;
use super::pending::{PendingSample, PendingSamples};
use super::sample::{BpfWait, SampleRecord};
use super::system_time::SystemTime;
use super::wall::{State, Wall};
use crate::fields::Fields;

/// An epoch that is never current.
const NEVER: u64 = 0;
/// Where FORK and EXIT records hold their thread's id.
const TASK_TID_OFFSET: usize = 16;
const COMM_TID_OFFSET: usize = 12;
const PID_OFFSET: usize = 8;

/// The index of a thread's task in the current batch. It is valid only while `epoch` is current.
#[derive(Clone, Copy, Debug, Default)]
struct CachedTask {
    epoch: u64,
    pid: i32,
    tid: i32,
    task: u32,
}

pub struct Dispatcher {
    pub machine: Machine,
    pub batch: BatchBuilder,
    pub pending: PendingSamples,
    pub off_cpu: Option<OffCpu>,
    pub wall: Option<Wall>,
    pub joiner: Option<Joiner>,
    pub system_time: SystemTime,
    /// The time of the first sample.
    pub time_zero: Option<u64>,
    /// The time of the latest record.
    latest_time: u64,
    /// The last total of each counter, by thread; under -1 where threads share their counters.
    counters: HashMap<i32, HashMap<u64, u64>>,
    /// Each thread's last deferred call chain, with its cookie. The kernel writes it once, and can be sampled again
    /// before it returns to user mode.
    last_chains: HashMap<i32, (u64, Bytes)>,
    task_cache: Box<[CachedTask; 256]>,
    epoch: u64,
}

impl Dispatcher {
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            batch: BatchBuilder::default(),
            pending: PendingSamples::default(),
            off_cpu: None,
            wall: None,
            joiner: None,
            system_time: SystemTime::default(),
            time_zero: None,
            latest_time: 0,
            counters: HashMap::default(),
            last_chains: HashMap::default(),
            task_cache: Box::new([CachedTask::default(); 256]),
            epoch: NEVER + 1,
        }
    }

    /// Call when a batch is taken, or when anything that a task holds changes.
    pub fn invalidate(&mut self) {
        self.epoch += 1;
    }

    /// `None` means that the record is too short for its type.
    #[inline]
    pub fn apply(
        &mut self,
        entry: QueuedRecord,
        captured: Option<Arc<Captured>>,
        events: &Events,
    ) -> Option<()> {
        self.latest_time = self.latest_time.max(entry.time);
        if entry.kind != record::SAMPLE {
            return self.apply_other(&entry, events);
        }
        let desc = events.get(entry.event);
        if self.time_zero.is_none() && desc.attr.head.time != 0 {
            self.time_zero = Some(entry.time);
        }
        if let Some(period) = desc.attr.user_clock_period() {
            self.system_time.add(entry.tid, entry.time, period);
        }
        let is_plain = !desc.attr.has(abi::field::READ)
            && !desc.attr.flag(flag::DEFER_CALLCHAIN)
            && !desc.is_bpf_off_cpu;
        let is_passed_on = self.off_cpu.is_none() && self.wall.is_none() && self.joiner.is_none();
        if is_plain && is_passed_on && captured.is_none() && self.pending.is_empty() {
            let task = self.task_of(&entry, events);
            self.batch.push(&entry.record, entry.event, task);
        } else if self.apply_slow_path(&entry, captured, events).is_none() {
            self.batch.reject(entry.record.offset(), "a size in the sample reaches past its end");
        }
        Some(())
    }

    /// Releases the samples that wait for a later record, since none will come.
    pub fn release_all(&mut self) {
        if let Some(off_cpu) = &mut self.off_cpu {
            off_cpu.clip_open_waits(self.latest_time, &mut self.pending);
        }
        if let Some(wall) = &mut self.wall {
            wall.end_all(self.latest_time, &self.machine.tasks);
        }
        self.take_weighed();
        self.pending.release_all();
        self.joiner.iter_mut().for_each(Joiner::release_all);
    }

    /// Counts the waits that are still open, up to `time`.
    pub fn advance_to(&mut self, time: u64) {
        self.latest_time = self.latest_time.max(time);
        if let Some(wall) = &mut self.wall {
            wall.count_all_until(time, &self.machine.tasks);
        }
        self.take_weighed();
    }

    fn take_weighed(&mut self) {
        let Some(wall) = &mut self.wall else { return };
        wall.weighed.samples.drain(..).for_each(|sample| self.pending.push(sample));
        wall.weighed.stand_ins.drain(..).for_each(|stand_in| self.batch.push_stand_in(stand_in));
    }

    #[inline]
    pub fn holds_samples(&self) -> bool {
        !self.pending.is_empty() || self.joiner.as_ref().is_some_and(|joiner| !joiner.is_empty())
    }

    /// Moves one sample that no longer waits into the batch. Returns false if there is none.
    pub fn pass_on_one(&mut self, events: &Events) -> bool {
        let sample = match &mut self.joiner {
            None => self.pending.pop(),
            Some(joiner) => {
                while let Some(sample) = self.pending.pop() {
                    joiner.push(sample, events, self.machine.metadata.host.machine.as_deref());
                }
                joiner.pop()
            }
        };
        sample.map(|sample| self.batch.push_pending(sample)).is_some()
    }

    /// The event that the waits are samples of.
    pub fn event_of_waits(&self) -> Option<&Arc<Event>> {
        self.off_cpu.as_ref().map(|off_cpu| &off_cpu.event).or(self.wall.as_ref().map(|wall| &wall.event))
    }

    #[inline]
    fn task_of(&mut self, entry: &QueuedRecord, events: &Events) -> u32 {
        let QueuedRecord { pid, tid, .. } = *entry;
        let cached = &mut self.task_cache[tid as u8 as usize];
        if (cached.epoch, cached.pid, cached.tid) != (self.epoch, pid, tid) {
            let task = self.batch.add_task(self.machine.tasks.snapshot(pid, tid, mode_of(entry, events)));
            let epoch = if self.machine.tasks.is_in_exec(pid) { NEVER } else { self.epoch };
            *cached = CachedTask { epoch, pid, tid, task };
        }
        cached.task
    }

    /// Takes a sample that carries several counters, needs a later record, or follows one that does.
    fn apply_slow_path(
        &mut self,
        entry: &QueuedRecord,
        captured: Option<Arc<Captured>>,
        events: &Events,
    ) -> Option<()> {
        let desc = events.get(entry.event);
        let sample = SampleRecord { bytes: entry.record.bytes(), attr: &desc.attr, endian: events.endian };
        let body = sample.body()?;
        let QueuedRecord { mut pid, mut tid, .. } = *entry;
        if let Some(wait) = BpfWait::parse(body.raw, events.endian).filter(|_| desc.is_bpf_off_cpu) {
            let (first, second) = wait.ids;
            let is_swapped = self.machine.tasks.is_thread_of(second, first);
            (pid, tid) = if is_swapped { (second, first) } else { (first, second) };
        }
        let mut queued = PendingSample {
            record: entry.record.clone(),
            event: entry.event,
            task: self.machine.tasks.snapshot(pid, tid, mode_of(entry, events)),
            overrides: SampleOverride { captured, ..SampleOverride::default() },
            cookie: sample.deferred_cookie(&body).filter(|_| desc.attr.flag(flag::DEFER_CALLCHAIN)),
            stopped_at: None,
        };
        if let Some((cookie, chain)) = self.last_chains.get(&tid)
            && queued.cookie == Some(*cookie)
        {
            queued.cookie = None;
            queued.overrides.deferred = Some(chain.clone());
        }
        if let Some(wall) = &mut self.wall {
            wall.add_sample(queued, entry.time, body.raw, events, &self.machine.tasks);
            self.take_weighed();
            return Some(());
        }
        if let Some(off_cpu) = self.off_cpu.as_mut().filter(|off_cpu| off_cpu.source == entry.event) {
            if let Some(next) = off_cpu.next_pid_offset.and_then(|at| events.endian.i32(body.raw, at)) {
                off_cpu.switched_in(next, entry.time, &mut self.pending);
            }
            // Every CPU's idle task has the id 0, and none of them waits for anything.
            if tid > 0 {
                off_cpu.sampled(tid, entry.time, &mut self.pending);
                queued.stopped_at = Some(entry.time);
            }
        } else if sample.has_counters() {
            let is_per_thread = desc.attr.flag(flag::INHERIT) && desc.attr.head.tid != 0;
            let totals = self.counters.entry(if is_per_thread { tid } else { -1 }).or_default();
            for (id, total) in sample.counters(&body) {
                let Some(owner) = events.by_id(id) else {
                    self.batch.reject(entry.record.offset(), "a counter in the sample belongs to no event");
                    continue;
                };
                let previous = totals.insert(id, total).unwrap_or(0);
                // A smaller total is that of a new thread with an old thread's id.
                let increase = total.checked_sub(previous).unwrap_or(total);
                if increase != 0 {
                    let event = Some(events.get(owner).event.clone());
                    let overrides =
                        SampleOverride { event, weight: Some(increase), ..SampleOverride::default() };
                    self.pending.push(PendingSample { overrides, ..queued.clone() });
                }
            }
            return Some(());
        }
        self.pending.push(queued);
        Some(())
    }

    fn apply_other(&mut self, entry: &QueuedRecord, events: &Events) -> Option<()> {
        let bytes = entry.record.bytes();
        match (entry.kind, &mut self.off_cpu) {
            (record::SWITCH | record::SWITCH_CPU_WIDE, Some(off_cpu)) => {
                if events.endian.u16(bytes, 4)? & misc::SWITCH_OUT == 0 {
                    off_cpu.switched_in(entry.tid, entry.time, &mut self.pending);
                } else {
                    off_cpu.switched_out(entry.tid, entry.time, &mut self.pending);
                }
            }
            (record::SWITCH | record::SWITCH_CPU_WIDE, None) => {
                let flags = events.endian.u16(bytes, 4)?;
                let state = match (flags & misc::SWITCH_OUT, flags & misc::SWITCH_OUT_PREEMPT) {
                    (0, _) => State::Running,
                    (_, 0) => State::Blocked,
                    _ => State::Preempted,
                };
                self.wall.as_mut()?.switch(entry.pid, entry.tid, state, entry.time, &self.machine.tasks);
                self.take_weighed();
            }
            (record::LOST, _) => self.wall.iter_mut().for_each(|wall| wall.note_loss(entry.time)),
            (record::CALLCHAIN_DEFERRED, _) => {
                let mut fields = Fields::new(&bytes[8..], events.endian);
                let cookie = fields.u64()?;
                let count = fields.u64()?;
                let chain = Bytes::copy_from_slice(fields.words(count)?.as_flattened());
                self.pending.update(entry.tid, |queued| {
                    if queued.cookie.take() == Some(cookie) {
                        queued.overrides.deferred = Some(chain.clone());
                    }
                });
                self.last_chains.insert(entry.tid, (cookie, chain));
            }
            _ => {
                self.invalidate();
                self.machine.apply(entry, events)?;
                if entry.kind == record::FORK {
                    // The new thread takes over nothing from an earlier one with its id.
                    self.forget(events.endian.i32(bytes, TASK_TID_OFFSET)?);
                }
                self.track_exits(entry, events)?;
                // The waits that BPF sums up come last, and need the threads that have gone.
                if entry.kind == record::EXIT && !events.has_bpf_off_cpu() {
                    self.evict_exited(entry.time);
                }
            }
        }
        Some(())
    }

    /// Tells those who weigh waits which threads are alive.
    fn track_exits(&mut self, entry: &QueuedRecord, events: &Events) -> Option<()> {
        let (bytes, endian) = (entry.record.bytes(), events.endian);
        let (tid_offset, state) = match entry.kind {
            record::EXIT => (TASK_TID_OFFSET, None),
            record::FORK => (TASK_TID_OFFSET, Some(State::Preempted)),
            // A thread that calls exec takes over the id of the main thread, which has exited.
            record::COMM if endian.u16(bytes, 4)? & misc::COMM_EXEC != 0 => {
                (COMM_TID_OFFSET, Some(State::Running))
            }
            _ => return Some(()),
        };
        let (pid, tid) = (endian.i32(bytes, PID_OFFSET)?, endian.i32(bytes, tid_offset)?);
        match (&mut self.off_cpu, &mut self.wall, state) {
            (Some(off_cpu), _, None) => off_cpu.thread_exited(tid),
            (Some(off_cpu), _, Some(_)) => off_cpu.thread_started(tid),
            (_, Some(wall), None) => wall.end_thread(tid, entry.time, &self.machine.tasks),
            (_, Some(wall), Some(state)) => wall.start_thread(pid, tid, state, entry.time),
            _ => {}
        }
        self.take_weighed();
        Some(())
    }

    fn evict_exited(&mut self, now: u64) {
        while let Some(tid) = self.machine.tasks.evict_exited(now) {
            self.forget(tid);
        }
    }

    fn forget(&mut self, tid: i32) {
        self.counters.remove(&tid);
        self.last_chains.remove(&tid);
        self.pending.release_thread(tid);
        if let Some(off_cpu) = &mut self.off_cpu {
            off_cpu.forget(tid);
        }
        if let Some(wall) = &mut self.wall {
            wall.forget(tid);
        }
    }
}

fn mode_of(entry: &QueuedRecord, events: &Events) -> CpuMode {
    abi::mode(events.endian.u16(entry.record.bytes(), 4).unwrap_or(0))
}
