//! `tail` on files that the tests write, grow and rotate.

mod log;
mod many_files;
mod metrics;
mod names;
mod push;
mod restarts;
mod rotation;
mod services;
mod sources;
mod windows;
