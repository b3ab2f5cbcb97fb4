//! Takes records in time order, and gathers the samples into batches with their thread's state.

use foldhash::HashMap;
use stackmill_model::Mode;

use super::abi::{self, flag, misc, record};
use super::batch::{Amendment, BatchBuilder};
use super::events::Events;
use super::held::{Held, Pending};
use super::machine::Machine;
use super::off_cpu::OffCpu;
use super::order::Entry;
use super::sample::{BpfWait, SampleRecord};
use crate::fields::Fields;

/// An epoch that is never current.
const NEVER: u64 = 0;
/// Where FORK and EXIT records hold their thread's id.
const TASK_TID_OFFSET: usize = 16;
const COMM_TID_OFFSET: usize = 12;

/// Which of a batch's tasks stands for a thread. It holds only while `epoch` is current.
#[derive(Clone, Copy, Debug, Default)]
struct Shortcut {
    epoch: u64,
    pid: i32,
    tid: i32,
    task: u32,
}

pub struct Timeline {
    pub machine: Machine,
    pub batch: BatchBuilder,
    pub held: Held,
    pub off_cpu: Option<OffCpu>,
    /// The time of the first sample.
    pub time_zero: Option<u64>,
    /// The time of the latest record.
    latest_time: u64,
    /// For each thread, or for -1 where threads share them, the last total of each counter.
    counters: HashMap<i32, HashMap<u64, u64>>,
    shortcuts: Box<[Shortcut; 256]>,
    epoch: u64,
}

