//! `stackmill batch`.

use std::path::PathBuf;

use clap::Args;
use stackmill::{Config, Error, Pipeline, Summary};

use crate::console::{Console, Exit};
use crate::options::{Reading, Shaping};
use crate::signals;

#[derive(Args)]
#[command(after_help = "\
Examples:
  stackmill batch traces/ -o all.svg --manifest manifest.jsonl
  stackmill batch week.tar.zst -o week.pb.gz --each profiles/ --state week.state
  find /srv -name perf.data -mtime -1 | stackmill batch --files-from - -o today.folded")]
pub struct Batch {
    /// Traces, folders, and tar or zip archives
    #[arg(value_name = "PATH", required_unless_present = "files_from")]
    paths: Vec<PathBuf>,
    /// Also take the paths in this file, one a line; - is standard input
    #[arg(long, value_name = "FILE")]
    files_from: Option<PathBuf>,
    /// Write the merged profile to this file; its extension picks the format. May be repeated
    #[arg(short, long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// Write this format whatever the extension
    #[arg(long, value_name = "NAME")]
    format: Option<String>,
    /// Also write one profile for each trace into this folder
    #[arg(long, value_name = "DIR")]
    each: Option<PathBuf>,
    /// The format of those [default: that of --format, or folded]
    #[arg(long, value_name = "NAME", requires = "each")]
    each_format: Option<String>,
    /// Keep results in this folder, so that a later run reads only new or changed files
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Write what became of each file to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    shaping: Shaping,
}

impl Batch {
    pub fn run(self) -> Exit {
        let (mut config, console) = self.reading.into_config(self.paths);
        self.shaping.apply(&mut config);
        (config.output, config.format) = (self.output, self.format);
        let batch = config.batch.insert(Default::default());
        (batch.files_from, batch.each, batch.each_format) = (self.files_from, self.each, self.each_format);
        (batch.state, batch.manifest) = (self.state, self.manifest);
        console.conclude(merge_unless_signalled(config, console))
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
