//! Writes and reads the files of a state. A file that cannot be read is absent.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use stackmill_aggregator::Profile;
use stackmill_engine::{BranchRequirements, Engine, Requirements};
use stackmill_filter::{Criteria, EventChoice, WantedEvents};
use stackmill_model::{Diagnostic, folder_of};
use stackmill_reader::Input;
use stackmill_sink::{Destination, PPROF, Writer};

use crate::error::Error;
use crate::input::open;
use crate::plan::Plan;

/// A stored profile of this size takes long enough to read for threads to be worth starting.
const LARGE_PROFILE_BYTES: u64 = 16 << 10;

/// A file's content, decompressed.
pub(super) fn load_bytes(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    Input::open(path, &Default::default()).ok()?.into_reader().read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub(super) fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&load_bytes(path)?).ok()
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
        Writer::Addresses(write) => write(&profile.joined_location_tree(), out),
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
    let engine = Engine {
        requirements: Arc::new(requirements),
        registry: plan.registry([], None, needed.addresses),
        jobs,
        is_small: size < LARGE_PROFILE_BYTES,
    };
    let open = move || open::decode(Path::new(""), input, (&stackmill_decoder::PPROF, 0), Default::default());
    let mut result = engine.run(open, &mut |_| Ok(())).ok()?;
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
