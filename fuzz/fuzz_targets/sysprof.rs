//! Sysprof's captures, with their tables.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackmill_fuzz::read_as("sysprof", data));
