//! Gives a file its turn: decides whether to read, flush or end it, and deals with what goes wrong.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use stackmill_decoder::DecodeError;
use stackmill_model::Diagnostic;

use super::FileSet;
use super::file::{FollowedFile, Presence, Role};
use super::stat::Stat;
use crate::error::input_name;
use crate::tail::trace::position::Ending;
use crate::tail::trace::{Outcome, Outside, ReadError, Request, Setting};

/// A writer that has paused for this long has finished what it was writing at once.
const SETTLING_TIME: Duration = Duration::from_millis(500);
/// How long a log has to be silent for its last record to count as whole.
const FLUSH_TIME: Duration = Duration::from_secs(1);
/// How long a file has to be silent after its rotation to count as ended. A second writer may hold on to a log for long.
const BINARY_END_TIME: Duration = Duration::from_millis(200);
const DELETED_END_TIME: Duration = Duration::from_secs(1);
const PACKED_END_TIME: Duration = Duration::from_secs(2);
const ROTATED_END_TIME: Duration = Duration::from_secs(60);
/// A profile that cannot be read is taken to be unfinished for this long, and a failed read is repeated after it.
const RETRY_TIME: Duration = Duration::from_secs(10);
/// A log without stacks is searched no more often than this.
const SEARCH_INTERVAL: Duration = Duration::from_millis(500);
const LONE_SEARCH_INTERVAL: Duration = Duration::from_millis(50);
/// After this long without a change, a file is looked at only by the scans.
const ACTIVE_TIME: Duration = Duration::from_secs(3);
/// The most files that are being decompressed or are held whole.
const MAX_COSTLY_FILES: usize = 64;

/// How a run ends.
#[derive(Clone, Copy)]
pub(crate) struct Stop {
    /// Whether the writers are taken to have finished.
    pub is_over: bool,
    /// Whether a later run can go on, so that what is unfinished is left for it.
    pub has_checkpoint: bool,
}

impl FollowedFile {
    fn may_be_unfinished(&self, now: Instant, stop: Option<Stop>) -> bool {
        self.idle_time(now) < RETRY_TIME && !stop.is_some_and(|stop| stop.is_over || !stop.has_checkpoint)
    }

    fn is_flush_due(&self, now: Instant, stop: Option<Stop>, setting: &Setting) -> bool {
        // A stop can fall between two lines of a stack, which the next run can read whole.
        let is_service_log = self.reader.format().is_some_and(|format| format.is_service_log);
        if stop.is_some_and(|stop| stop.is_over || !stop.has_checkpoint || !is_service_log) {
            return true;
        }
        // A recorder's buffers are written in any order, and only a long silence shows that none is left.
        let wait = if self.reader.position.is_binary { setting.quiet_period } else { FLUSH_TIME };
        self.idle_time(now) >= wait
    }

    /// Whether it has given no sample, and may be a report that gives them only at its end, as massif's does.
    fn may_be_report(&self, now: Instant, stop: Option<Stop>, setting: &Setting) -> bool {
        !setting.is_one_trace
            && self.tried_as_report != Some(self.stat)
            && (self.idle_time(now) >= PACKED_END_TIME || stop.is_some_and(|stop| stop.is_over))
            && self.reader.has_given_nothing()
    }

    fn due_ending(&self, now: Instant, stop: Option<Stop>) -> Option<Ending> {
        let is_deleted = self.presence != Presence::Listed
            && self.handle().file().and_then(|file| file.metadata()).is_ok_and(|file| file.nlink() == 0);
        let (wait, ending) = match self.presence {
            Presence::Listed if self.location.is_live => return None,
            Presence::Missing { scans: 0..2, .. } => return None,
            _ if self.content.packed.is_some() => (PACKED_END_TIME, Ending::Assumed),
            _ if self.has_parts() => (BINARY_END_TIME, Ending::Final),
            _ if is_deleted => (DELETED_END_TIME, Ending::Final),
            Presence::Listed if self.reader.position.is_binary => return None,
            Presence::Listed => (ROTATED_END_TIME, Ending::Assumed),
            _ => (ROTATED_END_TIME, Ending::Final),
        };
        (self.idle_time(now) >= wait || stop.is_some_and(|stop| stop.is_over)).then_some(ending)
    }

