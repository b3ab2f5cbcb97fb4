//! `stackmill tail`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use stackmill::internal::parse_duration;
use stackmill::{Config, Error, Follow, Pipeline, Summary};

use crate::console::Exit;
use crate::options::{Reading, Shaping};
use crate::{live_table, signals};

/// A table that changed only every ten seconds would not look live.
const TABLE_WINDOW: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(after_help = "\
Examples:
  stackmill tail perf.data
  stackmill tail perf.data --window 1m -o 'out/{start}.svg' --checkpoint out.checkpoint
  perf record -g -o - -p 1234 | stackmill tail - --format jsonl")]
pub struct Tail {
    /// A growing trace, a FIFO, - for standard input, or the folder of `perf record --switch-output`
    path: PathBuf,
    /// The length of a window [default: 10s; for the table on a terminal, 1s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    window: Option<Duration>,
    /// Write each window to this file, with {start} for its start in nanoseconds. May be repeated
    #[arg(short, long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// Write this format whatever the extension; without -o, folded or jsonl
    #[arg(long, value_name = "NAME")]
    format: Option<String>,
    /// Keep the progress in this file, and go on from it after a restart
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// End when nothing new has come for this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    idle_exit: Option<Duration>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    shaping: Shaping,
}

impl Tail {
    pub fn run(self) -> Exit {
        let (mut config, console) = self.reading.into_config(vec![self.path]);
        self.shaping.apply(&mut config);
        (config.output, config.format) = (self.output, self.format);
        let mut follow = Follow::default();
        follow.window = self.window.or(shows_table(&config).then_some(TABLE_WINDOW)).unwrap_or(follow.window);
        (follow.checkpoint, follow.idle_exit) = (self.checkpoint, self.idle_exit);
        config.follow = Some(follow);
        console.conclude(follow_until_signalled(config))
    }
}

fn shows_table(config: &Config) -> bool {
    config.output.is_empty()
        && config.branches.is_empty()
        && config.format.is_none()
        && io::stdout().is_terminal()
}

pub fn follow_until_signalled(config: Config) -> Result<Summary, Error> {
    let shows_table = shows_table(&config);
    let pipeline = Pipeline::new(config)?;
    signals::stop_on_signal(pipeline.progress());
    if shows_table { live_table::tail(pipeline) } else { pipeline.tail() }
}
