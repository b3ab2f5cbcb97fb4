//! The input of `tail`: scans for files, gives each its turn, and passes on what the schedule releases.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use regex::bytes::RegexSet;
use stackmill_decoder::{DecodeError, Findings};
use stackmill_engine::{LiveInput, LiveStep};
use stackmill_model::{Diagnostic, Event};
use stackmill_reader::is_stream;

use super::files::{FileSet, FileState, Stop, Version1Position, folder_of_input};
use super::schedule::{Actions, Schedule};
use super::trace::{Outcome, Setting};
use crate::config::Follow;
use crate::error::Error;
use crate::input::globs::is_pattern;

/// How often an idle input is looked at. Polling works on every file system.
const POLL: Duration = Duration::from_millis(25);
const MAX_POLL: Duration = Duration::from_millis(200);
/// A scan is repeated after this many times as long as it took, so that idle files cost next to nothing.
const IDLE_SCAN_FACTOR: u32 = 300;
const BUSY_FACTOR: u32 = 10;
const MAX_SCAN_INTERVAL: Duration = Duration::from_secs(2);
/// A scan that comes this much later than planned may have missed a write.
const MAX_SCAN_DELAY: Duration = Duration::from_millis(500);
/// The bytes of all turns of one round, and of each.
const ROUND_BYTES: usize = 32 << 20;
const TURN_BYTES: std::ops::RangeInclusive<usize> = 16 << 10..=1 << 20;
/// Without a window to close, the checkpoint is written this often at most: for new files, and for new positions.
const IDENTITY_INTERVAL: Duration = Duration::from_secs(1);
const POSITION_INTERVAL: Duration = Duration::from_secs(5);
/// Windows close early if this many files wait for that to be forgotten.
const MAX_GONE_FILES: usize = 2000;

/// Where a run starts.
pub(crate) enum Start {
    Beginning,
    Files(Vec<FileState>),
    /// With the time at which the checkpoint was written.
    Version1(Version1Position, SystemTime),
}

/// What travels with a cut.
pub(crate) struct Snapshot {
    /// `None` without a checkpoint.
    pub files: Option<Vec<FileState>>,
    /// The gaps and the damage that no window has told of.
    pub diagnostics: Vec<Diagnostic>,
}

enum Phase {
    Following,
    /// Every file gets a last turn.
    Stopping(Stop),
    Ended(Result<(), DecodeError>),
}

pub(super) struct Follower {
    setting: Setting,
    follow: Follow,
    files: FileSet,
    schedule: Schedule,
    phase: Phase,
    steps: VecDeque<LiveStep>,
    /// The files that have yet to get their turn in this round, and how much each may read.
    round: VecDeque<u64>,
    turn_bytes: usize,
    round_started: Instant,
    /// Whether anything has happened in this round.
    has_moved: bool,
    pause: Duration,
    is_pipe: bool,
    /// Whether the one input is a folder; `None` if there are more, or it is a pattern.
    is_folder: Option<bool>,
    last_scan: Option<Instant>,
    scan_time: Duration,
    next_scan: Instant,
    has_idle_writers: bool,
    last_save: Option<Instant>,
}

impl Follower {
    pub fn new(
        setting: Setting,
        refresh: Option<Duration>,
        own_files: RegexSet,
        start: Start,
        now: Instant,
    ) -> Result<Self, Error> {
        let mut files = match start {
            Start::Beginning => FileSet::new(own_files, None, now, &setting),
            Start::Files(states) => FileSet::new(own_files, Some(states), now, &setting),
            Start::Version1(position, saved) => {
                let mut files = FileSet::new(own_files, None, now, &setting);
                files.resume_version1(&position, saved, now, &setting);
                files
            }
        };
        let path = &setting.plan.config.traces[0];
        let is_pipe = is_stream(path);
        if is_pipe {
            files.add_pipe(path, now).map_err(|cause| Error::input(path, cause))?;
        }
        Ok(Self {
            follow: setting.plan.config.follow.clone().unwrap_or_default(),
            schedule: Schedule::new(setting.windowing.length.get(), setting.quiet_period, refresh, now),
            is_folder: (setting.plan.config.traces.len() == 1 && !is_pattern(path)).then(|| path.is_dir()),
            setting,
            files,
            phase: Phase::Following,
            steps: VecDeque::new(),
            round: VecDeque::new(),
            turn_bytes: 0,
            round_started: Instant::now(),
            has_moved: true,
            pause: POLL,
            is_pipe,
            last_scan: None,
            scan_time: Duration::ZERO,
            next_scan: now,
            has_idle_writers: false,
            last_save: None,
        })
    }

