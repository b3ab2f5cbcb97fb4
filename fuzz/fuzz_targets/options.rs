//! What users type: time ranges, durations, patterns, probe specs and pipeline files.

#![no_main]

use std::fs;

use stackmill::internal::parse_duration;
use stackmill::{Config, Pipeline, TimeRange};
use stackmill_debuginfo::{Pattern, ProbeSpec};
use stackmill_model::names::demangle;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for line in String::from_utf8_lossy(data).lines() {
        let _ =
            (line.parse::<TimeRange>(), parse_duration(line), Pattern::parse(line), ProbeSpec::parse(line));
        demangle(line.as_bytes());
    }
    let path = stackmill_fuzz::scratch().join("pipeline.toml");
    fs::write(&path, data).unwrap();
    // The pipeline is never run, so the paths in it are not opened.
    let _ = Config::from_file(&path).and_then(Pipeline::new);
});
