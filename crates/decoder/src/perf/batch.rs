//! A run of samples on its way to a worker, borrowed from the input.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use stackmill_model::{
    Batch, Captured, Event, Host, Location, NativeStack, Place, Sample, Stack, UserState, Visitor,
};
use stackmill_sys::prefetch;

use super::abi::record;
use super::events::{EventIndex, Events};
use super::pending::PendingSample;
use super::records::RawRecord;
use super::sample::{BpfWait, SampleRecord};
use super::stack::{StackBuffers, user_state};
use super::tasks::Task;
use super::wall::{StandIn, StateLabels};
use crate::cursor::Chunk;

/// A batch is full at this many bytes of records.
const BATCH_BYTES: usize = 2 << 20;
/// `perf record --off-cpu` stamps the waits that it sums up with times from here on.
const FIRST_SYNTHETIC_TIME: u64 = 0xffff_ffff_0000_0000;
/// How much of a sample is fetched ahead: a call chain, or the registers and the innermost frames.
const PREFETCHED: usize = 1024;
/// What a thread's snapshot counts for: it can keep a dead process's mappings and names alive.
const TASK_BYTES: usize = 2048;
const NONE: u32 = u32::MAX;

/// Where a sample differs from what its record says.
#[derive(Clone, Debug, Default)]
pub struct SampleOverride {
    pub event: Option<Arc<Event>>,
    pub weight: Option<u64>,
    /// When the wait began, if the weight is one.
    pub wait_start: Option<u64>,
    /// The user part of the call chain, from a later record.
    pub deferred: Option<Bytes>,
    pub labels: Option<StateLabels>,
    pub captured: Option<Arc<Captured>>,
}

#[derive(Clone, Copy, Debug)]
struct SampleRef {
    chunk: u32,
    at: u32,
    len: u16,
    event: EventIndex,
    task: u32,
    overrides: u32,
}

#[derive(Debug, Default)]
struct SampleBatch {
    events: Arc<Events>,
    host: Arc<Host>,
    /// The chunks that hold the records, each with its offset in the file.
    chunks: Vec<(Bytes, u64)>,
    tasks: Vec<Task>,
    override_list: Vec<SampleOverride>,
    items: Vec<SampleRef>,
    stand_ins: Vec<StandIn>,
    rejected: Vec<(u64, &'static str)>,
    bytes: usize,
}

#[derive(Debug, Default)]
pub struct BatchBuilder {
    samples: SampleBatch,
    /// The chunks behind `samples.chunks`, to compare by identity.
    chunks: Vec<Rc<Chunk>>,
}

impl BatchBuilder {
    pub fn add_task(&mut self, task: Task) -> u32 {
        self.samples.bytes += TASK_BYTES;
        self.samples.tasks.push(task);
        self.samples.tasks.len() as u32 - 1
    }

    #[inline]
    pub fn push(&mut self, record: &RawRecord, event: EventIndex, task: u32) {
        // Time order jumps between a few chunks, at most one for each CPU.
        let recent = self.chunks.iter().rev().take(16).position(|known| Rc::ptr_eq(known, &record.chunk));
        if recent.is_none() {
            self.chunks.push(record.chunk.clone());
            self.samples.chunks.push((record.chunk.bytes.clone(), record.chunk.offset));
        }
        let chunk = (self.chunks.len() - 1 - recent.unwrap_or(0)) as u32;
        let len = record.len as u16;
        self.samples.items.push(SampleRef { chunk, at: record.at, len, event, task, overrides: NONE });
        self.samples.bytes += usize::from(len);
    }

    pub fn push_pending(&mut self, sample: PendingSample) {
        // Each such sample has a snapshot of its own, but shares what that holds with its neighbours.
        let task = self.samples.tasks.len() as u32;
        self.samples.tasks.push(sample.task);
        self.push(&sample.record, sample.event, task);
        if let Some(item) = self.samples.items.last_mut() {
            item.overrides = self.samples.override_list.len() as u32;
            self.samples.bytes += sample.overrides.captured.as_ref().map_or(0, |own| own.stack.len());
            self.samples.override_list.push(sample.overrides);
            self.samples.bytes += size_of::<Task>() + size_of::<SampleOverride>();
        }
    }

    pub fn push_stand_in(&mut self, stand_in: StandIn) {
        self.samples.stand_ins.push(stand_in);
        self.samples.bytes += size_of::<StandIn>();
    }

    pub fn reject(&mut self, offset: u64, cause: &'static str) {
        self.samples.rejected.push((offset, cause));
        self.samples.bytes += 64;
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.samples.bytes >= BATCH_BYTES
    }

