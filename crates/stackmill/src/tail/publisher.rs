//! Gives the files of closed windows their names, together with the checkpoint. No file is ever replaced.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stackmill_model::{Diagnostic, folder_of};
use stackmill_sink::Destination;
use stackmill_sys::{FileId, sync_folder};
use tempfile::TempPath;

use super::checkpoint::{Checkpoint, absolute, stored_path};
use super::files::FileState;
use crate::error::Error;
use crate::output::Outputs;
use crate::output::window_name::{START, SplitPath};

/// How many windows and names are remembered, so that a late part is known as one even if the first has been taken away.
const RECENT: usize = 256;

/// What a checkpoint stores of the windows so far.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct PublisherState {
    /// Tells the hidden files of this checkpoint, or of this run if it has none, from those of others.
    id: u32,
    /// The highest number that an extra part has had.
    parts: u64,
    recent_starts: VecDeque<u64>,
    /// Checksums of paths.
    recent_names: VecDeque<u32>,
}

impl PublisherState {
    pub fn new() -> Self {
        let id = checksum(format!("{:?} {}", SystemTime::now(), std::process::id()).as_bytes());
        Self { id, parts: 0, recent_starts: VecDeque::new(), recent_names: VecDeque::new() }
    }

    pub fn after_version1(last_start: Option<u64>, parts: u64) -> Self {
        Self { parts, recent_starts: last_start.into_iter().collect(), ..Self::new() }
    }

    pub fn has_written(&self) -> bool {
        !self.recent_starts.is_empty()
    }
}

fn checksum(bytes: &[u8]) -> u32 {
    let digest = Sha256::digest(bytes);
    u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]])
}

fn remember<T: PartialEq>(recent: &mut VecDeque<T>, item: T) {
    recent.retain(|known| *known != item);
    recent.push_back(item);
    recent.drain(..recent.len().saturating_sub(RECENT));
}

/// A complete file under its hidden name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StagedFile {
    #[serde(with = "stored_path")]
    hidden: PathBuf,
    /// What the path counts from.
    #[serde(with = "stored_path")]
    folder: PathBuf,
    path: SplitPath,
    part: Option<u64>,
    /// Whether an earlier part of its window is known to have been written.
    is_late: bool,
}

pub(super) struct Publisher {
    checkpoint: Option<Checkpoint>,
    state: PublisherState,
    /// The current folder.
    folder: PathBuf,
    hidden_names: u64,
    staged: Vec<StagedFile>,
    /// The starts of the windows that are being closed.
    closing: BTreeSet<u64>,
    /// What has happened since the caller last took this.
    pub diagnostics: Vec<Diagnostic>,
}

impl Publisher {
    /// Finishes what an earlier run had committed. In `folders`, removes what it had only begun.
    pub fn new(
        checkpoint: Option<Checkpoint>,
        state: PublisherState,
        staged: &[StagedFile],
        folders: &[PathBuf],
    ) -> Result<Self, Error> {
        let folder = absolute(Path::new("."));
        let mut publisher = Self {
            checkpoint,
            state,
            folder,
            hidden_names: 0,
            staged: Vec::new(),
            closing: BTreeSet::new(),
            diagnostics: Vec::new(),
        };
        for file in staged {
            publisher.publish(file)?;
        }
        let prefix = format!("{:08x}-", publisher.state.id);
        for folder in folders.iter().filter(|_| publisher.checkpoint.is_some()) {
            Destination::discard_staged_in(folder, |name| name.starts_with(&prefix));
        }
        Ok(publisher)
    }

