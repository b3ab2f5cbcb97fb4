//! The folder that lets a later run go on, or read only what is new.
//!
//! ```text
//! state.json                      the version
//! sums.gz                                         the sums of the last run
//! inputs/DIGEST/input.json.gz     a file's stamp and what it holds; all beside it goes when the stamp changes
//! inputs/DIGEST/binaries/         what it holds that gives names
//! inputs/DIGEST/POSITION-OPTIONS.pb.gz, .json.gz    one trace's profile, and then its outcome
//! inputs/DIGEST/POSITION-OPTIONS.BRANCH.pb.gz     its profile in a branch
//! ```
//!
//! Each file appears whole, and gzip's checksum guards it. One that cannot be read only means that
//! its work is done again.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stackmill_aggregator::Profile;
use stackmill_engine::{BranchRequirements, Pipeline, Requirements};
use stackmill_filter::{Criteria, EventChoice, WantedEvents};
use stackmill_model::{Diagnostic, LabelKey, folder_of};
use stackmill_reader::Input;
use stackmill_sink::{Destination, PPROF, Writer};
use stackmill_sys::try_lock_folder;

use super::digest::digest;
use super::entry::{Entry, Item, Kind};
use super::inputs::{InputFile, Stamp};
use super::name_sources::NameSources;
use super::outcome::Outcome;
use crate::branches::Branches;
use crate::config::option::{Section, is_unset};
use crate::config::{Config, Filters, Names, pipeline_options};
use crate::error::Error;
use crate::input::open;
use crate::plan::Plan;

const VERSION: u64 = 1;
/// The options that the first release's digest has, whether or not they are set.
const FIRST_OPTIONS: [&str; 17] = [
    "input_format",
    "time",
    "time_abs",
    "pid",
    "tid",
    "cpu",
    "comm",
    "event",
    "weight",
    "off_cpu",
    "no_inline",
    "no_demangle",
    "addrs",
    "debug_dir",
    "sysroot",
    "kallsyms",
    "vmlinux",
];
/// A stored profile of this size takes long enough to read for threads to be worth starting.
const LARGE_PROFILE_BYTES: u64 = 16 << 10;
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

/// The digest of the options that decide what is stored. A new one joins only when it is set, so old results hold.
pub(super) fn options_digest(plan: &Plan, branches: &Branches) -> String {
    let Config { input_format, filters, shape, names, .. } = &plan.config;
    let Filters { time, time_abs, pid, tid, cpu, comm, event, .. } = filters;
    let Names { no_inline, no_demangle, addrs, debug_dir, sysroot, kallsyms, vmlinux, .. } = names;
    let criteria = &branches.requirements.criteria;
    let chosen = |criteria: &Criteria| criteria.events.like.as_ref().map(|event| event.family.clone());
    let roots = |branch: usize| {
        [LabelKey::Cpu, LabelKey::Event, LabelKey::File]
            .map(|key| branches.plans[branch].naming.roots.contains(&key))
    };
    let places = [&debug_dir[..], sysroot.as_slice(), kallsyms.as_slice(), vmlinux.as_slice()];
    let places = places.map(|paths| Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())));
    #[rustfmt::skip]
    let first_options = json!([
        input_format, time, time_abs, pid, tid, cpu, comm, event, chosen(criteria), roots(0),
        shape.weight, shape.off_cpu, no_inline, no_demangle, addrs, places,
    ]);

    let mut text = first_options.to_string();
    for option in pipeline_options() {
        let (declaration, value) = (&option.declaration, option.to_json(&plan.config));
        let is_about_run = matches!(
            declaration.section,
            Section::Output
                | Section::Store
                | Section::Tail
                | Section::Batch
                | Section::Running
                | Section::Sources
                | Section::Embedding
        );
        if !is_about_run
            && !declaration.is_applied_later
            && !FIRST_OPTIONS.contains(&declaration.field)
            && !is_unset(&value)
        {
            text += &json!([declaration.field, value]).to_string();
        }
    }
    // An age stands for another date in each run.
    if criteria.has_dates() {
        text += &json!([criteria.since, criteria.until]).to_string();
    }
    for (index, branch) in branches.requirements.branches.iter().enumerate().skip(1) {
        let (filters, criteria) = (branches.plans[index].options.filters.to_json(), &branch.criteria);
        let dates = [criteria.since, criteria.until];
        text += &json!([filters, dates, chosen(criteria), roots(index), branch.counts_samples]).to_string();
    }
    digest(text.as_bytes())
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

pub(super) fn save_profile(path: &Path, profile: &Profile) -> Result<(), Error> {
    save_with(path, |out| write_profile(profile, out))
}

pub(super) fn write_profile(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    match PPROF.writer {
        Writer::Addresses(write) => write(&profile.location_tree(), out),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

pub(super) fn load_profile(
    plan: &Plan,
    path: &Path,
    needed: &Requirements,
    branch: usize,
) -> Option<Profile> {
    let input = Input::open(path, &Default::default()).ok()?;
    read_profile(plan, input, path.metadata().ok()?.len(), needed, branch, 1)
}

/// Reads back one branch's profile of `size` bytes, with what `needed` has of that branch. `None` unless it is whole.
pub(super) fn read_profile(
    plan: &Plan,
    input: Input,
    size: u64,
    needed: &Requirements,
    branch: usize,
    jobs: usize,
) -> Option<Profile> {
    let all = Criteria { events: EventChoice::of(WantedEvents::All), ..Criteria::default() };
    let tree = needed.branches.get(branch)?.tree.clone();
    let requirements = Requirements {
        branches: vec![BranchRequirements { criteria: all.clone(), tree, ..BranchRequirements::default() }],
        criteria: all,
        addresses: needed.addresses,
        ..Requirements::default()
    };
    let pipeline = Pipeline {
        requirements: Arc::new(requirements),
        registry: plan.registry([], None, needed.addresses),
        jobs,
        is_small: size < LARGE_PROFILE_BYTES,
    };
    let open = move || open::decode(Path::new(""), input, (&stackmill_decoder::PPROF, 0), Default::default());
    let mut result = pipeline.run(open, &mut |_| Ok(())).ok()?;
    result.profiles.pop().filter(|_| !result.diagnostics.iter().any(Diagnostic::is_damage))
}

pub(super) fn save_with(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let save = || {
        fs::create_dir_all(folder_of(path))?;
        let mut file = Destination::create_staged(path)?;
        write(file.out())?;
        let has_checksum = path.extension().is_some_and(|ending| ending == "gz");
        if has_checksum { file.finish_unsynced() } else { file.finish() }?.publish()
    };
    save().map_err(|cause| Error::output(path, cause))
}
