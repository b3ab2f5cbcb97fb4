//! Lists the files of a batch, in a stable order.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use stackmill_model::folder_of;
use stackmill_reader::{is_stream, read_text};
use stackmill_sys::FileId;
use walkdir::WalkDir;

use super::scratch::Scratch;
use crate::branches::Branches;
use crate::error::{Error, input_name};
use crate::input::open;
use crate::output::paths::check_distinct;
use crate::plan::Plan;
use crate::store;

/// Changes whenever a file's content does. Unlike the time of modification, that of change cannot be set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

/// Why a file is not opened.
#[derive(Clone, Debug)]
pub(super) enum Refusal {
    Skipped(String),
    Failed(String),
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
    is_link: bool,
    pub stamp: Stamp,
    /// Set if it is not to be opened.
    pub refusal: Option<Refusal>,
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
    let own =
        written().chain(&options.each).chain(&options.state).chain(&options.files_from).chain(&config.store);
    let own: HashSet<_> =
        own.filter_map(|path| path.metadata().ok()).map(|found| FileId::of(&found)).collect();
    let mut listing = Listing { plan, own, files: Vec::new() };
    for root in &given {
        plan.progress.set_stage("listing");
        plan.progress.check_not_stopped()?;
        if is_stream(root) {
            listing.add_stream(root, scratch)?;
        } else {
            listing.add_path(root)?;
        }
    }
    Ok(without_repeats(listing.files))
}

struct Listing<'a> {
    plan: &'a Plan,
    /// The run's own files and folders.
    own: HashSet<FileId>,
    files: Vec<InputFile>,
}

impl InputFile {
    fn new(path: &Path, root: &Path, outer_components: usize, stamp: Result<Stamp, Refusal>) -> Self {
        Self {
            name: path.to_owned(),
            path: path.to_owned(),
            outer_components,
            is_argument: path.as_os_str() == root.as_os_str(),
            is_link: false,
            stamp: stamp.clone().unwrap_or_default(),
            refusal: stamp.err(),
        }
    }
}

impl Listing<'_> {
    fn add_stream(&mut self, stream: &Path, scratch: &Scratch) -> Result<(), Error> {
        let copy = scratch.join(format!("stream-{}", self.files.len()));
        copy_stream(stream, &copy).map_err(|cause| {
            Error::input(stream, format_args!("cannot copy it to a temporary file: {cause}"))
        })?;
        let outer_components = stream.components().count().saturating_sub(1);
        let file = InputFile::new(&copy, &copy, outer_components, stamp_of([copy.metadata()]));
        self.files.push(InputFile { name: input_name(stream).into(), ..file });
        Ok(())
    }

    fn add_path(&mut self, root: &Path) -> Result<(), Error> {
        let is_whole = |folder: &Path| open::is_threads_folder(folder) || store::is_store(folder);
        let is_one_trace = !root.is_dir() || is_whole(root);
        let outer_components = root.components().count().saturating_sub(usize::from(is_one_trace));
        let mut walk =
            WalkDir::new(root).sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str())).into_iter();
        while let Some(entry) = walk.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let cause =
                        Refusal::Failed(error.io_error().map_or(error.to_string(), ToString::to_string));
                    self.files.push(InputFile::new(
                        error.path().unwrap_or(root),
                        root,
                        outer_components,
                        Err(cause),
                    ));
                    continue;
                }
            };
            let (path, is_root) = (entry.path(), entry.depth() == 0);
            let metadata = path.metadata();
            let is_folder =
                entry.file_type().is_dir() || is_root && metadata.as_ref().is_ok_and(Metadata::is_dir);
            let is_own = entry.file_name().as_bytes().starts_with(b".stackmill-")
                || metadata.as_ref().is_ok_and(|found| self.own.contains(&FileId::of(found)));
            if is_own && is_root && is_folder {
                return Err(Error::usage(format_args!(
                    "{} is an input, and cannot take outputs too",
                    root.display()
                )));
            }
            let exclude = &self.plan.exclude;
            let is_left_out =
                is_own || !is_root && !exclude.is_empty() && exclude.matches(path, outer_components);
            let is_trace = !is_left_out && (!is_folder || is_whole(path));
            if is_folder && (is_left_out || is_trace) {
                walk.skip_current_dir();
            }
            if !is_trace {
                continue;
            }
            let stamp = if is_folder && store::is_store(path) {
                // A file may be on its way into place, or out of it.
                let files = store::files_of(path).map_err(|cause| Refusal::Failed(cause.to_string()));
                files.and_then(|files| stamp_of(files.iter().flat_map(|file| file.metadata()).map(Ok)))
            } else if is_folder {
                let files = open::files_of(path).map_err(|error| Refusal::Failed(error.to_string()));
                files.and_then(|files| stamp_of(files.iter().map(|file| file.metadata())))
            } else if entry.path_is_symlink() && !is_root && !metadata.as_ref().is_ok_and(Metadata::is_file) {
                Err(Refusal::Skipped("it is a link, and not to a file".to_owned()))
            } else {
                stamp_of([metadata])
            };
            let is_link = if is_root { path.is_symlink() } else { entry.path_is_symlink() };
            self.files.push(InputFile { is_link, ..InputFile::new(path, root, outer_components, stamp) });
        }
        Ok(())
    }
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

/// The stamp of the files that make up one trace.
fn stamp_of(files: impl IntoIterator<Item = io::Result<Metadata>>) -> Result<Stamp, Refusal> {
    let mut stamp = Stamp::default();
    for file in files {
        let found = file.map_err(|cause| Refusal::Failed(cause.to_string()))?;
        if !found.is_file() {
            return Err(Refusal::Skipped("it is not a regular file".to_owned()));
        }
        stamp.size += found.len();
        stamp.modified = stamp.modified.max((found.mtime(), found.mtime_nsec()));
        stamp.changed = stamp.changed.max((found.ctime(), found.ctime_nsec()));
    }
    Ok(stamp)
}

/// A file counts once, though it be named twice, or linked to as `latest`.
fn without_repeats(mut files: Vec<InputFile>) -> Vec<InputFile> {
    let mut real_folders: HashMap<OsString, Option<PathBuf>> = HashMap::default();
    let mut seen = HashSet::default();
    files.retain(|file| {
        let folder = folder_of(&file.path);
        let real = real_folders.entry(folder.into()).or_insert_with(|| folder.canonicalize().ok());
        let place = real.as_ref().zip(file.path.file_name()).map(|(folder, name)| folder.join(name));
        seen.insert(place.unwrap_or_else(|| file.path.clone()).into_os_string())
    });
    for file in files.iter_mut().filter(|file| file.is_link) {
        if file.path.canonicalize().is_ok_and(|target| seen.contains(target.as_os_str())) {
            file.refusal = Some(Refusal::Skipped("it is a link to another of the inputs".to_owned()));
        }
    }
    files
}
