//! Compares `collapse` with inferno's programs, and `fold` of `perf script` with `fold` of its recording.

mod inferno;
mod layouts;
mod source;
