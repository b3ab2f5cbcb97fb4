//! `tail`: the same pipeline on traces that have not ended, with a profile for each window.
//!
//! ```text
//! files ──turns──▶ schedule ──batches and cuts──▶ engine ──windows──▶ windows ──staged files──▶ publisher
//!   └───────────────── each file's position, attached to the cuts ─────────────────▶ checkpoint ◀──┘
//! ```

mod checkpoint;
mod files;
mod follower;
mod metrics;
mod publisher;
mod push;
mod schedule;
#[cfg(test)]
mod simulation;
mod sniff;
mod trace;
mod turn;
mod windows;

use std::num::NonZeroU64;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use regex::bytes::RegexSet;
use stackmill_engine::{Attachment, Delivery, Engine, LiveInput, Requirements, TraceResult, Windowing};
use stackmill_model::{Diagnostic, LabelSelection};

use self::checkpoint::{Checkpoint, Resumed, absolute};
use self::files::folder_of_input;
pub(crate) use self::follower::Snapshot;
use self::follower::{Follower, Start};
use self::publisher::{Publisher, discard_unfinished_of_version1};
use self::push::Pusher;
use self::trace::Setting;
use self::windows::{WindowTarget, WindowWriter};
use crate::branches::Branches;
use crate::config::Config;
use crate::custom_sink::Sink;
use crate::error::{Error, ErrorKind};
use crate::input::folders_beside;
use crate::input::globs::is_pattern;
use crate::merge::on_other_events;
use crate::output::window_name::WindowName;
use crate::output::{Outputs, on_targets};
use crate::plan::Plan;
use crate::run_log::RunLog;
use crate::store::WindowStore;
use crate::summary::Summary;
use crate::trace::{Deliver, check_readable, error_of, on_absent_roots};

/// How the files of a run are followed.
pub(crate) struct Following {
    pub windowing: Windowing,
    /// If set, all windows are delivered this often, each with what came since it was last delivered.
    pub refresh: Option<Duration>,
    own_files: RegexSet,
    start: Start,
}

#[cfg(feature = "viewer")]
impl Following {
    /// For a run that writes nothing, and keeps no checkpoint.
    pub fn refreshed(length: NonZeroU64, refresh: Duration) -> Self {
        let windowing = Windowing { length, partition: LabelSelection::default(), keeps_clocks: false };
        Self { windowing, refresh: Some(refresh), own_files: RegexSet::empty(), start: Start::Beginning }
    }
}

pub(crate) fn run(plan: &Arc<Plan>, sink: Option<Box<dyn Sink>>) -> Result<Summary, Error> {
    run_with(plan, sink, false, |follower| Box::new(follower))
}

/// With `is_on_one_thread`, the input that `wrap` returns must not block.
fn run_with(
    plan: &Arc<Plan>,
    sink: Option<Box<dyn Sink>>,
    is_on_one_thread: bool,
    wrap: impl FnOnce(Follower) -> Box<dyn LiveInput> + Send + 'static,
) -> Result<Summary, Error> {
    write_windows(plan, sink, |branches, following, deliver| {
        follow_with(plan, branches, following, is_on_one_thread, wrap, deliver)
    })
}

