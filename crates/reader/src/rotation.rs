//! The files that take each other's place under one name, or that follow each other in a folder.

use std::collections::{HashSet, VecDeque};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use stackmill_model::folder_of;

use crate::live::HEADER;

const FINGERPRINTED: u64 = 4096;

/// Inodes are reused, but not with the same time of birth.
type Identity = (u64, u64, Option<SystemTime>);

fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino(), metadata.created().ok())
}

/// A checksum of the start and the end of a file's first `len` bytes, which follows the content
/// through renaming and copying. `None` if the file is shorter.
pub fn fingerprint(file: &File, len: u64) -> Option<u32> {
    let first = if len > 2 * HEADER { HEADER } else { 0 };
    let mut checksum = crc32fast::Hasher::new();
    for range in [first..len.min(FINGERPRINTED), len.saturating_sub(FINGERPRINTED).max(first)..len] {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut bytes, range.start).ok()?;
        checksum.update(&bytes);
    }
    Some(checksum.finalize())
}

pub struct Rotation {
    path: PathBuf,
    /// Which first bytes make a file in a folder a part of the trace.
    belongs: fn(&[u8]) -> bool,
    taken: HashSet<Identity>,
    /// Files that were rotated away while nobody was reading.
    backlog: VecDeque<File>,
    /// Whether a file was taken from the folder before it got its number.
    pub has_seen_writer: bool,
}

/// Whether a name ends in what rotation adds: `.1`, `-20261225` or `.2026122512000000`.
fn is_numbered(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().last().is_some_and(u8::is_ascii_digit)
}

impl Rotation {
    pub fn new(path: &Path, belongs: fn(&[u8]) -> bool) -> Self {
        Self {
            path: path.to_owned(),
            belongs,
            taken: HashSet::new(),
            backlog: VecDeque::new(),
            has_seen_writer: false,
        }
    }

    pub fn is_folder(&self) -> bool {
        self.path.is_dir()
    }

    /// Whether a file other than those taken has something in it.
    pub fn has_next(&mut self) -> io::Result<bool> {
        if self.backlog.is_empty() {
            let next = if self.is_folder() { self.next_in_folder()? } else { self.open_untaken(&self.path)? };
            if let Some(next) = next {
                self.backlog.push_back(next);
            }
        }
        Ok(!self.backlog.is_empty())
    }

    /// Whether the folder has a file that perf has begun and that cannot be read yet. After the first
    /// one, `--switch-output` leaves the header blank until it moves on to the next.
    pub fn has_blank_part(&self) -> io::Result<bool> {
        if !self.is_folder() {
            return Ok(false);
        }
        let paths = self.listing()?;
        let is_blank = |path: &Path| {
            let mut start = [0; 8];
            path.is_file()
                && File::open(path).and_then(|file| file.read_at(&mut start, 0)).is_ok()
                && start == [0; 8]
        };
        Ok(paths.iter().any(|path| is_numbered(path) && is_blank(&path.with_extension(""))))
    }

    pub fn take_next(&mut self) -> io::Result<Option<File>> {
        self.has_next()?;
        let Some(file) = self.backlog.pop_front() else { return Ok(None) };
        if !self.is_folder() {
            self.taken.clear();
        }
        self.taken.insert(identity(&file.metadata()?));
        Ok(Some(file))
    }

    /// Lets a file that was truncated be taken again.
    pub fn forget(&mut self, file: &File) -> io::Result<()> {
        self.taken.remove(&identity(&file.metadata()?));
        Ok(())
    }

    fn open_untaken(&self, path: &Path) -> io::Result<Option<File>> {
        let is_new =
            |file: &Metadata| file.is_file() && file.len() > 0 && !self.taken.contains(&identity(file));
        let opened = path.metadata().and_then(|file| is_new(&file).then(|| File::open(path)).transpose());
        match opened {
            Ok(file) => Ok(file.filter(|file| file.metadata().is_ok_and(|file| is_new(&file)))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The numbered files by name, and then the one being written.
    fn listing(&self) -> io::Result<Vec<PathBuf>> {
        let mut paths: Vec<_> = self.path.read_dir()?.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_none_or(|ending| ending != "old"));
        paths.sort_by_cached_key(|path| (!is_numbered(path), path.as_os_str().len(), path.clone()));
        Ok(paths)
    }

    fn open_part(&self, path: &Path) -> io::Result<Option<File>> {
        let mut start = [0; 16];
        Ok(self
            .open_untaken(path)?
            .filter(|file| file.read_exact_at(&mut start, 0).is_ok() && (self.belongs)(&start)))
    }

    fn next_in_folder(&mut self) -> io::Result<Option<File>> {
        loop {
            let paths = self.listing()?;
            let present: HashSet<_> =
                paths.iter().filter_map(|path| Some(identity(&path.metadata().ok()?))).collect();
            let found =
                paths.iter().find_map(|path| Some((self.open_part(path).transpose()?, is_numbered(path))));
            // A rotation in the meantime could have hidden one file and shown the next.
            if paths != self.listing()? {
                continue;
            }
            self.taken.retain(|taken| present.contains(taken));
            self.has_seen_writer |= matches!(found, Some((_, false)));
            return found.map(|(file, _)| file).transpose();
        }
    }

    /// Finds the file that `is_wanted` accepts, wherever rotation has put it, and lines it up with those
    /// that came after. Returns how many files of a folder are taken before it, or `None` without it.
    pub fn rewind_to(&mut self, is_wanted: impl Fn(&File) -> bool) -> io::Result<Option<usize>> {
        if self.is_folder() {
            let parts = self.listing()?.into_iter().filter_map(|path| self.open_part(&path).ok()?);
            return Ok(parts.enumerate().find(|(_, file)| is_wanted(file)).map(|(position, _)| position));
        }
        if self.open_untaken(&self.path)?.is_some_and(|file| is_wanted(&file)) {
            return Ok(Some(0));
        }
        let folder = folder_of(&self.path);
        let is_rotated = |path: &PathBuf| {
            let names = path.file_name().zip(self.path.file_name());
            let suffix =
                names.and_then(|(name, own)| name.as_encoded_bytes().strip_prefix(own.as_encoded_bytes()));
            suffix.is_some_and(|suffix| {
                suffix == b".old"
                    || is_numbered(path) && !suffix.is_empty() && !suffix.iter().any(u8::is_ascii_alphabetic)
            })
        };
        let rotated = folder.read_dir()?.flatten().map(|entry| entry.path()).filter(is_rotated);
        let mut files: Vec<_> = rotated.filter_map(|path| self.open_untaken(&path).ok()?).collect();
        files.sort_by_cached_key(|file| file.metadata().and_then(|file| file.modified()).ok());
        self.backlog = files.into_iter().skip_while(|file| !is_wanted(file)).collect();
        Ok((!self.backlog.is_empty()).then_some(0))
    }
}
