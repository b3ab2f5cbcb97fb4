//! Traces of a fleet, as JSON Lines whose every sample is known.

use serde_json::json;
use stackmill_testkit::{Folder, Stacks, files_under};

/// 2026-12-14 00:00 UTC.
pub const START: i64 = 1_797_206_400;
pub const HOUR: i64 = 3600;

#[derive(Clone, Debug)]
pub struct Sample {
    pub milliseconds: i64,
    pub event: (&'static str, &'static str, &'static str),
    pub comm: &'static str,
    pub version: Option<&'static str>,
    pub stack: String,
    pub weight: u64,
}

pub const CPU: (&str, &str, &str) = ("cpu", "nanoseconds", "cpu");
pub const CPU_CLOCK: (&str, &str, &str) = ("cpu-clock", "nanoseconds", "cpu");
pub const ALLOC: (&str, &str, &str) = ("alloc_space", "bytes", "alloc");

/// A sample of CPU time, so many seconds after the start.
pub fn sample(seconds: i64, stack: &str, weight: u64) -> Sample {
    Sample {
        milliseconds: seconds * 1000,
        event: CPU,
        comm: "app",
        version: None,
        stack: stack.to_owned(),
        weight,
    }
}

pub fn trace(samples: &[Sample]) -> String {
    let line = |sample: &Sample| {
        let frame = |name: &str| json!({ "function": name, "module": "/srv/app", "file": "app.c", "line": name.len(), "inlined": false });
        let (event, unit, kind) = sample.event;
        let line = json!({
            "unix_ns": (START * 1000 + sample.milliseconds) * 1_000_000,
            "comm": sample.comm, "event": event, "unit": unit, "kind": kind,
            "labels": sample.version.map_or(json!({}), |version| json!({ "version": version })),
            "weight": sample.weight,
            "frames": Vec::from_iter(sample.stack.rsplit(';').map(frame)),
        });
        format!("{line}\n")
    };
    samples.iter().map(line).collect()
}

pub fn stacks(pairs: &[(&str, u64)]) -> Stacks {
    pairs.iter().map(|&(stack, weight)| (stack.to_owned(), weight)).collect()
}

/// The Parquet files of one of the tables of the store `history`.
pub fn files_of(folder: &Folder, table: &str) -> Vec<std::path::PathBuf> {
    files_under(&folder.path(format!("history/{table}")))
}
