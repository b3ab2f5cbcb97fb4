//! `stackmill diff`.

use std::path::PathBuf;

use clap::Args;
use stackmill::Basis;

use crate::console::{Exit, fail};
use crate::options::{FILES, OUTPUT, Options, PROFILING};

const OUTPUT_HELP: &str =
    "Also write a differential flame graph (.svg) or two-column folded text (.folded). May be repeated";
const FORMAT_HELP: &str =
    "Write this format, folded or svg, whatever the extension; without -o, in place of the table";

#[derive(Args)]
#[command(mut_arg("output", |option| option.help(OUTPUT_HELP)), mut_arg("format", |option| option.help(FORMAT_HELP)))]
#[command(after_help = "\
Examples:
  stackmill diff old.data new.data -o diff.svg
  stackmill diff main.pb.gz branch.pb.gz --fail-above 2")]
pub struct Diff {
    /// The earlier trace, folder or archive
    before: PathBuf,
    /// The later one
    after: PathBuf,
    /// Compare weights [default: shares of each total]
    #[arg(long)]
    absolute: bool,
    /// Exit with 4 if a function rose significantly by more than this many percentage points
    #[arg(long, value_name = "PERCENT", value_parser = points)]
    fail_above: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options<{ OUTPUT | FILES | PROFILING }>,
}

fn points(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number
        .filter(|points: &f64| points.is_finite() && *points >= 0.0)
        .ok_or("write a number of percentage points, such as 2.5")
}

/// Why the gate fails, if it does. A build's log may show only this line, so it names a function.
fn regressions(diff: &stackmill::Diff, points: f64) -> Option<String> {
    let own_rise = |function: &&stackmill::FunctionChange| function.self_after - function.self_before;
    let worst = diff.regressions(points).max_by(|a, b| own_rise(a).total_cmp(&own_rise(b)))?;
    let others = match diff.regressions(points).count() - 1 {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let name = worst.name.replace(char::is_control, "\u{fffd}");
    Some(format!("`{name}`{others} rose significantly, by more than {points}% of the total"))
}

impl Diff {
    pub fn run(self) -> Exit {
        let (mut config, console) = self.options.with_traces(vec![self.before, self.after]);
        if config.output.is_empty() && config.format.is_some() {
            config.output.push("-".into());
        }
        let is_output_taken = config.output.iter().any(|path| path.as_os_str() == "-");
        if is_output_taken && self.json {
            return fail(Exit::Usage, "--json needs standard output for itself; give -o a file");
        }
        let basis = if self.absolute { Basis::Absolute } else { Basis::Shares };
        let mut result = super::execute(config, console, is_output_taken, |pipeline| pipeline.diff(basis));
        let regressions = result
            .as_ref()
            .ok()
            .zip(self.fail_above)
            .and_then(|((diff, _), points)| regressions(diff, points));
        // Names that one side lacks, as after a rebuild, show as changes. The cause has to come before those.
        if let Ok((_, summary)) = &mut result {
            console.warn_first(summary);
        }
        let exit = console.print_and_finish(result, |diff, out| {
            if is_output_taken { Ok(()) } else { super::print(diff, self.json, out) }
        });
        match regressions.filter(|_| exit != Exit::NoResult) {
            Some(message) => fail(Exit::Regression, message),
            None => exit,
        }
    }
}
