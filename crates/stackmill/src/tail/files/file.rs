//! One file's content, from its first sight until it is gone, under whatever names and in whatever copies.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use stackmill_reader::{FileHandle, Fingerprint, LiveContent, RotatedName};

use super::content::CheckedContent;
use super::listing::Entry;
use super::stat::Stat;
use crate::date::unix_ns;
use crate::tail::checkpoint::stored_path;
use crate::tail::trace::TraceReader;
use crate::tail::trace::position::{Ending, Position};

/// Fewer bytes than this are too likely to be the start of another file as well.
pub(super) const MIN_DISTINCT_BYTES: u64 = 128;

/// What a checkpoint stores of a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileState {
    #[serde(flatten)]
    pub location: Location,
    /// The path that gives its labels. It stays through all rotations.
    #[serde(with = "stored_path")]
    pub name: PathBuf,
    pub role: Role,
    pub stat: Stat,
    /// The length of its plain content, if that is known.
    pub size: Option<u64>,
    pub fingerprint: Fingerprint,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packed: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub position: Position,
}

fn is_default(position: &Position) -> bool {
    *position == Position::default()
}

/// Where a file was last seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Location {
    #[serde(with = "stored_path")]
    pub path: PathBuf,
    /// The same for all files that have taken each other's place.
    #[serde(with = "stored_path")]
    pub family: PathBuf,
    /// Whether it has the name under which its writer opens it.
    pub is_live: bool,
    /// Whether a path or a pattern gives it, and not just its folder.
    pub is_named: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    Read,
    /// A copy of a file that is read. The reading moves there if the original goes.
    Copy,
    /// The file had been rotated before the first run, and the inputs do not match it.
    Old,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Presence {
    Listed,
    /// The last scan did not find it. It is still read if it is open.
    Missing {
        /// Whether its inode now holds something else.
        is_truncated: bool,
        /// Whether more than a moment passed between its last sight and the scan that missed it.
        was_unobserved: bool,
        scans: u32,
    },
    /// The file is kept only until its last samples are in closed windows.
    Gone {
        /// Whether its end is missing.
        has_gap: bool,
    },
}

pub(super) struct FollowedFile {
    pub location: Location,
    pub name: PathBuf,
    pub role: Role,
    pub stat: Stat,
    pub size: Option<u64>,
    pub presence: Presence,
    pub content: CheckedContent,
    pub reader: TraceReader,
    /// The reader's position at the last cut.
    pub committed: Position,
    /// The number of the last scan that found it.
    pub last_scan: u64,
    pub last_growth: Instant,
    /// Whether it has changed since it was last read.
    pub has_changed: bool,
    /// Whether it has something to read, but not yet its turn.
    pub is_waiting: bool,
    /// Set after the system has refused to read it.
    pub retry_at: Option<Instant>,
    /// Whether it seemed to be an unfinished profile when it was last read.
    pub has_failed: bool,
    /// How it was when it was last tried as a finished report, and whether it was one.
    pub tried_as_report: Option<Stat>,
    pub is_report: bool,
    /// The search for a format is not repeated before this.
    pub next_search: Instant,
    /// Since when it has not been read to its end.
    pub behind_since: Option<Instant>,
}

impl Location {
    pub(super) fn of(entry: &Entry) -> Self {
        Self {
            path: entry.path.clone(),
            family: family_of(&entry.origin),
            is_live: !entry.is_rotated(),
            is_named: entry.is_named,
        }
    }
}

/// A name with a date can be rotated in its turn.
pub(super) fn family_of(origin: &Path) -> PathBuf {
    let mut family = origin.to_owned();
    while let Some(rotated) = family.file_name().and_then(RotatedName::of) {
        family.set_file_name(rotated.origin);
    }
    family
}

/// Opens the file that had this path and this inode. `None` if the path has since been given to another, or to none.
pub(super) fn open_as(path: &Path, stat: &Stat) -> io::Result<Option<File>> {
    let file = match stackmill_sys::open_regular(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) => {
            return Ok(None);
        }
        other => other?,
    };
    Ok((Stat::of(&file.metadata()?).inode == stat.inode).then_some(file))
}

impl FollowedFile {
    pub fn new(state: FileState, now: Instant) -> Self {
        let FileState { location, name, role, stat, size, fingerprint, packed, position } = state;
        let content = LiveContent::raw(FileHandle::default());
        let mut reader = TraceReader::at(position.clone());
        let is_unread = size.is_none_or(|size| size > reader.bytes_read());
        reader.has_backlog =
            role == Role::Read && (position.partial.is_some() || position.done.ending.is_none() && is_unread);
        Self {
            location,
            name,
            role,
            stat,
            size,
            presence: Presence::Listed,
            content: CheckedContent { content, fingerprint, packed, is_rewritten: false },
            reader,
            committed: position,
            last_scan: 0,
            last_growth: now.checked_sub(stat.age()).unwrap_or(now),
            has_changed: is_unread,
            is_waiting: false,
            retry_at: None,
            has_failed: false,
            tried_as_report: None,
            is_report: false,
            next_search: now,
            behind_since: None,
        }
    }

