//! A recording without windows.
//!
//! Its samples go into a nameless Parquet file as they are named, and at the end that is folded like any trace. So memory
//! stays flat, and the code of a runtime that writes its map only as it exits still gets its names.

use std::io::{BufWriter, Write};
use std::num::NonZeroU64;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use stackmill_aggregator::{Profile, Transforms};
use stackmill_engine::{Delivery, Windowing};
use stackmill_model::names::is_interpreter;
use stackmill_model::{Diagnostic, FrameName, LabelKey, LabelSelection, ProfileHeader};
use stackmill_recorder::{Options, Recorder};
use stackmill_sink::Writer;
use stackmill_sys::threads::lock;

use super::{Watch, advice};
use crate::amount::Amount;
use crate::branches::Branches;
use crate::config::{Branch, Config, Names, Shape};
use crate::custom_sink::{Sink, deliver_own};
use crate::error::Error;
use crate::merge::{Merged, merge};
use crate::missing_names::{is_about_jit_names, is_jit_module};
use crate::output::Outputs;
use crate::output::caption::{caption, title_of};
use crate::plan::Plan;
use crate::report::answer::{Report, hottest};
use crate::report::waits_to_callers;
use crate::run_log::RunLog;
use crate::summary::Summary;
use crate::trace::MIN_SAMPLES;

const SECOND: NonZeroU64 = NonZeroU64::new(1_000_000_000).unwrap();
/// Rows come in small blocks, each with its own copy of its names, so a whole row group of them would be large.
const ROWS_PER_FLUSH: usize = 4096;
const HOTTEST_FUNCTIONS: usize = 20;

pub(super) fn run(
    plan: &Plan,
    config: Config,
    options: &Options,
    sink: Option<Box<dyn Sink>>,
    watch: Option<Watch<'_>>,
) -> Result<(Report, Summary), Error> {
    let folding = plan.for_pass(config.clone())?;
    let mut branches = Branches::for_outputs(&folding, &config.output, true)?;
    let own = branches.own.unwrap_or(0);
    branches.require_rooted_tree(own)?.add(&[LabelKey::state()]);
    branches.requirements.addresses = true;
    let mut outputs = Outputs::open(&folding.config, &branches)?;
    folding.check_name_sources()?;

    let temporary_error = |cause| Error::output(&std::env::temp_dir(), cause);
    let rows = tempfile::tempfile().map_err(temporary_error)?;
    let recording = plan.for_pass(unfiltered(&config, watch.is_some()))?;
    let (mut log, recorder) = record(&recording, options, &mut BufWriter::new(&rows), watch)?;

    let path = PathBuf::from(format!("/proc/self/fd/{}", rows.as_raw_fd()));
    let mut merged = Merged { profiles: vec![Profile::default(); branches.plans.len()], ..Merged::default() };
    if log.stats.samples.kept > 0 {
        branches.ask_for_no_keys();
        let mut held_rows = 0;
        merged = merge(&folding, &branches, &[path], &mut |delivery| match delivery {
            Delivery::Rows { branch, block, .. } => {
                if held_rows >= ROWS_PER_FLUSH {
                    outputs.flush_rows()?;
                    held_rows = 0;
                }
                held_rows += block.rows.len();
                outputs.write_rows(branch, block)
            }
            _ => Ok(()),
        })?;
        add_folding(&mut log, merged.log);
    }
    let (table, has_python) = table_of(&merged.profiles[own], &folding);
    if has_python {
        // The interpreter's own names are of no interest to a Python program.
        log.diagnostics.retain(|diagnostic| match diagnostic {
            Diagnostic::ModuleStripped { module, .. } => !is_interpreter(module.as_bytes()),
            _ => true,
        });
    }
    if let samples @ 1..MIN_SAMPLES = log.stats.samples.read
        && !config.shape.wall
    {
        log.diagnostics.push(Diagnostic::FewSamples { samples, is_user_only: false });
    }
    advice::reword(&mut log.diagnostics, &lock(&recorder).runtimes());
    for profile in &mut merged.profiles {
        profile.header.diagnostics = log.stored_diagnostics();
    }
    let caption = caption(title_of(&config.traces), &log);
    // A page shows the command that gives its figures, which can start from an output that keeps every sample.
    let kept =
        branches.plans[own].targets.iter().find(|target| matches!(target.format.writer, Writer::Samples(_)));
    let shown = Config {
        traces: vec![kept.map_or(Path::new("profile.parquet"), |target| &target.path).to_owned()],
        ..config
    };
    outputs.write_profiles(&shown, &branches, &merged.profiles, &caption)?;
    deliver_own(sink, &branches, &merged.profiles)?;
    Ok((table, outputs.finish(&folding.config, log)?))
}

