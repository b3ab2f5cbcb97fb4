//! A folder in which `tail` runs in the background.

// Two test targets each use their own part.
#![allow(dead_code)]

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use crate::support::{Outcome, Run, stackmill};

pub type Stacks = BTreeMap<String, u64>;
/// By file name.
pub type Windows = BTreeMap<String, Stacks>;

pub struct Scene(tempfile::TempDir);

/// A process that does not outlive its test.
pub struct Running(pub Child);

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(30), "waited in vain");
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Scene {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let mut file = File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    pub fn stackmill(&self, words: &str) -> Run {
        let mut run = stackmill(words);
        run.command.current_dir(self.0.path());
        run
    }

    pub fn tail(&self, words: &str) -> Run {
        self.stackmill(&format!("tail -o out/{{start}}.folded {words}"))
    }

    pub fn start(&self, words: &str) -> Running {
        Running(self.tail(words).command.spawn().unwrap())
    }

    /// The files in `out`, with the hidden ones.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("out")).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
    }

    pub fn windows(&self) -> Windows {
        let read = |name: String| {
            let stdout = fs::read(self.path("out").join(&name)).unwrap();
            (name, Outcome { code: None, stdout, stderr: String::new() }.stacks())
        };
        self.names().into_iter().filter(|name| !name.starts_with('.')).map(read).collect()
    }

    pub fn sum(&self) -> Stacks {
        sum_of(self.windows())
    }
}

pub fn sum_of(windows: Windows) -> Stacks {
    let mut sum = Stacks::new();
    for (stack, weight) in windows.into_values().flatten() {
        *sum.entry(stack).or_default() += weight;
    }
    sum
}

impl Running {
    #[track_caller]
    pub fn succeeds(mut self) {
        wait_until(|| self.0.try_wait().unwrap().is_some());
        assert_eq!(self.0.wait().unwrap().code(), Some(0));
    }

    #[track_caller]
    pub fn stops_on(self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        self.succeeds();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
