//! Accounts for all of each thread's elapsed time: running, preempted and blocked.
//!
//! The switch records give the times. A CPU sample weighs the time that its thread has run since the one before, and
//! the sample at a switch weighs the wait that follows. Time that no sample stands for gets a frame that says so.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackmill_model::{Diagnostic, Event, EventKind, Label, LabelValue, Share, Text, Unit};

use super::abi::{field, flag};
use super::events::{EventIndex, Events};
use super::metadata::Metadata;
use super::pending::PendingSample;
use super::tasks::Tasks;
use crate::DecodeError;

const HOW_TO_RECORD: &str = "record with `stackmill record --wall`, or with `perf record -g -e cpu-clock -e context-switches/period=1/ --switch-events`";
/// A recorder that has to look for waits can miss those that are shorter than this.
const SHORT_WAIT_NS: u64 = 2_000_000;
/// The bits of a tracepoint's `common_flags` for a hard, a soft and a non-maskable interrupt.
const IN_INTERRUPT: u8 = 0x08 | 0x10 | 0x40;
const COMMON_FLAGS_OFFSET: usize = 2;
/// The bits of `prev_state` that say that a thread cannot run.
const NOT_RUNNABLE: u32 = 0xff;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Preempted,
    Blocked,
}

#[derive(Clone, Debug)]
pub struct StateLabels {
    state: State,
    waker: Option<Text>,
}

impl StateLabels {
    const RUNNING: Self = Self { state: State::Running, waker: None };

    /// Only the first [`Self::len`] count.
    pub fn borrowed(&self) -> [Label<'_>; 2] {
        let state: &[u8] = match self.state {
            State::Running => b"running",
            State::Preempted => b"preempted",
            State::Blocked => b"blocked",
        };
        let waker = self.waker.as_deref().unwrap_or_default();
        [
            Label { key: b"state", value: LabelValue::Text(state) },
            Label { key: b"waker", value: LabelValue::Text(waker) },
        ]
    }

    pub fn len(&self) -> usize {
        1 + usize::from(self.waker.is_some())
    }
}

/// Time of which no stack is known.
#[derive(Clone, Debug)]
pub struct StandIn {
    pub frame: &'static str,
    pub pid: i32,
    pub tid: i32,
    pub comm: Text,
    pub event: Arc<Event>,
    pub time: u64,
    pub is_interval: bool,
    pub weight: u64,
    pub count: u64,
    pub labels: Option<StateLabels>,
}

#[derive(Debug)]
struct Thread {
    pid: i32,
    labels: StateLabels,
    /// Up to when its time has been counted, and when it entered its state.
    counted_until: u64,
    since: u64,
    /// The time that it has run since its last CPU sample, and when that was.
    unsampled: u64,
    sampled_at: u64,
    /// The sample of its current wait; or while it runs, of the one that is about to begin.
    wait_sample: Option<PendingSample>,
    /// False until it has run. A recording that does not follow new threads never sees that.
    has_run: bool,
    has_exited: bool,
}

impl Thread {
    fn new(pid: i32, state: State, time: u64) -> Self {
        Self {
            pid,
            labels: StateLabels { state, waker: None },
            counted_until: time,
            since: time,
            unsampled: 0,
            sampled_at: time,
            wait_sample: None,
            has_run: state == State::Running,
            has_exited: false,
        }
    }
}

/// What the accounting has yielded since it was last emptied.
#[derive(Debug, Default)]
pub struct Weighed {
    pub samples: Vec<PendingSample>,
    pub stand_ins: Vec<StandIn>,
}

/// Where the fields of the scheduler's tracepoints lie.
#[derive(Clone, Copy, Debug, Default)]
struct Tracepoints {
    /// The offsets of `next_pid` and `prev_state`. Set only if there are no switch records.
    switch: Option<(usize, usize)>,
    waking: Option<(EventIndex, usize)>,
}

