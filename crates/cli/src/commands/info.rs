//! `stackmill info`.

use std::path::PathBuf;

use clap::Args;
use stackmill::Pipeline;

use crate::console::Exit;
use crate::options::{Options, READING};

#[derive(Args)]
#[command(after_help = "\
Examples:
  stackmill info perf.data
  stackmill info perf.data --json | jq '.modules[] | select(.status == \"missing\")'")]
pub struct Info {
    /// The trace; - is standard input [default: perf.data]
    trace: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options<READING>,
}

impl Info {
    pub fn run(self) -> Exit {
        let (config, console) = self.options.with_traces(self.trace.into_iter().collect());
        let result = super::execute(config, console, false, Pipeline::info);
        console.print_and_finish(result, |info, out| super::print(info, self.json, out))
    }
}
