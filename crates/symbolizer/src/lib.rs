//! Unwinding and naming.
//!
//! Each worker has a [`StackWalker`], which turns stacks into sites with caches of its own and no
//! locks. A [`Symbolizer`] gives each distinct site its names, as late as the outputs allow. Both draw
//! on one shared [`ModuleRegistry`] of binaries.
//!
//! This crate is internal to stackmill and has no stable interface.

mod binary_cache;
mod frame_pointer;
mod interpreted;
mod jit;
mod kernel;
mod mapped_file;
mod registry;
mod rule_cache;
mod site_cache;
mod site_index;
mod symbol_cache;
mod symbol_source;
mod symbolizer;
mod unwind;
mod vdso;
mod walker;

pub use binary_cache::BinaryCache;
pub use kernel::Kallsyms;
pub use registry::{ModuleRegistry, Options};
pub use rule_cache::CacheCounts;
pub use stackmill_cache::Cache;
pub use stackmill_debuginfo::{
    Attempt, Debuginfod, DownloadProgress, Identity, Refusal, SearchPlace, UnitCounts,
};
pub use stackmill_model::StackEnd;
pub use symbol_source::{Status, SymbolStatus};
pub use symbolizer::Symbolizer;
pub use walker::StackWalker;
