//! Reads the stacks of waiting threads, where the kernel takes no sample as a wait begins.
//!
//! A read counts only if the switch records that come after it show that the thread has not run in the meantime.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Captured, KernelRecord};

use crate::python::PythonReader;
use crate::shared::Shared;
use crate::stack_memory::StackMemory;
use crate::{procfs, records};

#[derive(Clone, Copy)]
struct LastSwitch {
    pid: i32,
    time: u64,
    /// Whether the switch began a wait whose stack has yet to be read.
    is_unread: bool,
}

#[derive(Default)]
pub(crate) struct Waits {
    by_thread: HashMap<i32, LastSwitch>,
    stacks: StackMemory,
    python: PythonReader,
}

/// A wait's sample, with its thread.
pub(crate) type UncheckedSample = (i32, KernelRecord);

impl Waits {
    /// The switches of different CPUs may come in any order.
    pub fn note_switch(&mut self, (pid, tid): (i32, i32), time: u64, is_blocking: bool) {
        if tid > 0 && self.by_thread.get(&tid).is_none_or(|last| last.time < time) {
            self.by_thread.insert(tid, LastSwitch { pid, time, is_unread: is_blocking });
        }
    }

    pub fn forget(&mut self, tid: i32) {
        self.by_thread.remove(&tid);
    }

    pub fn read(&mut self, shared: &Shared) -> Vec<UncheckedSample> {
        let mut samples = Vec::new();
        for (&tid, last) in self.by_thread.iter_mut().filter(|(_, last)| last.is_unread) {
            let registers = procfs::waiting_at(last.pid, tid);
            // A thread is still on its CPU for a moment after its switch record.
            last.is_unread = matches!(registers, Ok(None));
            let Ok(Some(registers @ (stack_pointer, _))) = registers else { continue };
            let captured = Captured {
                stack: self.stacks.read_whole(tid, stack_pointer),
                lacks_registers: true,
                interpreted: self.python.calls((last.pid, tid), shared, || true),
                ..Captured::default()
            };
            let sample = records::wait_sample((last.pid, tid), registers, last.time + 1);
            samples.push((tid, KernelRecord { captured: Some(Arc::new(captured)), ..sample }));
        }
        samples
    }

    /// To be called when the switches up to now have been noted.
    pub fn check(&self, (tid, sample): UncheckedSample) -> Option<KernelRecord> {
        self.by_thread.get(&tid).is_some_and(|last| last.time + 1 == sample.time).then_some(sample)
    }
}
