//! A folder in which programs are built, recorded and folded.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Deref;
use std::path::Path;

use serde_json::Value;
use stackmill_testkit::{Folder, Run};

pub const DWARF: &str = "-e cpu-clock:u --call-graph dwarf,24576";
pub const FRAME_POINTERS: &str = "-e cpu-clock:u -g";
/// The hot stack of `simple.c`, with and without its inlined frames.
pub const SIMPLE: &str = "_start;main;work;spin;outer;inner";
pub const SIMPLE_REAL: &str = "_start;main;work;spin";

/// It starts with the sources in `programs`.
pub struct Project(Folder);

impl Deref for Project {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.0
    }
}

/// A shell command that records to `trace/perf.data`, away from any binary.
pub fn record_command(options: &str, program: &str) -> String {
    let record = "env -i PATH=\"$PATH\" \"${PERF:-perf}\" record -q -N -F 1499 -m 4M";
    format!("{record} -o trace/perf.data {options} -- {program}")
}

impl Project {
    pub fn new() -> Self {
        let folder = Folder::copy_of(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/with_toolchains/programs"));
        fs::create_dir(folder.path("trace")).unwrap();
        Self(folder)
    }

    /// Runs `script`, which builds `program`, and records that.
    pub fn recording(script: &str) -> Self {
        let project = Self::new();
        project.sh(script);
        project.record(DWARF, "./program");
        project
    }

    #[track_caller]
    pub fn record(&self, options: &str, program: &str) -> String {
        self.sh(&record_command(options, program))
    }

    pub fn build_id(&self, file: &str) -> String {
        self.sh(&format!("readelf -n {file} | sed -n 's/.*Build ID: //p'"))
    }

    pub fn run(&self, words: &str) -> Run {
        self.stackmill(words).arg(self.path("trace/perf.data"))
    }

    pub fn samples(&self, options: &str) -> Vec<Value> {
        self.run(&format!("fold --format jsonl {options}")).ok().json_lines()
    }

    /// A sample's functions from the root, without the system's, whose names vary.
    pub fn own_stack(&self, sample: &Value) -> String {
        let is_own = |frame: &&Value| frame["module"].as_str().is_some_and(|path| self.holds(path));
        let frames = sample["frames"].as_array().unwrap().iter().rev().filter(is_own);
        frames.map(|frame| frame["function"].as_str().unwrap()).collect::<Vec<_>>().join(";")
    }

    pub fn holds(&self, path: &str) -> bool {
        Path::new(path).starts_with(self.root())
    }

    /// The distinct own stacks whose leaf is `leaf`.
    pub fn stacks_to(&self, leaf: &str, options: &str) -> BTreeSet<String> {
        let stacks = self.samples(options).into_iter().map(|sample| self.own_stack(&sample));
        stacks.filter(|stack| stack.rsplit(';').next() == Some(leaf)).collect()
    }

    /// The own stack of the most samples, given a `fold` that has yet to start.
    pub fn hottest_in(&self, fold: Run) -> String {
        let samples = fold.arg("--format=jsonl").ok().json_lines();
        let mut stacks: Vec<_> = samples.iter().map(|sample| self.own_stack(sample)).collect();
        stacks.retain(|stack| !stack.is_empty());
        stacks.sort();
        stacks.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).expect("no samples")[0].clone()
    }

    pub fn hottest(&self, options: &str) -> String {
        self.hottest_in(self.run(&format!("fold {options}")))
    }

    /// What `info` says about `program`.
    pub fn status(&self) -> String {
        let info = self.run("info --json").ok().json();
        let mut modules = info["modules"].as_array().unwrap().iter();
        let program = modules.find(|module| module["path"].as_str().unwrap().contains("/program"));
        program.unwrap()["status"].as_str().unwrap().to_owned()
    }
}