/// The options for the samples as they come. The user's own choice and shape are only for a page that watches them.
fn unfiltered(config: &Config, is_watched: bool) -> Config {
    let watched = Branch {
        filters: config.filters.clone(),
        shape: Shape { wall: false, ..config.shape.clone() },
        output: vec!["watched.html".into()],
        format: None,
    };
    Config {
        output: vec!["recorded.parquet".into()],
        shape: Shape { wall: config.shape.wall, ..Shape::default() },
        names: Names { lines: true, ..config.names.clone() },
        branches: if is_watched { vec![watched] } else { Vec::new() },
        label: config.label.clone(),
        record: config.record.clone(),
        jobs: config.jobs,
        ..Config::new(&config.traces)
    }
}

fn record(
    plan: &Arc<Plan>,
    options: &Options,
    rows: &mut dyn Write,
    mut watch: Option<Watch<'_>>,
) -> Result<(RunLog, Arc<Mutex<Recorder>>), Error> {
    let branches = Branches::for_outputs(plan, &plan.config.output, false)?;
    let Some(Writer::Samples(new_writer)) = branches.targets().next().map(|target| target.format.writer)
    else {
        return Err(Error::usage("to record without windows, build stackmill with the feature `parquet`"));
    };
    let temporary_error = |cause| Error::output(&std::env::temp_dir(), cause);
    let mut writer = new_writer();
    let mut held_rows = 0;
    let windowing = Windowing { length: SECOND, partition: LabelSelection::default(), keeps_clocks: false };
    let (log, recorder) = super::read(plan, options, &branches, windowing, &mut |delivery| match delivery {
        Delivery::Rows { block, .. } => {
            held_rows += block.rows.len();
            writer.rows(block, rows).map_err(temporary_error)
        }
        Delivery::Windows { windows, .. } => {
            if held_rows >= ROWS_PER_FLUSH {
                writer.flush(rows).map_err(temporary_error)?;
                held_rows = 0;
            }
            watch.as_mut().map_or(Ok(()), |watch| watch(windows, branches.plans.len() - 1))
        }
        _ => Ok(()),
    })?;
    // The rows hold their events and dates, and the warnings stay in the log.
    writer.finish(&ProfileHeader::default(), rows).and_then(|()| rows.flush()).map_err(temporary_error)?;
    Ok((log, recorder))
}

/// The recording knows how stacks ended and why names are missing. The folding knows what the filters have left, and which
/// JIT code has got its names after all.
fn add_folding(log: &mut RunLog, folded: RunLog) {
    let lost = log.stats.samples.lost;
    log.stats.samples = folded.stats.samples;
    log.stats.samples.lost = lost;
    log.stats.frames = folded.stats.frames;
    let lacks_jit_names = |diagnostic: &Diagnostic| match diagnostic {
        Diagnostic::ModuleUnnamedInTrace { module, frames, samples } => {
            is_jit_module(module) && frames.part > samples / 10
        }
        _ => false,
    };
    if !folded.diagnostics.iter().any(lacks_jit_names) {
        log.diagnostics.retain(|diagnostic| !is_about_jit_names(diagnostic));
    }
    let is_new = |diagnostic: &Diagnostic| {
        !matches!(diagnostic, Diagnostic::ModuleUnnamedInTrace { .. } | Diagnostic::MoreModules { .. })
    };
    log.diagnostics.extend(folded.diagnostics.into_iter().filter(is_new));
}

/// Returns whether the profile has Python's frames too. Their table counts the interpreter's time to them.
fn table_of(profile: &Profile, plan: &Plan) -> (Report, bool) {
    let naming = plan.naming.without_roots();
    let is_python = |name: &FrameName| {
        name.module
            .as_ref()
            .is_some_and(|module| module.path.ends_with(b".py") || module.path.starts_with(b"<"))
    };
    let mut stacks = profile.named_tree(&naming);
    let has_python = stacks.names.iter().any(is_python);
    if has_python || plan.config.shape.wall {
        let mut listed = if plan.config.shape.wall { waits_to_callers(profile) } else { profile.clone() };
        listed.transform(&[Transforms { leaves_to_callers: has_python, ..Transforms::default() }]);
        stacks = listed.named_tree(&naming);
    }
    let mut table = hottest(&stacks, HOTTEST_FUNCTIONS);
    table.functions.retain(|entry| entry.own > Amount::default());
    if plan.config.shape.wall {
        table.show_states(profile);
    }
    (table, has_python)
}