    /// Does the next piece of work. [`LiveStep::Idle`] says that there is none until time has passed.
    pub fn advance(&mut self, now: Instant) -> Result<Option<LiveStep>, DecodeError> {
        if let Some(step) = self.steps.pop_front() {
            return Ok(Some(step));
        }
        let stop = match &mut self.phase {
            Phase::Following => None,
            Phase::Stopping(stop) => Some(*stop),
            Phase::Ended(result) => return std::mem::replace(result, Ok(())).map(|()| Some(LiveStep::End)),
        };
        if let Some(id) = self.round.pop_front() {
            self.give_turn(id, now, stop);
        } else if let Some(stop) = stop {
            self.files.report_unread(stop.has_checkpoint);
            self.end(now, Ok(()));
        } else {
            let is_idle = !self.finish_round(now);
            if let Some(cause) = self.files.failure.take() {
                self.end(now, Err(DecodeError::Unreadable(cause)));
            } else if let Some(stop) = self.due_stop(now) {
                self.stop(stop);
            } else if is_idle {
                // The next call starts a round, which may find something.
                self.has_moved = true;
                return Ok(Some(LiveStep::Idle));
            } else {
                self.start_round(now);
            }
        }
        Ok(None)
    }

    fn give_turn(&mut self, id: u64, now: Instant, stop: Option<Stop>) {
        match self.files.read(id, now, self.turn_bytes, stop, &self.setting) {
            Err(failure) => self.end(now, Err(failure)),
            Ok(Outcome::Turn(turn)) => {
                self.has_moved = true;
                self.schedule.add(*turn);
                if stop.is_some() {
                    let actions = self.schedule.release_all();
                    self.apply(actions);
                }
            }
            Ok(Outcome::Advanced) => {
                self.has_moved = true;
                // A last turn has to be had, unless another run can make up for it.
                if stop
                    .is_some_and(|stop| stop.is_over || !stop.has_checkpoint && !self.files.is_searching(id))
                {
                    self.round.push_front(id);
                }
            }
            Ok(_) => {}
        }
    }

    fn start_round(&mut self, now: Instant) {
        let is_early_scan_due = self.files.is_unsettled
            && self.last_scan.is_none_or(|last| now >= last + POLL.max(self.scan_time * BUSY_FACTOR / 4));
        self.has_moved = false;
        if !self.is_pipe && (now >= self.next_scan || is_early_scan_due) {
            self.scan(now);
        }
        self.round_started = Instant::now();
        self.round.extend(self.files.active.iter().filter(|&&id| !self.schedule.holds(id)));
        let readers = self.files.statuses().iter().filter(|status| status.has_backlog).count();
        self.turn_bytes = (ROUND_BYTES / readers.max(1)).clamp(*TURN_BYTES.start(), *TURN_BYTES.end());
    }

    fn scan(&mut self, now: Instant) {
        let started = Instant::now();
        let was_unobserved = self.last_scan.is_none() || now > self.next_scan + MAX_SCAN_DELAY;
        let comparing_time = self.files.scan(now, was_unobserved, &self.setting);
        let totals = self.files.review(now, &self.setting);
        self.has_idle_writers = totals.has_idle_writers;
        self.setting.plan.progress.update_following(|counts| {
            counts.files = totals.followed;
            counts.lag = totals.lag;
        });
        self.setting.plan.progress.set_backlog(totals.unread_bytes);
        if let Some(is_folder) = &mut self.is_folder {
            *is_folder = !self.setting.is_one_trace || self.setting.plan.config.traces[0].is_dir();
        }

        // A burst of rotations makes one scan slow, which must not put off the scans that settle it.
        self.scan_time = started.elapsed().saturating_sub(comparing_time);
        let is_busy = now.saturating_duration_since(self.files.last_growth) < MAX_SCAN_INTERVAL;
        let interval = self.scan_time * if is_busy { BUSY_FACTOR } else { IDLE_SCAN_FACTOR };
        let interval = interval.clamp(2 * POLL, MAX_SCAN_INTERVAL.max(self.scan_time * BUSY_FACTOR));
        self.next_scan = now + interval + 2 * comparing_time;
        self.last_scan = Some(now);
    }

    /// Returns whether anything has happened.
    fn finish_round(&mut self, now: Instant) -> bool {
        self.pause = (self.round_started.elapsed() * BUSY_FACTOR).clamp(POLL, MAX_POLL);
        if self.files.active.is_empty() && !self.files.is_unsettled {
            self.pause = self.next_scan.saturating_duration_since(now).clamp(POLL, MAX_POLL);
        }
        self.setting.plan.progress.set_lost(self.files.lost());
        let actions = self.schedule.plan(now, &self.files.statuses(), self.has_idle_writers);
        let is_cut = actions.is_cut || self.files.gone >= MAX_GONE_FILES;
        let has_moved = self.has_moved || is_cut || !actions.progress.is_empty();
        self.apply(actions);

        let has_waited = |interval: Duration| {
            self.last_save.is_none_or(|last| now >= last + interval.max(self.scan_time * 2 * BUSY_FACTOR))
        };
        let has_news = self.files.has_new_identities && has_waited(IDENTITY_INTERVAL);
        let has_open_windows = self.schedule.latest_open_window().is_some();
        if self.last_scan.is_none() && !self.is_pipe {
            return true;
        }
        if is_cut
            || !has_open_windows
                && (has_news || self.files.has_new_positions && has_waited(POSITION_INTERVAL))
        {
            self.cut(now, false);
        } else if has_news {
            let snapshot = self.snapshot(now, Vec::new());
            self.steps.push_back(LiveStep::Attachment(snapshot));
        }
        has_moved || !self.steps.is_empty()
    }

