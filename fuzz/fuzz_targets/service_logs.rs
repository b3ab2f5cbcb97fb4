//! Services' logs, with their envelopes and structured records, and the recognition of text.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    stackmill_decoder::Format::of(data);
    stackmill_fuzz::read_as("log", data);
});
