//! What stackmill asks of the operating system and the CPU: mappings, prefetching, vector code, file identity, threads and perf events.
//!
//! This crate is internal to stackmill, has no stable interface, and holds all its `unsafe` code.

#![allow(unsafe_code)]

mod file_id;
mod file_lock;
mod guard;
mod held_files;
mod kernel;
mod lease;
mod mapping;
mod maps;
mod newlines;
pub mod perf_event;
mod prefetch;
pub mod process;
mod regular_file;
mod rename;
pub mod threads;

pub use file_id::{FileId, inode_generation};
pub use file_lock::{try_lock, try_lock_folder};
pub use held_files::{HeldFile, HeldFiles};
pub use kernel::kernel_build_id;
pub use lease::lacks_writer;
pub use mapping::{map, map_or_read};
pub use maps::{MapsLine, maps_of};
pub use newlines::Newlines;
pub use prefetch::{prefetch, prefetch_value};
pub use regular_file::open_regular;
pub use rename::{rename_if_present, sync_folder};
