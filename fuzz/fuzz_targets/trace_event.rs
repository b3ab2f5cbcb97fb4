//! Trace events, and Chrome's timelines.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackmill_fuzz::read_as("trace-event", data));
