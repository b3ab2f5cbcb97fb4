//! The `stackmill` command: arguments in, messages and an exit code out.

mod commands;
mod console;
mod inspect;
mod live_table;
mod options;
mod signals;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;

const PURGE_DELAY_MS: std::ffi::c_long = 50;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Turns profiler traces into folded stacks, flame graphs and reports
#[derive(Parser)]
#[command(name = "stackmill", version, max_term_width = 100, after_help = EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

const EXIT_CODES: &str = "\
Exit codes:
  0  The whole input was read
  1  No result; existing output files are untouched
  2  Wrong usage, or a filter that the input cannot answer
  3  A result was written, but part of the input was damaged, cut off or unreadable
  4  diff --fail-above or --fail-slower found a regression
  record -- COMMAND exits as the command did";

fn main() -> ExitCode {
    // Tables that were outgrown would otherwise stay resident for a second, which is most of a run. With no delay
    // at all, each batch's buffers would be fresh pages.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    signals::ignore_file_size_signal();
    Arguments::parse().command.run().into()
}
