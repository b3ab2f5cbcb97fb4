//! Runs the binary on a recording's bytes.

use std::fs;

use serde_json::Value;
use stackmill_testkit::{Folder, Outcome, stackmill};

/// Runs `words` on a file that holds `recording`.
#[track_caller]
pub fn on_file(words: &str, recording: &[u8], code: i32) -> Outcome {
    let folder = Folder::empty();
    let path = folder.path("perf.data");
    fs::write(&path, recording).unwrap();
    stackmill(words).arg(path).exits(code)
}

/// Folds a sound recording, showing each frame as `module+0xoffset`.
#[track_caller]
pub fn fold(options: &str, recording: &[u8]) -> Outcome {
    on_file(&format!("fold --addrs {options}"), recording, 0)
}

/// The lines of the folded output.
#[track_caller]
pub fn folded(options: &str, recording: &[u8]) -> Vec<String> {
    fold(options, recording).text().lines().map(str::to_owned).collect()
}

/// `[read, kept, filtered, rejected, lost]`, as `--stats` gives them.
#[track_caller]
pub fn accounts(options: &str, recording: &[u8], code: i32) -> [u64; 5] {
    let folder = Folder::empty();
    let (trace, stats) = (folder.path("perf.data"), folder.path("stats.json"));
    fs::write(&trace, recording).unwrap();
    stackmill(&format!("fold {options} --stats")).arg(&stats).arg(trace).exits(code);
    let stats: Value = serde_json::from_slice(&fs::read(stats).unwrap()).unwrap();
    ["read", "kept", "filtered", "rejected", "lost"].map(|key| stats["samples"][key].as_u64().unwrap())
}

/// One numeric field of each JSON line.
pub fn column(outcome: &Outcome, key: &str) -> Vec<u64> {
    outcome.json_lines().iter().map(|line| line[key].as_u64().unwrap()).collect()
}

/// `NAME SAMPLES WEIGHT` for each event that `info` finds samples of.
#[track_caller]
pub fn event_totals(recording: &[u8]) -> Vec<String> {
    let info = on_file("info --json", recording, 0).json();
    let sampled = info["events"].as_array().unwrap().iter().filter(|event| event["samples"] != 0);
    sampled
        .map(|event| format!("{} {} {}", event["name"].as_str().unwrap(), event["samples"], event["weight"]))
        .collect()
}
