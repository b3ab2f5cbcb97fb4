//! V8's profiles of the heap.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackmill_fuzz::read_as("heapprofile", data));
