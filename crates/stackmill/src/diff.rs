//! `diff`: what changed between two traces, and whether it is more than noise.

mod tables;

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use stackmill_aggregator::{CountSource, CountsChange, FunctionDelta, Naming, changes, compare};
use stackmill_model::text::percent;
use stackmill_model::{Counts, Diagnostic, LabelKey, StackTree};
use stackmill_sink::Writer;

use crate::amount::Amount;
use crate::branches::Branches;
use crate::error::{Error, input_name};
use crate::merge::Merged;
use crate::output::Outputs;
use crate::output::caption::{caption, title_of};
use crate::output::paths::{Target, check_distinct};
use crate::plan::Plan;
use crate::query_input::QueryInput;
use crate::run_log::RunLog;
use crate::summary::Summary;

/// A mean count above this is more likely a sum of periods than of samples.
const IMPLAUSIBLE_COUNT: u64 = 100_000;

/// What is compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Basis {
    /// Each function's percentage of its profile's total.
    #[default]
    Shares,
    /// The weights themselves.
    Absolute,
}

/// How two profiles differ. It displays as tables for an 80-column terminal.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// What the functions' figures are: percentages, or weights.
    pub basis: Basis,
    /// The first profile.
    pub before: Whole,
    /// The second profile.
    pub after: Whole,
    /// Every function of either: significant changes first, and the larger first.
    pub functions: Vec<FunctionChange>,
}

/// One of the two profiles.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Whole {
    /// The event that is weighed.
    pub event: String,
    /// `nanoseconds`, `bytes`, `samples` or `events`.
    pub unit: String,
    /// The weight of all stacks.
    pub total: Amount,
    /// The number of samples, on which significance rests.
    pub samples: u64,
}

/// One function in both profiles. Its figures are percentages or weights, as the [`Basis`] says.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FunctionChange {
    /// Its name, without what differs from build to build.
    pub name: String,
    /// The stacks that held it.
    pub before: f64,
    /// The stacks that hold it.
    pub after: f64,
    /// The stacks that ended in it.
    pub self_before: f64,
    /// The stacks that end in it.
    pub self_after: f64,
    /// Whether sampling noise fails to explain the change of either figure.
    pub significant: bool,
    /// The same for the total alone.
    pub total_significant: bool,
    /// The same for self alone.
    pub self_significant: bool,
}

impl FunctionChange {
    /// Before, after and significance: of the total, and of self.
    fn figures(&self) -> [(f64, f64, bool); 2] {
        [
            (self.before, self.after, self.total_significant),
            (self.self_before, self.self_after, self.self_significant),
        ]
    }

    /// The change that matters most: a significant one, and then the larger.
    fn main_change(&self) -> f64 {
        let [total, own] = self
            .figures()
            .map(|(before, after, is_significant)| (is_significant, (after - before).abs(), after - before));
        if (own.0, own.1) > (total.0, total.1) { own.2 } else { total.2 }
    }
}

impl Diff {
    /// The functions whose total or self rose significantly by more than this many percentage
    /// points. With weights, a point is a hundredth of the first profile's total.
    pub fn regressions(&self, points: f64) -> impl Iterator<Item = &FunctionChange> {
        let point = if self.basis == Basis::Absolute { self.before.total.as_f64() / 100.0 } else { 1.0 };
        // The margin keeps rounding from turning a rise of exactly that much into more.
        let is_regression = move |(before, after, is_significant): (f64, f64, bool)| {
            is_significant && (after - before) / point > points + 1e-9
        };
        self.functions.iter().filter(move |function| function.figures().into_iter().any(is_regression))
    }
}

pub(crate) fn run(plan: &Arc<Plan>, basis: Basis) -> Result<(Diff, Summary), Error> {
    let (config, is_absolute) = (&plan.config, basis == Basis::Absolute);
    let [before, after] = &config.traces[..] else { return Err(Error::usage("diff takes two traces")) };
    let [before, after] = [before, after].map(std::slice::from_ref);
    let mut outputs = open_outputs(plan)?;
    let mut branches = Branches::for_query(plan)?;
    branches.check_one_event(0)?;
    branches.plans[0].has_one_sum = true;
    branches.require_tree(0, if config.output.is_empty() { &[] } else { &plan.naming.roots });

    let inputs = [QueryInput::new(plan, before)?, QueryInput::new(plan, after)?];
    let first = inputs[0].read(plan, &branches, &mut |_| Ok(()))?;
    // The same events can have been recorded in another order.
    branches.requirements.criteria.events.like = first.profiles[0].header.events.first().cloned();
    let sides = [first, inputs[1].read(plan, &branches, &mut |_| Ok(()))?];

    let mut naming = Naming { build_independent: true, ..plan.naming.clone() };
    let trees = sides.each_ref().map(|side| side.profiles[0].named_tree(&naming.without_roots()));
    let mut log = RunLog::default();
    for ((path, side), tree) in config.traces.iter().zip(&sides).zip(&trees) {
        if tree.tree.total() == 0 {
            return Err(Error::input(
                path,
                "there is nothing to compare: no sample with a weight is left of it",
            ));
        }
        log.merge(attributed(path, side.log.clone(), on_counting(tree)));
    }
    log.diagnostics.extend(check_events_alike(&sides, is_absolute)?);
    let diff = Diff::of(trees.each_ref(), basis);
    drop(trees);

    // A log without threads has no roots, and would share no stack with a trace that has them.
    let [had_comm, has_comm] = sides.each_ref().map(|side| side.label_keys.contains(&LabelKey::Comm));
    if had_comm != has_comm
        && config.shape.root_names().is_empty()
        && !sides.iter().any(|side| side.has_roots_as_frames)
    {
        naming = naming.without_roots();
    }
    let caption = caption(format!("{} → {}", title_of(before), title_of(after)), &log);
    outputs.write_comparison(&caption, |foldable| {
        let trees =
            sides.each_ref().map(|side| side.profiles[0].named_tree(&Naming { foldable, ..naming.clone() }));
        compare(trees.each_ref(), is_absolute)
    })?;
    Ok((diff, outputs.finish(config, log)?))
}

