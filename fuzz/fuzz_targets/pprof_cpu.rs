//! The binary CPU profiles of gperftools and Java.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackmill_fuzz::read_as("pprof-cpu", data));
