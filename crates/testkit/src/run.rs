//! Runs the real binary, cut off from the user's caches and servers.

use std::ffi::OsStr;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, thread};

use serde_json::Value;

use crate::cache::home;
use crate::stacks::{Stacks, parse_stacks};

/// The binary that was built for this run of the tests. Cargo and nextest tell each test of `stackmill-cli`.
pub fn binary() -> PathBuf {
    let path = env::var_os("CARGO_BIN_EXE_stackmill");
    path.expect("run this test through Cargo, or set CARGO_BIN_EXE_stackmill").into()
}

/// A run that has yet to start.
pub struct Run {
    pub command: Command,
    input: Vec<u8>,
    piece: usize,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// `words` are split at spaces; add paths and patterns with [`Run::arg`].
pub fn stackmill(words: &str) -> Run {
    let mut command = Command::new(binary());
    command.env_clear().env("HOME", home()).args(words.split_whitespace());
    Run { command, input: Vec::new(), piece: usize::MAX }
}

impl Run {
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn env(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(key, value);
        self
    }

    /// Feeds standard input through a pipe.
    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Writes that input this many bytes at a time.
    pub fn in_pieces_of(self, piece: usize) -> Self {
        Self { piece, ..self }
    }

    /// Has the run killed if it takes 1 GB of memory, or goes on and on. `limits` is shell code that runs first.
    pub fn confined(mut self, limits: &str) -> Self {
        let script = format!("ulimit -d 1000000 && {limits} && exec timeout -s KILL 120 \"$0\" \"$@\"");
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().env("HOME", home()).env("PATH", "/usr/bin:/bin");
        shell.args(["-c", &script]).arg(self.command.get_program()).args(self.command.get_args());
        self.command = shell;
        self
    }

    pub fn run(mut self) -> Outcome {
        let piped = self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        // A run that refuses its input stops reading it.
        let writer =
            thread::spawn(move || self.input.chunks(self.piece).all(|piece| stdin.write_all(piece).is_ok()));
        let output = child.wait_with_output().unwrap();
        writer.join().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(!stderr.contains("panicked"), "{stderr}");
        Outcome { code: output.status.code(), stdout: output.stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Outcome {
        let outcome = self.run();
        assert_eq!(outcome.code, Some(code), "{}", outcome.stderr);
        outcome
    }

    #[track_caller]
    pub fn ok(self) -> Outcome {
        self.exits(0)
    }
}

impl Outcome {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Folded output, as each stack's weight.
    pub fn stacks(&self) -> Stacks {
        parse_stacks(&self.text())
    }

    /// Checks that standard error holds these words.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "`{words}` is not in:\n{}", self.stderr);
        self
    }
}
