//! perf.data, as a file and as a pipe, with and without `--off-cpu`.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackmill_fuzz::read_as("perf-data", data));
