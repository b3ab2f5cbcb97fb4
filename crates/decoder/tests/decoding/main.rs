//! The decoders by themselves: bytes in, a header and samples out.

mod chunking;
mod dates;
mod events;
mod labels;
mod perf_data;
mod reference;
mod support;
mod truncation;
