//! `diff`: what changed between two traces, and whether it is more than noise.

mod tables;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use stackmill_aggregator::{Change, Counting, Naming, Shift, changes, compare};
use stackmill_filter::EventChoice;
use stackmill_model::text::percent;
use stackmill_model::{Counts, Notice, StackTree};
use stackmill_sink::Caption;

use crate::caption::caption;
use crate::error::input_name;
use crate::gather::{Gathered, gather};
use crate::outputs::Outputs;
use crate::plan::{Plan, check_events};
use crate::table::unit_name;
use crate::worker::Needs;
use crate::{Amount, Error, Summary};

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
    let mut outputs = Outputs::open_for_comparison(config)?;
    check_events(plan, Some(&[]))?;
    plan.check_inputs()?;
    let needs = Needs {
        tree: Some(if config.output.is_empty() { Vec::new() } else { plan.naming.roots.clone() }),
        ..plan.needs()
    };
    let read = |path: &Path, events| gather(plan, &[path], events, &needs, &mut |_| Ok(()));
    let mut sides = [read(before, plan.criteria.events.clone())?, read(after, plan.criteria.events.clone())?];
    // The same events can have been recorded in another order.
    if let Some(event) = sides[0].selected().map(|event| event.family.clone())
        && sides[1].events.iter().any(|count| !count.is_selected && count.event.family == event)
        && after.exists()
    {
        sides[1] = read(after, EventChoice::Named(vec![event]))?;
    }
    let aggregates = [sides[0].take_aggregate()?, sides[1].take_aggregate()?];
    let naming = Naming { build_independent: true, ..plan.naming.clone() };
    let profiles = aggregates
        .each_ref()
        .map(|aggregate| aggregate.named_tree(&Naming { roots: Vec::new(), ..naming.clone() }));
    let mut summary = Summary::default();
    for ((path, side), profile) in config.traces.iter().zip(&mut sides).zip(&profiles) {
        if profile.tree.total() == 0 {
            return Err(Error::input(
                path,
                "there is nothing to compare: no sample with a weight is left of it",
            ));
        }
        side.summary.notices.extend(on_counting(profile));
        summary.absorb(attributed(path, side));
    }
    outputs.notices.extend(check_events_alike(&sides, &profiles, is_absolute)?);
    let diff = Diff::of(profiles.each_ref(), basis);
    drop(profiles);

    let title = |path: &PathBuf| caption(std::slice::from_ref(path), &summary).title;
    let caption = Caption {
        title: format!("{} → {}", title(before), title(after)),
        ..caption(&config.traces, &summary)
    };
    outputs.write_comparison(&caption, |foldable| {
        let mut trees = aggregates
            .each_ref()
            .map(|aggregate| aggregate.named_tree(&Naming { foldable, ..naming.clone() }));
        // A log without threads has no roots, and would share no stack with a trace that has them.
        if sides[0].has_comm != sides[1].has_comm
            && config.shape.by.is_empty()
            && !sides.iter().any(|side| side.format == "folded")
        {
            trees = aggregates.each_ref().map(|aggregate| {
                aggregate.named_tree(&Naming { foldable, roots: Vec::new(), ..naming.clone() })
            });
        }
        compare(trees.each_ref(), is_absolute)
    })?;
    Ok((diff, outputs.finish(config, summary)?))
}

/// One side's summary, each notice under the trace's name.
fn attributed(path: &Path, side: &mut Gathered) -> Summary {
    let (mut summary, name) = (std::mem::take(&mut side.summary), Notice::note(input_name(path)).message);
    for notice in summary.notices.iter_mut().filter(|notice| !notice.message.starts_with(&name)) {
        notice.message = format!("{name}: {}", notice.message);
    }
    summary
}

fn on_counting(profile: &StackTree) -> Option<Notice> {
    let stacks = profile.tree.nodes.iter().filter(|node| !node.own.is_empty()).count() as u64;
    match Counting::of(profile) {
        Counting::Periods { per_sample } => Some(Notice::note(format!(
            "all counts are multiples of {}, which is taken for one sample",
            profile.value_type.decimal(per_sample)
        ))),
        Counting::Counts { per_sample }
            if profile.tree.total() / per_sample / stacks.max(1) > IMPLAUSIBLE_COUNT =>
        {
            Some(Notice::warning(
                "its counts are taken for samples; if they are periods, noise will look significant: fold with `--weight samples`, or keep pprof files",
            ))
        }
        _ => None,
    }
}

fn check_events_alike(
    sides: &[Gathered; 2],
    profiles: &[StackTree; 2],
    is_absolute: bool,
) -> Result<Option<Notice>, Error> {
    let [Some(before), Some(after)] = sides.each_ref().map(Gathered::selected) else { return Ok(None) };
    if before.is_like(after) && profiles[0].value_type.unit == profiles[1].value_type.unit
        || !before.is_named
        || !after.is_named
    {
        return Ok(None);
    }
    let unlike = format!("the traces weigh different things, {} and {}", before.family, after.family);
    if is_absolute {
        Err(Error::usage(format_args!("{unlike}, so --absolute cannot compare them")))
    } else {
        Ok(Some(Notice::warning(unlike)))
    }
}

impl Diff {
    fn of(profiles: [&StackTree; 2], basis: Basis) -> Self {
        let (changes, wholes) = changes(profiles, basis == Basis::Absolute);
        let figures = |shift: Shift| {
            [0, 1].map(|side| match (basis, shift.tallies[side].weight) {
                (Basis::Shares, weight) => percent(weight, wholes[side].weight),
                (Basis::Absolute, weight) => profiles[side].value_type.decimal(weight).to_f64(),
            })
        };
        let function = |Change { name, own, total }| {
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
                unit: unit_name(value_type).to_owned(),
                total: Amount::of(value_type.decimal(weight)),
                samples,
            }
        });
        Self { basis, before, after, functions }
    }
}