    /// Returns what has been gathered, if anything, and starts anew.
    pub fn take(&mut self, events: &Arc<Events>, host: &Arc<Host>) -> Option<Box<dyn Batch>> {
        self.chunks.clear();
        let next =
            SampleBatch { items: Vec::with_capacity(self.samples.items.len()), ..SampleBatch::default() };
        let samples = std::mem::replace(&mut self.samples, next);
        if samples.bytes == 0 {
            return None;
        }
        Some(Box::new(SampleBatch { events: events.clone(), host: host.clone(), ..samples }))
    }
}

impl Batch for SampleBatch {
    fn byte_size(&self) -> usize {
        self.bytes
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let mut buffers = StackBuffers::default();
        let mut was_wanted = true;
        for (index, item) in self.items.iter().enumerate() {
            // Filters mostly drop long runs, and read only the start of a sample.
            if let Some(next) = self.items.get(index + if was_wanted { 2 } else { 8 }) {
                let bytes = &self.chunks[next.chunk as usize].0[next.at as usize..][..next.len.into()];
                prefetch(&bytes[..bytes.len().min(if was_wanted { PREFETCHED } else { 65 })]);
                prefetch(&bytes[bytes.len().saturating_sub(was_wanted.into())..]);
            }
            match self.decode_item(item, &mut buffers, visitor) {
                Ok(is_wanted) => was_wanted = is_wanted,
                Err(cause) => visitor
                    .reject(Place::Byte(self.chunks[item.chunk as usize].1 + u64::from(item.at)), cause),
            }
        }
        for stand_in in &self.stand_ins {
            decode_stand_in(stand_in, visitor);
        }
        for &(offset, cause) in &self.rejected {
            visitor.reject(Place::Byte(offset), cause);
        }
    }
}

impl SampleBatch {
    /// Returns whether the sample was wanted.
    #[inline]
    fn decode_item(
        &self,
        item: &SampleRef,
        buffers: &mut StackBuffers,
        visitor: &mut dyn Visitor,
    ) -> Result<bool, &'static str> {
        let bytes = &self.chunks[item.chunk as usize].0[item.at as usize..][..item.len.into()];
        let desc = self.events.get(item.event);
        let endian = self.events.endian;
        let record = SampleRecord { bytes, attr: &desc.attr, endian };
        if endian.u32(bytes, 0) != Some(record::SAMPLE) {
            return Err("the sample changed while the file was being read");
        }
        let task = &self.tasks[item.task as usize];
        let has_ids = desc.attr.head.tid != 0 || desc.is_bpf_off_cpu;
        let mut sample = Sample {
            time: record.time(),
            pid: has_ids.then_some(task.pid.into()),
            tid: has_ids.then_some(task.tid.into()),
            cpu: record.cpu(),
            comm: has_ids.then_some(&task.comm),
            ..Sample::new(&desc.event, record.period())
        };
        let overrides = self.override_list.get(item.overrides as usize);
        let labels;
        if let Some(overrides) = overrides {
            if let Some(own) = &overrides.labels {
                labels = own.borrowed();
                sample.labels = &labels[..own.len()];
            }
            sample.event = overrides.event.as_ref().unwrap_or(sample.event);
            sample.weight = overrides.weight.unwrap_or(sample.weight);
            sample.is_interval = overrides.wait_start.is_some();
            sample.time = overrides.wait_start.or(sample.time);
        }
        let mut bpf_wait = None;
        if desc.is_bpf_off_cpu {
            bpf_wait = record.body().and_then(|body| BpfWait::parse(body.raw, endian));
            sample.weight = bpf_wait.map_or(sample.weight, |wait| wait.nanoseconds);
            // A wait is recorded as it ends.
            sample.time = sample
                .time
                .filter(|&end| end < FIRST_SYNTHETIC_TIME)
                .map(|end| end.saturating_sub(sample.weight));
            sample.is_interval = true;
        }
        if !visitor.admit(&mut sample) {
            return Ok(false);
        }
        let mut body = record.body().ok_or("a size in the sample reaches past its end")?;
        let mut misc = endian.u16(bytes, 4).unwrap_or(0);
        if let Some(wait) = bpf_wait {
            body.callchain = wait.callchain;
            misc = 0;
        }
        let deferred = overrides.and_then(|overrides| Some(overrides.deferred.as_ref()?.as_chunks().0));
        let segments = buffers.segments(&record, &body, deferred, misc);
        let mut user = user_state(&record, &body, self.host.machine.as_deref());
        if let Some(captured) = overrides.and_then(|overrides| overrides.captured.as_deref()) {
            user = user.map(|user| UserState {
                memory: Some(&captured.stack),
                captured: Some(captured),
                ..user
            });
        }
        let stack = NativeStack {
            segments: segments.as_slice(),
            user: user.as_ref(),
            space: &task.space,
            kernel: &task.kernel,
        };
        visitor.keep(&sample, Stack::Native(&stack));
        Ok(true)
    }
}

fn decode_stand_in(stand_in: &StandIn, visitor: &mut dyn Visitor) {
    let labels = stand_in.labels.as_ref().map(|own| (own.borrowed(), own.len()));
    let mut sample = Sample {
        time: Some(stand_in.time),
        is_interval: stand_in.is_interval,
        pid: Some(stand_in.pid.into()),
        tid: Some(stand_in.tid.into()),
        comm: Some(&stand_in.comm),
        labels: labels.as_ref().map_or(&[], |(labels, len)| &labels[..*len]),
        count: stand_in.count,
        ..Sample::new(&stand_in.event, stand_in.weight)
    };
    if visitor.admit(&mut sample) {
        let name = stand_in.frame.as_bytes();
        let site = visitor.sites().intern_named(name, || Some(Location::named(name)));
        visitor.keep(&sample, Stack::Sites(site.as_slice()));
    }
}