/// Writes each window that `read` delivers to all outputs. Its cuts have to carry a [`Snapshot`].
pub(crate) fn write_windows(
    plan: &Arc<Plan>,
    sink: Option<Box<dyn Sink>>,
    read: impl FnOnce(&Branches, Following, Deliver<'_>) -> Result<RunLog, Error>,
) -> Result<Summary, Error> {
    let config = &plan.config;
    let options = config.follow.clone().unwrap_or_default();
    let mut branches = Branches::for_run(plan, sink.is_some())?;
    if let Some(index) = branches.store {
        branches.requirements.branches[index].rows = true;
    }
    let outputs = Outputs::for_stats(config)?;
    plan.check_name_sources()?;
    let targets = WindowTarget::all_of(&branches)?;
    let names = Vec::from_iter(targets.iter().filter_map(|target| target.name.as_ref()));

    let (checkpoint, resumed) = match &options.checkpoint {
        Some(path) => {
            Checkpoint::open(path, config, branches.is_calendar).map(|(own, resumed)| (Some(own), resumed))?
        }
        None => (None, Resumed::nothing()),
    };
    if checkpoint.is_some() {
        targets.iter().for_each(|target| discard_unfinished_of_version1(&target.target.path));
    }
    let _metrics =
        options.metrics.as_deref().map(|address| metrics::serve(address, &plan.progress)).transpose()?;
    let pusher = config.push_url().map(|url| Pusher::start(plan, url)).transpose()?;
    let mut folders = Vec::from_iter(names.iter().map(|name| name.folder()));
    folders.extend(pusher.as_ref().map(|pusher| pusher.folder.clone()));
    let mut store = config.store.as_deref().map(|path| WindowStore::open(plan, path)).transpose()?;
    folders.extend(store.as_ref().map(WindowStore::work_folder));
    let publisher = Publisher::new(checkpoint, resumed.windows, &resumed.staged, &folders)?;
    let of_store = store.as_mut().map(WindowStore::settle).transpose()?;

    let mut keys = Vec::from_iter(names.iter().flat_map(|name| name.keys()).cloned());
    keys.extend(pusher.iter().flat_map(|pusher| pusher.selection.keys.clone()));
    let partition = LabelSelection::of(&keys);
    let keeps_clocks = sink.is_some() || names.iter().any(|name| name.has_start());
    let length =
        u64::try_from(options.window.as_nanos()).ok().and_then(NonZeroU64::new).unwrap_or(NonZeroU64::MAX);
    let following = Following {
        windowing: Windowing { length, partition, keeps_clocks },
        refresh: None,
        own_files: own_files(config, &targets, pusher.as_ref())?,
        start: resumed.start,
    };
    let mut writer = WindowWriter::new(plan, &branches, targets, sink, pusher, store, publisher);
    let mut deliver = |delivery: Delivery<'_>| match delivery {
        Delivery::Rows { window, branch, block } => writer.write_rows(window, branch, block),
        Delivery::Windows { windows, attachment, .. } => writer.close(&windows, snapshot_of(attachment)?),
        Delivery::Attachment(attachment) => writer.save(snapshot_of(attachment)?),
        _ => Ok(()),
    };
    let mut log = read(&branches, following, &mut deliver)?;
    log.diagnostics.extend(on_targets(config, &branches));
    log.diagnostics.extend(of_store.into_iter().flatten().chain(writer.finish()));
    outputs.finish(config, log)
}

/// Reads growing traces to their end.
#[cfg(feature = "viewer")]
pub(crate) fn follow(
    plan: &Arc<Plan>,
    branches: &Branches,
    following: Following,
    deliver: Deliver<'_>,
) -> Result<RunLog, Error> {
    follow_with(plan, branches, following, false, |follower| Box::new(follower), deliver)
}

fn follow_with(
    plan: &Arc<Plan>,
    branches: &Branches,
    following: Following,
    is_on_one_thread: bool,
    wrap: impl FnOnce(Follower) -> Box<dyn LiveInput> + Send + 'static,
    deliver: Deliver<'_>,
) -> Result<RunLog, Error> {
    let Following { windowing, refresh, own_files, start } = following;
    let config = &plan.config;
    let requirements =
        Arc::new(Requirements { windows: Some(windowing.clone()), ..branches.requirements.clone() });
    let run = Arc::new(());
    let setting = Setting {
        plan: plan.clone(),
        requirements: requirements.clone(),
        windowing,
        is_calendar: branches.is_calendar,
        is_one_trace: is_one_trace(config),
        quiet_period: config.follow.clone().unwrap_or_default().quiet_period(),
        run: Arc::downgrade(&run),
    };
    let inputs =
        config.traces.iter().map(|path| if is_pattern(path) { folder_of_input(path) } else { path.clone() });
    let registry = plan.registry(folders_beside(inputs), None, requirements.addresses);
    let engine = Engine { requirements, registry, jobs: plan.jobs, is_small: is_on_one_thread };

    let open = move || Ok(wrap(Follower::new(setting, refresh, own_files, start, Instant::now())?));
    run_live(plan, branches, &engine, open, deliver)
}

