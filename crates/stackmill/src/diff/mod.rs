//! `diff`: what changed between two traces, and whether it is more than noise.

pub(crate) mod answer;
mod tables;

use std::path::Path;
use std::sync::Arc;

use stackmill_aggregator::{CountSource, Naming, compare};
use stackmill_model::{Diagnostic, LabelKey, StackTree};
use stackmill_sink::Writer;

use self::answer::{Basis, Diff};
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
