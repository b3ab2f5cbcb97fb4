//! `stackmill tail`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clap::Args;
use stackmill::internal::on_notice;
use stackmill::{Config, Pipeline};
use stackmill_sys::threads::lock;

use crate::console::{Console, Exit};
use crate::options::{FILES, OUTPUT, Options, PROFILING, STORE, TAIL};
use crate::{live_table, signals};

/// A table that changed only every ten seconds would not look live.
const TABLE_WINDOW: Duration = Duration::from_secs(1);

/// The summary lists fewer notices than this, so no more have to be kept from being printed twice.
const MAX_REMEMBERED: usize = 64;

const OUTPUT_HELP: &str = "Write each window to this file. In its name, {start} is the start in nanoseconds, {date} or {date:%F/%H%M%S} its date in UTC, and {KEY} the value of a label. May be repeated";
const FORMAT_HELP: &str = "Write this format whatever the extension; without -o, folded or jsonl";
const WINDOW_HELP: &str = "The length of a window [default: 10s; for the table on a terminal, 1s]";

#[derive(Args)]
#[command(mut_arg("output", |option| option.help(OUTPUT_HELP)), mut_arg("format", |option| option.help(FORMAT_HELP)))]
#[command(mut_arg("window", |option| option.help(WINDOW_HELP)))]
#[command(after_help = "\
Examples:
  stackmill tail perf.data
  stackmill tail perf.data --window 1m -o 'out/{start}.svg' --checkpoint out.checkpoint
  stackmill tail '/var/log/pods/*/*/*.log' --path-labels '{pod}/{container}/*' -o 'out/{container}/{date}.pb.gz'
  perf record -g -o - -p 1234 | stackmill tail - --format jsonl")]
pub struct Tail {
    /// Growing traces, quoted patterns, and folders such as one that perf records into with
    /// --switch-output; or one FIFO, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    options: Options<{ OUTPUT | STORE | TAIL | FILES | PROFILING }>,
}

impl Tail {
    pub fn run(self) -> Exit {
        let has_window = self.options.given.contains(&"window");
        let (mut config, console) = self.options.with_traces(self.paths);
        let shows_table = shows_table(&config);
        let follow = config.follow.get_or_insert_default();
        if shows_table && !has_window {
            follow.window = TABLE_WINDOW;
        }
        follow_until_signalled(config, console)
    }
}

fn shows_table(config: &Config) -> bool {
    config.output.is_empty()
        && config.branches.is_empty()
        && config.store.is_none()
        && config.format.is_none()
        && config.follow.as_ref().is_none_or(|follow| follow.push.is_none())
        && io::stdout().is_terminal()
}

pub fn follow_until_signalled(config: Config, console: Console) -> Exit {
    let shows_table = shows_table(&config);
    let pipeline = match Pipeline::new(config) {
        Ok(pipeline) => pipeline,
        Err(error) => return console.finish(Err(error)),
    };
    signals::stop_on_signal(pipeline.progress());
    if shows_table {
        return console.finish(live_table::tail(pipeline));
    }

    let printed = Arc::new(Mutex::new(Vec::new()));
    let own = printed.clone();
    on_notice(&pipeline.progress(), move |notice| {
        console.print_notice(notice);
        let mut printed = lock(&own);
        if printed.len() < MAX_REMEMBERED {
            printed.push(notice.clone());
        }
    });
    let mut result = pipeline.tail();
    let is_partial = result.as_ref().is_ok_and(|summary| summary.is_partial());
    if let Ok(summary) = &mut result {
        summary.notices.retain(|notice| !lock(&printed).contains(notice));
    }
    let exit = console.finish(result);
    if is_partial { Exit::Partial } else { exit }
}