    /// Whether a turn could do anything, as far as that shows without a look at the file.
    fn has_work(&self, now: Instant, stop: Option<Stop>, setting: &Setting) -> bool {
        if self.is_finished() {
            return false;
        }
        let has_format = self.reader.position.format.is_some();
        let is_concluding = stop.is_some_and(|stop| !stop.has_checkpoint);
        let is_ending = !self.has_ended() && (is_concluding || self.due_ending(now, stop).is_some());
        self.has_changed
            || self.reader.has_backlog
            || self.is_waiting
            || self.is_pipe()
            || self.may_be_report(now, stop, setting)
            || self.reader.is_open() && self.reader.position.is_binary
            || self.reader.is_unflushed() && self.is_flush_due(now, stop, setting)
            || is_ending && (has_format || stop.is_some() || self.presence != Presence::Listed)
    }

    /// Whether it needs a turn that no change of the file will bring about.
    pub(super) fn is_due(&self, now: Instant, setting: &Setting) -> bool {
        self.presence == Presence::Listed && !self.has_ended() && self.has_work(now, None, setting)
    }
}

impl FileSet {
    /// Only the failure of a run's one trace is an error. `bytes` is how much to read at most.
    pub(in crate::tail) fn read(
        &mut self,
        id: u64,
        now: Instant,
        bytes: usize,
        stop: Option<Stop>,
        setting: &Setting,
    ) -> Result<Outcome, DecodeError> {
        let result = self.try_to_read(id, now, bytes, stop, setting);
        let is_only_file = self.files.len() == 1;
        let Some(file) = self.files.get_mut(&id) else { return Ok(Outcome::Nothing) };
        let is_fatal =
            setting.is_one_trace && file.location.is_named && (file.location.is_live || is_only_file);
        let mut outcome = Outcome::Nothing;
        match result {
            Ok(Outcome::CutShort) => {
                if file.reader.is_unflushed() {
                    self.reports.add_gap(&file.name, None);
                }
                file.reader.abandon(Ending::Assumed);
                outcome = Outcome::Advanced;
            }
            Ok(own) => {
                file.retry_at = file.retry_at.filter(|&retry_at| now < retry_at);
                outcome = own;
            }
            Err(ReadError::Changed) => self.detach(id),
            Err(ReadError::Unanswerable(cause)) if is_fatal => return Err(DecodeError::Unanswerable(cause)),
            Err(ReadError::Unreadable(cause)) if is_fatal => return Err(DecodeError::Unreadable(cause)),
            Err(ReadError::Io(cause)) if is_fatal => return Err(DecodeError::Unreadable(cause.to_string())),
            Err(ReadError::Io(cause)) => {
                file.has_changed = true;
                file.reader.has_backlog = false;
                if file.retry_at.replace(now + RETRY_TIME).is_none() {
                    self.reports.add_once(Diagnostic::damage(cause).in_trace(&input_name(&file.name)));
                }
            }
            Err(ReadError::Unreadable(cause) | ReadError::Unanswerable(cause)) => {
                let may_be_unfinished = file.is_written_at_once() && file.may_be_unfinished(now, stop);
                file.has_failed = may_be_unfinished;
                if !may_be_unfinished {
                    self.reports.add_once(Diagnostic::damage(cause).in_trace(&input_name(&file.name)));
                    file.reader.abandon(Ending::Final);
                    outcome = Outcome::Advanced;
                }
            }
        }
        self.has_new_positions |= !matches!(outcome, Outcome::Nothing);
        self.tidy(id, now, setting);
        Ok(outcome)
    }

