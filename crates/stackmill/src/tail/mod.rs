//! `tail`: the same pipeline on a trace that has not ended, with a profile for each window.

mod checkpoint;
mod decoder;
mod position;
mod skip;
mod sniff;
mod windows;

use std::num::NonZeroU64;
use std::sync::Arc;

use stackmill_engine::{Delivery, OpenTrace, Requirements, Windowing};
use stackmill_model::{Diagnostic, InputPosition, folder_of};

use self::checkpoint::Checkpoint;
use self::decoder::TailDecoder;
use self::windows::WindowWriter;
use crate::branches::Branches;
use crate::error::{Error, input_name};
use crate::merge::on_other_events;
use crate::output::{Outputs, on_targets};
use crate::plan::Plan;
use crate::run_log::RunLog;
use crate::sink::{Sink, branches_with};
use crate::summary::Summary;
use crate::trace::{Deliver, TraceJob, check_readable, on_absent_roots};

pub(crate) fn run(plan: &Arc<Plan>, sink: Option<Box<dyn Sink>>) -> Result<Summary, Error> {
    let config = &plan.config;
    let options = plan.config.follow.clone().unwrap_or_default();
    let branches = branches_with(plan, sink.is_some())?;
    let outputs = Outputs::for_stats(config)?;
    plan.check_name_sources()?;
    let checkpoint = options.checkpoint.as_deref().map(|path| Checkpoint::open(path, config)).transpose()?;
    let data = checkpoint.as_ref().map(|checkpoint| checkpoint.data.clone()).unwrap_or_default();
    let length =
        u64::try_from(options.window.as_nanos()).ok().and_then(NonZeroU64::new).unwrap_or(NonZeroU64::MAX);
    let windowing =
        Windowing { length, quiet_period: options.quiet_period(), watermark: data.watermark, refresh: None };

    let mut writer = WindowWriter::new(config, &branches, sink, checkpoint);
    let mut log = follow(plan, &branches, windowing, data.position, &mut |delivery| match delivery {
        Delivery::Rows { window, branch, block } => writer.write_rows(window, branch, block),
        Delivery::Windows { cut, windows } => writer.close(cut, windows),
        _ => Ok(()),
    })?;
    log.diagnostics.extend(on_targets(config, &branches));
    log.diagnostics.extend(writer.into_diagnostics());
    outputs.finish(config, log)
}

/// Reads a growing trace to its end, from its start or from where an earlier run stopped.
pub(crate) fn follow(
    plan: &Arc<Plan>,
    branches: &Branches,
    windowing: Windowing,
    resumed: Option<InputPosition>,
    deliver: Deliver<'_>,
) -> Result<RunLog, Error> {
    let path = &plan.config.traces[0];
    let requirements = Requirements { windows: Some(windowing), ..branches.requirements.clone() };
    // What a file already holds is as old as the file.
    let file =
        path.metadata().ok().filter(|file| path.as_os_str() != "-" && file.is_file() && file.len() > 0);
    let job = TraceJob {
        name: path,
        size: None,
        modified: file.as_ref().and_then(|file| file.modified().ok()),
        dated_file: file.map(|_| path.clone()),
        registry: plan.registry([folder_of(path).to_owned()], None, requirements.addresses),
        requirements: Arc::new(requirements),
        jobs: plan.jobs,
    };
    let own_plan = plan.clone();
    let open = move || Ok(OpenTrace::new(Box::new(TailDecoder::new(&own_plan, resumed)?), None));
    let result = job.run(plan, open, deliver)?;

    check_readable(path, &result)?;
    // The event of a branch may be one that had not come yet.
    let known = result.events.iter().map(|count| &count.event).chain(result.declared.iter());
    branches.check_events_exist(0..0, &result.events.named(), "sample", known)?;
    let mut log = RunLog { stats: result.stats, ..RunLog::default() };
    for diagnostic in result.diagnostics.iter().cloned() {
        log.diagnostics.push(if diagnostic.is_damage() {
            diagnostic.in_trace(&input_name(path))
        } else {
            diagnostic
        });
    }
    log.diagnostics.extend(on_absent_roots(branches, &result));
    log.diagnostics.extend(plan.labelling.on_unmatched([path]));
    log.diagnostics.extend(plan.take_download_diagnostics());
    log.diagnostics.extend(on_other_events(branches, &result.events));
    if branches.uses_dates && result.dates.is_some_and(|dates| dates.is_estimated) {
        log.diagnostics.push(Diagnostic::EstimatedDates);
    }
    log.explain_emptiness();
    Ok(log)
}
