//! Reports, transforms, differences and outputs, on inputs whose answers are known.

mod diff;
mod outputs;
mod pprof;
mod report;
mod transforms;
