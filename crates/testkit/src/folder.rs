//! Temporary folders, and the committed fixtures.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, io};

use serde_json::Value;
use tempfile::TempDir;

use crate::run::{Run, stackmill};

pub fn testdata(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata").join(name)
}

/// All files under a folder, sorted. A missing folder has none.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = match folder.read_dir() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Vec::new(),
        entries => entries.unwrap(),
    };
    let mut files = Vec::new();
    for entry in entries {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.push(path);
        }
    }
    files.sort();
    files
}

/// A temporary folder in which commands run. It is removed when it is dropped.
pub struct Folder(TempDir);

impl Folder {
    pub fn empty() -> Self {
        // The kernel reports a mapped file by its path without links.
        Self(TempDir::new_in(env::temp_dir().canonicalize().unwrap()).unwrap())
    }

    /// A folder that holds these names and contents.
    pub fn of(files: &[(String, Vec<u8>)]) -> Self {
        let folder = Self::empty();
        for (name, content) in files {
            folder.write(name, content);
        }
        folder
    }

    /// A folder with a copy of each file in `source`.
    pub fn copy_of(source: impl AsRef<Path>) -> Self {
        let folder = Self::empty();
        for entry in fs::read_dir(source).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), folder.root().join(entry.file_name())).unwrap();
        }
        folder
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    /// Adds a copy of a file of `testdata/`.
    pub fn with_fixture(self, name: &str, fixture: &str) -> Self {
        fs::copy(testdata(fixture), self.create_parent(name)).unwrap();
        self
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    /// Writes a file, and makes the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.create_parent(name), content).unwrap();
    }

    pub fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        let mut file = File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(content.as_ref()).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    /// [`stackmill`], in this folder.
    pub fn stackmill(&self, words: &str) -> Run {
        let mut run = stackmill(words);
        run.command.current_dir(self.root());
        run
    }

    /// Returns the file's own path.
    fn create_parent(&self, name: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}
