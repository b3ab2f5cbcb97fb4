//! `trend`: functions' shares over time, and when they changed.

pub(crate) mod answer;
mod tables;

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use stackmill_aggregator::{Grouping, matching};
use stackmill_model::text::Grouped;
use stackmill_model::{DateRange, Diagnostic, LabelKey, Unit};
use stackmill_reader::is_stream;

use self::answer::Trend;
use crate::branches::Branches;
use crate::error::Error;
use crate::output::Outputs;
use crate::output::caption::title_of;
use crate::output::paths::{check_distinct, check_writable};
use crate::plan::{Plan, optional_pattern};
use crate::query_input::QueryInput;
use crate::summary::Summary;

/// In milliseconds. Each is a whole part of a day, or a whole number of days.
const STEPS: [u64; 22] = [
    1,
    10,
    100,
    500,
    1000,
    2000,
    5000,
    10_000,
    30_000,
    60_000,
    120_000,
    300_000,
    600_000,
    900_000,
    1_800_000,
    3_600_000,
    7_200_000,
    10_800_000,
    21_600_000,
    43_200_000,
    86_400_000,
    604_800_000,
];
const DEFAULT_STEPS: u64 = 100;
const MAX_STEPS: usize = 20_000;

/// What a trend is asked for.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TrendQuery {
    /// Follow the functions that match this regular expression. The default is to find those that changed most.
    pub function: Option<String>,
    /// The length of a step. The default is a round one that gives up to 100 steps.
    pub step: Option<Duration>,
}

/// The shortest round length that divides some dates into at most `count` steps.
pub(crate) fn round_step(dates: DateRange, count: u64) -> Duration {
    let milliseconds = dates.end.abs_diff(dates.start) / 1_000_000;
    Duration::from_millis(
        STEPS.into_iter().find(|step| milliseconds / step < count).unwrap_or(STEPS[STEPS.len() - 1]),
    )
}

pub(crate) fn run(plan: &Arc<Plan>, query: &TrendQuery) -> Result<(Trend, Summary), Error> {
    let config = &plan.config;
    let function = optional_pattern("--function", &query.function)?;
    check_distinct(&config.traces, config.output.iter().chain(&config.stats))?;
    for path in &config.output {
        if path.as_os_str() != "-" && path.extension().is_none_or(|own| !own.eq_ignore_ascii_case("svg")) {
            return Err(Error::usage("a trend can be written only as FILE.svg; --json gives its figures"));
        }
        check_writable(path)?;
    }
    let mut outputs = Outputs::for_stats(config)?;
    let input = QueryInput::new(plan, &config.traces)?;
    let step = query.step.map_or_else(|| default_step(plan, &input), Ok)?;
    let length = u64::try_from(step.as_nanos()).ok().and_then(NonZeroU64::new);
    let key = LabelKey::Step(length.ok_or_else(|| Error::usage("--step has to be longer than 0"))?);
    let mut branches = Branches::for_groups(plan, std::slice::from_ref(&key))?;
    branches.uses_dates = true;
    branches.grouping = Some(Grouping { key, naming: plan.naming_across_runs() });
    let mut merged = input.read(plan, &branches, &mut |_| Ok(()))?;

    let mut breakdown = merged.groups.finish(&merged.profiles[0].header);
    if breakdown.groups.iter().any(|group| group.value.is_none()) {
        return Err(Error::usage("the samples have no dates, and a pipe has no time of its own"));
    }
    if breakdown.groups.len() > MAX_STEPS {
        let limit = Grouped(MAX_STEPS as u64);
        return Err(Error::usage(format_args!("there are more than {limit} steps; give a longer --step")));
    }
    let marks = function.map(|patterns| matching(&breakdown.stacks, &patterns));
    if marks.as_ref().is_some_and(|marks| !marks.contains(&true)) && !breakdown.groups.is_empty() {
        merged.log.diagnostics.push(Diagnostic::NoMatch);
    }
    let trend = Trend::of(&mut breakdown, step, marks.as_deref());
    for path in &config.output {
        outputs.write(path, |out| trend.chart(title_of(&config.traces)).write(out))?;
    }
    Ok((trend, outputs.finish(config, merged.log)?))
}

/// The dates are known only after a first reading, which a pipe does not allow.
fn default_step(plan: &Arc<Plan>, input: &QueryInput) -> Result<Duration, Error> {
    const OF_PIPE: Duration = Duration::from_secs(1);
    if plan.config.traces.iter().any(|path| is_stream(path)) {
        return Ok(OF_PIPE);
    }
    let mut branches = Branches::for_groups(plan, &[])?;
    branches.uses_dates = true;
    let merged = input.read(plan, &branches, &mut |_| Ok(()))?;
    // A line of folded text stands for as many samples as its weight says.
    let (profile, mut samples) = (&merged.profiles[0], merged.log.stats.samples.kept);
    let value_type = profile.value_type();
    if value_type.unit == Unit::Samples && value_type.decimals == 0 {
        samples = samples.max(profile.total_weight().unwrap_or(u64::MAX));
    }
    // A step with few samples shows only noise.
    let count = (samples / 100).clamp(10, DEFAULT_STEPS);
    Ok(profile.header.dates.map_or(OF_PIPE, |dates| round_step(dates, count)))
}
