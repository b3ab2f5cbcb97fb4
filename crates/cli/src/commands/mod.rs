//! One module for each command.

mod annotate;
mod batch;
mod collapse;
mod compact;
mod diff;
mod fold;
mod info;
mod inspect;
mod manuals;
mod outliers;
mod record;
mod report;
mod run;
mod tail;
mod trend;
mod view;

use std::io::{self, IsTerminal, Write};

use clap::Subcommand;
use stackmill::{Config, Error, Pipeline};

use crate::console::{Console, Exit};

#[derive(Subcommand)]
pub enum Command {
    /// Profile a command, running processes or a cgroup
    Record(Box<record::Record>),
    /// Turn traces into folded stacks, a flame graph or another output
    Fold(Box<fold::Fold>),
    /// Tell what a trace holds, and which of its modules can be named
    Info(Box<info::Info>),
    /// Stand in for stackcollapse-FORMAT.pl and inferno-collapse-FORMAT: their flags, their output
    Collapse(collapse::Collapse),
    /// Follow a growing trace, and emit a profile for each window
    Tail(Box<tail::Tail>),
    /// Merge folders and archives of traces
    Batch(Box<batch::Batch>),
    /// Merge the small files of a store, and drop its old dates
    Compact(Box<compact::Compact>),
    /// Run a fold, a tail, a batch or a recording that a file describes
    Run(run::Run),
    /// Show functions by self and total, the call tree, or callers and callees
    Report(Box<report::Report>),
    /// Show a function's source and instructions, each line with its weight
    Annotate(Box<annotate::Annotate>),
    /// Show what changed between two traces or sets of runs, and whether it is more than noise
    Diff(Box<diff::Diff>),
    /// Show functions' shares over time, and find what changed when
    Trend(Box<trend::Trend>),
    /// Find the hosts, or the values of any label, that are unlike the others
    Outliers(Box<outliers::Outliers>),
    /// Explore a trace in the browser: a heat map over time, a flame graph and a table
    View(Box<view::View>),
    /// List a binary's functions and their inline instances
    Functions(inspect::Functions),
    /// Print probe points as lines for uprobe_events or kprobe_events
    Probe(inspect::Probe),
    /// Turn addresses into inline chains with files and lines
    Symbolize(inspect::Symbolize),
    /// Print the completions for a shell
    Completions(manuals::Completions),
    /// Print or write the manual pages
    Man(manuals::Manual),
}

impl Command {
    pub fn run(self) -> Exit {
        match self {
            Self::Completions(command) => command.run(),
            Self::Man(command) => command.run(),
            Self::Fold(command) => command.run(),
            Self::Info(command) => command.run(),
            Self::Collapse(command) => command.run(),
            Self::Tail(command) => command.run(),
            Self::Batch(command) => command.run(),
            Self::Compact(command) => command.run(),
            Self::Trend(command) => command.run(),
            Self::Outliers(command) => command.run(),
            Self::Run(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Annotate(command) => command.run(),
            Self::Record(command) => command.run(),
            Self::View(command) => command.run(),
            Self::Diff(command) => command.run(),
            Self::Functions(command) => command.run(),
            Self::Probe(command) => command.run(),
            Self::Symbolize(command) => command.run(),
        }
    }
}

/// Builds the pipeline and runs `job` on it under a progress bar.
fn execute<T>(
    config: Config,
    console: Console,
    shares_terminal: bool,
    job: impl FnOnce(Pipeline) -> Result<T, Error>,
) -> Result<T, Error> {
    let pipeline = Pipeline::new(config)?;
    console.with_progress(pipeline.progress(), shares_terminal, || job(pipeline))
}

fn prints_data(config: &Config) -> bool {
    config.output.is_empty() && config.store.is_none()
        || config.output.iter().any(|path| path.as_os_str() == "-")
}

/// The terminal's width. A pipe gets the widest that a format can state, so that nothing is cut.
fn table_width(stream: &(impl IsTerminal + std::os::fd::AsFd)) -> usize {
    if !stream.is_terminal() {
        return u16::MAX.into();
    }
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse::<u16>().ok());
    let measured = terminal_size::terminal_size_of(stream).map(|(width, _)| width.0);
    stated.filter(|&columns| columns > 0).or(measured).unwrap_or(80).into()
}

/// Prints an answer as one line of JSON, or else as its tables.
fn print(
    answer: &(impl serde::Serialize + std::fmt::Display),
    as_json: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    if !as_json {
        let width = table_width(&io::stdout());
        return write!(out, "{answer:width$}");
    }
    serde_json::to_writer(&mut *out, answer)?;
    writeln!(out)
}
