//! Reports, transforms, differences and outputs, on inputs whose answers are known.

mod annotate;
mod diff;
mod gate;
mod outputs;
mod pprof;
mod report;
mod shaping;
mod transforms;