fn open_outputs(plan: &Plan) -> Result<Outputs, Error> {
    let config = &plan.config;
    check_distinct(&config.traces, config.output.iter().chain(&config.stats))?;
    let mut outputs = Outputs::for_stats(config)?;
    for path in &config.output {
        let target = Target::new(path, config.format.as_deref())?;
        if !matches!(target.format.writer, Writer::Names { .. }) {
            let name = target.format.name;
            return Err(Error::usage(format_args!(
                "a difference cannot be written as {name}, only as folded or svg"
            )));
        }
        outputs.diagnostics.extend(target.on_extension());
        outputs.add(0, target)?;
    }
    Ok(outputs)
}

/// One side's log, each diagnostic under the name of its input.
fn attributed(path: &Path, mut log: RunLog, more: Option<Diagnostic>) -> RunLog {
    let attribute = |diagnostic: Diagnostic| match diagnostic {
        Diagnostic::InTrace { .. } => diagnostic,
        _ => diagnostic.in_trace(&input_name(path)),
    };
    log.diagnostics = log.diagnostics.into_iter().chain(more).map(attribute).collect();
    log
}

fn on_counting(profile: &StackTree) -> Option<Diagnostic> {
    let stacks = profile.tree.nodes.iter().filter(|node| !node.own.is_empty()).count() as u64;
    match CountSource::of(profile) {
        CountSource::Unknown => Some(Diagnostic::NoSampleCounts),
        CountSource::Periods { per_sample } => {
            Some(Diagnostic::CountsArePeriods { period: profile.value_type.decimal(per_sample).to_string() })
        }
        CountSource::Counts { per_sample }
            if profile.tree.total() / per_sample / stacks.max(1) > IMPLAUSIBLE_COUNT =>
        {
            Some(Diagnostic::CountsMayBePeriods)
        }
        _ => None,
    }
}

fn check_events_alike(sides: &[Merged; 2], is_absolute: bool) -> Result<Option<Diagnostic>, Error> {
    let [Some(before), Some(after)] = sides.each_ref().map(|side| side.profiles[0].header.events.first())
    else {
        return Ok(None);
    };
    // Folded text does not say what it counts.
    let is_plain = [before, after].iter().any(|event| !event.is_named && event.kind.is_none());
    if before.adds_up_with(after) || is_plain {
        return Ok(None);
    }
    let [before, after] = [before, after]
        .map(|event| if before.family == after.family { event.full_name() } else { event.family.clone() });
    let unlike = Diagnostic::UnlikeEvents { before, after };
    if is_absolute {
        Err(Error::usage(format_args!("{unlike}, so --absolute cannot compare them")))
    } else {
        Ok(Some(unlike))
    }
}

impl Diff {
    fn of(profiles: [&StackTree; 2], basis: Basis) -> Self {
        let (changes, wholes) = changes(profiles, basis == Basis::Absolute);
        let figures = |shift: CountsChange| {
            [0, 1].map(|side| match (basis, shift.counts[side].weight) {
                (Basis::Shares, weight) => percent(weight, wholes[side].weight),
                (Basis::Absolute, weight) => profiles[side].value_type.decimal(weight).to_f64(),
            })
        };
        let function = |FunctionDelta { name, own, total }| {
            let ([before, after], [self_before, self_after]) = (figures(total), figures(own));
            let (total_significant, self_significant) = (total.is_significant, own.is_significant);
            let (name, significant) =
                (String::from_utf8_lossy(&name).into_owned(), total_significant || self_significant);
            FunctionChange {
                name,
                before,
                after,
                self_before,
                self_after,
                significant,
                total_significant,
                self_significant,
            }
        };
        let mut functions: Vec<_> = changes.into_iter().map(function).collect();
        // Callers inherit a change, so among equals the function that caused it comes first.
        let rank = |function: &FunctionChange| {
            [function.main_change(), function.self_after - function.self_before]
                .map(|change| change.abs().to_bits())
        };
        functions.sort_by_key(|function| std::cmp::Reverse((function.significant, rank(function))));
        let [before, after] = [0, 1].map(|side| {
            let (value_type, Counts { weight, samples }) = (&profiles[side].value_type, wholes[side]);
            Whole {
                event: value_type.event.clone(),
                unit: value_type.unit.name().to_owned(),
                total: Amount::of(value_type.decimal(weight)),
                samples,
            }
        });
        Self { basis, before, after, functions }
    }
}