impl Timeline {
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            batch: BatchBuilder::default(),
            held: Held::default(),
            off_cpu: None,
            time_zero: None,
            latest_time: 0,
            counters: HashMap::default(),
            shortcuts: Box::new([Shortcut::default(); 256]),
            epoch: NEVER + 1,
        }
    }

    /// Call when a batch is taken, or when anything that a task holds changes.
    pub fn invalidate(&mut self) {
        self.epoch += 1;
    }

    /// `None` means that the record is too short for its type.
    #[inline]
    pub fn apply(&mut self, entry: Entry, events: &Events) -> Option<()> {
        self.latest_time = self.latest_time.max(entry.time);
        if entry.kind != record::SAMPLE {
            return self.apply_other(&entry, events);
        }
        let described = events.get(entry.event);
        if self.time_zero.is_none() && described.attr.head.time != 0 {
            self.time_zero = Some(entry.time);
        }
        let is_plain = !described.attr.has(abi::field::READ)
            && !described.attr.flag(flag::DEFER_CALLCHAIN)
            && !described.is_bpf_off_cpu;
        if is_plain && self.off_cpu.is_none() && self.held.is_empty() {
            let task = self.task_of(&entry, events);
            self.batch.push(&entry.record, entry.event, task);
        } else if self.apply_special(&entry, events).is_none() {
            self.batch.reject(entry.record.offset(), "a size in the sample reaches past its end");
        }
        Some(())
    }

    /// Releases the samples that wait for a later record, since none will come.
    pub fn release_all(&mut self) {
        if let Some(off_cpu) = &mut self.off_cpu {
            off_cpu.clip_open_waits(self.latest_time, &mut self.held);
        }
        self.held.give_up_all();
    }

    #[inline]
    fn task_of(&mut self, entry: &Entry, events: &Events) -> u32 {
        let Entry { pid, tid, .. } = *entry;
        let shortcut = &mut self.shortcuts[tid as u8 as usize];
        if (shortcut.epoch, shortcut.pid, shortcut.tid) != (self.epoch, pid, tid) {
            let task = self.batch.add_task(self.machine.tasks.snapshot(pid, tid, mode_of(entry, events)));
            let epoch = if self.machine.tasks.is_in_exec(pid) { NEVER } else { self.epoch };
            *shortcut = Shortcut { epoch, pid, tid, task };
        }
        shortcut.task
    }

    /// A sample that stands for several, or that has to wait, or that is behind one that waits.
    fn apply_special(&mut self, entry: &Entry, events: &Events) -> Option<()> {
        let described = events.get(entry.event);
        let sample =
            SampleRecord { bytes: entry.record.bytes(), attr: &described.attr, endian: events.endian };
        let body = sample.body()?;
        let (mut pid, mut tid) = (entry.pid, entry.tid);
        if let Some(wait) = BpfWait::parse(body.raw, events.endian).filter(|_| described.is_bpf_off_cpu) {
            let (first, second) = wait.ids;
            let is_swapped = self.machine.tasks.is_thread_of(second, first);
            (pid, tid) = if is_swapped { (second, first) } else { (first, second) };
        }
        let mut pending = Pending {
            record: entry.record.clone(),
            event: entry.event,
            task: self.machine.tasks.snapshot(pid, tid, mode_of(entry, events)),
            amendment: Amendment::default(),
            cookie: sample.deferred_cookie(&body).filter(|_| described.attr.flag(flag::DEFER_CALLCHAIN)),
            stopped_at: None,
        };
        if let Some(off_cpu) = self.off_cpu.as_mut().filter(|off_cpu| off_cpu.source == entry.event) {
            if let Some(next) = off_cpu.next_pid_offset.and_then(|at| events.endian.i32(body.raw, at)) {
                off_cpu.switched_in(next, entry.time, &mut self.held);
            }
            // Every CPU's idle task has the id 0, and none of them waits for anything.
            if tid > 0 {
                off_cpu.sampled(tid, entry.time, &mut self.held);
                pending.stopped_at = Some(entry.time);
            }
        } else if sample.has_counters() {
            let is_per_thread = described.attr.flag(flag::INHERIT) && described.attr.head.tid != 0;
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
                    let amendment = Amendment { event, weight: Some(increase), ..Amendment::default() };
                    self.held.push(Pending { amendment, ..pending.clone() });
                }
            }
            return Some(());
        }
        self.held.push(pending);
        Some(())
    }

    fn apply_other(&mut self, entry: &Entry, events: &Events) -> Option<()> {
        let bytes = entry.record.bytes();
        match (entry.kind, &mut self.off_cpu) {
            (record::SWITCH | record::SWITCH_CPU_WIDE, Some(off_cpu)) => {
                match events.endian.u16(bytes, 4)? & misc::SWITCH_OUT {
                    0 => off_cpu.switched_in(entry.tid, entry.time, &mut self.held),
                    _ => off_cpu.switched_out(entry.tid, entry.time, &mut self.held),
                }
            }
            (record::CALLCHAIN_DEFERRED, _) => {
                let mut fields = Fields::new(&bytes[8..], events.endian);
                let (cookie, count) = (fields.u64()?, fields.u64()?);
                let chain = bytes::Bytes::copy_from_slice(fields.words(count)?.as_flattened());
                self.held.update(entry.tid, |pending| {
                    if pending.cookie.take() == Some(cookie) {
                        pending.amendment.deferred = Some(chain.clone());
                    }
                });
            }
            _ => {
                self.invalidate();
                self.machine.apply(entry, events)?;
                self.track_exits(entry, events)?;
                if entry.kind == record::FORK {
                    // The new thread takes over nothing from an earlier one with its id.
                    self.forget(events.endian.i32(bytes, TASK_TID_OFFSET)?);
                }
                // The waits that BPF sums up come last, and need the threads that have gone.
                if entry.kind == record::EXIT && !events.has_bpf_off_cpu() {
                    self.retire(entry.time);
                }
            }
        }
        Some(())
    }

    /// Tells the off-CPU state which threads are alive.
    fn track_exits(&mut self, entry: &Entry, events: &Events) -> Option<()> {
        let Some(off_cpu) = &mut self.off_cpu else { return Some(()) };
        let bytes = entry.record.bytes();
        match entry.kind {
            record::EXIT => off_cpu.thread_exited(events.endian.i32(bytes, TASK_TID_OFFSET)?),
            record::FORK => off_cpu.thread_started(events.endian.i32(bytes, TASK_TID_OFFSET)?),
            // A thread that calls exec takes over the id of the main thread, which has exited.
            record::COMM if events.endian.u16(bytes, 4)? & misc::COMM_EXEC != 0 => {
                off_cpu.thread_started(events.endian.i32(bytes, COMM_TID_OFFSET)?)
            }
            _ => {}
        }
        Some(())
    }

    fn retire(&mut self, now: u64) {
        while let Some(tid) = self.machine.tasks.retire(now) {
            self.forget(tid);
        }
    }

    fn forget(&mut self, tid: i32) {
        self.counters.remove(&tid);
        self.held.give_up(tid);
        if let Some(off_cpu) = &mut self.off_cpu {
            off_cpu.forget(tid);
        }
    }
}

fn mode_of(entry: &Entry, events: &Events) -> Mode {
    abi::mode(events.endian.u16(entry.record.bytes(), 4).unwrap_or(0))
}
