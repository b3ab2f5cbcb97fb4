//! `batch`, on traces of known content and on archives that are written here.

#[path = "../support/mod.rs"]
mod support;
#[path = "../recordings/writer/mod.rs"]
mod writer;

mod archives;
mod binaries;
mod events;
mod inputs;
mod mixed;
mod packing;
mod scene;
mod state;
