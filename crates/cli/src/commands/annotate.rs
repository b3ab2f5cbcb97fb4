//! `stackmill annotate`.

use std::path::PathBuf;

use clap::Args;
use stackmill::AnnotateQuery;

use crate::console::Exit;
use crate::options::{FILES, Options, PROFILING, SOURCES};

const DEFAULT_FUNCTIONS: usize = 5;

#[derive(Args)]
#[command(after_help = "\
Examples:
  stackmill annotate '^parse_line$' perf.data
  stackmill annotate Cart::total --asm --source-map /build=$HOME/shop profile.parquet")]
pub struct Annotate {
    /// A regular expression for the functions' whole or short names
    #[arg(value_name = "RE")]
    function: String,
    /// The traces, folders, archives and stores to merge; - is standard input [default: perf.data]
    #[arg(value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Show the instructions too
    #[arg(long)]
    asm: bool,
    /// Show this many functions; 0 is all [default: 5; in JSON all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options<{ FILES | PROFILING | SOURCES }>,
}

impl Annotate {
    pub fn run(self) -> Exit {
        let (config, console) = self.options.with_traces(self.traces);
        let mut query = AnnotateQuery::default();
        query.function = self.function;
        query.asm = self.asm;
        query.top = self.top.or((!self.json).then_some(DEFAULT_FUNCTIONS));
        let result = super::execute(config, console, false, |pipeline| pipeline.annotate(&query));
        console.print_and_finish(result, |annotation, out| super::print(annotation, self.json, out))
    }
}