#[derive(Debug)]
pub struct Wall {
    /// What the results are samples of.
    pub event: Arc<Event>,
    /// If not, the CPU samples stay as they are, and only the system time between them is added.
    counts_waits: bool,
    /// By event: whether its samples are those of a running thread. A hybrid CPU has two such.
    is_cpu_event: Vec<bool>,
    switch_event: Option<EventIndex>,
    tracepoints: Tracepoints,
    /// The time between two samples, if those in the kernel are left out.
    user_period: Option<u64>,
    /// Where waits do not count, the weight of a sample.
    period: u64,
    /// And the time that threads have run, less the weight of their samples. The kernel can hand a timer from one thread
    /// to the next, so only this sum tells whether samples are missing.
    balance: i64,
    threads: BTreeMap<i32, Thread>,
    /// When the recorder last lost records.
    lost_at: u64,
    blocked_without_stack: Share,
    pub weighed: Weighed,
}

impl Wall {
    pub fn new(events: &Events, metadata: &Metadata, counts_waits: bool) -> Result<Self, DecodeError> {
        let refuse = |lack| DecodeError::Unanswerable(format!("--wall needs {lack}; {HOW_TO_RECORD}"));
        let all = events.all();
        let cpu = all.iter().find(|desc| desc.event.kind == Some(EventKind::Cpu));
        let cpu = cpu.ok_or_else(|| refuse("CPU samples, and this recording has none"))?;
        let has_raw = |index: &EventIndex| events.get(*index).attr.has(field::RAW);
        let mut tracepoints = Tracepoints {
            switch: None,
            waking: events.named("sched:sched_waking").filter(has_raw).zip(metadata.woken_pid_offset),
        };
        if !all.iter().any(|desc| desc.attr.flag(flag::CONTEXT_SWITCH)) {
            let offsets = metadata.next_pid_offset.zip(metadata.prev_state_offset);
            let offsets = events.named("sched:sched_switch").filter(has_raw).and(offsets);
            tracepoints.switch =
                Some(offsets.ok_or_else(|| refuse("context switches, and this recording has none"))?);
        }
        let wall = Arc::new(Event::new(Event::WALL, Unit::Nanoseconds).of_kind(EventKind::Wall));
        Ok(Self {
            event: if counts_waits { wall } else { cpu.event.clone() },
            counts_waits,
            is_cpu_event: all.iter().map(|desc| desc.event.family == cpu.event.family).collect(),
            switch_event: events.of_switches(),
            tracepoints,
            user_period: cpu.attr.user_clock_period().filter(|&period| period > 0),
            period: cpu.attr.fixed_period().max(1),
            balance: 0,
            threads: BTreeMap::new(),
            lost_at: 0,
            blocked_without_stack: Share { part: 0, whole: 0 },
            weighed: Weighed::default(),
        })
    }

    /// Takes any sample. `raw` is its tracepoint's data.
    pub fn add_sample(
        &mut self,
        sample: PendingSample,
        time: u64,
        raw: &[u8],
        events: &Events,
        tasks: &Tasks,
    ) {
        let (pid, tid) = (sample.task.pid, sample.task.tid);
        if self.switch_event == Some(sample.event) {
            self.add_wait_sample(sample, time);
            if let Some((next_pid, prev_state)) = self.tracepoints.switch {
                let state = events.endian.u64(raw, prev_state).unwrap_or(0) as u32;
                self.switch(
                    pid,
                    tid,
                    if state & NOT_RUNNABLE == 0 { State::Preempted } else { State::Blocked },
                    time,
                    tasks,
                );
                let next = events.endian.i32(raw, next_pid).unwrap_or(0);
                if let Some(pid) = self.threads.get(&next).map(|thread| thread.pid) {
                    self.switch(pid, next, State::Running, time, tasks);
                }
            }
        } else if self.is_cpu_event.get(usize::from(sample.event)) == Some(&true) && tid > 0 {
            self.add_cpu_sample(sample, time, tasks);
        } else {
            if let Some((_, offset)) = self.tracepoints.waking.filter(|(event, _)| *event == sample.event)
                && let Some(woken) =
                    events.endian.i32(raw, offset).and_then(|woken| self.threads.get_mut(&woken))
                && woken.labels.state == State::Blocked
            {
                let is_interrupt =
                    raw.get(COMMON_FLAGS_OFFSET).is_some_and(|flags| flags & IN_INTERRUPT != 0);
                woken.labels.waker =
                    Some(if is_interrupt { b"[interrupt]"[..].into() } else { tasks.comm_of(tid) });
            }
            self.weighed.samples.push(sample);
        }
    }

