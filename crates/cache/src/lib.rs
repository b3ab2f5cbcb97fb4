//! The cache on disk: bytes by key, in a private folder of bounded size. It does not know what they mean.
//!
//! No call fails. An entry that cannot be read is absent, and one that cannot be written is dropped.
//!
//! This crate is internal to stackmill and has no stable interface.

mod entry;
mod folder;
mod key;

use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex};

use bytes::Bytes;
use stackmill_sys::threads::{self, lock};

pub use self::entry::content_of;
pub use self::folder::create_private_folder;
use self::folder::{Folder, Limits};
pub use self::key::{FileStamp, Key};

/// More writers than this are a sign of a slow disk, and what they hold would pile up.
const MAX_WRITERS: usize = 64;

#[derive(Debug, Default)]
struct Writers {
    running: usize,
    /// The bytes written since the folder was last trimmed.
    untrimmed_bytes: u64,
}

#[derive(Debug)]
pub struct Cache {
    folder: Folder,
    writers: Mutex<Writers>,
    writer_ended: Condvar,
}

impl Cache {
    /// The user's cache, if the environment names a place for it. No file is touched yet.
    pub fn from_env() -> Option<Self> {
        Folder::from_env().map(Self::in_folder)
    }

    pub fn at(path: PathBuf) -> Self {
        Self::in_folder(Folder::new(path, Limits::DEFAULT))
    }

    fn in_folder(folder: Folder) -> Self {
        Self { folder, writers: Mutex::default(), writer_ended: Condvar::new() }
    }

    /// What was stored under a key, mapped and checked.
    pub fn get(&self, key: &Key) -> Option<Bytes> {
        content_of(&self.folder.read(&key.file_name())?, key)
    }

    /// Stores the parts that `make` returns as one entry. Both happen on a thread of their own.
    pub fn put(self: &Arc<Self>, key: Key, make: impl FnOnce() -> Vec<Bytes> + Send + 'static) {
        let Some(writer) = Writer::start(self) else { return };
        // Without a thread, nothing is stored.
        let _ = threads::spawn("cache", move || writer.write(&key, make()));
    }

    /// Waits for the entries that are being written.
    pub fn flush(&self) {
        let mut writers = lock(&self.writers);
        while writers.running > 0 {
            writers = threads::wait(&self.writer_ended, writers);
        }
    }
}

/// Counts as running until it is dropped, so that even a panic cannot hold up [`Cache::flush`].
struct Writer(Arc<Cache>);

impl Writer {
    fn start(cache: &Arc<Cache>) -> Option<Self> {
        let mut writers = lock(&cache.writers);
        (writers.running < MAX_WRITERS).then(|| {
            writers.running += 1;
            Self(cache.clone())
        })
    }

    fn write(self, key: &Key, mut parts: Vec<Bytes>) {
        if self.0.folder.prepare().is_ok() {
            parts.insert(0, entry::header(key, &parts));
            let written = self.0.folder.write(&key.file_name(), &parts).unwrap_or(0);
            lock(&self.0.writers).untrimmed_bytes += written;
        }
    }
}

impl Drop for Writer {
    /// Trimming lists the whole folder, so it is left to the last of several writers unless much has been added.
    fn drop(&mut self) {
        let cache = &self.0;
        let mut writers = lock(&cache.writers);
        let allowed =
            |writers: &Writers| if writers.running == 1 { 0 } else { cache.folder.limits.bytes / 16 };
        while writers.untrimmed_bytes > allowed(&writers) {
            writers.untrimmed_bytes = 0;
            drop(writers);
            cache.folder.trim();
            writers = lock(&cache.writers);
        }
        writers.running -= 1;
        cache.writer_ended.notify_all();
    }
}

#[cfg(test)]
mod tests;