    fn try_to_read(
        &mut self,
        id: u64,
        now: Instant,
        bytes: usize,
        stop: Option<Stop>,
        setting: &Setting,
    ) -> Result<Outcome, ReadError> {
        let Some(file) = self.files.get_mut(&id) else { return Ok(Outcome::Nothing) };
        if !file.is_gone() && file.retry_at.is_some_and(|retry_at| now < retry_at) {
            return Ok(Outcome::Nothing);
        }
        if file.handle().is_open() && !file.is_finished() {
            let stat = Stat::of(&file.handle().file()?.metadata()?);
            if stat != file.stat {
                self.last_growth = now;
                if !file.update(stat, now)? {
                    return Err(ReadError::Changed);
                }
            }
        }
        let is_gone = file.is_gone();
        if file.is_finished() || !is_gone && !file.has_work(now, stop, setting) && !file.has_failed {
            return Ok(Outcome::Nothing);
        }
        let is_retry_due = file.has_changed || file.idle_time(now) >= RETRY_TIME || stop.is_some();
        if file.has_failed && !is_retry_due && !is_gone {
            return Ok(Outcome::Nothing);
        }
        let request = Request {
            trace: id,
            now,
            bytes,
            is_settled: file.idle_time(now) >= SETTLING_TIME
                || stop.is_some_and(|stop| stop.is_over || file.is_pipe()),
            may_be_unfinished: file.may_be_unfinished(now, stop),
            is_named: file.location.is_named,
            flushes: file.is_flush_due(now, stop, setting),
            ending: file.due_ending(now, stop),
            conclusion: stop.filter(|stop| !stop.has_checkpoint).map(|stop| stop.is_over),
        };
        if let Presence::Gone { has_gap } = file.presence {
            return self.with_reader(id, |file, outside| file.reader.end(has_gap, request, outside, setting));
        }

        let is_costly = file.content.packed.is_some() || file.is_written_at_once();
        file.is_waiting = is_costly && !self.costly.contains(&id) && self.costly.len() >= MAX_COSTLY_FILES;
        if file.is_waiting || !file.open()? {
            file.reader.has_backlog &= !file.is_waiting;
            self.is_unsettled |= !file.is_waiting;
            return Ok(Outcome::Nothing);
        }
        if is_costly {
            self.costly.insert(id);
        }
        if file.reader.position.format.is_none() {
            let has_advanced = self.search(id, request, stop.is_some(), setting)?;
            if let Some(file) = self.files.get(&id).filter(|file| file.reader.position.format.is_some())
                && setting.plan.labelling.of_path(&file.name).is_none()
            {
                let (files, _) = self.unmatched.get_or_insert_with(|| (0, input_name(&file.name)));
                *files += 1;
            }
            return Ok(if has_advanced { Outcome::Advanced } else { Outcome::Nothing });
        }
        if let Some(outcome) = self.prepare_part(id, setting)? {
            return Ok(outcome);
        }

        let outcome = self.with_reader(id, |file, outside| {
            let mut request = request;
            if !file.reader.has_backlog
                && !file.reader.is_replaying()
                && file.may_be_report(now, stop, setting)
            {
                file.is_report = file.reader.is_whole_report(&file.content, setting);
                file.tried_as_report = Some(file.stat);
            }
            if file.is_report && file.tried_as_report == Some(file.stat) {
                request.ending = request.ending.or(Some(Ending::Assumed));
            }
            let is_unsettled = !request.is_settled && file.is_written_at_once();
            file.is_waiting = is_unsettled;
            file.has_changed = is_unsettled;
            file.reader.read(&mut file.content, request, outside, setting)
        })?;
        if let (Some(file), Outcome::Turn(turn)) = (self.files.get_mut(&id), &outcome) {
            file.has_failed = false;
            if turn.has_new_bytes {
                self.last_growth = now;
                if file.is_pipe() {
                    file.last_growth = now;
                }
            }
            let time_base = file.reader.time_base();
            if time_base.time_zero.is_some() && self.time_bases.get(&file.location.family) != Some(&time_base)
            {
                self.time_bases.insert(file.location.family.clone(), time_base);
            }
        }
        Ok(outcome)
    }

