//! V8's profiles of CPU time.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackmill_fuzz::read_as("cpuprofile", data));
