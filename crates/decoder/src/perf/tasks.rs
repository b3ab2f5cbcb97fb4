//! Threads, processes and their address spaces, as they change over time.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{AddressSpace, CpuMode, JitDump, KernelSpace, Mapping, ModuleKind, ProcessAddr, Text};

/// How long after its exit a thread is kept, since samples can still follow.
const GRACE_NS: u64 = 1_000_000_000;
/// How many exited threads are kept whatever the time.
const MAX_EXITED: usize = 16_384;
/// The kernel maps the program, its interpreter and the vDSO before `execve` returns.
const MAPPINGS_BY_EXEC: usize = 3;

/// All that a worker needs to know about a sample's thread, as of the sample's time.
#[derive(Clone, Debug)]
pub struct Task {
    pub pid: i32,
    pub tid: i32,
    pub comm: Text,
    pub space: Arc<AddressSpace>,
    pub kernel: Arc<KernelSpace>,
}

#[derive(Debug)]
struct Thread {
    pid: i32,
    comm: Option<Text>,
    /// Tells this thread from a later one with its id.
    serial: u64,
}

#[derive(Debug, Default)]
struct Process {
    space: Arc<AddressSpace>,
    /// During `execve` the user registers still point into the old image.
    before_exec: Option<Arc<AddressSpace>>,
    jit_dump: Option<JitDump>,
    threads: usize,
}

#[derive(Debug)]
struct Exit {
    time: u64,
    tid: i32,
    serial: u64,
}

#[derive(Debug)]
pub struct Tasks {
    threads: HashMap<i32, Thread>,
    processes: HashMap<i32, Process>,
    /// Oldest first.
    exited: VecDeque<Exit>,
    next_serial: u64,
    pub kernel: Arc<KernelSpace>,
}

impl Tasks {
    pub fn new(kernel: KernelSpace) -> Self {
        Self {
            threads: HashMap::default(),
            processes: HashMap::default(),
            exited: VecDeque::new(),
            next_serial: 0,
            kernel: Arc::new(kernel),
        }
    }

    /// The state of a thread that is sampled in `mode`.
    pub fn snapshot(&mut self, pid: i32, tid: i32, mode: CpuMode) -> Task {
        let comm = self.thread(pid, tid).comm.clone().unwrap_or_else(|| self.comm_of(tid));
        let process = self.processes.entry(pid).or_default();
        if mode == CpuMode::User {
            process.before_exec = None;
        }
        let space = process.before_exec.as_ref().unwrap_or(&process.space).clone();
        Task { pid, tid, comm, space, kernel: self.kernel.clone() }
    }

    /// Whether the process's next sample in user mode will change its address space.
    pub fn is_in_exec(&self, pid: i32) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.before_exec.is_some())
    }

    pub fn comm_of(&self, tid: i32) -> Text {
        let comm = self.threads.get(&tid).and_then(|thread| thread.comm.clone());
        comm.unwrap_or_else(|| match tid {
            0 => b"swapper"[..].into(),
            _ => format!(":{tid}").as_bytes().into(),
        })
    }

    pub fn is_thread_of(&self, pid: i32, tid: i32) -> bool {
        self.threads.get(&tid).is_some_and(|thread| thread.pid == pid)
    }

    pub fn fork(&mut self, (pid, tid): (i32, i32), (parent_pid, parent_tid): (i32, i32), inherits: bool) {
        let comm = self.threads.get(&parent_tid).and_then(|parent| parent.comm.clone());
        self.start_thread(pid, tid).comm = comm;
        if pid != parent_pid && pid == tid {
            let parent = self.processes.get(&parent_pid).filter(|_| inherits);
            let space = parent.map(|parent| parent.space.clone()).unwrap_or_default();
            let process = self.processes.entry(pid).or_default();
            *process = Process { space, threads: process.threads, ..Process::default() };
        }
    }

    pub fn rename(&mut self, pid: i32, tid: i32, comm: &[u8], is_exec: bool) {
        if !is_exec {
            self.thread(pid, tid).comm = Some(comm.into());
            return;
        }
        // A thread that calls exec takes over the id of the main thread, whose exit came before.
        self.start_thread(pid, tid).comm = Some(comm.into());
        let process = self.processes.entry(pid).or_default();
        process.before_exec = Some(std::mem::take(&mut process.space));
        process.jit_dump = None;
    }

    pub fn exit(&mut self, tid: i32, time: u64) {
        if let Some(thread) = self.threads.get(&tid) {
            self.exited.push_back(Exit { time, tid, serial: thread.serial });
        }
    }

    /// Forgets one thread that exited long enough before `now`, and returns its id.
    pub fn evict_exited(&mut self, now: u64) -> Option<i32> {
        loop {
            let is_over_limit = self.exited.len() > MAX_EXITED;
            let is_due = |exit: &mut Exit| is_over_limit || now.saturating_sub(exit.time) > GRACE_NS;
            let Exit { tid, serial, .. } = self.exited.pop_front_if(is_due)?;
            if self.threads.get(&tid).is_some_and(|thread| thread.serial == serial) {
                let thread = self.threads.remove(&tid)?;
                self.leave_process(thread.pid);
                return Some(tid);
            }
        }
    }

    pub fn map(&mut self, pid: i32, mapping: Mapping) {
        let process = self.processes.entry(pid).or_default();
        let is_vdso = matches!(mapping.module.kind, ModuleKind::Vdso { .. });
        Arc::make_mut(&mut process.space).map(mapping);
        if is_vdso || process.space.mappings().nth(MAPPINGS_BY_EXEC - 1).is_some() {
            process.before_exec = None;
        }
    }

    /// Data that is mapped over code replaces it. Other data is of no interest.
    pub fn map_data(&mut self, pid: i32, start: ProcessAddr, end: ProcessAddr) {
        if let Some(process) = self.processes.get_mut(&pid)
            && process.space.overlaps(start, end)
        {
            Arc::make_mut(&mut process.space).unmap(start, end);
        }
    }

    pub fn jit_dump(&self, pid: i32) -> Option<&JitDump> {
        self.processes.get(&pid)?.jit_dump.as_ref()
    }

    /// Notes a process's dump, and returns the JIT mappings that were made without it.
    pub fn set_jit_dump(&mut self, pid: i32, dump: JitDump) -> Vec<Mapping> {
        let process = self.processes.entry(pid).or_default();
        process.jit_dump = Some(dump);
        let is_jit = |mapping: &&Mapping| matches!(mapping.module.kind, ModuleKind::Jit { .. });
        process.space.mappings().filter(is_jit).cloned().collect()
    }

    fn thread(&mut self, pid: i32, tid: i32) -> &mut Thread {
        if !self.is_thread_of(pid, tid) {
            return self.start_thread(pid, tid);
        }
        self.threads.entry(tid).or_insert(Thread { pid, comm: None, serial: 0 })
    }

    /// Replaces any earlier holder of the id.
    fn start_thread(&mut self, pid: i32, tid: i32) -> &mut Thread {
        self.processes.entry(pid).or_default().threads += 1;
        if let Some(earlier) = self.threads.remove(&tid) {
            self.leave_process(earlier.pid);
        }
        self.next_serial += 1;
        self.threads.entry(tid).or_insert(Thread { pid, comm: None, serial: self.next_serial })
    }

    fn leave_process(&mut self, pid: i32) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.threads = process.threads.saturating_sub(1);
            if process.threads == 0 {
                self.processes.remove(&pid);
            }
        }
    }
}
