//! The text profiles of gperftools, jemalloc, Go and Java.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackmill_fuzz::read_as("pprof-text", data));
