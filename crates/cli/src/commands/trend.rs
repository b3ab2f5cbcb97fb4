//! `stackmill trend`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use stackmill::TrendQuery;
use stackmill::internal::parse_duration;

use crate::console::{Exit, fail};
use crate::options::{FILES, OUTPUT, Options, PROFILING};

#[derive(Args)]
#[command(mut_arg("output", |option| option.help("Also draw the trend into this SVG file")))]
#[command(mut_arg("format", |option| option.hide(true)))]
#[command(after_help = "\
Examples:
  stackmill trend history --since 7d
  stackmill trend history --where service=checkout --function '^json\\.' --step 1h -o json.svg")]
pub struct Trend {
    /// Stores, traces, folders and archives
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,

    /// Follow the matching functions [default: find those that changed most]
    #[arg(long, value_name = "RE")]
    function: Option<String>,

    /// The length of a step, such as 1h or 1d [default: a round one that gives up to 100]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    step: Option<Duration>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    options: Options<{ OUTPUT | FILES | PROFILING }>,
}

impl Trend {
    pub fn run(self) -> Exit {
        let (config, console) = self.options.with_traces(self.inputs);
        let is_output_taken = config.output.iter().any(|path| path.as_os_str() == "-");
        if is_output_taken && self.json {
            return fail(Exit::Usage, "--json needs standard output for itself; give -o a file");
        }
        let mut query = TrendQuery::default();
        query.function = self.function;
        query.step = self.step;
        let result = super::execute(config, console, is_output_taken, |pipeline| pipeline.trend(&query));
        console.print_and_finish(result, |trend, out| {
            if is_output_taken { Ok(()) } else { super::print(trend, self.json, out) }
        })
    }
}
