//! What stackmill asks of the operating system and the CPU: mappings, prefetching, file identity and threads.
//!
//! This crate is internal to stackmill, has no stable interface, and holds all its `unsafe` code.

#![allow(unsafe_code)]

mod file_id;
mod guard;
mod mapping;
mod prefetch;
mod tag_index;
pub mod threads;

pub use file_id::{FileId, inode_generation};
pub use mapping::{Paging, map, map_or_read};
pub use prefetch::{prefetch, prefetch_value};
pub use tag_index::{Tag, TagIndex};
