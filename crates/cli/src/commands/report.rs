//! `stackmill report`.

use std::path::PathBuf;

use clap::Args;
use stackmill::internal::parse_word;
use stackmill::{Query, Sort};

use crate::console::Exit;
use crate::options::{FILES, Options, PROFILING};

const DEFAULT_ROWS: usize = 30;

#[derive(Args)]
#[command(after_help = "\
Examples:
  stackmill report perf.data --sort total --top 50
  stackmill report --callers '^malloc$'
  stackmill report --tree --root-at handle_request --focus handle_request
  stackmill report fleet/ --path-labels '{service}/*' --group service --focus '^gzip'
  stackmill report out.mlpd --reports call,alloc,gc --time 2..5")]
pub struct Report {
    /// The traces, folders, archives and stores to merge; - is standard input [default: perf.data]
    #[arg(value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Show this many rows; 0 is all [default: 30; in JSON all; in the tree those of 1% or more]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Order by `self` or `total` [default: self; for callers and callees, total]
    #[arg(long, value_name = "KEY", value_parser = parse_word::<Sort>)]
    sort: Option<Sort>,
    /// Show the call tree
    #[arg(long)]
    tree: bool,
    /// Show the direct callers of the matching functions
    #[arg(long, value_name = "RE")]
    callers: Option<String>,
    /// Show the direct callees of the matching functions
    #[arg(long, value_name = "RE")]
    callees: Option<String>,
    /// Show a row for each value of this label, with the part of its weight that passes --focus
    #[arg(long, value_name = "KEY")]
    group: Option<String>,
    /// For Mono: header, call, alloc, gc, monitor, exception, jit, sample, thread, metadata, counters, heapshot.
    /// For Sysprof: memory, marks, counters [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    reports: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options<{ FILES | PROFILING }>,
}

impl Report {
    pub fn run(self) -> Exit {
        let (config, console) = self.options.with_traces(self.traces);
        let mut query = Query::default();
        query.top = self.top.or((!self.json && !self.tree).then_some(DEFAULT_ROWS));
        query.sort = self.sort;
        query.tree = self.tree;
        query.callers = self.callers;
        query.callees = self.callees;
        query.reports = self.reports;
        query.group = self.group;
        let result = super::execute(config, console, false, |pipeline| pipeline.report(&query));
        console.print_and_finish(result, |report, out| super::print(report, self.json, out))
    }
}
