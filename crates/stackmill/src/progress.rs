//! How far a run has come.

use std::fmt;
use std::process::Child;
use std::sync::{Arc, Mutex, MutexGuard};

use stackmill_model::text::{Grouped, counted};
use stackmill_model::{Diagnostic, Notice, SampleCounts};
use stackmill_sys::threads::lock;

use crate::error::{Error, ErrorKind};

#[derive(Debug, Default)]
struct State {
    total: Option<u64>,
    stage: &'static str,
    /// In a batch, how many files of the stage are done, and of how many.
    files: Option<(u64, u64)>,
    samples: u64,
    lost: u64,
    backlog: u64,
    is_stop_requested: bool,
    download: Option<(u64, Option<u64>)>,
    following: FollowCounts,
    listener: Option<Listener>,
    command: Option<Child>,
}

/// The figures of `tail`, for its metrics.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FollowCounts {
    /// As of the last cut.
    pub samples: SampleCounts,
    pub late_samples: u64,
    pub files: u64,
    pub gaps: u64,
    pub gap_bytes: u64,
    pub windows: u64,
    /// The date at which the last window was written, in nanoseconds.
    pub last_window: Option<i64>,
    /// For how long some file has not been read to its end.
    pub lag: std::time::Duration,
    pub pushes: u64,
    pub failed_pushes: u64,
    pub dropped_pushes: u64,
    pub spooled_profiles: u64,
    pub spooled_bytes: u64,
}

#[derive(Clone)]
struct Listener(Arc<dyn Fn(&Notice) + Send + Sync>);

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Listener")
    }
}

/// A view of a running pipeline. Clones show the same run.
#[derive(Clone, Debug)]
pub struct Progress {
    pub(crate) read: stackmill_reader::Progress,
    state: Arc<Mutex<State>>,
}

impl Progress {
    pub(crate) fn new() -> Self {
        Self { read: Default::default(), state: Arc::default() }
    }

    /// The bytes read so far, before decompression.
    pub fn bytes_read(&self) -> u64 {
        self.read.bytes()
    }

    /// The size of all inputs, unless one is a pipe.
    pub fn bytes_total(&self) -> Option<u64> {
        self.state().total
    }

    /// A few words on what is being done, for people.
    pub fn activity(&self) -> String {
        let state = self.state();
        match state.download {
            Some((received, Some(size))) => {
                format!("downloading debug information, {} of {} MiB", received >> 20, size >> 20)
            }
            Some((received, None)) => format!("downloading debug information, {} MiB", received >> 20),
            None => match state.files {
                Some((done, all)) => {
                    format!("{}: {} of {} done", state.stage, Grouped(done), counted(all, "file"))
                }
                None => state.stage.to_owned(),
            },
        }
    }

    /// The samples read so far, kept or not.
    pub fn samples_read(&self) -> u64 {
        self.state().samples
    }

    /// While following a trace, the samples that its recorder has dropped so far.
    pub fn samples_lost(&self) -> u64 {
        self.state().lost
    }

    /// While following files, how much of them has been written and not yet read.
    pub fn bytes_behind(&self) -> u64 {
        self.state().backlog
    }

    /// Makes [`tail`](crate::Pipeline::tail) emit its open windows and return, and a batch give up.
    /// Any other run may go on to its end.
    pub fn stop(&self) {
        self.state().is_stop_requested = true;
    }

    /// The process id of the command that [`record`](crate::Pipeline::record) has started, until that is taken.
    pub fn command_id(&self) -> Option<u32> {
        self.state().command.as_ref().map(Child::id)
    }

    /// The command that [`record`](crate::Pipeline::record) has started. Once the run has returned, with a result or an
    /// error, the caller has to wait for it.
    pub fn take_command(&self) -> Option<Child> {
        self.state().command.take()
    }

    pub(crate) fn set_command(&self, command: Option<Child>) {
        self.state().command = command;
    }

    pub(crate) fn is_stop_requested(&self) -> bool {
        self.state().is_stop_requested
    }

    pub(crate) fn check_not_stopped(&self) -> Result<(), Error> {
        if self.is_stop_requested() {
            Err(Error::new(ErrorKind::Stopped, "stopped before the end"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn add_samples(&self, samples: u64) {
        self.state().samples += samples;
    }

    pub(crate) fn following(&self) -> FollowCounts {
        self.state().following
    }

    pub(crate) fn update_following(&self, update: impl FnOnce(&mut FollowCounts)) {
        update(&mut self.state().following);
    }

    pub(crate) fn set_listener(&self, listener: impl Fn(&Notice) + Send + Sync + 'static) {
        self.state().listener = Some(Listener(Arc::new(listener)));
    }

    /// Tells of something at once, since the end of the run may be far off.
    pub(crate) fn announce(&self, diagnostic: &Diagnostic) {
        let listener = self.state().listener.clone();
        if let Some(Listener(listener)) = listener {
            listener(&diagnostic.notice());
        }
    }

    pub(crate) fn set_lost(&self, lost: u64) {
        self.state().lost = lost;
    }

    pub(crate) fn set_backlog(&self, bytes: u64) {
        self.state().backlog = bytes;
    }

    pub(crate) fn set_total(&self, total: Option<u64>) {
        self.state().total = total;
    }

    pub(crate) fn set_stage(&self, stage: &'static str) {
        let mut state = self.state();
        state.stage = stage;
        state.files = None;
    }

    pub(crate) fn set_files(&self, stage: &'static str, files: usize) {
        let mut state = self.state();
        state.stage = stage;
        state.files = Some((0, files as u64));
    }

    pub(crate) fn add_file(&self) {
        if let Some((done, _)) = &mut self.state().files {
            *done += 1;
        }
    }

    /// For another reading of some of the inputs.
    pub(crate) fn restart(&self, total: u64) {
        self.read.restart();
        self.set_total(Some(total));
    }

    pub(crate) fn set_download(&self, download: Option<(u64, Option<u64>)>) {
        self.state().download = download;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}
