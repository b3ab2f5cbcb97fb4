//! Unwinding and naming.
//!
//! Each worker has a [`Resolver`], which turns stacks into sites with caches of its own and no
//! locks. A [`Namer`] gives each distinct site its names, as late as the outputs allow. Both draw
//! on one shared [`Library`] of binaries.
//!
//! This crate is internal to stackmill and has no stable interface.

mod backing;
mod files;
mod jit;
mod kernel;
mod library;
mod memo;
mod namer;
mod resolver;
mod rules;
mod shelf;
mod site_cache;
mod site_index;
mod unwind;
mod vdso;

pub use backing::{Standing, Status};
pub use library::{Library, Options};
pub use namer::Namer;
pub use resolver::Resolver;
pub use rules::CacheCounts;
pub use shelf::Shelf;
pub use stackmill_debuginfo::{Debuginfod, DownloadProgress, Identity, UnitCounts};
pub use unwind::Ending;