    /// A path in `folder` for [`Destination::create_staged`], with the extension of `path`. The list in a checkpoint
    /// outlives its files, so no name is used twice.
    pub fn staging_path(&mut self, folder: &Path, path: &SplitPath) -> Result<PathBuf, Error> {
        let whole = path.with_part(None);
        fs::create_dir_all(folder).map_err(|cause| Error::output(&whole, cause))?;
        if self.hidden_names == 0 {
            self.hidden_names =
                SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as u64);
        }
        self.hidden_names += 1;
        let name = format!("{:08x}-{:x}", self.state.id, self.hidden_names);
        Ok(folder.join(name).with_extension(whole.extension().unwrap_or_default()))
    }

    /// Whether a part of this window has been written before.
    pub fn is_late(&self, start: u64) -> bool {
        self.state.recent_starts.contains(&start)
    }

    pub fn note_window(&mut self, start: u64) {
        self.closing.insert(start);
    }

    /// Takes a file that has been staged for `staging_path`. `has_labels` says that a window has many such paths.
    pub fn add(&mut self, staging_path: &Path, path: SplitPath, start: u64, has_labels: bool) {
        let name = checksum(path.with_part(None).as_os_str().as_encoded_bytes());
        let is_known = self.state.recent_names.contains(&name) || self.is_late(start) && !has_labels;
        remember(&mut self.state.recent_names, name);
        let part = is_known.then_some(self.state.parts.saturating_add(1));
        let is_late = is_known || self.is_late(start);
        self.staged.push(StagedFile {
            hidden: hidden_path(staging_path),
            folder: self.folder.clone(),
            path,
            part,
            is_late,
        });
    }

    /// Writes a file whose name is unique, and which is to lie in `folder`.
    pub fn stage(&mut self, folder: &Path, name: SplitPath, content: &[u8]) -> Result<(), Error> {
        let staging_path = self.staging_path(folder, &name)?;
        let mut outputs = Outputs::staged();
        outputs.shown_path = Some(folder.to_owned());
        outputs.write(&staging_path, |out| out.write_all(content))?;
        outputs.leave_staged();
        let hidden = hidden_path(&staging_path);
        self.staged.push(StagedFile {
            hidden,
            folder: absolute(folder),
            path: name,
            part: None,
            is_late: true,
        });
        Ok(())
    }

    /// Saves the checkpoint, if there is one, and then gives the files their names.
    pub fn commit(&mut self, files: Option<&[FileState]>) -> Result<(), Error> {
        for start in std::mem::take(&mut self.closing) {
            remember(&mut self.state.recent_starts, start);
        }
        self.state.parts = self.staged.iter().filter_map(|file| file.part).fold(self.state.parts, u64::max);
        if let Some((checkpoint, files)) = self.checkpoint.as_mut().zip(files) {
            checkpoint.save(Some(files), &self.state, &self.staged)?;
        }
        let staged = std::mem::take(&mut self.staged);
        for file in &staged {
            if !self.publish(file)? {
                let path = file.path.with_part(file.part).display().to_string();
                self.diagnostics.push(Diagnostic::WindowRemoved { path });
            }
        }
        if self.checkpoint.is_some() {
            for folder in BTreeSet::from_iter(staged.iter().map(|file| folder_of(&file.hidden))) {
                let _ = sync_folder(folder);
            }
        }
        Ok(())
    }

    /// Returns false if there is no such hidden file.
    fn publish(&mut self, file: &StagedFile) -> Result<bool, Error> {
        let mut part = file.part;
        loop {
            let path = file.path.with_part(part);
            match rename_without_replacing(&file.hidden, &file.folder.join(&path)) {
                Ok(is_found) => {
                    self.state.parts = self.state.parts.max(part.unwrap_or(0));
                    return Ok(is_found);
                }
                Err(error)
                    if error.kind() == ErrorKind::AlreadyExists
                        && part != Some(u64::MAX)
                        && file.folder.join(&path).symlink_metadata().is_ok() =>
                {
                    if part.is_none() && !file.is_late {
                        self.diagnostics.push(Diagnostic::NameTaken { path: path.display().to_string() });
                    }
                    part = Some(part.unwrap_or(self.state.parts).saturating_add(1));
                }
                Err(cause) => return Err(Error::output(&path, cause)),
            }
        }
    }
}

impl Drop for Publisher {
    /// Removes the files that no checkpoint lists.
    fn drop(&mut self) {
        for file in &self.staged {
            // One that stays is removed by the next run.
            let _ = fs::remove_file(&file.hidden);
        }
    }
}

fn hidden_path(staging_path: &Path) -> PathBuf {
    absolute(&Destination::staged_path(staging_path))
}

/// Returns false if there is nothing at `from`.
fn rename_without_replacing(from: &Path, to: &Path) -> io::Result<bool> {
    match from.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        // Some file systems do it with a link, and a run was killed before it had removed the old name.
        Ok(file)
            if file.nlink() > 1
                && to.symlink_metadata().is_ok_and(|other| FileId::of(&other) == FileId::of(&file)) =>
        {
            return fs::remove_file(from).map(|()| true);
        }
        _ => {}
    }
    fs::create_dir_all(folder_of(to))?;
    let mut hidden = TempPath::try_from_path(from)?;
    hidden.disable_cleanup(true);
    hidden.persist_noclobber(to).map(|()| true).map_err(|failure| failure.error)
}

/// Removes what a killed run of the first release had begun to write, under names that follow from the windows'.
pub(super) fn discard_unfinished_of_version1(pattern: &Path) {
    let ends = pattern.file_name().and_then(|name| name.to_str()?.split_once(START));
    let Some((before, after)) = ends else { return };
    Destination::discard_staged_in(folder_of(pattern), |name| {
        let window = name.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
        window.is_some_and(|window| window.split(".part").all(|number| number.parse::<u64>().is_ok()))
    });
}
