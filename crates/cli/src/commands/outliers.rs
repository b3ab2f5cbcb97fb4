//! `stackmill outliers`.

use std::path::PathBuf;

use clap::Args;

use crate::console::Exit;
use crate::options::{FILES, Options, PROFILING};

#[derive(Args)]
#[command(after_help = "\
Examples:
  stackmill outliers history --group host --where service=checkout --since 1d
  stackmill outliers fleet/ --path-labels '{host}/*' --group host")]
pub struct Outliers {
    /// Stores, traces, folders and archives
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,

    /// Compare the values of this label
    #[arg(long, value_name = "KEY", default_value = "host")]
    group: String,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    options: Options<{ FILES | PROFILING }>,
}

impl Outliers {
    pub fn run(self) -> Exit {
        let (config, console) = self.options.with_traces(self.inputs);
        let result = super::execute(config, console, false, |pipeline| pipeline.outliers(&self.group));
        console.print_and_finish(result, |outliers, out| super::print(outliers, self.json, out))
    }
}
