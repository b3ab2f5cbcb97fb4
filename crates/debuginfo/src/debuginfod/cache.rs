//! The cache, in elfutils' layout: `BUILD_ID/ARTIFACT`, and files of one number each as its settings.
//!
//! Only a download and the mark of a miss need to write. Upkeep that fails is left to the next run.

use std::fs::{self, File, FileTimes, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use stackmill_cache::create_private_folder;
use tempfile::NamedTempFile;

use super::Artifact;
use crate::elf::hex;

/// A setting's file, and its default in seconds.
type Setting = (&'static str, u64);

/// This file's time of modification is that of the last cleaning.
const CLEAN_INTERVAL: Setting = ("cache_clean_interval_s", 24 * 60 * 60);
const MAX_UNUSED_AGE: Setting = ("max_unused_age_s", 7 * 24 * 60 * 60);
const MISS_AGE: Setting = ("cache_miss_s", 600);

/// For files that lack a check of their signature, since elfutils trusts whatever it finds in its own places.
/// The cleaning of elfutils does reach this folder.
const UNVERIFIED: &str = "unverified";

/// How the names of cached files begin, ours and elfutils', finished or not.
const CACHED_PREFIXES: [&str; 5] = ["debuginfo", "executable", "source", "section-", "hdr-"];

#[derive(Debug)]
pub(super) struct Cache {
    root: PathBuf,
}

/// Makes something of a file and its path, unless it is not the file that was asked for.
pub(super) type Check<'a, T> = &'a dyn Fn(&File, &Path) -> Option<T>;

/// The place of one file.
pub(super) struct Entry<'a> {
    artifact: Artifact<'a>,
    folder: PathBuf,
}

/// A download, which enters the cache only by [`Pending::commit`].
pub(super) struct Pending<'a> {
    entry: &'a Entry<'a>,
    /// Created at the first write, so that a miss needs no writable cache.
    file: Option<NamedTempFile>,
}

impl Cache {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn entry<'a>(&self, id: &[u8], artifact: Artifact<'a>) -> Entry<'a> {
        Entry { artifact, folder: self.root.join(hex(id)) }
    }

    pub fn unverified_entry<'a>(&self, id: &[u8], artifact: Artifact<'a>) -> Entry<'a> {
        Entry { artifact, folder: self.root.join(UNVERIFIED).join(hex(id)) }
    }

    /// An empty file marks a miss. Old versions of elfutils left marks without permissions, which do not count.
    pub fn is_recent_miss(&self, entry: &Entry<'_>) -> bool {
        let Ok(mark) = entry.path().metadata() else { return false };
        let is_mark = mark.len() == 0 && mark.permissions().mode() & 0o777 != 0;
        let age = mark.modified().ok().and_then(|time| time.elapsed().ok());
        is_mark && age.is_some_and(|age| age < self.setting(MISS_AGE))
    }

    /// Removes the files that have lain unused for long, at most once in each interval.
    pub fn clean_if_due(&self) {
        let _ = create_private_folder(&self.root);
        let (interval, max_age) = (self.setting(CLEAN_INTERVAL), self.setting(MAX_UNUSED_AGE));
        let Ok(stamp) = File::options().write(true).open(self.root.join(CLEAN_INTERVAL.0)) else { return };
        if !is_older(stamp.metadata().and_then(|stamp| stamp.modified()), interval) {
            return;
        }
        let _ = stamp.set_modified(SystemTime::now());
        for parent in [self.root.clone(), self.root.join(UNVERIFIED)] {
            for folder in fs::read_dir(parent).into_iter().flatten().flatten() {
                let is_build_id = folder.file_name().as_encoded_bytes().iter().all(u8::is_ascii_hexdigit);
                if is_build_id && folder.file_type().is_ok_and(|kind| kind.is_dir()) {
                    let _ = clean_folder(&folder.path(), max_age);
                }
            }
        }
    }

    /// A setting without a file gets one, for the user to edit.
    fn setting(&self, (name, default): Setting) -> Duration {
        let path = self.root.join(name);
        let _ = File::create_new(&path).and_then(|mut file| write!(file, "{default}"));
        let text = fs::read_to_string(path).unwrap_or_default();
        Duration::from_secs(text.trim_start_matches('\u{feff}').trim().parse().unwrap_or(default))
    }
}

impl Entry<'_> {
    fn path(&self) -> PathBuf {
        self.folder.join(self.artifact.in_cache())
    }

    /// Other clients cache whatever they receive, so a hit is checked like a download.
    pub fn open<T>(&self, check: Check<'_, T>) -> Option<T> {
        let file = stackmill_sys::open_regular(&self.path()).ok()?;
        let found = check(&file, &self.path())?;
        // Cleaning goes by the time of access, which many file systems do not keep by themselves.
        let _ = file.set_times(FileTimes::new().set_accessed(SystemTime::now()));
        Some(found)
    }

    pub fn mark_miss(&self) -> io::Result<()> {
        create_private_folder(&self.folder)?;
        let _ = fs::remove_file(self.path());
        File::options().write(true).create_new(true).mode(0o600).open(self.path()).map(drop)
    }

    pub fn begin(&self) -> Pending<'_> {
        Pending { entry: self, file: None }
    }

    fn with_path(&self, cause: io::Error) -> io::Error {
        io::Error::new(cause.kind(), format!("{}: {cause}", self.folder.display()))
    }
}

impl Pending<'_> {
    /// `None`, and nothing is cached, unless it passes the check.
    pub fn commit<T>(self, check: Check<'_, T>) -> io::Result<Option<T>> {
        let Some(file) = self.file else { return Ok(None) };
        let Some(found) = check(file.as_file(), &self.entry.path()) else { return Ok(None) };
        let _ = file.as_file().set_permissions(Permissions::from_mode(0o400));
        file.persist(self.entry.path()).map_err(|failure| self.entry.with_path(failure.error))?;
        Ok(Some(found))
    }

    fn file(&mut self) -> io::Result<&mut File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                create_private_folder(&self.entry.folder)?;
                NamedTempFile::with_prefix_in(
                    format!("{}.", self.entry.artifact.in_cache()),
                    &self.entry.folder,
                )?
            }
        };
        Ok(self.file.insert(file).as_file_mut())
    }
}

impl Write for Pending<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let entry = self.entry;
        self.file().and_then(|file| file.write(bytes)).map_err(|cause| entry.with_path(cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn clean_folder(folder: &Path, max_age: Duration) -> io::Result<()> {
    // Another client may be about to fill a folder that was changed lately.
    let is_stale = is_older(folder.metadata()?.modified(), max_age);
    for file in fs::read_dir(folder)?.flatten() {
        let name = file.file_name();
        let is_cached =
            CACHED_PREFIXES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
        if is_cached && is_older(file.metadata().and_then(|file| file.accessed()), max_age) {
            let _ = fs::remove_file(file.path());
        }
    }
    if is_stale {
        fs::remove_dir(folder)?;
    }
    Ok(())
}

fn is_older(time: io::Result<SystemTime>, age: Duration) -> bool {
    time.is_ok_and(|time| time.elapsed().unwrap_or_default() >= age)
}