    pub fn state(&self) -> FileState {
        FileState {
            location: self.location.clone(),
            name: self.name.clone(),
            role: self.role,
            stat: self.stat,
            size: self.size,
            fingerprint: self.content.fingerprint.clone(),
            packed: self.content.packed.clone(),
            position: self.committed.clone(),
        }
    }

    pub fn handle(&self) -> &FileHandle {
        self.content.content.handle()
    }

    /// Whether only a few bytes of it are known, which have given no sample.
    pub fn is_barely_begun(&self) -> bool {
        let position = &self.reader.position;
        self.role == Role::Read
            && self.content.fingerprint.bytes < MIN_DISTINCT_BYTES
            && !position.is_binary
            && self.reader.mark().samples == 0
            && position.partial.is_none()
            && !position.counts_from_flush
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.presence, Presence::Gone { .. })
    }

    pub fn is_pipe(&self) -> bool {
        self.content.content.is_pipe()
    }

    /// Returns false if its content is not where it was last seen.
    pub fn open(&mut self) -> io::Result<bool> {
        if self.is_pipe() || self.handle().is_open() {
            return Ok(true);
        }
        if self.presence != Presence::Listed {
            return Ok(false);
        }
        let Some(file) = open_as(&self.location.path, &self.stat)? else { return Ok(false) };
        self.handle().set(Some(file));
        if !self.content.content.is_being_unpacked() {
            let probed = LiveContent::of_file(self.handle().clone());
            let Ok(Some(content)) = probed else {
                self.handle().set(None);
                return probed.map(|_| false);
            };
            self.content.content = content;
        }
        Ok(true)
    }

    /// Whether it is only that no listing has it, as when its folder cannot be read for a while.
    pub fn may_still_exist(&self) -> bool {
        let is_truncated = matches!(self.presence, Presence::Missing { is_truncated: true, .. });
        match self.location.path.metadata() {
            Ok(found) => !is_truncated && Stat::of(&found).inode == self.stat.inode,
            Err(error) => !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        }
    }

    /// Whether it is a deleted live log, and the file that now has its name was made only after the deletion.
    pub fn was_removed_before_successor(&self) -> bool {
        let Ok(own) = self.handle().file().and_then(|file| file.metadata()) else { return false };
        let Ok(born) = self.location.path.metadata().and_then(|next| next.created()) else { return false };
        // The removal is the last change of the inode.
        let removed = own.ctime().saturating_mul(1_000_000_000).saturating_add(own.ctime_nsec());
        self.location.is_live && own.nlink() == 0 && unix_ns(born) > removed
    }

    /// Takes in that the file has changed. Returns false if it no longer holds what was read. It has to be open.
    pub fn update(&mut self, stat: Stat, now: Instant) -> io::Result<bool> {
        if stat.len < self.stat.len || !self.content.is_intact()? {
            return Ok(false);
        }
        if stat != self.stat {
            self.has_changed = true;
            self.last_growth = now;
            self.stat = stat;
            self.size = self.content.content.len_in(stat.len);
        }
        Ok(true)
    }

    /// Goes on in a copy.
    pub fn move_to(&mut self, location: Location, stat: Stat, copy: &CheckedContent) {
        self.handle().set(None);
        self.content.content = LiveContent::raw(self.handle().clone());
        self.content.packed = copy.packed.clone();
        self.location = location;
        self.stat = stat;
        self.size = copy.content.len_in(stat.len);
        self.presence = Presence::Listed;
        self.has_changed = true;
    }

    pub fn idle_time(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.last_growth)
    }

    /// Whether no more of it will ever be read.
    pub fn is_finished(&self) -> bool {
        self.role != Role::Read || self.reader.mark().ending == Some(Ending::Final)
    }

    pub fn has_ended(&self) -> bool {
        self.role != Role::Read || self.reader.mark().ending.is_some()
    }

    /// Whether it is a live log, or one so lately rotated that a second writer may still hold it.
    pub fn may_have_writer(&self) -> bool {
        let was_rotated = self.name.file_name() != self.location.path.file_name();
        self.location.is_live || was_rotated && !self.has_ended() && self.content.packed.is_none()
    }

    /// Whether it is binary and of no known format.
    pub fn is_foreign(&self) -> bool {
        self.reader.position.is_binary && self.reader.position.format.is_none()
    }

    /// How much is known to have been written and not read.
    pub fn unread_bytes(&self) -> u64 {
        if self.is_finished() || self.is_foreign() {
            return 0;
        }
        self.size.unwrap_or(0).saturating_sub(self.reader.bytes_read())
    }

    /// Whether it has something to read that has not had its turn.
    pub fn is_behind(&self) -> bool {
        !self.is_finished() && (self.reader.has_backlog || self.is_waiting)
    }

    /// Like [`Self::unread_bytes`], but a compressed file that waits counts with its own length.
    pub fn backlog(&self) -> u64 {
        if self.size.is_none() && self.is_behind() { self.stat.len } else { self.unread_bytes() }
    }

    /// Whether its format cannot be read while it grows.
    pub fn is_written_at_once(&self) -> bool {
        self.reader.format().is_some_and(|format| !format.can_grow)
    }

    pub fn has_parts(&self) -> bool {
        self.role == Role::Read && self.reader.format().is_some_and(|format| format.has_parts)
    }
}
