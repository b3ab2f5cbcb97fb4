//! The files that a run follows: which they are, what has become of them, and what has been read from each.

mod admission;
mod content;
mod file;
mod listing;
mod parts;
mod reading;
mod reports;
mod scan;
mod stat;
mod version1;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use regex::bytes::RegexSet;
use stackmill_decoder::Findings;
use stackmill_model::{Diagnostic, Event};
use stackmill_reader::LiveContent;

use self::admission::Pending;
pub(super) use self::content::CheckedContent;
pub(super) use self::file::FileState;
use self::file::{FollowedFile, Location, Presence, Role};
use self::listing::Listing;
pub(super) use self::listing::folder_of_input;
pub(super) use self::reading::Stop;
use self::reports::Reports;
use self::scan::Sighting;
use self::stat::{Inode, Stat};
pub(super) use self::version1::Version1Position;
use super::schedule::TraceStatus;
use super::trace::{Setting, TimeBase};

/// An open file can be read to its end even if it is deleted. So this many stay open, and the others are opened for
/// each turn. Idle files leave some of the number to busy ones.
const MAX_DESCRIPTORS: usize = 256;
const MAX_IDLE_DESCRIPTORS: usize = 192;
/// How long after perf has finished a file the next may take to appear.
const NEXT_PART_TIME: Duration = Duration::from_millis(500);

pub(super) struct FileSet {
    listing: Listing,
    /// Within a family, in the order of writing.
    files: BTreeMap<u64, FollowedFile>,
    by_inode: HashMap<Inode, u64>,
    next_id: u64,
    /// The files that get a turn in each round.
    pub active: BTreeSet<u64>,
    /// The files that are open, and those that hold a thread or a whole profile.
    descriptors: HashSet<u64>,
    costly: HashSet<u64>,
    sightings: HashMap<Inode, Sighting>,
    pending: Pending,
    /// The live names under which there is a file with nothing to read yet.
    blank_families: Vec<PathBuf>,
    /// By family: what the decoder of one part knew at its end, and what holds for all files.
    part_states: HashMap<PathBuf, (u64, Box<dyn Any + Send>)>,
    time_bases: HashMap<PathBuf, TimeBase>,
    scans: u64,
    /// Whether no run has scanned these inputs yet.
    is_first_scan: bool,
    /// Whether a part was seen under its live name, so that the end of its recorder can be seen too.
    has_seen_recorder: bool,
    /// Whether something has been seen that only the next scan can explain.
    pub is_unsettled: bool,
    /// What a checkpoint lacks.
    pub has_new_identities: bool,
    pub has_new_positions: bool,
    /// How many files wait for a cut to be forgotten.
    pub gone: usize,
    pub last_growth: Instant,
    /// Why the run's one trace cannot be opened.
    pub failure: Option<String>,
    pub reports: Reports,
    /// How many files `--path-labels` has not matched, and the first of them.
    unmatched: Option<(u64, String)>,
    declared: Arc<[Arc<Event>]>,
}

/// Figures of all files.
#[derive(Default)]
pub(super) struct FileTotals {
    pub followed: u64,
    pub unread_bytes: u64,
    /// For how long some file has had something unread.
    pub lag: Duration,
    /// Whether a writer may add to one that gets no turns.
    pub has_idle_writers: bool,
}

impl FileSet {
    /// `states` is `None` in a first run.
    pub fn new(own_files: RegexSet, states: Option<Vec<FileState>>, now: Instant, setting: &Setting) -> Self {
        let earlier_names = states.iter().flatten().map(|state| state.name.as_path());
        let mut set = Self {
            listing: Listing::new(&setting.plan.config.traces, earlier_names, own_files),
            files: BTreeMap::new(),
            by_inode: HashMap::default(),
            next_id: 0,
            active: BTreeSet::new(),
            descriptors: HashSet::default(),
            costly: HashSet::default(),
            sightings: HashMap::default(),
            pending: Pending::default(),
            blank_families: Vec::new(),
            part_states: HashMap::default(),
            time_bases: HashMap::default(),
            scans: 0,
            is_first_scan: states.is_none(),
            has_seen_recorder: false,
            is_unsettled: true,
            has_new_identities: false,
            has_new_positions: false,
            gone: 0,
            last_growth: now,
            failure: None,
            reports: Reports::new(setting.plan.progress.clone()),
            unmatched: None,
            declared: Arc::default(),
        };

        for state in states.into_iter().flatten() {
            let mut file = FollowedFile::new(state, now);
            if file.reader.time_base().time_zero.is_some() {
                set.time_bases.insert(file.location.family.clone(), file.reader.time_base());
            }
            // Of two with one inode, the earlier has been truncated.
            if let Some(&earlier) = set.by_inode.get(&file.stat.inode) {
                set.detach(earlier);
            }
            file.has_changed |= !file.has_ended();
            set.next_id += 1;
            set.insert(set.next_id - 1, file);
        }
        set.has_new_identities = set.is_first_scan;
        set
    }

