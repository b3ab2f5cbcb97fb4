//! `fold`: traces in, outputs out.

use std::path::PathBuf;
use std::sync::Arc;

use stackmill_aggregator::RootField;
use stackmill_model::text::counted;
use stackmill_sink::Caption;

use crate::error::input_name;
use crate::gather::gather;
use crate::outputs::Outputs;
use crate::plan::Plan;
use crate::summary::share;
use crate::{Error, Summary};

pub(crate) fn run(plan: &Arc<Plan>) -> Result<Summary, Error> {
    let config = &plan.config;
    let standard_output = [PathBuf::from("-")];
    let mut outputs =
        Outputs::open(config, if config.output.is_empty() { &standard_output } else { &config.output })?;
    let needs = outputs.needs(plan);
    check_events(plan, needs.tree.as_deref())?;
    plan.check_inputs()?;
    let mut gathered = gather(plan, &config.traces, plan.criteria.events.clone(), &needs, &mut |rows| {
        outputs.write_rows(rows)
    })?;
    plan.progress.set_stage("writing");
    outputs.write_profile(
        &gathered.take_aggregate()?,
        &plan.naming,
        &caption(&config.traces, &gathered.summary),
    )?;
    outputs.finish(config, gathered.summary)
}

/// Different events never add up, so in a tree each needs a root of its own.
pub(crate) fn check_events(plan: &Plan, roots: Option<&[RootField]>) -> Result<(), Error> {
    let mut events: Vec<_> = plan
        .config
        .filters
        .event
        .iter()
        .map(|name| stackmill_model::Event::new(name, Default::default()).family)
        .collect();
    events.dedup();
    match roots {
        Some(roots) if events.len() > 1 && !roots.contains(&RootField::Event) => Err(Error::usage(
            "the weights of different events do not add up: choose one --event, or fold with `--by event`",
        )),
        _ => Ok(()),
    }
}

pub(crate) fn caption(traces: &[PathBuf], summary: &Summary) -> Caption {
    // Only the file's name, since the picture gets passed around.
    let title = match traces {
        [only] => input_name(only.file_name().map_or(only.as_path(), AsRef::as_ref)),
        _ => counted(traces.len() as u64, "trace"),
    };
    let Summary { samples, stacks, frames, .. } = summary;
    let shortcomings = [
        (samples.lost, samples.read.saturating_add(samples.lost), "of samples lost"),
        (stacks.truncated + stacks.broken, stacks.total(), "of stacks incomplete"),
        (frames.unnamed, frames.total(), "of frames unnamed"),
    ];
    let notable = shortcomings.into_iter().filter(|&(part, whole, _)| part > 0 && part >= whole / 100);
    let mut remarks: Vec<_> =
        notable.map(|(part, whole, what)| format!("{} {what}", share(part, whole))).collect();
    remarks.extend(summary.is_partial().then(|| "the input was damaged".to_owned()));
    Caption { title, remarks }
}
