//! Unwinding and naming, on committed fixtures and made-up traces.

mod aarch64;
mod demo;
mod finding;
mod go;
mod jit;
mod kernel;
mod made_up;
