//! `stackmill fold`.

use std::path::PathBuf;

use clap::Args;
use stackmill::Pipeline;

use crate::console::Exit;
use crate::options::{OUTPUT, Options, PAGES, PROFILING};

#[derive(Args)]
#[command(after_help = "\
Examples:
  stackmill fold perf.data -o flame.svg
  stackmill fold --time 2..3.5 --comm 'worker*' -o slow.folded -o slow.svg
  perf record -g -o - ./server | stackmill fold - -o flame.svg")]
pub struct Fold {
    /// The traces to merge, or quoted globs for them; - is standard input [default: perf.data]
    #[arg(value_name = "TRACE")]
    traces: Vec<PathBuf>,
    #[command(flatten)]
    options: Options<{ OUTPUT | PROFILING | PAGES }>,
}

impl Fold {
    pub fn run(self) -> Exit {
        let (config, console) = self.options.with_traces(self.traces);
        let prints_data = super::prints_data(&config);
        console.finish(super::execute(config, console, prints_data, Pipeline::fold))
    }
}
