//! Files that are kept open, so that they can be read after they have been removed or replaced.

use std::collections::VecDeque;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::threads::lock;

const MAX_FILES: usize = 512;
const MAX_COPIED_BYTES: u64 = 512 << 20;

#[derive(Debug)]
pub struct HeldFile {
    /// What tells it from all others, such as a build ID.
    pub key: Box<[u8]>,
    pub file: File,
    /// Where it was found.
    pub path: PathBuf,
    /// 0 unless it is a copy.
    pub copied_bytes: u64,
}

/// Open files, of which those that were used longest ago are closed first.
#[derive(Debug, Default)]
pub struct HeldFiles(Mutex<VecDeque<Arc<HeldFile>>>);

impl HeldFiles {
    pub fn get(&self, key: &[u8]) -> Option<Arc<HeldFile>> {
        let mut files = lock(&self.0);
        let position = files.iter().rposition(|held| *held.key == *key)?;
        let held = files.remove(position)?;
        files.push_back(held.clone());
        Some(held)
    }

    pub fn add(&self, held: HeldFile) {
        let mut files = lock(&self.0);
        files.push_back(Arc::new(held));
        while files.len() > MAX_FILES
            || files.iter().map(|held| held.copied_bytes).sum::<u64>() > MAX_COPIED_BYTES
        {
            files.pop_front();
        }
    }
}
