//! `fold`: traces in, outputs out.

use std::path::PathBuf;
use std::sync::Arc;

use crate::caption::caption;
use crate::gather::gather;
use crate::lane::Lanes;
use crate::outputs::Outputs;
use crate::plan::Plan;
use crate::worker::BatchResult;
use crate::{Error, Sink, Summary, threads};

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
    threads::discard(plan.binary_cache.clear());
    let aggregate = gathered.take_aggregate()?;
    outputs.write_profile(&aggregate, &plan.naming, &caption(&config.traces, &gathered.summary))?;
    threads::discard(aggregate);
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
