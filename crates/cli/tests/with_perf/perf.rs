//! Runs perf on a program of ours, in a folder of its own.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::support::testdata;

pub struct Lab(TempDir);

impl Lab {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Compiles `testdata/recordings/PROGRAM.c`.
    pub fn with(program: &str) -> Self {
        let lab = Self::empty();
        let mut compiler = Command::new("cc");
        compiler.args(["-O0", "-g", "-fno-omit-frame-pointer", "-pthread", "-Wl,--build-id", "-o"]);
        output_of(compiler.arg(lab.path(program)).arg(testdata(&format!("recordings/{program}.c"))));
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// perf without the user's settings, caches and environment. `words` are split at spaces.
    pub fn perf(&self, words: &str) -> Command {
        let mut command = Command::new(env::var_os("PERF").unwrap_or("perf".into()));
        command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path))).env("HOME", self.0.path());
        command.current_dir(self.0.path()).args(words.split_whitespace()).stdin(Stdio::null());
        command
    }

    /// Returns the path of the recording.
    #[track_caller]
    pub fn record(&self, words: &str) -> PathBuf {
        output_of(&mut self.perf(&format!("record -N -o perf.data {words}")));
        self.path("perf.data")
    }
}

#[track_caller]
pub fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
