//! Empties one CPU's rings of samples.
//!
//! A sampler's thread is pinned to that CPU. To run, it has to take the CPU from the thread that was sampled, which
//! therefore stands still while its memory is read.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::thread::{CpuSet, sched_setaffinity};
use stackmill_model::{Captured, KernelRecord};
use stackmill_sys::perf_event::RingRecord;
use stackmill_sys::threads::lock;

use crate::attr::{REGISTER_MASK, Role, STACK_POINTER};
use crate::events::OwnedRing;
use crate::host::now;
use crate::late_reads::LateRead;
use crate::python::PythonReader;
use crate::records::{self, Record};
use crate::shared::Shared;
use crate::stack_memory::{StackMemory, is_unchanged};

/// Where a sample has its process and thread, its time, and the length of its call chain.
const IDS_OFFSET: usize = 24;
const TIME_OFFSET: usize = 32;
const CHAIN_OFFSET: usize = 56;
/// How long samples are read at once after a stack that was nearly too deep.
const PROMPT_AFTER_DEEP_STACK: Duration = Duration::from_secs(1);
/// A thread that has run on has all but surely changed this much of the top of its stack.
const COMPARED_BYTES: usize = 1024;

pub(crate) struct Sampler {
    rings: Vec<OwnedRing>,
    stacks: StackMemory,
    python: PythonReader,
}

/// A sample whose copy of the stack has been taken out of its record.
struct Sample {
    record: KernelRecord,
    pid: i32,
    tid: i32,
    stack_pointer: u64,
    stack: Vec<u8>,
    /// How long the copy could have been.
    room: usize,
}

impl Sample {
    fn of(record: RingRecord<'_>, role: Role) -> Option<Self> {
        let abi_at = CHAIN_OFFSET + 8 + 8 * record.word(CHAIN_OFFSET)? as usize;
        // A thread of the kernel, or one that is exiting, has no registers in user space.
        let registers = if record.word(abi_at)? == 0 { 0 } else { REGISTER_MASK.count_ones() as usize };
        let room_at = abi_at + 8 + 8 * registers;
        let (room, start) = (record.word(room_at)? as usize, room_at + 8);
        let len = if room == 0 { 0 } else { (record.word(start + room)? as usize).min(room) };
        let mut head = record.copy(0..start);
        head[8..16].copy_from_slice(&(role as u64).to_ne_bytes());
        head[room_at..].fill(0);
        Some(Self {
            pid: Record(&head).id(IDS_OFFSET),
            tid: Record(&head).id(IDS_OFFSET + 4),
            stack_pointer: Record(&head).word(abi_at + 8 + 8 * STACK_POINTER),
            stack: record.copy(start..start + len),
            room,
            record: KernelRecord { time: record.word(TIME_OFFSET)?, bytes: head.into(), captured: None },
        })
    }
}

impl Sampler {
    pub fn new(rings: Vec<OwnedRing>) -> Self {
        Self { rings, stacks: StackMemory::default(), python: PythonReader::default() }
    }

    /// Returns how many records there were.
    pub fn drain(&mut self, shared: &Shared) -> usize {
        let mut samples = Vec::new();
        let mut count = 0;
        for OwnedRing { ring, role, .. } in &mut self.rings {
            count += ring.drain(|record| match Record(&record.copy(0..8)).kind() {
                records::SAMPLE => samples.extend(Sample::of(record, *role)),
                _ => lock(&shared.queue).push(Record(&record.copy(0..record.size())).passed_on()),
            });
        }
        // The latest is the likeliest to stand still.
        let completed = Vec::from_iter(samples.into_iter().rev().map(|sample| self.complete(sample, shared)));
        let mut queue = lock(&shared.queue);
        for (record, late_read) in completed {
            match late_read {
                Some(read) => queue.push_deep_sample(record, read),
                None => queue.push_sample(record),
            }
        }
        count
    }

    fn complete(&mut self, sample: Sample, shared: &Shared) -> (KernelRecord, Option<LateRead>) {
        let Sample { record, pid, tid, stack_pointer, mut stack, room } = sample;
        let stands_still = || is_unchanged(tid, stack_pointer, &stack[..stack.len().min(COMPARED_BYTES)]);
        let interpreted =
            if stack.is_empty() { Vec::new() } else { self.python.calls((pid, tid), shared, stands_still) };
        let copied = stack.len();
        let is_deep = match copied {
            len if len == room && room > 0 => self.stacks.read_rest(tid, stack_pointer, &mut stack),
            len => len > room / 4 * 3,
        };
        if is_deep {
            shared.be_prompt_for(PROMPT_AFTER_DEEP_STACK);
        }
        let late_read = (stack.len() > copied).then(|| LateRead { tid, copied, ended_at: now() });
        let captured = Some(Arc::new(Captured { stack, interpreted, ..Captured::default() }));
        (KernelRecord { captured, ..record }, late_read)
    }
}

/// The body of a sampler's thread.
pub(crate) fn run(sampler: &Mutex<Sampler>, shared: &Shared, pause: Duration) {
    let (owners, cpu) = {
        let rings = &lock(sampler).rings;
        (Vec::from_iter(rings.iter().map(|own| own.owner.clone())), rings[0].cpu)
    };
    if cpu < CpuSet::MAX_CPU {
        let mut only = CpuSet::new();
        only.set(cpu);
        // On a CPU that we may not use, more reads come too late, and are left out.
        let _ = sched_setaffinity(None, &only);
    }
    stackmill_sys::process::ask_to_run_first();
    loop {
        let is_busy = lock(sampler).drain(shared) > 0;
        let goes_on = if is_busy && !shared.is_prompt() {
            shared.wait(&[], Some(pause))
        } else {
            shared.wait(&owners, None)
        };
        if !goes_on {
            return;
        }
    }
}
