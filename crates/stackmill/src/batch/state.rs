//! The folder that lets a later run go on, or read only what is new.
//!
//! ```text
//! state.json                                      the version
//! sums.gz                                         the sums of the last run
//! inputs/DIGEST/input.json.gz                     a file's stamp and what it holds; all beside it goes with the stamp
//! inputs/DIGEST/binaries/                         what the file holds that gives names
//! inputs/DIGEST/POSITION-OPTIONS.pb.gz, .json.gz  one trace's profile, and then its outcome
//! inputs/DIGEST/POSITION-OPTIONS.BRANCH.pb.gz     the trace's profile in a branch
//! ```
//!
//! Each file appears whole, and gzip's checksum guards it. One that cannot be read only means that
//! its work is done again.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stackmill_sys::try_lock_folder;

use super::digest::digest;
use super::entry::{Entry, Item, Kind};
use super::inputs::{InputFile, Stamp};
use super::name_sources::NameSources;
use super::outcome::Outcome;
use super::state_file::{load, save};
use crate::error::Error;

const VERSION: u64 = 1;
const INPUT: &str = "input.json.gz";
const VERSION_KEY: &str = "stackmill_batch_state";

pub(super) struct State {
    folder: PathBuf,
    /// The kernel releases it however the run ends.
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct StoredInput {
    path: String,
    stamp: Stamp,
    items: Vec<Item>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredTrace {
    /// The first release wrote the alias. It cannot read this form, and so reads the trace again.
    #[serde(rename = "result", alias = "outcome")]
    pub outcome: Outcome,
    pub sought: NameSources,
    /// A digest of what lay there when it was read.
    pub found: String,
}

/// Where the results of one trace lie, as it is read with some options.
pub(super) struct TraceFiles {
    /// Without its extension.
    stem: PathBuf,
}

impl TraceFiles {
    pub fn outcome(&self) -> PathBuf {
        self.stem.with_extension("json.gz")
    }

    pub fn profile(&self, branch: usize) -> PathBuf {
        self.stem.with_extension(if branch == 0 { "pb.gz".to_owned() } else { format!("{branch}.pb.gz") })
    }
}

impl State {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let (unwritable, marker) = (|cause| Error::output(folder, cause), folder.join("state.json"));
        let Some(lock) = try_lock_folder(folder).map_err(unwritable)? else {
            return Err(Error::input(folder, "another run is using this state; try again when it has ended"));
        };
        let is_visible = |entry: &fs::DirEntry| {
            !entry.file_name().as_encoded_bytes().starts_with(b".") && entry.file_name() != "lost+found"
        };
        match load::<serde_json::Value>(&marker).and_then(|marker| marker[VERSION_KEY].as_u64()) {
            Some(VERSION) => {}
            Some(version) => {
                return Err(Error::input(
                    folder,
                    format_args!("the state is of version {version}, which needs a newer stackmill"),
                ));
            }
            None if folder.read_dir().map_err(unwritable)?.flatten().any(|entry| is_visible(&entry)) => {
                return Err(Error::input(
                    folder,
                    "it has no readable state.json but is not empty, and is left as it is; name an empty folder",
                ));
            }
            None => save(&marker, &json!({ VERSION_KEY: VERSION }))?,
        }
        let state = Self { folder: folder.to_owned(), _lock: lock };
        renew(&state.scratch())?;
        Ok(state)
    }

    /// Emptied by each run, so that a killed one leaves nothing for good.
    pub fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    pub fn sums_file(&self) -> PathBuf {
        self.folder.join("sums.gz")
    }

    fn folder_of(&self, file: &InputFile) -> PathBuf {
        self.folder.join("inputs").join(digest(file.name.as_os_str().as_encoded_bytes()))
    }

    pub fn binaries(&self, file: &InputFile) -> PathBuf {
        self.folder_of(file).join("binaries")
    }

    /// What a file holds, from `look` unless that is `known` or stored.
    pub fn contents(
        &self,
        file: &InputFile,
        known: Option<&[Item]>,
        look: impl FnOnce() -> Result<Vec<Item>, Error>,
    ) -> Result<Vec<Item>, Error> {
        // The cause of a failure may have passed.
        let is_settled = |item: &Item| match &item.kind {
            Kind::Companion(companion) => companion.stored.iter().all(|name| {
                self.binaries(file).join(name).metadata().is_ok_and(|copy| copy.len() == companion.size)
            }),
            kind => !matches!(kind, Kind::Failed(_) | Kind::CutOff(_)),
        };
        if let Some(items) = known.filter(|items| items.iter().all(is_settled)) {
            return Ok(items.to_vec());
        }
        let folder = self.folder_of(file);
        let path = folder.join(INPUT);
        match load::<StoredInput>(&path).filter(|stored| stored.stamp == file.stamp) {
            Some(stored) if stored.items.iter().all(is_settled) => return Ok(stored.items),
            Some(_) => {}
            None => {
                // First, so that a kill in between cannot leave it to vouch for half a folder.
                let _ = fs::remove_file(&path);
                renew(&folder)?;
            }
        }
        let stored =
            StoredInput { path: file.name.to_string_lossy().into_owned(), stamp: file.stamp, items: look()? };
        save(&path, &stored).map(|()| stored.items)
    }

    pub fn files(&self, entry: &Entry<'_>, options_digest: &str) -> TraceFiles {
        let position: String = entry.item.position.iter().map(|number| format!("{number}-")).collect();
        TraceFiles { stem: self.folder_of(entry.file).join(format!("{position}{options_digest}")) }
    }

    /// Forgets the files that no longer exist. Those that this run merely was not given are kept.
    pub fn prune(&self, files: &[InputFile]) {
        let current: HashSet<_> = files.iter().map(|file| self.folder_of(file)).collect();
        let folders = self.folder.join("inputs").read_dir().into_iter().flatten().flatten();
        for folder in folders.map(|entry| entry.path()).filter(|folder| !current.contains(folder)) {
            let input = folder.join(INPUT);
            if load::<StoredInput>(&input).is_none_or(|stored| !Path::new(&stored.path).exists()) {
                // One that stays only takes room.
                let _ = fs::remove_file(input);
                let _ = fs::remove_dir_all(folder);
            }
        }
    }
}

fn renew(folder: &Path) -> Result<(), Error> {
    let removed = fs::remove_dir_all(folder)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) });
    removed.and_then(|()| fs::create_dir_all(folder)).map_err(|cause| Error::output(folder, cause))
}
