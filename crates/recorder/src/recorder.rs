//! A recording in progress.

use std::collections::BTreeMap;
use std::io::{self, PipeWriter};
use std::process::Child;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};
use stackmill_model::{Clock, Diagnostic, Host, JitRuntime, KernelRecord, Share};
use stackmill_sys::HeldFiles;
use stackmill_sys::threads::{self, lock};

use crate::attr::{Role, Settings};
use crate::events::{Events, OwnedRing};
use crate::host;
use crate::refusal::{Refusal, can_read_memory, yama_level};
use crate::sampler::{self, Sampler};
use crate::shared::Shared;
use crate::target::{Attachment, Target, allow_many_files};
use crate::watcher::{self, Watcher};

/// Nothing is known yet of how deep the stacks are, so the first samples are read at once.
const PROMPT_AT_START: Duration = Duration::from_millis(200);
/// Python's frames may be missed in one sample in this many without a warning.
const USUAL_PYTHON_MISSES: u64 = 20;
/// In nanoseconds. Taking a sample costs its thread a few microseconds.
const MIN_EXACT_PERIOD: u64 = 100_000;

#[derive(Clone, Debug)]
pub struct Options {
    pub target: Target,
    /// The CPU time between two samples, in nanoseconds.
    pub period: u64,
    pub is_wall: bool,
}

/// The recording ends when it is dropped. The target is never stopped, so nothing has to be undone.
pub struct Recorder {
    /// The clock's time is the start of the recording.
    pub clock: Clock,
    settings: Settings,
    shared: Arc<Shared>,
    samplers: Vec<Arc<Mutex<Sampler>>>,
    watcher: Arc<Mutex<Watcher>>,
    attachment: Attachment,
    had_huge_pages: bool,
    _running: PipeWriter,
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let _ = disable_transparent_huge_pages(!self.had_huge_pages);
    }
}

impl Recorder {
    /// Returns the command's process too. The calling thread has to last as long as the recording.
    pub fn start(options: &Options, held: Arc<HeldFiles>) -> Result<(Self, Option<Child>), Refusal> {
        if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            return Err(Refusal::Other("only x86-64 and aarch64 can be recorded".to_owned()));
        }
        let cannot_start = |cause: io::Error| Refusal::Other(format!("cannot start the recorder: {cause}"));
        let file_limit = allow_many_files();
        let (events, rings) = Events::new(options.period, options.is_wall)?;
        let (settings, pause) = (events.settings, events.pause);
        if settings.is_wall && !settings.has_kernel && !can_read_memory() {
            return Err(Refusal::Reading);
        }
        let (end, running) = io::pipe().map_err(cannot_start)?;
        let shared = Arc::new(Shared::new(end));
        shared.be_prompt_for(PROMPT_AT_START);

        let mut by_cpu = BTreeMap::<usize, Vec<OwnedRing>>::new();
        let mut other_rings = Vec::new();
        for ring in rings {
            match ring.role {
                Role::CpuSamples | Role::SwitchSamples => by_cpu.entry(ring.cpu).or_default().push(ring),
                Role::Switches | Role::Mappings => other_rings.push(ring),
            }
        }
        let samplers =
            Vec::from_iter(by_cpu.into_values().map(|rings| Arc::new(Mutex::new(Sampler::new(rings)))));
        for sampler in &samplers {
            let (sampler, shared) = (sampler.clone(), shared.clone());
            threads::spawn("sampler", move || sampler::run(&sampler, &shared, pause))
                .map_err(cannot_start)?;
        }
        let watcher = Arc::new(Mutex::new(Watcher::new(settings, other_rings, held)));
        let (own_watcher, own_shared) = (watcher.clone(), shared.clone());
        threads::spawn("watcher", move || watcher::run(&own_watcher, &own_shared)).map_err(cannot_start)?;

        let clock = host::clock();
        let (attachment, child) = Attachment::new(&options.target, events, file_limit, &watcher, &shared)?;
        // Buffers come and go slowly here, and clearing a huge page for each took a third of our time. This comes after
        // the command's start, since that would inherit it.
        let had_huge_pages = transparent_huge_pages_are_disabled() == Ok(false);
        let _ = disable_transparent_huge_pages(true);
        Ok((
            Self {
                clock,
                settings,
                shared,
                samplers,
                watcher,
                attachment,
                had_huge_pages,
                _running: running,
            },
            child,
        ))
    }

    /// The `perf_event_attr` of each event, in the order of their samples' identifiers.
    pub fn attrs(&self) -> Vec<Vec<u8>> {
        [Role::CpuSamples, Role::SwitchSamples, Role::Switches]
            .map(|role| self.settings.attr(role, false).to_vec())
            .into()
    }

    /// This machine, and its name.
    pub fn host(&self) -> (Host, Vec<u8>) {
        host::describe(self.settings.has_kernel)
    }

    pub fn has_target_ended(&self) -> bool {
        self.attachment.has_ended()
    }

    /// Whether so much has come that it should be taken early.
    pub fn is_filling(&self) -> bool {
        lock(&self.shared.queue).is_filling()
    }

    /// No more records will be written.
    pub fn stop(&mut self) {
        self.attachment.detach();
    }

    /// The records before a time, in order. The kernel writes a record a moment after it has stamped it, so that time
    /// should have passed a while ago.
    pub fn take(&mut self, until: u64) -> Vec<KernelRecord> {
        self.attachment.refresh(&self.watcher, &self.shared);
        for sampler in &self.samplers {
            lock(sampler).drain(&self.shared);
        }
        // The switches come second, since they have to cover what the samplers have read.
        lock(&self.watcher).drain(&self.shared);
        lock(&self.shared.queue).release(until)
    }

    /// Each runtime with a JIT that has run, and whether it has kept frame pointers in its code.
    pub fn runtimes(&self) -> BTreeMap<JitRuntime, bool> {
        lock(&self.watcher).runtimes.clone()
    }

    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let mut diagnostics = lock(&self.watcher).diagnostics.clone();
        let [whole, part] = [&self.shared.python_samples, &self.shared.python_misses]
            .map(|count| count.load(Ordering::Relaxed));
        if part > whole / USUAL_PYTHON_MISSES + 2 {
            let is_forbidden = part == whole && (yama_level() > 0 || !can_read_memory());
            diagnostics.push(Diagnostic::PythonFramesMissed { samples: Share { part, whole }, is_forbidden });
        }
        if self.settings.period < MIN_EXACT_PERIOD {
            diagnostics.push(Diagnostic::HighFrequency);
        }
        if !self.settings.has_kernel {
            diagnostics.push(Diagnostic::KernelAsOneFrame);
        }
        diagnostics
    }
}
