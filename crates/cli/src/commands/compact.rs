//! `stackmill compact`.

use std::path::PathBuf;

use clap::Args;
use stackmill::Pipeline;

use crate::console::{Console, Exit};
use crate::options::{Options, RUNNING, STORE};
use crate::signals;

#[derive(Args)]
#[command(mut_arg("store", |option| option.hide(true)))]
#[command(after_help = "\
Examples:
  stackmill compact history
  stackmill compact history --keep 30d")]
pub struct Compact {
    /// The store's folder
    #[arg(value_name = "STORE")]
    path: PathBuf,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    options: Options<{ STORE | RUNNING }>,
}

impl Compact {
    pub fn run(self) -> Exit {
        let (config, console) = self.options.with_traces(vec![self.path]);
        let result = super::execute(config, console, false, |pipeline: Pipeline| {
            signals::stop_on_signal(pipeline.progress());
            pipeline.compact()
        });
        let console = Console { hides_summary: true, ..console };
        console.print_and_finish(result, |compaction, out| {
            if console.is_quiet && !self.json { Ok(()) } else { super::print(compaction, self.json, out) }
        })
    }
}
