//! Compares with real perf, which `PERF` names. It needs a C compiler and the right to record the
//! kernel and its tracepoints; see docs/perf-data.md.

mod live;
mod perf;
mod read_back;
mod script;
#[path = "../support/mod.rs"]
mod support;
#[path = "../recordings/writer/mod.rs"]
mod writer;
