//! Compares `collapse` with inferno's programs, and `fold` of `perf script` with `fold` of its recording.

mod inferno;
mod layouts;
#[allow(dead_code)]
#[path = "../with_perf/perf.rs"]
mod perf;
mod source;
#[path = "../support/mod.rs"]
mod support;
