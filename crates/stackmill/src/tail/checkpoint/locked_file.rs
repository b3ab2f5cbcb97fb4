//! A file that one run has to itself, and replaces as a whole. Each version is locked before it gets the name, so the
//! lock needs no file of its own and ends with the process.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use stackmill_model::folder_of;
use stackmill_sink::Destination;
use stackmill_sys::{FileId, sync_folder, try_lock};

pub(super) struct LockedFile {
    path: PathBuf,
    /// The current version.
    held: Option<File>,
}

fn in_use() -> io::Error {
    io::Error::other("another run is using this checkpoint")
}

fn lock(file: &File) -> io::Result<()> {
    if try_lock(file)? { Ok(()) } else { Err(in_use()) }
}

fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let own = FileId::of(&file.metadata()?);
    Ok(path.metadata().is_ok_and(|found| FileId::of(&found) == own))
}

impl LockedFile {
    pub fn new(path: &Path) -> Self {
        // Through a link, the file is replaced and the link stays.
        Self { path: path.canonicalize().unwrap_or_else(|_| path.to_owned()), held: None }
    }

    /// `None` if it does not exist.
    pub fn open(&mut self) -> io::Result<Option<&File>> {
        let file = match stackmill_sys::open_regular(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        lock(&file)?;
        // The lock was free since its owner had just moved on to the next version.
        if !is_at(&file, &self.path)? {
            return Err(in_use());
        }
        Ok(Some(self.held.insert(file)))
    }

    pub fn replace(&mut self, text: &[u8]) -> io::Result<()> {
        let (folder, staged) = (folder_of(&self.path), Destination::staged_path(&self.path));
        fs::create_dir_all(folder)?;
        let mut file = File::options().write(true).create(true).truncate(false).open(&staged)?;
        lock(&file)?;
        let is_ours = match &self.held {
            Some(held) => is_at(held, &self.path)?,
            None => false,
        };
        // If the file was removed, another run may have made a new one.
        if !is_at(&file, &staged)? || !is_ours && self.path.exists() {
            return Err(in_use());
        }
        let mut write = || {
            if let Some(held) = &self.held {
                file.set_permissions(held.metadata()?.permissions())?;
            }
            file.set_len(0)?;
            file.write_all(text)?;
            file.sync_all()?;
            fs::rename(&staged, &self.path)
        };
        if let Err(error) = write() {
            // A staged file that stays is used by the next attempt.
            let _ = fs::remove_file(&staged);
            return Err(error);
        }
        self.held = Some(file);
        let _ = sync_folder(folder);
        Ok(())
    }
}
