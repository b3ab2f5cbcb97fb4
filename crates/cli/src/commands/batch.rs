//! `stackmill batch`.

use std::path::PathBuf;

use clap::Args;
use stackmill::{Config, Error, Pipeline, Summary};

use crate::console::{Console, Exit};
use crate::options::{BATCH, FILES, OUTPUT, Options, PAGES, PROFILING, STORE};
use crate::signals;

#[derive(Args)]
#[command(mut_arg("each_format", |option| option.requires("each")))]
#[command(after_help = "\
Examples:
  stackmill batch traces/ -o all.svg --manifest manifest.jsonl
  stackmill batch week.tar.zst -o week.pb.gz --each profiles/ --state week.state
  stackmill batch fleet/ --path-labels '{service}/{host}/{date}/*' --since 7d --by service -o week.svg
  stackmill batch fleet/ --path-labels '{service}/{host}/*' --store history
  find /srv -name perf.data -mtime -1 | stackmill batch --files-from - -o today.folded")]
pub struct Batch {
    /// Traces, folders, and tar or zip archives
    #[arg(value_name = "PATH", required_unless_present = "files_from")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    options: Options<{ OUTPUT | STORE | BATCH | FILES | PROFILING | PAGES }>,
}

impl Batch {
    pub fn run(self) -> Exit {
        let (mut config, console) = self.options.with_traces(self.paths);
        config.batch.get_or_insert_default();
        console.finish(merge_unless_signalled(config, console))
    }
}

/// A signal ends the run in good order, so that no unpacked binary stays behind.
pub fn merge_unless_signalled(config: Config, console: Console) -> Result<Summary, Error> {
    let prints_data = super::prints_data(&config);
    super::execute(config, console, prints_data, |pipeline: Pipeline| {
        signals::stop_on_signal(pipeline.progress());
        pipeline.batch().map(|(_, summary)| summary)
    })
}
