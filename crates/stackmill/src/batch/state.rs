//! The folder that lets a later run go on, or read only what is new.
//!
//! ```text
//! state.json                      the version
//! inputs/DIGEST/input.json.gz     a file's stamp and what it holds; all beside it goes when the stamp changes
//! inputs/DIGEST/binaries/         what it holds that gives names
//! inputs/DIGEST/POSITION-OPTIONS.pb.gz, .json.gz    one trace's profile, and then its outcome
//! ```
//!
//! Each file appears whole, and gzip's checksum guards it. One that cannot be read only means that
//! its work is done again.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stackmill_aggregator::Aggregate;
use stackmill_filter::EventChoice;
use stackmill_reader::Input;
use stackmill_sink::{Destination, Format, Writer};

use super::contents::{Entry, Item, Kind};
use super::inputs::{InputFile, Stamp};
use super::outcome::Outcome;
use super::sought::Sought;
use crate::plan::Plan;
use crate::{By, Config, Error, Filters, Names};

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
    pub outcome: Outcome,
    pub sought: Sought,
    /// What [`Sought::found`] gave when it was read.
    pub found: String,
}

/// The same in every release.
pub(super) fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Of the options that decide what is stored for a trace. A new one may join only when it is set, or old states would be lost.
pub(super) fn options_digest(plan: &Plan, events: &EventChoice) -> String {
    let Config { input_format, filters, shape, names, .. } = &plan.config;
    let Filters { time, time_abs, pid, tid, cpu, comm, event } = filters;
    let Names { no_inline, no_demangle, addrs, debug_dir, sysroot, kallsyms, vmlinux, lines: _ } = names;
    let chosen = if let EventChoice::Like(event) = events { Some(&event.family) } else { None };
    let roots = [By::Cpu, By::Event, By::File].map(|by| shape.by.contains(&by));
    let places = [&debug_dir[..], sysroot.as_slice(), kallsyms.as_slice(), vmlinux.as_slice()];
    let places = places.map(|paths| Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())));
    let options = serde_json::json!([
        input_format,
        time,
        time_abs,
        pid,
        tid,
        cpu,
        comm,
        event,
        chosen,
        roots,
        shape.weight,
        shape.off_cpu,
        no_inline,
        no_demangle,
        addrs,
        places
    ]);
    digest(options.to_string().as_bytes())
}

impl State {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let (unwritable, marker) = (|cause| Error::output(folder, cause), folder.join("state.json"));
        fs::create_dir_all(folder).map_err(unwritable)?;
        let lock = File::open(folder).map_err(unwritable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Error::input(folder, "another run is using this state; try again when it has ended")
            }
            TryLockError::Error(cause) => unwritable(cause),
        })?;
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
            None => save(&marker, &serde_json::json!({ VERSION_KEY: VERSION }))?,
        }
        let state = Self { folder: folder.to_owned(), _lock: lock };
        renew(&state.scratch())?;
        Ok(state)
    }

    /// Emptied by each run, so that a killed one leaves nothing for good.
    pub fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    fn folder_of(&self, file: &InputFile) -> PathBuf {
        self.folder.join("inputs").join(digest(file.name.as_os_str().as_encoded_bytes()))
    }

    pub fn binaries(&self, file: &InputFile) -> PathBuf {
        self.folder_of(file).join("binaries")
    }

    /// What a file holds, from `look` unless that is known.
    pub fn contents(
        &self,
        file: &InputFile,
        look: impl FnOnce() -> Result<Vec<Item>, Error>,
    ) -> Result<Vec<Item>, Error> {
        let (folder, path) = (self.folder_of(file), self.folder_of(file).join(INPUT));
        // The cause of a failure may have passed.
        let is_settled = |item: &Item| match &item.kind {
            Kind::Companion(companion) => companion.stored.iter().all(|name| {
                self.binaries(file).join(name).metadata().is_ok_and(|copy| copy.len() == companion.size)
            }),
            kind => !matches!(kind, Kind::Failed(_) | Kind::CutOff(_)),
        };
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

    /// The files for a trace's outcome and its profile, as read with options of this digest.
    pub fn files(&self, entry: &Entry<'_>, options: &str) -> (PathBuf, PathBuf) {
        let position: String = entry.item.position.iter().map(|number| format!("{number}-")).collect();
        ["json.gz", "pb.gz"]
            .map(|ending| self.folder_of(entry.file).join(format!("{position}{options}.{ending}")))
            .into()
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

pub(super) fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let mut text = Vec::new();
    Input::open(path, &Default::default()).ok()?.into_reader().read_to_end(&mut text).ok()?;
    serde_json::from_slice(&text).ok()
}

pub(super) fn save(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    save_with(path, |out| {
        serde_json::to_writer(&mut *out, value).map_err(io::Error::from).and_then(|()| writeln!(out))
    })
}

pub(super) fn save_profile(path: &Path, aggregate: &Aggregate) -> Result<(), Error> {
    save_with(path, |out| match Format::of(path).map(|format| format.writer) {
        Some(Writer::Addresses(write)) => write(&aggregate.profile(), out),
        _ => Err(io::Error::other("it is not named like a profile")),
    })
}

fn save_with(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let save = || {
        let mut file = Destination::create_staged(path)?;
        write(file.out())?;
        let has_checksum = path.extension().is_some_and(|ending| ending == "gz");
        if has_checksum { file.finish_unsynced() } else { file.finish() }?.publish()
    };
    save().map_err(|cause| Error::output(path, cause))
}