    fn add_wait_sample(&mut self, mut sample: PendingSample, time: u64) {
        let (pid, tid) = (sample.task.pid, sample.task.tid);
        if tid > 0 {
            sample.detach();
            let thread = self.threads.entry(tid).or_insert_with(|| Thread::new(pid, State::Running, time));
            thread.wait_sample = Some(sample);
        }
    }

    fn add_cpu_sample(&mut self, mut sample: PendingSample, time: u64, tasks: &Tasks) {
        let (pid, tid) = (sample.task.pid, sample.task.tid);
        self.switch(pid, tid, State::Running, time, tasks);
        self.count_until(tid, time, tasks);
        self.count_system_time(tid, 1, time, tasks);
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let weight = std::mem::take(&mut thread.unsampled);
        if std::mem::replace(&mut thread.sampled_at, time) >= self.lost_at {
            self.balance = self.balance.saturating_add_unsigned(weight).saturating_sub_unsigned(self.period);
        }
        if self.counts_waits {
            sample.overrides.event = Some(self.event.clone());
            sample.overrides.weight = Some(weight);
            sample.overrides.labels = Some(StateLabels::RUNNING);
        }
        self.weighed.samples.push(sample);
    }

    /// Every period without a sample, but for the last `spared`, has ended in the kernel.
    fn count_system_time(&mut self, tid: i32, spared: u64, time: u64, tasks: &Tasks) {
        let Some((period, thread)) = self.user_period.zip(self.threads.get_mut(&tid)) else { return };
        let periods = (thread.unsampled.saturating_add(spared * period / 2) / period).saturating_sub(spared);
        thread.unsampled -= periods * period;
        if periods == 0 {
            return;
        }
        if self.lost_at <= thread.sampled_at {
            let periods =
                if self.counts_waits { periods } else { self.take_samples(periods * period, periods) };
            self.add_running_time(tid, "[kernel]", (periods * period, periods), time, tasks);
        } else if self.counts_waits {
            self.add_running_time(tid, "[not sampled]", (periods * period, 1), time, tasks);
        }
    }

    /// Adds time to the balance, and takes out as many samples as that then holds, to the nearest and up to a limit.
    fn take_samples(&mut self, time: u64, limit: u64) -> u64 {
        self.balance = self.balance.saturating_add_unsigned(time);
        let samples = ((self.balance.max(0).cast_unsigned() + self.period / 2) / self.period).min(limit);
        self.balance = self.balance.saturating_sub_unsigned(samples * self.period);
        samples
    }

    fn add_running_time(
        &mut self,
        tid: i32,
        frame: &'static str,
        (weight, count): (u64, u64),
        time: u64,
        tasks: &Tasks,
    ) {
        let Some(thread) = self.threads.get(&tid).filter(|_| weight > 0) else { return };
        let labels = self.counts_waits.then_some(StateLabels::RUNNING);
        let stand_in = self.stand_in(frame, (thread.pid, tid), time, weight, tasks);
        self.weighed.stand_ins.push(StandIn { count, labels, ..stand_in });
    }

    /// One sample without labels.
    fn stand_in(
        &self,
        frame: &'static str,
        (pid, tid): (i32, i32),
        time: u64,
        weight: u64,
        tasks: &Tasks,
    ) -> StandIn {
        let (comm, event) = (tasks.comm_of(tid), self.event.clone());
        StandIn { frame, pid, tid, comm, event, time, is_interval: false, weight, count: 1, labels: None }
    }

