//! stackprof's JSON and Marshal dumps.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackmill_fuzz::read_as("stackprof", data));
