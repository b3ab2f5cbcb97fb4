//! `stackmill fold`.

use std::path::PathBuf;

use clap::Args;
use stackmill::Pipeline;

use crate::console::Exit;
use crate::options::{Reading, Shaping};

#[derive(Args)]
#[command(after_help = "\
Examples:
  stackmill fold perf.data -o flame.svg
  stackmill fold --time 2..3.5 --comm 'worker*' -o slow.folded -o slow.svg
  perf record -g -o - ./server | stackmill fold - -o flame.svg")]
pub struct Fold {
    /// The traces to merge; - is standard input [default: perf.data]
    #[arg(value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Write this file; its extension picks the format, and a further .gz or .zst compresses. May be repeated
    #[arg(short, long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// Write this format whatever the extension: folded, svg, jsonl, pprof, speedscope, firefox, callgrind, parquet or html
    #[arg(long, value_name = "NAME")]
    format: Option<String>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    shaping: Shaping,
}

impl Fold {
    pub fn run(self) -> Exit {
        let (mut config, console) = self.reading.into_config(self.traces);
        self.shaping.apply(&mut config);
        (config.output, config.format) = (self.output, self.format);
        let prints_data = super::prints_data(&config);
        console.conclude(super::execute(config, console, prints_data, Pipeline::fold))
    }
}
