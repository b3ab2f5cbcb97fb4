//! What the recorder's threads have in common.

use std::io::PipeReader;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use foldhash::HashMap;
use rustix::event::{PollFd, PollFlags, poll};
use stackmill_sys::perf_event::PerfEvent;
use stackmill_sys::threads::read_lock;

use crate::host::now;
use crate::python::Runtime;
use crate::queue::Queue;

pub(crate) struct Shared {
    pub queue: Mutex<Queue>,
    /// By process.
    pub interpreters: RwLock<HashMap<i32, Arc<Runtime>>>,
    /// Up to this time, each sample is read as soon as it is taken.
    prompt_until: AtomicU64,
    /// The samples of Python's threads, and those of them whose frames could not be read.
    pub python_samples: AtomicU64,
    pub python_misses: AtomicU64,
    /// The pipe's other end is closed when the threads are to end.
    end: PipeReader,
}

impl Shared {
    pub fn new(end: PipeReader) -> Self {
        Self {
            queue: Mutex::default(),
            interpreters: RwLock::default(),
            prompt_until: AtomicU64::new(0),
            python_samples: AtomicU64::new(0),
            python_misses: AtomicU64::new(0),
            end,
        }
    }

    pub fn interpreter_of(&self, pid: i32) -> Option<Arc<Runtime>> {
        read_lock(&self.interpreters).get(&pid).cloned()
    }

    pub fn be_prompt_for(&self, length: Duration) {
        self.prompt_until.fetch_max(now() + length.as_nanos() as u64, Ordering::Relaxed);
    }

    /// Waking for each sample slows the target, so it is done only when there is memory to read.
    pub fn is_prompt(&self) -> bool {
        now() < self.prompt_until.load(Ordering::Relaxed) || !read_lock(&self.interpreters).is_empty()
    }

    /// Waits until one of the rings has something, or the time has passed. Returns false once the recording has ended.
    pub fn wait(&self, rings: &[Arc<PerfEvent>], timeout: Option<Duration>) -> bool {
        let files = [self.end.as_fd()].into_iter().chain(rings.iter().map(|ring| ring.as_fd()));
        let mut waited = Vec::from_iter(files.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN)));
        // After a signal the caller merely looks once more.
        let _ = poll(&mut waited, timeout.and_then(|timeout| timeout.try_into().ok()).as_ref());
        waited[0].revents().is_empty()
    }
}