    /// Looks for a file's format. Returns whether it has moved on.
    fn search(
        &mut self,
        id: u64,
        request: Request,
        is_stopping: bool,
        setting: &Setting,
    ) -> Result<bool, ReadError> {
        let now = request.now;
        let mut has_grown = false;
        let has_advanced = self.with_reader(id, |file, outside| {
            if now < file.next_search && !file.reader.has_backlog && !is_stopping {
                return Ok(false);
            }
            let searched = file.reader.position.searched;
            let has_advanced = file.reader.find_format(&mut file.content, request, outside, setting)?;
            has_grown = file.reader.position.searched > searched;
            if file.is_pipe() && has_grown {
                file.last_growth = now;
            }
            file.next_search =
                now + if setting.is_one_trace { LONE_SEARCH_INTERVAL } else { SEARCH_INTERVAL };
            // A weak sign counts only once the writer has paused.
            file.has_changed = !request.is_settled;
            if file.reader.position.format.is_none()
                && !file.reader.has_backlog
                && request.ending == Some(Ending::Final)
            {
                file.reader.abandon(Ending::Final);
            }
            Ok(has_advanced)
        })?;
        if has_grown {
            self.last_growth = now;
        }
        Ok(has_advanced)
    }

    fn with_reader<T>(
        &mut self,
        id: u64,
        work: impl FnOnce(&mut FollowedFile, Outside<'_>) -> Result<T, ReadError>,
    ) -> Result<T, ReadError> {
        let file = self.files.get_mut(&id).ok_or(ReadError::Changed)?;
        let (name, path, is_file) = (file.name.clone(), file.location.path.clone(), !file.is_pipe());
        let outside = Outside {
            name: &name,
            path: is_file.then_some(&path),
            modified: is_file.then(|| file.stat.modified()),
            created: file.stat.created(),
            earlier: self.time_bases.get(&file.location.family).copied().unwrap_or_default(),
        };
        work(file, outside)
    }

    /// Frees what a file no longer needs after its turn.
    pub(super) fn tidy(&mut self, id: u64, now: Instant, setting: &Setting) {
        let Some(file) = self.files.get_mut(&id) else { return };
        let is_busy = file.has_changed && !file.is_finished()
            || file.reader.has_backlog
            || file.is_waiting
            || file.has_failed;
        let is_idle = !is_busy
            && !file.reader.is_held()
            && (file.has_ended()
                || file.presence == Presence::Listed
                    && file.idle_time(now) >= ACTIVE_TIME
                    && !file.reader.is_unflushed()
                    && !setting.is_one_trace);
        if is_idle && !setting.is_one_trace {
            file.reader.close_if_cheap();
        }
        for mut findings in std::mem::take(&mut file.reader.findings) {
            if let Some(state) = findings.inherited.take() {
                self.part_states.insert(file.location.family.clone(), (id, state));
            }
            self.declared = file.reader.declared.clone();
            self.reports.add_findings(&file.name, findings);
        }
        let is_written_at_once = file.is_written_at_once();
        let is_passed_over = file.reader.position.format.is_none() && !file.reader.has_backlog;
        if is_idle || is_written_at_once || is_passed_over || file.is_waiting || file.has_ended() {
            file.content.content.release();
            if !file.reader.is_held() {
                self.costly.remove(&id);
            }
        }
        if is_idle {
            self.active.remove(&id);
            let is_watched = file.location.is_live && file.role == Role::Read && !file.is_finished();
            let may_grow = !file.has_ended() && file.content.packed.is_none();
            if !(is_watched || may_grow) || self.descriptors.len() > super::MAX_IDLE_DESCRIPTORS {
                file.handle().set(None);
            }
        }
        self.limit_descriptors(id);
    }
}
