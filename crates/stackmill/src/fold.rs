//! `fold`: traces in, outputs out.

use std::sync::Arc;

use stackmill_engine::Delivery;
use stackmill_sys::threads;

use crate::branches::Branches;
use crate::custom_sink::{Sink, deliver_own};
use crate::error::Error;
use crate::input::globs;
use crate::merge::merge;
use crate::output::Outputs;
use crate::output::caption::{caption, title_of};
use crate::output::paths::check_distinct;
use crate::plan::Plan;
use crate::summary::Summary;

pub(crate) fn run(plan: &Arc<Plan>, sink: Option<Box<dyn Sink>>) -> Result<Summary, Error> {
    let branches = Branches::for_run(plan, sink.is_some())?;
    let traces = globs::expand(&plan.config.traces);
    check_distinct(&traces, branches.targets().map(|target| &target.path).chain(&plan.config.stats))?;
    let mut outputs = Outputs::open(&plan.config, &branches)?;
    let merged = merge(plan, &branches, &traces, &mut |delivery| match delivery {
        Delivery::Rows { branch, block, .. } => outputs.write_rows(branch, block),
        _ => Ok(()),
    })?;

    plan.progress.set_stage("writing");
    threads::discard(plan.binary_cache.clear());
    outputs.write_profiles(
        &plan.config,
        &branches,
        &merged.profiles,
        &caption(title_of(&traces), &merged.log),
    )?;
    deliver_own(sink, &branches, &merged.profiles)?;
    threads::discard(merged.profiles);
    outputs.finish(&plan.config, merged.log)
}
