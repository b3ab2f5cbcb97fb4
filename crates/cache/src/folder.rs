//! The folder of entries. A file gets its name only when it is whole and never changes, so runs need no locks.

use std::cmp::Reverse;
use std::env;
use std::fs::{self, DirBuilder, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use rustix::process::{Resource, geteuid, getrlimit};
use tempfile::NamedTempFile;

const ENTRY_ENDING: &str = ".entry";
const STAGED_ENDING: &str = ".staged";
/// A staged file of this age was left by a run that was killed.
const MAX_STAGED_AGE: Duration = Duration::from_secs(600);
/// The room that an entry has to leave on its disk, where the run's outputs may go too.
const SPARE_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub bytes: u64,
    pub entries: usize,
}

impl Limits {
    pub const DEFAULT: Self = Self { bytes: 1 << 30, entries: 4096 };
}

#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    /// The home that the folder lies in, which is never made: accounts without one name a path such as `/nonexistent`.
    home: Option<PathBuf>,
    pub limits: Limits,
}

impl Folder {
    pub fn new(path: PathBuf, limits: Limits) -> Self {
        Self { path, home: None, limits }
    }

    pub fn from_env() -> Option<Self> {
        let path_in = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let (caches, home) = match path_in("XDG_CACHE_HOME") {
            Some(caches) => (caches, None),
            None => (path_in("HOME")?.join(".cache"), path_in("HOME")),
        };
        Some(Self { home, ..Self::new(caches.join("stackmill"), Limits::DEFAULT) })
    }

    fn is_trusted(&self) -> bool {
        self.path.metadata().is_ok_and(|folder| is_own(&folder))
    }

    fn path_of(&self, name: &str) -> PathBuf {
        self.path.join([name, ENTRY_ENDING].concat())
    }

    /// Maps a file, and marks it as used.
    pub fn read(&self, name: &str) -> Option<Bytes> {
        if !self.is_trusted() {
            return None;
        }
        let file = stackmill_sys::open_regular(&self.path_of(name)).ok()?;
        // The file is checked too, since the folder may have been swapped in the meantime.
        let len = file.metadata().ok().filter(|file| is_own(file) && file.len() <= self.limits.bytes)?.len();
        let _ = file.set_modified(SystemTime::now());
        stackmill_sys::map_or_read(&file, 0, len.try_into().ok()?).ok()
    }

    /// Makes the folder if it is absent, and checks that it is safe to write to.
    pub fn prepare(&self) -> io::Result<()> {
        // Under `sudo`, the home can be another user's, who would be locked out of a folder that root made.
        let nearest = self.path.ancestors().find_map(|path| path.metadata().ok());
        let may_create = nearest.is_some_and(|folder| [geteuid().as_raw(), 0].contains(&folder.uid()));
        if may_create && self.home.as_ref().is_none_or(|home| home.is_dir()) {
            create_private_folder(&self.path)?;
        }
        if self.is_trusted() { Ok(()) } else { Err(ErrorKind::PermissionDenied.into()) }
    }

    /// Returns the file's size.
    pub fn write(&self, name: &str, parts: &[Bytes]) -> io::Result<u64> {
        let len: u64 = parts.iter().map(|part| part.len() as u64).sum();
        // Writing past `ulimit -f` would raise a signal.
        let max_file_bytes = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        if len > max_file_bytes.min(self.limits.bytes / 2) {
            return Err(ErrorKind::FileTooLarge.into());
        }
        let mut file = NamedTempFile::with_suffix_in(STAGED_ENDING, &self.path)?;
        let disk = rustix::fs::fstatvfs(file.as_file())?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < len + SPARE_BYTES {
            return Err(ErrorKind::StorageFull.into());
        }
        parts.iter().try_for_each(|part| file.write_all(part))?;
        file.persist(self.path_of(name))?;
        Ok(len)
    }

    /// Removes the least recently used entries that exceed the limits. A run that has one mapped can still read it.
    pub fn trim(&self) {
        let mut entries = Vec::new();
        for file in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            let Ok((used, len)) = file.metadata().and_then(|file| Ok((file.modified()?, file.len()))) else {
                continue;
            };
            let ends_with = |ending: &str| file.file_name().as_encoded_bytes().ends_with(ending.as_bytes());
            if ends_with(ENTRY_ENDING) {
                entries.push((Reverse(used), len, file.path()));
            } else if ends_with(STAGED_ENDING) && used.elapsed().is_ok_and(|age| age > MAX_STAGED_AGE) {
                let _ = fs::remove_file(file.path());
            }
        }
        entries.sort_unstable();
        let mut bytes = 0u64;
        for (newer, (_, len, path)) in entries.into_iter().enumerate() {
            bytes = bytes.saturating_add(len);
            if newer >= self.limits.entries || bytes > self.limits.bytes {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// Whether only this user can have written it.
fn is_own(file: &Metadata) -> bool {
    file.uid() == geteuid().as_raw() && file.mode() & 0o022 == 0
}

/// A cache shows which programs its owner runs, and may hold private code and the kernel's addresses.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
