//! Runs `batch` in a folder, and reads the manifest that it leaves.

use std::fs;

use serde_json::Value;
use stackmill_testkit::{Folder, Run, testdata};

pub type Files = Vec<(String, Vec<u8>)>;

pub fn file(name: &str, content: impl AsRef<[u8]>) -> (String, Vec<u8>) {
    (name.to_owned(), content.as_ref().to_vec())
}

pub fn fixture(name: &str) -> Vec<u8> {
    fs::read(testdata(name)).unwrap()
}

pub trait Batch {
    fn batch(&self, words: &str) -> Run;
    fn manifest(&self) -> Vec<Value>;
    /// One key of each line of the manifest.
    fn column(&self, key: &str) -> Vec<String>;
    fn paths_where(&self, key: &str, value: impl Into<Value>) -> Vec<String>;
}

impl Batch for Folder {
    fn batch(&self, words: &str) -> Run {
        self.stackmill(&format!("batch --manifest manifest {words}"))
    }

    fn manifest(&self) -> Vec<Value> {
        serde_json::Deserializer::from_slice(&self.read("manifest")).into_iter().map(Result::unwrap).collect()
    }

    fn column(&self, key: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        self.manifest().iter().map(|entry| text(&entry[key])).collect()
    }

    fn paths_where(&self, key: &str, value: impl Into<Value>) -> Vec<String> {
        let value = value.into();
        let entries = self.manifest().into_iter().filter(|entry| entry[key] == value);
        entries.map(|entry| entry["path"].as_str().unwrap().to_owned()).collect()
    }
}
