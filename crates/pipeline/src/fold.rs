//! `fold`: traces in, outputs out.

use std::path::PathBuf;
use std::sync::Arc;

use stackmill_aggregator::RootField;
use stackmill_model::text::counted;
use stackmill_sink::Caption;

use crate::error::input_name;
use crate::gather::gather;
use crate::lane::Lanes;
use crate::outputs::Outputs;
use crate::plan::Plan;
use crate::summary::share;
use crate::worker::BatchResult;
use crate::{Error, Sink, Summary};

pub(crate) fn run(plan: &Arc<Plan>, sink: Option<Box<dyn Sink>>) -> Result<Summary, Error> {
    let config = &plan.config;
    // Checks the outputs alike, whichever way they are written.
    let lanes = Lanes::new(plan, sink, false)?;
    if lanes.has_branches_or_sink() {
        return run_branches(plan, lanes);
    }
    let standard_output = [PathBuf::from("-")];
    let mut outputs =
        Outputs::open(config, if config.output.is_empty() { &standard_output } else { &config.output })?;
    let needs = outputs.needs(plan.needs(), &plan.naming);
    plan.check_inputs()?;
    let mut write_rows =
        |result: &BatchResult| result.rows.as_ref().map_or(Ok(()), |rows| outputs.write_rows(rows));
    let mut gathered = gather(plan, &config.traces, plan.criteria.events.clone(), &needs, &mut write_rows)?;
    plan.progress.set_stage("writing");
    outputs.write_profile(
        &gathered.take_aggregate()?,
        &plan.naming,
        &caption(&config.traces, &gathered.summary),
    )?;
    outputs.finish(config, gathered.summary)
}

/// The workers name each sample, and the collector counts it in every branch that takes it.
fn run_branches(plan: &Arc<Plan>, mut lanes: Lanes) -> Result<Summary, Error> {
    let (config, events, needs) = (&plan.config, lanes.events(plan), lanes.needs(plan));
    let mut statistics = Outputs::open(config, &[])?;
    lanes.open_whole()?;
    plan.check_inputs()?;
    let gathered = gather(plan, &config.traces, events, &needs, &mut |result| {
        lanes.begin(result)?;
        result
            .rows
            .iter()
            .try_for_each(|block| block.rows.iter().try_for_each(|row| lanes.add(None, row, block)))?;
        lanes.end_block()
    })?;
    plan.progress.set_stage("writing");
    lanes.caption = caption(&config.traces, &gathered.summary);
    lanes.close(u64::MAX)?.iter_mut().try_for_each(Outputs::publish)?;
    statistics.notices = lanes.notices;
    statistics.finish(config, gathered.summary)
}

/// Different events never add up, so in a tree each needs a root of its own.
pub(crate) fn check_events(plan: &Plan, roots: Option<&[RootField]>) -> Result<(), Error> {
    check_event_names(&plan.config.filters.event, roots)
}

pub(crate) fn check_event_names(names: &[String], roots: Option<&[RootField]>) -> Result<(), Error> {
    let mut events: Vec<_> =
        names.iter().map(|name| stackmill_model::Event::new(name, Default::default()).family).collect();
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
    let accounts =
        if samples.read == 0 { Vec::new() } else { summary.to_string().lines().map(str::to_owned).collect() };
    Caption { title, remarks, accounts, notices: summary.notices.clone() }
}
