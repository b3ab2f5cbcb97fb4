//! The demo recording, whose stacks are known, and naive counts to compare with.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::Value;

use crate::folder::{Folder, testdata};
use crate::stacks::Stacks;

/// Self and total, by function.
pub type Figures = BTreeMap<String, (u64, u64)>;

/// Nanoseconds: the demo was recorded at 999 Hz.
pub const DEMO_PERIOD: u64 = 1_001_001;

impl Folder {
    /// A folder with the demo's binary and its `perf.data`.
    pub fn demo() -> Self {
        Self::empty().with_fixture("demo", "demo/demo").with_fixture("perf.data", "demo/perf.data")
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
            if stack.rsplit(';').next() == Some(name) {
                *own += count * period;
            }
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
