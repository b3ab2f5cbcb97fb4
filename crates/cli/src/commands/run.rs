//! `stackmill run`.

use std::path::PathBuf;

use clap::Args;
use stackmill::{Config, Pipeline};

use crate::console::{Console, Exit};

#[derive(Args)]
#[command(after_help = "\
Examples:
  stackmill run pipelines/convert-log.toml
  stackmill run --check services.toml")]
pub struct Run {
    /// A TOML file whose keys are the options of fold, tail, batch and record
    #[arg(value_name = "PIPELINE.toml")]
    file: PathBuf,
    /// Only check the file; read and write nothing else
    #[arg(long)]
    check: bool,
    /// Print only errors
    #[arg(short, long)]
    quiet: bool,
}

impl Run {
    pub fn run(self) -> Exit {
        let console = Console { is_quiet: self.quiet, hides_summary: self.check };
        let config = match Config::from_file(&self.file) {
            Ok(config) => config,
            Err(error) => return console.finish(Err(error)),
        };
        console.finish(match config.follow {
            _ if self.check => Pipeline::new(config).and_then(Pipeline::check).map(|()| Default::default()),
            _ if config.record.is_some() => return super::record::record(config, console, Pipeline::record),
            Some(_) => return super::tail::follow_until_signalled(config, console),
            None if config.batch.is_some() => super::batch::merge_unless_signalled(config, console),
            None => super::execute(config, console, true, Pipeline::fold),
        })
    }
}