    /// Follows standard input or a FIFO, in place of files.
    pub fn add_pipe(&mut self, path: &Path, now: Instant) -> io::Result<()> {
        let own = path.to_owned();
        let content = LiveContent::of_pipe(move || {
            if own.as_os_str() == "-" {
                Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
            } else {
                File::open(own)
            }
        })?;
        let state = FileState {
            location: Location {
                path: path.to_owned(),
                family: path.to_owned(),
                is_live: true,
                is_named: true,
            },
            name: path.to_owned(),
            role: Role::Read,
            stat: Stat::default(),
            size: None,
            fingerprint: Default::default(),
            packed: None,
            position: Default::default(),
        };
        let file = FollowedFile {
            content: CheckedContent::of_pipe(content),
            last_growth: now,
            ..FollowedFile::new(state, now)
        };
        self.insert(0, file);
        self.is_unsettled = false;
        Ok(())
    }

    fn insert(&mut self, id: u64, file: FollowedFile) {
        self.by_inode.insert(file.stat.inode, id);
        self.sightings.remove(&file.stat.inode);
        if !file.is_finished() {
            self.active.insert(id);
        }
        self.files.insert(id, file);
        self.has_new_identities = true;
    }

    fn remove(&mut self, id: u64) {
        let Some(file) = self.files.remove(&id) else { return };
        if self.by_inode.get(&file.stat.inode) == Some(&id) {
            self.by_inode.remove(&file.stat.inode);
        }
        self.active.remove(&id);
        self.descriptors.remove(&id);
        self.costly.remove(&id);
        self.has_new_identities = true;
    }

    /// To be called after a file may have been opened or closed.
    fn limit_descriptors(&mut self, id: u64) {
        let Some(file) = self.files.get(&id) else { return };
        let is_kept = self.descriptors.contains(&id) || self.descriptors.len() < MAX_DESCRIPTORS;
        if file.handle().is_open() && is_kept && file.role == Role::Read {
            self.descriptors.insert(id);
        } else {
            file.handle().set(None);
            self.descriptors.remove(&id);
        }
    }

    /// Gives turns to the files that are due for one, and counts.
    pub fn review(&mut self, now: Instant, setting: &Setting) -> FileTotals {
        let lag = self.pending.since.map_or(Duration::ZERO, |since| now.saturating_duration_since(since));
        let mut totals = FileTotals { unread_bytes: self.pending.bytes, lag, ..FileTotals::default() };
        for (&id, file) in self.files.iter_mut().filter(|(_, file)| file.role == Role::Read) {
            file.behind_since = file.is_behind().then(|| file.behind_since.unwrap_or(now));
            totals.lag = totals
                .lag
                .max(file.behind_since.map_or(Duration::ZERO, |since| now.saturating_duration_since(since)));
            totals.followed += u64::from(!file.is_gone());
            totals.unread_bytes = totals.unread_bytes.saturating_add(file.backlog());
            if file.location.is_live && file.has_parts() {
                self.has_seen_recorder = true;
            }
            if !self.active.contains(&id) {
                totals.has_idle_writers |= file.location.is_live && !file.has_ended() && !file.is_foreign();
                if file.is_due(now, setting) {
                    self.active.insert(id);
                }
            }
        }
        totals
    }

    /// Makes every unfinished file get a last turn.
    pub fn activate_all(&mut self) {
        self.active.extend(self.files.iter().filter(|(_, file)| !file.is_finished()).map(|(&id, _)| id));
    }

    pub fn statuses(&self) -> Vec<TraceStatus> {
        let status = |file: &FollowedFile| TraceStatus {
            window: file.reader.last_window,
            has_backlog: file.reader.has_backlog && !file.is_gone() && !file.is_finished(),
            is_unflushed: file.reader.is_unflushed(),
            is_live: file.location.is_live && !file.has_ended() && !file.is_foreign(),
        };
        self.active_files().map(status).collect()
    }

    fn active_files(&self) -> impl Iterator<Item = &FollowedFile> {
        self.active.iter().filter_map(|id| self.files.get(id))
    }

