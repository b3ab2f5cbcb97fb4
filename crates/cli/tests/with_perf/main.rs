//! Compares with real perf, which `PERF` names. It needs a C compiler and the right to record the
//! kernel and its tracepoints; see docs/perf-data.md.

mod advice;
mod annotate;
mod live;
mod read_back;
mod script;
mod shaping;
