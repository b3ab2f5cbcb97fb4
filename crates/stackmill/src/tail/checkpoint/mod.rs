//! The file that lets a run go on where another was killed.
//!
//! It lists the followed files, each with how much of it is in windows. Window files are first written under hidden
//! names. Then the checkpoint is replaced, listing them, and only then do they get their names; a restart finishes
//! that. So each appears exactly once.

mod locked_file;
mod options;
pub(super) mod stored_path;

use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stackmill_sink::Destination;

use self::locked_file::LockedFile;

pub(super) use self::options::absolute;
use self::options::{difference, stored_options};
use super::files::{FileState, Version1Position};
use super::follower::Start;
use super::publisher::{PublisherState, StagedFile};
use crate::config::Config;
use crate::error::Error;

const VERSION: u32 = 2;
/// A longer file is something else. It has room for a million followed files.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
struct Stored {
    files: Option<Vec<FileState>>,
    windows: PublisherState,
    staged: Vec<StagedFile>,
}

/// A checkpoint as it is written.
#[derive(Serialize)]
struct Saved<'a> {
    stackmill_checkpoint: u32,
    /// The options that decide what windows hold.
    options: &'a Value,
    /// `None` before the first scan.
    files: Option<&'a [FileState]>,
    windows: &'a PublisherState,
    /// Files that may still lie under their hidden names.
    staged: &'a [StagedFile],
}

#[derive(Deserialize)]
struct Version1 {
    position: Option<Version1Position>,
    emitted_until: Option<u64>,
    parts: u64,
    staged: Vec<PathBuf>,
}

pub(super) struct Checkpoint {
    path: PathBuf,
    file: LockedFile,
    options: Value,
}

/// What an earlier run has left.
pub(super) struct Resumed {
    pub start: Start,
    pub windows: PublisherState,
    pub staged: Vec<StagedFile>,
}

impl Resumed {
    pub fn nothing() -> Self {
        Self { start: Start::Beginning, windows: PublisherState::new(), staged: Vec::new() }
    }
}

impl Checkpoint {
    pub fn open(path: &Path, config: &Config, is_calendar: bool) -> Result<(Self, Resumed), Error> {
        let options = stored_options(config, is_calendar);
        let mut file = LockedFile::new(path);
        let existing = file.open().map_err(|cause| Error::input(path, cause))?;
        let resumed = match existing {
            Some(existing) => read(existing, &options).map_err(|cause| Error::input(path, cause))?,
            None => None,
        };
        let mut checkpoint = Self { path: path.to_owned(), file, options };
        if let Some(resumed) = resumed {
            return Ok((checkpoint, resumed));
        }
        let resumed = Resumed::nothing();
        checkpoint.save(None, &resumed.windows, &[])?;
        Ok((checkpoint, resumed))
    }

    /// After an error, the checkpoint is as it was.
    pub fn save(
        &mut self,
        files: Option<&[FileState]>,
        windows: &PublisherState,
        staged: &[StagedFile],
    ) -> Result<(), Error> {
        let saved = Saved { stackmill_checkpoint: VERSION, options: &self.options, files, windows, staged };
        let mut text = serde_json::to_vec(&saved).map_err(|cause| Error::output(&self.path, cause.into()))?;
        text.push(b'\n');
        self.file.replace(&text).map_err(|cause| Error::output(&self.path, cause))
    }
}

/// `None` if the run is to start anew, since the checkpoint is of one that wrote no window.
fn read(file: &std::fs::File, options: &Value) -> Result<Option<Resumed>, String> {
    let refuse = |cause: &str| format!("{cause}; to start over, remove it and the windows");
    let damaged = |cause| refuse(&format!("the checkpoint is damaged: {cause}"));
    let mut json: Value = match serde_json::from_reader(BufReader::new(file.take(MAX_BYTES))) {
        Err(cause) if cause.is_io() => return Err(io::Error::from(cause).to_string()),
        other => other.unwrap_or_default(),
    };
    let Some(version) = json["stackmill_checkpoint"].as_u64() else {
        return Err("it is not a stackmill checkpoint, and is left as it is".to_owned());
    };
    if version > VERSION.into() {
        return Err(refuse(&format!("it is of version {version}, which needs a newer stackmill")));
    }
    let mismatch = compare(json["options"].take(), options).map(|cause| refuse(&cause));

    if version == 1 {
        let old: Version1 = serde_json::from_value(json).map_err(damaged)?;
        let Some(position) = old.position else { return Ok(None) };
        mismatch.map_or(Ok(()), Err)?;
        for path in &old.staged {
            Destination::publish_staged(path)
                .map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
        }
        let saved = file.metadata().and_then(|file| file.modified()).map_err(|cause| cause.to_string())?;
        let windows = PublisherState::after_version1(old.emitted_until, old.parts);
        return Ok(Some(Resumed { start: Start::Version1(position, saved), windows, staged: Vec::new() }));
    }
    let Stored { files, windows, staged } = serde_json::from_value(json).map_err(damaged)?;
    match mismatch {
        Some(_) if !windows.has_written() => Ok(None),
        Some(cause) => Err(cause),
        None => Ok(Some(Resumed { start: files.map_or(Start::Beginning, Start::Files), windows, staged })),
    }
}

/// Tells why a checkpoint with the options `then` does not fit this run.
fn compare(mut then: Value, now: &Value) -> Option<String> {
    let traces = |options: &Value| options["traces"].as_array().cloned().unwrap_or_default();
    let (old, new) = (traces(&then), traces(now));
    // A shell expands a pattern to other files at each start.
    if old.len().min(new.len()) <= 1 && !old.iter().any(|trace| new.contains(trace)) {
        let other = old.first().and_then(Value::as_str).unwrap_or_default();
        return Some(format!("the checkpoint is of another file, {other}"));
    }
    then["traces"] = now["traces"].clone();
    difference("options", &then, now)
        .map(|difference| format!("the checkpoint was made with other options: {difference}"))
}
