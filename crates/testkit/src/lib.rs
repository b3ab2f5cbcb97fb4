//! What the tests share. A helper that fails panics, and so fails its test.
//!
//! This crate depends on no other crate of the workspace, so that a mistake there cannot cancel out here.

mod cache;
pub mod debuginfod;
pub mod demo;
mod folder;
pub mod http;
pub mod mono;
pub mod packing;
mod peers;
pub mod perf_data;
mod process;
pub mod profilers;
pub mod pyroscope;
mod random;
mod run;
pub mod runtimes;
mod stacks;
mod tail;
pub mod viewer;

pub use cache::{cache_entries, cache_folder, home, settle};
pub use folder::{Folder, files_under, testdata};
pub use process::{Running, output_of, text_of, wait_until};
pub use random::Random;
pub use run::{Outcome, Run, binary, stackmill};
pub use stacks::{Stacks, add_stacks, parse_stacks, weight_under};
pub use tail::{Monitored, Windows, sum_of};
