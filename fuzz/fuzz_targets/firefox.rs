//! The Firefox Profiler's processed and Gecko profiles.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackmill_fuzz::read_as("firefox", data));
