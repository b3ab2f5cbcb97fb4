//! Takes samples from the kernel, and adds what can be read only while their threads stand still.
//!
//! ```text
//! each CPU's samples ──▶ its sampler ─┐
//!                                     ├─▶ queue ──▶ Recorder::take, in the order of time
//! mappings and switches ──▶ watcher ──┘
//! ```
//!
//! This crate is internal to stackmill and has no stable interface.

mod attr;
mod binaries;
mod events;
mod host;
mod late_reads;
mod procfs;
mod python;
mod queue;
mod recorder;
mod records;
mod refusal;
mod sampler;
mod shared;
mod stack_memory;
mod target;
mod waits;
mod watcher;

pub use host::now;
pub use recorder::{Options, Recorder};
pub use refusal::Refusal;
pub use target::Target;
