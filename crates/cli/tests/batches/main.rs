//! `batch`, on traces of known content and on archives that are written here.

mod archives;
mod binaries;
mod events;
mod inputs;
mod manifest;
mod mixed;
mod state;
