//! Finds and runs the consumers. One that is missing fails the test.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use stackmill_testkit::{Folder, text_of};

/// What a script that opens a page takes as its second argument.
pub const BROWSERS: [&str; 2] = ["chromium", "firefox"];

pub fn installed(name: &str) -> PathBuf {
    let folder =
        std::env::var_os("CONSUMERS").expect("run `.ci/install-consumers DIR`, and set CONSUMERS=DIR");
    Path::new(&folder).join(name)
}

#[track_caller]
pub fn output(folder: &Folder, command: &mut Command) -> String {
    text_of(command.current_dir(folder.root()))
}

/// Runs a script of this folder, which prints JSON.
pub fn node(folder: &Folder, script: &str, argument: &str) -> Value {
    node_with(folder, script, &[argument])
}

pub fn node_with(folder: &Folder, script: &str, arguments: &[&str]) -> Value {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/with_consumers/scripts").join(script);
    let mut node = Command::new(installed("node/bin/node"));
    serde_json::from_str(&output(folder, node.arg(script).args(arguments))).unwrap()
}

pub fn python(folder: &Folder, program: &str, argument: impl AsRef<std::ffi::OsStr>) -> String {
    let mut python = Command::new("python3");
    output(folder, python.env("PYTHONPATH", installed("python")).args(["-c", program]).arg(argument))
}