    fn apply(&mut self, actions: Actions) {
        self.steps.extend(actions.batches.into_iter().map(LiveStep::Batch));
        for (id, until) in actions.progress {
            self.files.pass_on(id, until);
        }
    }

    fn cut(&mut self, now: Instant, is_last: bool) {
        let latest = self.schedule.latest_open_window();
        // A wait reaches into later windows, which have to stay open for it. So it cannot go with a checkpoint.
        let until = if self.setting.plan.config.shape.option_for_waits().is_some() && !is_last {
            latest.unwrap_or(0)
        } else {
            u64::MAX
        };
        let diagnostics =
            if latest.is_some() { std::mem::take(&mut self.files.reports.untold) } else { Vec::new() };
        self.files.commit();
        self.schedule.note_cut(now);
        let attachment = self.snapshot(now, diagnostics);
        self.steps.push_back(LiveStep::Cut { until, lost: self.files.lost(), is_last, attachment });
    }

    fn snapshot(&mut self, now: Instant, diagnostics: Vec<Diagnostic>) -> Arc<Snapshot> {
        self.files.has_new_identities = false;
        self.last_save = Some(now);
        // Before the first scan, the checkpoint has to stay as it is.
        let is_saved = self.follow.checkpoint.is_some() && self.last_scan.is_some();
        Arc::new(Snapshot { files: is_saved.then(|| self.files.states()), diagnostics })
    }

    fn due_stop(&mut self, now: Instant) -> Option<Stop> {
        let has_checkpoint = self.follow.checkpoint.is_some();
        if self.setting.plan.progress.is_stop_requested() {
            // What has come since the last scan is then read, or at least counted as unread.
            if self.last_scan.is_some() {
                self.scan(now);
            }
            return Some(Stop { is_over: false, has_checkpoint });
        }
        let is_over = |own: &Self| {
            let silence = now.saturating_duration_since(own.files.last_growth);
            let waits = own.follow.idle_exit.is_some();
            own.follow.idle_exit.is_some_and(|idle| silence >= idle)
                && !own.files.has_unread()
                && !own.schedule.holds_any()
                || own.is_folder.is_some_and(|is_folder| own.files.is_recording_over(now, is_folder, waits))
        };
        if !is_over(self) {
            return None;
        }
        // Only a fresh look shows that nothing has come.
        if !self.is_pipe {
            self.scan(now);
        }
        is_over(self).then_some(Stop { is_over: true, has_checkpoint })
    }

    fn stop(&mut self, stop: Stop) {
        let actions = self.schedule.release_all();
        self.apply(actions);
        self.files.activate_all();
        self.round = self.files.active.iter().copied().collect();
        self.turn_bytes = self.turn_bytes.max(*TURN_BYTES.start());
        self.phase = Phase::Stopping(stop);
    }

    fn end(&mut self, now: Instant, result: Result<(), DecodeError>) {
        let actions = self.schedule.release_all();
        self.apply(actions);
        self.cut(now, true);
        self.phase = Phase::Ended(result);
    }
}

impl LiveInput for Follower {
    fn step(&mut self) -> Result<LiveStep, DecodeError> {
        loop {
            match self.advance(Instant::now())? {
                Some(LiveStep::Idle) => {
                    thread::sleep(self.pause);
                    // Only a page that is kept up to date needs to see time pass.
                    if self.schedule.is_refreshed() {
                        return Ok(LiveStep::Idle);
                    }
                    if self.setting.has_run_failed() {
                        return Ok(LiveStep::End);
                    }
                }
                Some(step) => return Ok(step),
                None => {}
            }
        }
    }

    fn finish(mut self: Box<Self>) -> (Findings, Arc<[Arc<Event>]>) {
        for path in &self.setting.plan.config.traces {
            let is_missing = if is_pattern(path) {
                !self.files.has_any() || !folder_of_input(path).exists()
            } else {
                !self.is_pipe && !path.exists()
            };
            if is_missing && !(self.setting.is_one_trace && self.files.has_any()) {
                self.files.reports.add_once(Diagnostic::MissingInput { path: path.display().to_string() });
            }
        }
        self.files.finish()
    }
}
