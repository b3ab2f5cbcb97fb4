//! Follows the processes, their mappings and their switches.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use stackmill_model::text::base_name;
use stackmill_model::{Diagnostic, JitRuntime};
use stackmill_sys::HeldFiles;
use stackmill_sys::threads::{lock, write_lock};

use crate::attr::{Role, Settings};
use crate::binaries::Binaries;
use crate::events::OwnedRing;
use crate::procfs;
use crate::records::{self, Mapped, Record};
use crate::shared::Shared;
use crate::waits::Waits;

/// How often waits are looked for. One that is twice as long is all but sure to be seen.
const WAIT_INTERVAL: Duration = Duration::from_millis(1);
/// The time of the records that we make up, which have to precede every sample that is still waiting.
const BEFORE_ALL: u64 = 1;

pub(crate) struct Watcher {
    settings: Settings,
    rings: Vec<OwnedRing>,
    binaries: Binaries,
    waits: Waits,
    /// The threads of each process that is being recorded.
    processes: HashMap<i32, HashSet<i32>>,
    /// Each runtime that has run, and whether it has kept frame pointers in its code.
    pub runtimes: BTreeMap<JitRuntime, bool>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Watcher {
    pub fn new(settings: Settings, rings: Vec<OwnedRing>, held: Arc<HeldFiles>) -> Self {
        Self {
            settings,
            rings,
            binaries: Binaries::new(held),
            waits: Waits::default(),
            processes: HashMap::default(),
            runtimes: BTreeMap::new(),
            diagnostics: Vec::new(),
        }
    }

    pub fn knows_process(&self, pid: i32) -> bool {
        self.processes.contains_key(&pid)
    }

    pub fn knows_thread(&self, pid: i32, tid: i32) -> bool {
        self.processes.get(&pid).is_some_and(|threads| threads.contains(&tid))
    }

    /// Tells of a thread that was there before its events.
    pub fn introduce_thread(&mut self, ids @ (pid, tid): (i32, i32), since: u64, shared: &Shared) {
        let Some((name, state)) = procfs::name_and_state(pid, tid) else {
            return;
        };
        self.processes.entry(pid).or_default().insert(tid);
        lock(&shared.queue).push(records::comm(ids, &name, BEFORE_ALL));
        if self.settings.is_wall && state != b'R' {
            lock(&shared.queue).push(records::blocked(ids, since));
            self.waits.note_switch(ids, since, true);
        }
    }

    /// Tells of the code that a process has mapped so far.
    pub fn introduce_mappings(&mut self, pid: i32, shared: &Shared) {
        let any_thread = self.processes.get(&pid).and_then(|threads| threads.iter().min().copied());
        for line in stackmill_sys::maps_of(any_thread.unwrap_or(pid))
            .into_iter()
            .filter(|line| line.permissions[2] == b'x')
        {
            let path = if line.path.is_empty() { b"//anon".to_vec() } else { line.path };
            let (start, len) = (line.addresses.start, line.addresses.end - line.addresses.start);
            self.add_mapping(
                Mapped { pid, start, len, offset: line.offset, path, identity: None },
                BEFORE_ALL,
                shared,
            );
        }
    }

    pub fn drain(&mut self, shared: &Shared) {
        self.drain_rings(shared);
        let samples = self.waits.read(shared);
        if !samples.is_empty() {
            self.drain_rings(shared);
            let mut queue = lock(&shared.queue);
            for sample in samples.into_iter().filter_map(|sample| self.waits.check(sample)) {
                queue.push_sample(sample);
            }
        }
    }

    fn take_records(&mut self, role: Role) -> Vec<Vec<u8>> {
        let mut all = Vec::new();
        for own in self.rings.iter_mut().filter(|own| own.role == role) {
            own.ring.drain(|record| all.push(record.copy(0..record.size())));
        }
        all
    }

    fn drain_rings(&mut self, shared: &Shared) {
        let all = self.take_records(Role::Switches);
        // Taken after the switches, these hold the fork of every thread that has switched.
        self.drain_mappings(shared);
        let mut queue = lock(&shared.queue);
        for record in all.iter().map(|bytes| Record(bytes)) {
            if !record.is_switch() {
                queue.push(records::lost(0, record.time()));
                continue;
            }
            let (pid, tid) = record.ids();
            if self.settings.is_wall && self.knows_thread(pid, tid) {
                self.waits.note_switch(
                    (pid, tid),
                    record.time(),
                    record.is_blocking() && !self.settings.has_kernel,
                );
            }
            queue.push_switch(record.passed_on());
        }
    }

    fn drain_mappings(&mut self, shared: &Shared) {
        let mut all = self.take_records(Role::Mappings);
        all.sort_by_key(|bytes| Record(bytes).time());
        for record in all.iter().map(|bytes| Record(bytes)) {
            match record.kind() {
                records::MMAP2 => self.add_mapping(record.mapped(), record.time(), shared),
                records::LOST => self.make_up_for_loss(shared),
                _ => {
                    self.follow_threads(record, shared);
                    lock(&shared.queue).push(record.passed_on());
                }
            }
        }
    }

    fn follow_threads(&mut self, record: Record<'_>, shared: &Shared) {
        let (pid, parent, tid) = (record.id(8), record.id(12), record.id(16));
        if record.is_exec() {
            self.processes.insert(pid, HashSet::from_iter([pid]));
            write_lock(&shared.interpreters).remove(&pid);
        } else if record.kind() == records::FORK {
            self.processes.entry(pid).or_default().insert(tid);
            if let Some(runtime) = shared.interpreter_of(parent).filter(|_| pid != parent) {
                write_lock(&shared.interpreters).insert(pid, Arc::new(runtime.forked()));
            }
        } else if record.kind() == records::EXIT {
            self.waits.forget(tid);
            let threads = self.processes.entry(pid).or_default();
            threads.remove(&tid);
            if threads.is_empty() {
                self.processes.remove(&pid);
                write_lock(&shared.interpreters).remove(&pid);
            }
        }
    }

    fn add_mapping(&mut self, mut mapped: Mapped, time: u64, shared: &Shared) {
        if let Some(binary) = self.binaries.hold(&mut mapped) {
            match binary.runtime_in(&mapped) {
                Ok(runtime) => _ = write_lock(&shared.interpreters).insert(mapped.pid, Arc::new(runtime)),
                Err(unknown) => self.note(unknown),
            }
        }
        let runtime = match base_name(&mapped.path) {
            b"libjvm.so" => Some(JitRuntime::Jvm),
            b"libcoreclr.so" => Some(JitRuntime::Dotnet),
            name if name == b"node" || name.starts_with(b"libnode.so") => Some(JitRuntime::Node),
            _ => None,
        };
        if let Some(runtime) = runtime {
            let flags = || procfs::arguments_and_environment(mapped.pid);
            let keeps_frame_pointers =
                runtime != JitRuntime::Jvm || flags().contains_str("+PreserveFramePointer");
            *self.runtimes.entry(runtime).or_insert(true) &= keeps_frame_pointers;
        }
        lock(&shared.queue).push(records::mapping(&mapped, time));
    }

    /// The processes that still run can be asked for what the kernel has dropped.
    fn make_up_for_loss(&mut self, shared: &Shared) {
        self.note(Diagnostic::LostMappings);
        self.processes.retain(|&pid, _| procfs::is_alive(pid));
        write_lock(&shared.interpreters).retain(|pid, _| self.processes.contains_key(pid));
        for pid in Vec::from_iter(self.processes.keys().copied()) {
            self.introduce_mappings(pid, shared);
        }
    }

    fn note(&mut self, diagnostic: Diagnostic) {
        if !self.diagnostics.contains(&diagnostic) {
            self.diagnostics.push(diagnostic);
        }
    }
}

/// The body of the watcher's thread.
pub(crate) fn run(watcher: &Mutex<Watcher>, shared: &Shared) {
    let (owners, Settings { is_wall, has_kernel, .. }) = {
        let watcher = lock(watcher);
        (Vec::from_iter(watcher.rings.iter().map(|own| own.owner.clone())), watcher.settings)
    };
    stackmill_sys::process::ask_to_run_first();
    while shared.wait(&owners, (is_wall && !has_kernel).then_some(WAIT_INTERVAL)) {
        lock(watcher).drain(shared);
    }
}
