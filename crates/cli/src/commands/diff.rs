//! `stackmill diff`.

use std::path::PathBuf;

use clap::Args;
use stackmill::{Basis, DiffQuery, TimeRange, Verdict};

use crate::console::{Exit, fail};
use crate::options::{FILES, OUTPUT, Options, PAGES, PROFILING};

const OUTPUT_HELP: &str = "Also write a differential flame graph (.svg), a page to explore (.html), two-column folded text (.folded) or a summary for a pull request (.md). May be repeated";
const FORMAT_HELP: &str =
    "Write this format, folded, svg, html or md, whatever the extension; without -o, in place of the table";

#[derive(Args)]
#[command(mut_arg("output", |option| option.help(OUTPUT_HELP)), mut_arg("format", |option| option.help(FORMAT_HELP)))]
#[command(after_help = "\
Examples:
  stackmill diff old.data new.data -o diff.svg
  stackmill diff --before main/*.pb.gz --after branch/*.pb.gz --fail-slower 3 -o verdict.md
  stackmill diff history --before-where version=1.4 --after-where version=1.5
  stackmill diff history --before-since 2d --before-until 1d --after-since 1d")]
pub struct Diff {
    /// The earlier trace, folder, archive or store, and the later one; or one, of which two parts are compared
    #[arg(value_name = "INPUT", required_unless_present_any = ["before", "after"], conflicts_with_all = ["before", "after"])]
    inputs: Vec<PathBuf>,

    /// The earlier runs, one in each file
    #[arg(long, value_name = "PATH", num_args = 1.., requires = "after")]
    before: Vec<PathBuf>,

    /// The later runs
    #[arg(long, value_name = "PATH", num_args = 1.., requires = "before")]
    after: Vec<PathBuf>,

    /// Exit with 4 if the whole interval of the change between the runs lies above this percentage
    #[arg(long, value_name = "PERCENT", value_parser = points)]
    fail_slower: Option<f64>,

    /// Judge only the stacks that hold a matching function
    #[arg(long, value_name = "RE")]
    function: Option<String>,

    /// Show this many rows in each table; 0 is all [default: 15]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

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
    options: Options<{ OUTPUT | FILES | PROFILING | PAGES }>,

    #[command(flatten)]
    parts: Parts,
}

#[derive(Args)]
#[command(next_help_heading = "Two parts of one input")]
struct Parts {
    /// --where for the earlier side alone
    #[arg(long, value_name = "KEY=GLOB")]
    before_where: Vec<String>,
    /// --since for the earlier side alone
    #[arg(long, value_name = "WHEN")]
    before_since: Option<String>,
    /// --until for the earlier side alone
    #[arg(long, value_name = "WHEN")]
    before_until: Option<String>,
    /// --time for the earlier side alone
    #[arg(long, value_name = "FROM..TO")]
    before_time: Option<TimeRange>,
    /// --where for the later side alone
    #[arg(long, value_name = "KEY=GLOB")]
    after_where: Vec<String>,
    /// --since for the later side alone
    #[arg(long, value_name = "WHEN")]
    after_since: Option<String>,
    /// --until for the later side alone
    #[arg(long, value_name = "WHEN")]
    after_until: Option<String>,
    /// --time for the later side alone
    #[arg(long, value_name = "FROM..TO")]
    after_time: Option<TimeRange>,
}

impl Parts {
    fn apply(self, DiffQuery { before, after, .. }: &mut DiffQuery) {
        before.r#where = self.before_where;
        before.since = self.before_since;
        before.until = self.before_until;
        before.time = self.before_time;
        after.r#where = self.after_where;
        after.since = self.after_since;
        after.until = self.after_until;
        after.time = self.after_time;
    }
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
        let (mut config, console) = self.options.with_traces(self.inputs);
        if config.output.is_empty() && config.format.is_some() {
            config.output.push("-".into());
        }
        let is_output_taken = config.output.iter().any(|path| path.as_os_str() == "-");
        if is_output_taken && self.json {
            return fail(Exit::Usage, "--json needs standard output for itself; give -o a file");
        }
        let mut query = DiffQuery::default();
        query.basis = if self.absolute { Basis::Absolute } else { Basis::Shares };
        query.before.runs = self.before;
        query.after.runs = self.after;
        query.fail_slower = self.fail_slower;
        query.function = self.function;
        query.top = self.top;
        self.parts.apply(&mut query);
        let mut result =
            super::execute(config, console, is_output_taken, |pipeline| pipeline.compare(&query));
        let regressions = result.as_ref().ok().and_then(|(diff, _)| {
            let is_slower = self.fail_slower.is_some() && diff.verdict == Verdict::Slower;
            is_slower.then(|| diff.headline()).or_else(|| regressions(diff, self.fail_above?))
        });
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
