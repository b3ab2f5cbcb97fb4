//! Lists the files of a batch, in a stable order.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use stackmill_model::folder_of;
use stackmill_reader::{is_stream, read_text};
use walkdir::WalkDir;

use super::contents::Kind;
use super::scratch::Scratch;
use crate::branches::Branches;
use crate::error::{Error, input_name};
use crate::input::open;
use crate::output::paths::check_distinct;
use crate::plan::Plan;

/// Changes whenever a file's content does. Unlike the time of modification, that of change cannot be set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

pub(super) struct InputFile {
    /// As the user would write it.
    pub name: PathBuf,
    /// Differs for a stream, which is read from a copy.
    pub path: PathBuf,
    /// How many of the name's components lead up to the argument that it was found under.
    pub outer_components: usize,
    /// Whether it was named itself, and not found in a folder.
    pub is_argument: bool,
    pub stamp: Stamp,
    /// Set if it is not to be opened.
    pub refusal: Option<Kind>,
}

pub(super) fn list(
    plan: &Plan,
    branches: &Branches,
    paths: &[PathBuf],
    scratch: &Scratch,
) -> Result<Vec<InputFile>, Error> {
    let (config, options) = (&plan.config, plan.config.batch.clone().unwrap_or_default());
    let mut given = paths.to_vec();
    if let Some(list) = &options.files_from {
        given.extend(read_list(list).map_err(|cause| Error::input(list, cause))?);
    }
    let written =
        || branches.targets().map(|target| &target.path).chain(&config.stats).chain(&options.manifest);
    check_distinct(&[&given[..], options.files_from.as_slice()].concat(), written())?;
    // A run must not take what it wrote last time for input.
    let own = written().chain(&options.each).chain(&options.state).chain(&options.files_from);
    let own: HashSet<_> =
        own.filter_map(|path| path.metadata().ok()).map(|found| (found.dev(), found.ino())).collect();
    let is_own = |path: &Path| {
        path.file_name().is_some_and(|name| name.as_bytes().starts_with(b".stackmill-"))
            || path.metadata().is_ok_and(|found| own.contains(&(found.dev(), found.ino())))
    };

    let mut files = Vec::new();
    for root in &given {
        plan.progress.set_stage("listing");
        plan.progress.check_not_stopped()?;
        if root.is_dir() && is_own(root) {
            return Err(Error::usage(format_args!(
                "{} is an input, and cannot take outputs too",
                root.display()
            )));
        }
        let outer_components = root
            .components()
            .count()
            .saturating_sub(usize::from(!root.is_dir() || open::is_threads_folder(root)));
        let file = |name: &Path, stamp: Result<Stamp, Kind>| InputFile {
            name: name.to_owned(),
            path: name.to_owned(),
            outer_components,
            is_argument: name == root,
            stamp: stamp.clone().unwrap_or_default(),
            refusal: stamp.err(),
        };
        if is_stream(root) {
            let copy = scratch.join(format!("stream-{}", files.len()));
            copy_stream(root, &copy).map_err(|cause| {
                Error::input(root, format_args!("cannot copy it to a temporary file: {cause}"))
            })?;
            files.push(InputFile {
                name: input_name(root).into(),
                is_argument: true,
                ..file(&copy, stamp(&copy))
            });
            continue;
        }
        let is_wanted = |entry: &walkdir::DirEntry| {
            let is_excluded = entry.depth() > 0 && plan.exclude.matches(entry.path(), outer_components);
            !is_excluded && !is_own(entry.path())
        };
        let mut walk = WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_wanted);
        while let Some(entry) = walk.next() {
            match entry {
                Ok(entry) if entry.file_type().is_dir() || entry.depth() == 0 && root.is_dir() => {
                    if open::is_threads_folder(entry.path()) {
                        files.push(file(entry.path(), stamp(entry.path())));
                        walk.skip_current_dir();
                    }
                }
                Ok(entry) if entry.path_is_symlink() && entry.depth() > 0 && !entry.path().is_file() => {
                    files.push(file(
                        entry.path(),
                        Err(Kind::Skipped("it is a link, and not to a file".to_owned())),
                    ));
                }
                Ok(entry) => files.push(file(entry.path(), stamp(entry.path()))),
                Err(error) => {
                    let cause = error.io_error().map_or(error.to_string(), ToString::to_string);
                    files.push(file(error.path().unwrap_or(root), Err(Kind::Failed(cause))));
                }
            }
        }
    }
    Ok(without_repeats(files))
}

/// One path a line, or each ended by NUL as `find -print0` writes them.
fn read_list(list: &Path) -> io::Result<Vec<PathBuf>> {
    const MAX_MEBIBYTES: u64 = 256;
    let text = read_text(list, MAX_MEBIBYTES)?;
    let ends: &[u8] = if text.contains(&0) { b"\0" } else { b"\r\n" };
    let names = text.split(|byte| ends.contains(byte)).filter(|name| !name.trim_ascii().is_empty());
    // Editors leave spaces at the ends of lines, but a name can have them too.
    let path = |name: &[u8]| PathBuf::from(OsStr::from_bytes(name));
    let meant = |name: &[u8]| match name.trim_ascii() {
        trimmed if trimmed != name && !path(name).exists() => path(trimmed),
        _ => path(name),
    };
    Ok(names.map(meant).collect())
}

/// An archive is read twice, for its binaries and for its traces.
fn copy_stream(stream: &Path, copy: &Path) -> io::Result<u64> {
    let mut copy = File::create(copy)?;
    if stream.as_os_str() == "-" {
        io::copy(&mut io::stdin(), &mut copy)
    } else {
        io::copy(&mut File::open(stream)?, &mut copy)
    }
}

fn stamp(trace: &Path) -> Result<Stamp, Kind> {
    let mut stamp = Stamp::default();
    for file in open::files_of(trace).map_err(|error| Kind::Failed(error.to_string()))? {
        let found: Metadata = file.metadata().map_err(|cause| Kind::Failed(cause.to_string()))?;
        if !found.is_file() {
            return Err(Kind::Skipped("it is not a regular file".to_owned()));
        }
        stamp.size += found.len();
        stamp.modified = stamp.modified.max((found.mtime(), found.mtime_nsec()));
        stamp.changed = stamp.changed.max((found.ctime(), found.ctime_nsec()));
    }
    Ok(stamp)
}

/// A file counts once, though it be named twice, or linked to as `latest`.
fn without_repeats(files: Vec<InputFile>) -> Vec<InputFile> {
    let place = |path: &Path| Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?));
    let mut seen = HashSet::default();
    let mut files: Vec<_> = files
        .into_iter()
        .filter(|file| seen.insert(place(&file.path).unwrap_or_else(|| file.path.clone())))
        .collect();
    for file in files.iter_mut().filter(|file| file.path.is_symlink()) {
        if file.path.canonicalize().is_ok_and(|target| seen.contains(&target)) {
            file.refusal = Some(Kind::Skipped("it is a link to another of the inputs".to_owned()));
        }
    }
    files
}
