//! `stackmill tail`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use stackmill::{Config, Error, Pipeline, Summary};

use crate::console::Exit;
use crate::options::{OUTPUT, Options, PROFILING, TAIL};
use crate::{live_table, signals};

/// A table that changed only every ten seconds would not look live.
const TABLE_WINDOW: Duration = Duration::from_secs(1);

const PURGE_DELAY_MS: std::ffi::c_long = 50;

const OUTPUT_HELP: &str =
    "Write each window to this file, with {start} for its start in nanoseconds. May be repeated";
const FORMAT_HELP: &str = "Write this format whatever the extension; without -o, folded or jsonl";
const WINDOW_HELP: &str = "The length of a window [default: 10s; for the table on a terminal, 1s]";

#[derive(Args)]
#[command(mut_arg("output", |option| option.help(OUTPUT_HELP)), mut_arg("format", |option| option.help(FORMAT_HELP)))]
#[command(mut_arg("window", |option| option.help(WINDOW_HELP)))]
#[command(after_help = "\
Examples:
  stackmill tail perf.data
  stackmill tail perf.data --window 1m -o 'out/{start}.svg' --checkpoint out.checkpoint
  perf record -g -o - -p 1234 | stackmill tail - --format jsonl")]
pub struct Tail {
    /// A growing trace, a FIFO, - for standard input, or the folder of `perf record --switch-output`
    path: PathBuf,
    #[command(flatten)]
    options: Options<{ OUTPUT | TAIL | PROFILING }>,
}

impl Tail {
    pub fn run(self) -> Exit {
        let has_window = self.options.given.contains(&"window");
        let (mut config, console) = self.options.with_traces(vec![self.path]);
        let shows_table = shows_table(&config);
        let follow = config.follow.get_or_insert_default();
        if shows_table && !has_window {
            follow.window = TABLE_WINDOW;
        }
        console.finish(follow_until_signalled(config))
    }
}

fn shows_table(config: &Config) -> bool {
    config.output.is_empty()
        && config.branches.is_empty()
        && config.format.is_none()
        && io::stdout().is_terminal()
}

pub fn follow_until_signalled(config: Config) -> Result<Summary, Error> {
    // The buffers of one read serve the next, and returning them in between would double the time in the kernel.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    let shows_table = shows_table(&config);
    let pipeline = Pipeline::new(config)?;
    signals::stop_on_signal(pipeline.progress());
    if shows_table { live_table::tail(pipeline) } else { pipeline.tail() }
}
