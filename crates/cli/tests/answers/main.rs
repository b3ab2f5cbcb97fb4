//! Reports, transforms, differences and outputs, on inputs whose answers are known.

mod diff;
mod known;
mod outputs;
mod pprof;
mod report;
#[path = "../support/mod.rs"]
mod support;
mod transforms;
