//! Runs other programs in a folder, for the `with_*` targets.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::cache::home;
use crate::folder::Folder;
use crate::process::{output_of, text_of};

impl Folder {
    /// A bash script that stops at its first failure, and uses no debuginfod server or cache of the user's.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        command.args(["-euo", "pipefail", "-c", script]).current_dir(self.root());
        command.env_remove("DEBUGINFOD_URLS").env("XDG_CACHE_HOME", home().join(".cache"));
        command
    }

    /// Runs [`Self::shell`], and returns its output without the space around it.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        text_of(&mut self.shell(script)).trim().to_owned()
    }

    /// The perf that `PERF` names, without the user's settings, caches and environment. `words` are split at
    /// spaces.
    pub fn perf(&self, words: &str) -> Command {
        let mut command = Command::new(env::var_os("PERF").unwrap_or("perf".into()));
        command.env_clear().env("HOME", self.root());
        if let Some(path) = env::var_os("PATH") {
            command.env("PATH", path);
        }
        command.current_dir(self.root()).args(words.split_whitespace()).stdin(Stdio::null());
        command
    }

    /// Records to `perf.data`, and returns its path.
    #[track_caller]
    pub fn perf_record(&self, words: &str) -> PathBuf {
        output_of(&mut self.perf(&format!("record -N -o perf.data {words}")));
        self.path("perf.data")
    }
}