    /// Several events can each record one switch, and a record can be lost. So only a change of state counts.
    pub fn switch(&mut self, pid: i32, tid: i32, state: State, time: u64, tasks: &Tasks) {
        // Every CPU's idle task has the id 0, and none of them waits for anything.
        if tid <= 0 {
            return;
        }
        let thread = self.threads.entry(tid).or_insert_with(|| Thread::new(pid, state, time));
        thread.has_run |= state != State::Preempted;
        if (thread.labels.state == State::Running) == (state == State::Running) {
            return;
        }
        self.count_until(tid, time, tasks);
        if let Some(thread) = self.threads.get_mut(&tid) {
            (thread.labels, thread.since) = (StateLabels { state, waker: None }, time);
            if state == State::Running {
                thread.wait_sample = None;
            }
        }
    }

    /// Counts a thread's time in its current state.
    fn count_until(&mut self, tid: i32, time: u64, tasks: &Tasks) {
        let Some(thread) = self.threads.get_mut(&tid).filter(|thread| thread.has_run && !thread.has_exited)
        else {
            return;
        };
        let (start, weight) = (thread.counted_until, time.saturating_sub(thread.counted_until));
        thread.counted_until += weight;
        let state = thread.labels.state;
        if state == State::Running {
            thread.unsampled = thread.unsampled.saturating_add(weight);
        }
        if state == State::Running || weight == 0 || !self.counts_waits {
            return;
        }
        let labels = Some(thread.labels.clone());
        let Share { part, whole } = &mut self.blocked_without_stack;
        *whole = whole.saturating_add(if state == State::Blocked { weight } else { 0 });
        if let Some(mut sample) = thread.wait_sample.clone() {
            let overrides = &mut sample.overrides;
            (overrides.event, overrides.weight) = (Some(self.event.clone()), Some(weight));
            (overrides.wait_start, overrides.labels) = (Some(start), labels);
            return self.weighed.samples.push(sample);
        }
        let frame = match state {
            State::Preempted => "[waiting for a CPU]",
            _ if time.saturating_sub(thread.since) < SHORT_WAIT_NS => "[short waits]",
            _ => {
                *part = part.saturating_add(weight);
                "[blocked]"
            }
        };
        let ids = (thread.pid, tid);
        let stand_in = self.stand_in(frame, ids, start, weight, tasks);
        self.weighed.stand_ins.push(StandIn { is_interval: true, labels, ..stand_in });
    }

    /// A new thread waits for a CPU, and one that has called exec has it.
    pub fn start_thread(&mut self, pid: i32, tid: i32, state: State, time: u64) {
        let is_known = self.threads.get(&tid).is_some_and(|thread| !thread.has_exited);
        if !is_known && time > 0 {
            self.threads.insert(tid, Thread::new(pid, state, time));
        }
    }

    pub fn end_thread(&mut self, tid: i32, time: u64, tasks: &Tasks) {
        self.count_until(tid, time, tasks);
        self.count_system_time(tid, 0, time, tasks);
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let rest = std::mem::take(&mut thread.unsampled);
        (thread.has_exited, thread.wait_sample) = (true, None);
        if self.counts_waits {
            self.add_running_time(tid, "[not sampled]", (rest, 1), time, tasks);
        } else {
            // Many threads that each end before their first sample can take most of the time.
            let samples = self.take_samples(rest, u64::MAX);
            self.add_running_time(tid, "[not sampled]", (samples * self.period, samples), time, tasks);
        }
    }

    /// Counts every thread's time so far, so that a long wait shows before it has ended.
    pub fn count_all_until(&mut self, time: u64, tasks: &Tasks) {
        for tid in Vec::from_iter(self.threads.keys().copied()) {
            self.count_until(tid, time, tasks);
            self.count_system_time(tid, 1, time.saturating_sub(1), tasks);
        }
    }

    pub fn end_all(&mut self, time: u64, tasks: &Tasks) {
        for tid in Vec::from_iter(self.threads.keys().copied()) {
            self.end_thread(tid, time, tasks);
        }
        self.threads.clear();
    }

    pub fn note_loss(&mut self, time: u64) {
        self.lost_at = time;
    }

    pub fn forget(&mut self, tid: i32) {
        self.threads.remove(&tid);
    }

    pub fn diagnostic(&self) -> Option<Diagnostic> {
        let time = self.blocked_without_stack;
        (time.part > time.whole / 20).then_some(Diagnostic::BlockedWithoutStack { time })
    }
}
