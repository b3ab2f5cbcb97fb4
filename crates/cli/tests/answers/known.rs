//! Inputs with known answers, and naive counts to compare with.

// Two test targets use this module, each its own part.
#![allow(dead_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Run, stackmill, testdata};

pub type Stacks = BTreeMap<String, u64>;
/// Self and total, by function.
pub type Figures = BTreeMap<String, (u64, u64)>;

/// Nanoseconds: the demo was recorded at 999 Hz.
pub const DEMO_PERIOD: u64 = 1_001_001;

/// A temporary folder in which commands run. It starts with a copy of the demo.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        for name in ["demo", "perf.data"] {
            fs::copy(testdata("demo").join(name), folder.path(name)).unwrap();
        }
        folder
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn stackmill(&self, words: &str) -> Run {
        let mut run = stackmill(words);
        run.command.current_dir(&self.0);
        run
    }
}

/// The demo's samples by stack, as perf and llvm-symbolizer give them.
pub fn demo_stacks() -> Stacks {
    let mut stacks = Stacks::new();
    for line in fs::read_to_string(testdata("demo/expected.txt")).unwrap().lines() {
        let (count, frames) = line.split_once(' ').unwrap();
        let names = frames.rsplit(' ').map(|frame| frame.trim_start_matches('<').split_once('@').unwrap().0);
        *stacks.entry(Vec::from_iter(names).join(";")).or_default() += count.parse::<u64>().unwrap();
    }
    stacks
}

pub fn demo_samples() -> u64 {
    demo_stacks().values().sum()
}

/// With each count multiplied by `period`.
pub fn figures_of(stacks: &Stacks, period: u64) -> Figures {
    let mut figures = Figures::new();
    for (stack, count) in stacks {
        for name in BTreeSet::from_iter(stack.split(';')) {
            let (own, total) = figures.entry(name.to_owned()).or_default();
            *own += if stack.rsplit(';').next() == Some(name) { count * period } else { 0 };
            *total += count * period;
        }
    }
    figures
}

/// The figures in a list of `report --json`.
pub fn reported(list: &Value) -> Figures {
    let figures = |entry: &Value| (entry["self"].as_u64().unwrap(), entry["total"].as_u64().unwrap());
    names(list).into_iter().map(str::to_owned).zip(list.as_array().unwrap().iter().map(figures)).collect()
}

pub fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()).collect()
}
