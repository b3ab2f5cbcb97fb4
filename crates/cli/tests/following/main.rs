//! `tail` on files that the tests write, grow and rotate.

mod log;
mod restarts;
mod sources;
mod windows;
