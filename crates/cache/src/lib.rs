//! The cache on disk: bytes by key, in a private folder of bounded size. It does not know what they mean.
//!
//! No call fails. An entry that cannot be read is absent, and one that cannot be written is dropped.
//!
//! This crate is internal to stackmill and has no stable interface.

mod entry;
mod folder;
mod key;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex};
use std::{fmt, io};

use bytes::Bytes;
use stackmill_sys::threads::{self, lock};

pub use self::entry::content_of;
pub use self::folder::create_private_folder;
use self::folder::{Folder, Limits};
pub use self::key::{FileStamp, Key};

/// More waiting entries than this are a sign of a slow disk, and what they hold would pile up.
const MAX_QUEUED: usize = 1024;

/// An entry's key, and what makes the parts of its content.
type Job = (Key, Box<dyn FnOnce() -> Vec<Bytes> + Send>);

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    /// One thread does all the writing, and lives only while there is some to do.
    has_writer: bool,
}

pub struct Cache {
    folder: Folder,
    queue: Mutex<Queue>,
    writer_ended: Condvar,
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cache").field(&self.folder).finish()
    }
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
        Self { folder, queue: Mutex::default(), writer_ended: Condvar::new() }
    }

    /// What was stored under a key, mapped and checked.
    pub fn get(&self, key: &Key) -> Option<Bytes> {
        content_of(&self.folder.read(&key.file_name())?, key)
    }

    /// Stores the parts that `make` returns as one entry. Both happen in the background.
    pub fn put(self: &Arc<Self>, key: Key, make: impl FnOnce() -> Vec<Bytes> + Send + 'static) {
        let mut queue = lock(&self.queue);
        if !queue.has_writer {
            let cache = self.clone();
            queue.has_writer = threads::spawn("cache", move || cache.write_queued()).is_ok();
        }
        if queue.has_writer && queue.jobs.len() < MAX_QUEUED {
            queue.jobs.push_back((key, Box::new(make)));
        }
    }

    /// Waits until all entries are written.
    pub fn flush(&self) {
        let mut queue = lock(&self.queue);
        while queue.has_writer {
            queue = threads::wait(&self.writer_ended, queue);
        }
    }

    fn write_queued(&self) {
        let mut untrimmed_bytes = 0;
        while let Some(job) = self.next_job() {
            // Not even a panic may hold up `flush`.
            untrimmed_bytes += threads::catch(|| self.write(job).unwrap_or(0)).unwrap_or(0);
            // Trimming lists the whole folder, so it waits for the last entry unless much has been added.
            let is_last = lock(&self.queue).jobs.is_empty();
            let allowed_bytes = if is_last { 0 } else { self.folder.limits.bytes / 16 };
            if untrimmed_bytes > allowed_bytes {
                self.folder.trim();
                untrimmed_bytes = 0;
            }
        }
    }

    /// After `None`, the writer has to end.
    fn next_job(&self) -> Option<Job> {
        let mut queue = lock(&self.queue);
        let job = queue.jobs.pop_front();
        if job.is_none() {
            queue.has_writer = false;
            self.writer_ended.notify_all();
        }
        job
    }

    fn write(&self, (key, make): Job) -> io::Result<u64> {
        self.folder.prepare()?;
        let mut parts = make();
        parts.insert(0, entry::header(&key, &parts));
        self.folder.write(&key.file_name(), &parts)
    }
}

#[cfg(test)]
mod tests;
