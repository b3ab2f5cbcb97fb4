//! `tail` on files that the tests write, grow and rotate.

mod log;
mod restarts;
mod scene;
mod sources;
#[path = "../support/mod.rs"]
mod support;
mod windows;
// The recordings' tests use the rest.
#[allow(unused_imports)]
#[path = "../recordings/writer/mod.rs"]
mod writer;
