//! Weighs the sample taken as a thread leaves its CPU by the time until it runs again.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use stackmill_model::{Diagnostic, Event, Unit};

use super::abi::{field, flag};
use super::events::{EventIndex, Events};
use super::pending::PendingSamples;
use crate::DecodeError;

const HOW_TO_RECORD: &str = "record with `perf record -g -e context-switches -c 1 --switch-events`";

#[derive(Debug)]
struct OpenWait {
    since: u64,
    /// How many switch records have announced the wait.
    records: usize,
}

#[derive(Debug)]
pub struct OffCpu {
    /// The event whose samples are taken at a switch.
    pub source: EventIndex,
    pub event: Arc<Event>,
    /// Without switch records, a wait ends at the `sched_switch` that names the thread as next.
    pub next_pid_offset: Option<usize>,
    /// The threads that are switched out with a sample.
    open_waits: HashMap<i32, OpenWait>,
    /// The threads that have exited. Each leaves its CPU once more after its exit record, and that is no wait.
    exited: HashSet<i32>,
    /// Each event that asks for switch records gets its own.
    records_per_switch: usize,
    waits_without_end: u64,
    waits_without_stack: u64,
    clipped_waits: u64,
}

impl OffCpu {
    /// `None` for a recording whose waits were already measured, by `perf record --off-cpu`.
    pub fn new(events: &Events, next_pid_offset: Option<usize>) -> Result<Option<Self>, DecodeError> {
        let all = events.all();
        if events.has_bpf_off_cpu() {
            return Ok(None);
        }
        let refuse = |lack| DecodeError::Unanswerable(format!("--off-cpu needs {lack}; {HOW_TO_RECORD}"));
        let source = events
            .of_switches()
            .ok_or_else(|| refuse("a stack for each context switch, and this recording has none"))?;
        let desc = events.get(source);
        let records_per_switch = all.iter().filter(|desc| desc.attr.flag(flag::CONTEXT_SWITCH)).count();
        let has_records = records_per_switch > 0;
        let next_pid_offset = next_pid_offset
            .filter(|_| !has_records && desc.attr.tracepoint_id().is_some() && desc.attr.has(field::RAW));
        if !has_records && next_pid_offset.is_none() {
            return Err(refuse("to know when threads ran again, and this recording does not say"));
        }
        let event = Event::new(desc.event.name.clone(), Unit::Nanoseconds);
        Ok(Some(Self {
            source,
            event: Arc::new(Event { family: Event::OFF_CPU.to_owned(), ..event }),
            next_pid_offset,
            open_waits: HashMap::default(),
            exited: HashSet::default(),
            records_per_switch,
            waits_without_end: 0,
            waits_without_stack: 0,
            clipped_waits: 0,
        }))
    }

    /// Call before holding the sample of a thread that is about to stop.
    pub fn sampled(&mut self, tid: i32, time: u64, pending: &mut PendingSamples) {
        self.drop_open_wait(tid, pending);
        self.open_waits.insert(tid, OpenWait { since: time, records: 0 });
    }

    /// The switch record is stamped a little after the sample, and is the more exact.
    pub fn switched_out(&mut self, tid: i32, time: u64, pending: &mut PendingSamples) {
        match self.open_waits.get_mut(&tid) {
            Some(wait) if wait.records < self.records_per_switch => {
                *wait = OpenWait { since: time, records: wait.records + 1 }
            }
            _ => {
                self.drop_open_wait(tid, pending);
                self.waits_without_stack += u64::from(tid > 0);
            }
        }
    }

    /// A thread that stops again has run in between, at a time that the recording lacks.
    fn drop_open_wait(&mut self, tid: i32, pending: &mut PendingSamples) {
        if self.open_waits.remove(&tid).is_some() {
            self.waits_without_end += 1;
            pending.update(tid, |sample| sample.stopped_at = None);
        }
    }

    pub fn switched_in(&mut self, tid: i32, time: u64, pending: &mut PendingSamples) {
        let Some(OpenWait { since, .. }) = self.open_waits.remove(&tid) else { return };
        pending.update(tid, |sample| {
            if sample.stopped_at.take().is_some() {
                sample.overrides.event = Some(self.event.clone());
                sample.overrides.weight = Some(time.saturating_sub(since));
                sample.overrides.wait_start = Some(since);
            }
        });
    }

    /// Ends the waits that are still open at `end`, the time of the recording's last record.
    pub fn clip_open_waits(&mut self, end: u64, pending: &mut PendingSamples) {
        self.open_waits.retain(|tid, _| !self.exited.contains(tid));
        let blocked: Vec<i32> = self.open_waits.keys().copied().collect();
        for tid in blocked {
            self.switched_in(tid, end, pending);
            self.clipped_waits += 1;
        }
    }

    pub fn thread_started(&mut self, tid: i32) {
        self.exited.remove(&tid);
    }

    pub fn thread_exited(&mut self, tid: i32) {
        self.exited.insert(tid);
    }

    pub fn forget(&mut self, tid: i32) {
        self.open_waits.remove(&tid);
    }

    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        if self.waits_without_end > 0 {
            diagnostics.push(Diagnostic::WaitsWithoutEnd { waits: self.waits_without_end });
        }
        if self.waits_without_stack > 0 {
            diagnostics.push(Diagnostic::WaitsWithoutStack { waits: self.waits_without_stack });
        }
        if self.clipped_waits > 0 {
            diagnostics.push(Diagnostic::ClippedWaits { waits: self.clipped_waits });
        }
        diagnostics
    }
}
