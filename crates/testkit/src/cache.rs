//! Each test's own home, and the cache in it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::folder::{Folder, files_under};
use crate::process::wait_until;

/// The home that the runs of this test share, empty at first. Each test has a thread of its own.
pub fn home() -> PathBuf {
    thread_local!(static HOME: Folder = Folder::empty());
    HOME.with(|home| home.root().to_owned())
}

pub fn cache_folder() -> PathBuf {
    home().join(".cache/stackmill")
}

pub fn cache_entries() -> Vec<PathBuf> {
    files_under(&cache_folder())
}

/// Waits until a file is old enough for what is derived from it to be cached.
pub fn settle(path: &Path) {
    let changed = path.metadata().unwrap().ctime().cast_unsigned();
    wait_until(|| UNIX_EPOCH.elapsed().unwrap().as_secs() >= changed + 3);
}