/// Takes a live input through the engine.
pub(crate) fn run_live(
    plan: &Plan,
    branches: &Branches,
    engine: &Engine,
    open: impl FnOnce() -> Result<Box<dyn LiveInput>, Error> + Send + 'static,
    deliver: Deliver<'_>,
) -> Result<RunLog, Error> {
    let result = engine.run_live(open, &mut |delivery| {
        match &delivery {
            Delivery::Batch { samples } => plan.progress.add_samples(*samples),
            Delivery::Windows { totals, .. } => {
                plan.progress.update_following(|counts| counts.samples = totals.samples)
            }
            _ => {}
        }
        deliver(delivery)
    });
    log_of(plan, branches, &result.map_err(|failure| error_of(&plan.config.traces[0], failure))?)
}

fn log_of(plan: &Plan, branches: &Branches, result: &TraceResult) -> Result<RunLog, Error> {
    if is_one_trace(&plan.config) {
        check_readable(&plan.config.traces[0], result)?;
    }
    // The event of a branch may be one that had not come yet.
    let known = result.events.iter().map(|count| &count.event).chain(result.declared.iter());
    branches.check_events_exist(0..0, &result.events.named(), "sample", known)?;
    let mut log = RunLog { stats: result.stats, diagnostics: result.diagnostics.clone(), files: None };
    log.diagnostics.extend(on_absent_roots(branches, result));
    log.diagnostics.extend(plan.take_download_diagnostics());
    log.diagnostics.extend(on_other_events(branches, &result.events));
    if branches.uses_dates && result.dates.is_some_and(|dates| dates.is_estimated) {
        log.diagnostics.push(Diagnostic::EstimatedDates);
    }
    log.explain_emptiness();
    Ok(log)
}

fn is_one_trace(config: &Config) -> bool {
    matches!(&config.traces[..], [only] if !is_pattern(only) && !only.is_dir() && !only.as_os_str().as_encoded_bytes().ends_with(b"/"))
}

fn snapshot_of(attachment: &Attachment) -> Result<&Snapshot, Error> {
    attachment
        .downcast_ref()
        .ok_or_else(|| Error::new(ErrorKind::Internal, "internal error: a cut has no snapshot"))
}

/// Matches the absolute paths of what the run writes, which may lie in a folder that it follows.
fn own_files(config: &Config, targets: &[WindowTarget], pusher: Option<&Pusher>) -> Result<RegexSet, Error> {
    let exactly = |path: &Path| format!("^{}$", regex::escape(&absolute(path).to_string_lossy()));
    let checkpoint = config.follow.as_ref().and_then(|follow| follow.checkpoint.as_ref());
    let mut patterns = Vec::from_iter(checkpoint.into_iter().chain(&config.stats).map(|path| exactly(path)));
    patterns.extend(pusher.map(|pusher| {
        format!(
            "^{}/[0-9]{{20}}",
            regex::escape(absolute(&pusher.folder).to_string_lossy().trim_end_matches('/'))
        )
    }));
    patterns.extend(config.store.as_ref().map(|store| {
        format!("^{}/", regex::escape(absolute(store).to_string_lossy().trim_end_matches('/')))
    }));
    for target in targets.iter().filter(|target| target.name.is_some()) {
        patterns.extend(WindowName::new(&absolute(&target.target.path)).map(|name| name.to_regex()));
    }
    RegexSet::new(patterns).map_err(Error::usage)
}