    /// Whether something is known to be there that has not been read.
    pub fn has_unread(&self) -> bool {
        self.is_unsettled || self.active_files().any(FollowedFile::is_behind)
    }

    /// Tells what a run that has been stopped leaves unread.
    pub fn report_unread(&mut self, has_checkpoint: bool) {
        let (mut files, mut bytes) = (self.pending.files, self.pending.bytes);
        for file in
            self.files.values().filter(|file| file.is_behind() && file.backlog() > 0 && !file.is_gone())
        {
            files += 1;
            bytes = bytes.saturating_add(file.backlog());
        }
        if files > 0 {
            self.reports.add_once(Diagnostic::LeftUnread { files, bytes, has_checkpoint });
        }
    }

    /// The samples that the recorders have dropped.
    pub fn lost(&self) -> u64 {
        self.active_files().map(|file| file.reader.lost()).fold(self.reports.lost, u64::saturating_add)
    }

    pub fn pass_on(&mut self, id: u64, until: Option<u64>) {
        if let Some(file) = self.files.get_mut(&id) {
            file.reader.pass_on(until);
            self.has_new_positions = true;
        }
    }

    /// Notes that all which has been passed on is in closed windows.
    pub fn commit(&mut self) {
        let mut forgotten = Vec::new();
        for (&id, file) in &mut self.files {
            if file.is_gone() && file.is_finished() && !file.reader.is_held() {
                forgotten.push(id);
            } else if file.committed != file.reader.position {
                file.committed = file.reader.position.clone();
            }
        }
        self.gone = self.gone.saturating_sub(forgotten.len());
        if !forgotten.is_empty() {
            forgotten.into_iter().for_each(|id| self.remove(id));
            let families: HashSet<_> =
                self.files.values().map(|file| &file.location.family).chain(&self.blank_families).collect();
            self.part_states.retain(|family, _| families.contains(family));
            self.time_bases.retain(|family, _| families.contains(family));
        }
        self.has_new_positions = false;
    }

    /// The files as they are now, with their positions at the last cut.
    pub fn states(&self) -> Vec<FileState> {
        self.files.values().map(FollowedFile::state).collect()
    }

    /// Whether a file's format has yet to show.
    pub fn is_searching(&self, id: u64) -> bool {
        self.files.get(&id).is_some_and(|file| file.reader.position.format.is_none())
    }

    pub fn has_any(&self) -> bool {
        self.next_id > 0 || !self.files.is_empty() || !self.blank_families.is_empty()
    }

    /// Whether the input is one recording, and its recorder has finished. With `waits_for_parts`, that is believed of a
    /// folder only if the recorder was seen at work.
    pub fn is_recording_over(&self, now: Instant, is_folder: bool, waits_for_parts: bool) -> bool {
        if self.is_unsettled
            || !self.active.is_empty() && self.active_files().any(|file| file.reader.is_held())
        {
            return false;
        }
        let is_trace = |file: &&FollowedFile| {
            file.role == Role::Read
                && file.presence == Presence::Listed
                && (file.is_pipe()
                    || file.reader.position.format.is_some()
                    || !is_folder
                    || file.reader.has_backlog)
        };
        let mut traces = self.files.values().filter(is_trace);
        let Some(last) = traces.next_back() else { return false };
        if last.is_pipe() {
            return last.is_finished();
        }
        let family = &last.location.family;
        if !last.is_finished() || self.blank_families.contains(family) || self.has_unread() {
            return false;
        }
        if !is_folder {
            return last.idle_time(now) >= NEXT_PART_TIME && traces.all(FollowedFile::has_ended);
        }
        let is_part = |file: &FollowedFile| {
            let name = file.location.path.as_os_str().as_encoded_bytes();
            file.has_parts() && file.is_finished() && name.starts_with(family.as_os_str().as_encoded_bytes())
        };
        (self.has_seen_recorder || !waits_for_parts)
            && now.saturating_duration_since(self.last_growth) >= NEXT_PART_TIME
            && is_part(last)
            && traces.all(is_part)
    }

    /// Returns the events that the last trace declared, too.
    pub fn finish(mut self) -> (Findings, Arc<[Arc<Event>]>) {
        for file in self.files.values_mut() {
            file.reader.close();
            for findings in std::mem::take(&mut file.reader.findings) {
                self.declared = file.reader.declared.clone();
                self.reports.add_findings(&file.name, findings);
            }
        }
        let mut findings = self.reports.into_findings();
        findings
            .diagnostics
            .extend(self.unmatched.map(|(files, first)| Diagnostic::UnmatchedPaths { files, first }));
        (findings, self.declared)
    }
}
