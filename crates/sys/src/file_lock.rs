//! Locks that keep two runs apart. A lock lasts as long as its file is open, so a kill leaves none behind.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

/// Returns false if another holds the lock.
pub fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

/// Makes a folder if it is absent, and locks it. `None` if another holds the lock.
pub fn try_lock_folder(path: &Path) -> io::Result<Option<File>> {
    fs::create_dir_all(path)?;
    let folder = File::open(path)?;
    Ok(try_lock(&folder)?.then_some(folder))
}
