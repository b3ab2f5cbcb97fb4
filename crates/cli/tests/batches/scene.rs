//! A folder to run in, and what the runs leave there.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Run, stackmill, testdata};

pub type Stacks = BTreeMap<String, u64>;
pub type Files = Vec<(String, Vec<u8>)>;

pub struct Scene(TempDir);

pub fn file(name: &str, content: impl AsRef<[u8]>) -> (String, Vec<u8>) {
    (name.to_owned(), content.as_ref().to_vec())
}

pub fn fixture(name: &str) -> Vec<u8> {
    fs::read(testdata(name)).unwrap()
}

pub fn add(sum: &mut Stacks, more: Stacks) {
    more.into_iter().for_each(|(stack, weight)| *sum.entry(stack).or_default() += weight);
}

/// All files under a folder.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files =
        Vec::from_iter(entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }));
    files.sort();
    files
}

impl Scene {
    pub fn of(files: &[(String, Vec<u8>)]) -> Self {
        let scene = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, content)| scene.write(name, content));
        scene
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn run(&self, words: &str) -> Run {
        let mut run = stackmill(words);
        run.command.current_dir(&self.0);
        run
    }

    pub fn batch(&self, words: &str) -> Run {
        self.run(&format!("batch --manifest manifest {words}"))
    }

    pub fn manifest(&self) -> Vec<Value> {
        serde_json::Deserializer::from_slice(&self.read("manifest")).into_iter().map(Result::unwrap).collect()
    }

    /// One key of each line of the manifest.
    pub fn column(&self, key: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        self.manifest().iter().map(|entry| text(&entry[key])).collect()
    }

    pub fn paths_where(&self, key: &str, value: impl Into<Value>) -> Vec<String> {
        let value = value.into();
        let entries = self.manifest().into_iter().filter(|entry| entry[key] == value);
        entries.map(|entry| entry["path"].as_str().unwrap().to_owned()).collect()
    }
}
