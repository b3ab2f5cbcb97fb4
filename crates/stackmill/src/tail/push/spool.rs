//! The folder in which requests wait for the server. Each is a file, and their names sort from the oldest.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use stackmill_sys::try_lock_folder;

use crate::config::Config;
use crate::error::Error;
use crate::output::window_name::SplitPath;
use crate::tail::checkpoint::absolute;

/// Beyond either limit, the oldest requests are dropped.
pub(super) const MAX_BYTES: u64 = 256 << 20;
pub(super) const MAX_FILES: usize = 100_000;
/// Only files with this ending are ever sent or removed.
pub(super) const ENDING: &str = ".push-v1.gz";
/// So many runs with the same options and no checkpoint can each have a spool.
const MAX_DEFAULT_SPOOLS: u32 = 100;

pub(super) struct Spool {
    pub folder: PathBuf,
    _lock: File,
    /// With their sizes.
    files: BTreeMap<PathBuf, u64>,
    pub bytes: u64,
}

impl Spool {
    pub fn open(config: &Config, url: &str) -> Result<Self, Error> {
        let follow = config.follow.clone().unwrap_or_default();
        let chosen = follow.spool.or(follow.checkpoint.map(|path| path.with_added_extension("spool")));
        let folders = match chosen {
            Some(folder) => vec![folder],
            None => default_folders(config, url)
                .ok_or_else(|| Error::usage("--push needs --spool or --checkpoint here"))?,
        };
        for folder in &folders {
            if let Some(lock) = try_lock_folder(folder).map_err(|cause| Error::output(folder, cause))? {
                return Ok(Self { folder: folder.clone(), _lock: lock, files: BTreeMap::new(), bytes: 0 });
            }
        }
        Err(Error::output(&folders[0], io::Error::other("another run is using this spool")))
    }

    /// A name for the next request.
    pub fn new_name() -> SplitPath {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        SplitPath { before: format!("{now:020}"), after: ENDING.to_owned() }
    }

    /// Takes in the files that have come, and returns how many have had to go for them.
    pub fn refresh(&mut self) -> u64 {
        for entry in self.folder.read_dir().into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            let is_request =
                name.to_str().is_some_and(|name| name.ends_with(ENDING) && !name.starts_with('.'));
            if is_request && !self.files.contains_key(&path) {
                let size = entry.metadata().map_or(0, |file| file.len());
                self.files.insert(path, size);
                self.bytes += size;
            }
        }
        let mut dropped = 0;
        while (self.bytes > MAX_BYTES || self.files.len() > MAX_FILES)
            && let Some(oldest) = self.oldest()
        {
            // One that cannot be removed is met again by the next refresh.
            let _ = self.remove(&oldest);
            dropped += 1;
        }
        dropped
    }

    pub fn len(&self) -> usize {
        self.files.len()
    }

    pub fn oldest(&self) -> Option<PathBuf> {
        self.files.keys().next().cloned()
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.bytes -= self.files.remove(path).unwrap_or(0);
        match fs::remove_file(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }
}

/// The same command finds the same folders again.
fn default_folders(config: &Config, url: &str) -> Option<Vec<PathBuf>> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")))?;
    let traces = Vec::from_iter(config.traces.iter().map(|path| absolute(path)));
    let digest = Sha256::digest(format!("{url} {traces:?} {:?}", config.label));
    let name = String::from_iter(digest[..8].iter().map(|byte| format!("{byte:02x}")));
    Some(
        (0..MAX_DEFAULT_SPOOLS)
            .map(|number| state.join(format!("stackmill/spool/{name}-{number}")))
            .collect(),
    )
}
