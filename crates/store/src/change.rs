//! Adds and removes files, all at once.
//!
//! New files are written into the work folder. The change is committed when its *journal*, which lists them, gets its
//! name there. From then on readers count it as made, and any writer can move its files into place.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stackmill_model::{Diagnostic, folder_of};
use stackmill_sys::{rename_if_present, sync_folder};

use crate::file_name::{FileName, new_id};
use crate::folder::{Lock, Store, names_in};

const JOURNAL_ENDING: &str = ".journal";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Journal {
    pub added: Vec<FileName>,
    pub removed: Vec<FileName>,
}

impl Journal {
    fn read(path: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(path)?)?)
    }
}

/// A change that has not been committed. Dropped, it leaves nothing behind.
pub struct Change {
    store: Store,
    journal: Journal,
    /// Whether its files have to stay, since a journal may name them.
    is_handed_over: bool,
    _lease: Option<File>,
}

impl Change {
    pub fn new(store: &Store) -> io::Result<Self> {
        let _lease = store.share(Lock::Lease)?;
        Ok(Self { store: store.clone(), journal: Journal::default(), is_handed_over: false, _lease })
    }

    pub fn is_empty(&self) -> bool {
        self.journal.added.is_empty() && self.journal.removed.is_empty()
    }

    /// The days to which it adds samples.
    pub fn days(&self) -> impl Iterator<Item = i64> {
        self.journal.added.iter().filter_map(|name| name.day)
    }

    pub(crate) fn add(&mut self, name: FileName, bytes: &[u8]) -> io::Result<()> {
        self.journal.added.push(name);
        self.store.write_whole(&self.store.work_folder().join(name.staged()), bytes)
    }

    pub(crate) fn remove(&mut self, name: FileName) {
        self.journal.removed.push(name);
    }

    /// Takes over the files of another change.
    pub fn append(&mut self, mut other: Self) {
        self.journal.added.append(&mut other.journal.added);
        self.journal.removed.append(&mut other.journal.removed);
    }

    /// For a caller that commits the change together with something of its own: the journal's name and content. Until
    /// the journal gets that name in the work folder, it may lie there under any other that has its extension in it.
    pub fn hand_over(&mut self) -> io::Result<(String, Vec<u8>)> {
        sync_folder(&self.store.work_folder())?;
        self.is_handed_over = true;
        Ok((format!("{:032x}{JOURNAL_ENDING}", new_id()?), serde_json::to_vec(&self.journal)?))
    }

    pub fn commit(mut self) -> io::Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let (name, journal) = self.hand_over()?;
        if let Err(cause) = self.store.write_whole(&self.store.work_folder().join(name), &journal) {
            self.is_handed_over = false;
            return Err(cause);
        }
        self.store.apply_journals()
    }
}

impl Drop for Change {
    fn drop(&mut self) {
        for name in self.journal.added.iter().filter(|_| !self.is_handed_over) {
            // A file that stays is removed by the next compaction.
            let _ = fs::remove_file(self.store.work_folder().join(name.staged()));
        }
    }
}

impl Store {
    /// The committed changes whose files may not be in place yet. The caller holds the lock on names.
    pub(crate) fn journals(&self, diagnostics: &mut Vec<Diagnostic>) -> io::Result<Vec<(PathBuf, Journal)>> {
        let mut journals = Vec::new();
        for name in names_in(&self.work_folder())?.iter().filter(|name| name.ends_with(JOURNAL_ENDING)) {
            let path = self.work_folder().join(name);
            match Journal::read(&path) {
                Ok(journal) => journals.push((path, journal)),
                Err(cause) => diagnostics.push(Diagnostic::damage(cause).in_trace(&path.to_string_lossy())),
            }
        }
        Ok(journals)
    }

    /// Moves the files of all committed changes into place. It can be cut off and repeated at any point.
    pub fn apply_journals(&self) -> io::Result<()> {
        let _lease = self.share(Lock::Lease)?;
        let _names = self.take(Lock::Names)?;
        let journals = self.journals(&mut Vec::new())?;
        if journals.is_empty() {
            return Ok(());
        }
        let work = self.work_folder();
        sync_folder(&work)?;
        let mut folders = BTreeSet::new();
        for &name in journals.iter().flat_map(|(_, journal)| &journal.added) {
            let path = self.path_of(name);
            fs::create_dir_all(folder_of(&path))?;
            rename_if_present(&work.join(name.staged()), &path)?;
            let depth = if name.day.is_some() { 3 } else { 2 };
            folders.extend(path.ancestors().skip(1).take(depth).map(Path::to_owned));
        }
        for &name in journals.iter().flat_map(|(_, journal)| &journal.removed) {
            let path = self.path_of(name);
            rename_if_present(&path, &work.join(name.removed()))?;
            // This fails unless the folder is empty.
            let _ = fs::remove_dir(folder_of(&path));
            folders.extend(path.ancestors().skip(1).take(2).map(Path::to_owned));
        }
        folders.iter().filter(|folder| folder.exists()).try_for_each(|folder| sync_folder(folder))?;
        journals.iter().try_for_each(|(path, _)| fs::remove_file(path))
    }

    /// Deletes removed files and those of killed writers, unless somebody is using the store just now.
    pub fn clean_work_folder(&self) -> io::Result<()> {
        let Some(_lease) = self.try_to_take(Lock::Lease)? else { return Ok(()) };
        let work = self.work_folder();
        let names = names_in(&work)?;
        let mut needed = BTreeSet::new();
        for name in names.iter().filter(|name| name.contains(JOURNAL_ENDING)) {
            let journal = Journal::read(&work.join(name)).unwrap_or_default();
            needed.extend(journal.added.iter().map(|name| name.staged()));
        }
        let is_own = |name: &str| {
            let has_id = name.get(..32).is_some_and(|id| u128::from_str_radix(id, 16).is_ok());
            has_id && (name.ends_with(".new") || name.ends_with(".old"))
        };
        for name in names.iter().filter(|name| is_own(name) && !needed.contains(*name)) {
            fs::remove_file(work.join(name))?;
        }
        Ok(())
    }
}
