//! `record`: the same pipeline on samples that come straight from the kernel.

mod advice;
mod input;
mod whole;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use stackmill_engine::{Engine, LiveInput, Requirements, Window, Windowing};
use stackmill_recorder::{Options, Recorder, Refusal, Target};
use stackmill_sys::threads::lock;

use self::input::RecordedInput;
use crate::branches::Branches;
use crate::config::{Config, Record};
use crate::custom_sink::Sink;
use crate::error::{Error, ErrorKind};
use crate::plan::Plan;
use crate::report::answer::Report;
use crate::run_log::RunLog;
use crate::summary::Summary;
use crate::tail;
use crate::trace::Deliver;

const DEFAULT_FREQUENCY: usize = 999;
/// The kernel's timer takes no shorter period than 10 µs.
const MAX_FREQUENCY: usize = 100_000;

/// Gets each second of a recording as it closes, with the index of the branch that has its timeline.
pub(crate) type Watch<'a> = &'a mut dyn FnMut(Vec<Window>, usize) -> Result<(), Error>;

pub(crate) fn run(
    plan: &Plan,
    sink: Option<Box<dyn Sink>>,
    watch: Option<Watch<'_>>,
) -> Result<(Option<Report>, Summary), Error> {
    let (options, config) = split(&plan.config, sink.is_some())?;
    if config.follow.is_none() {
        let (report, summary) = whole::run(plan, config, &options, sink, watch)?;
        return Ok((Some(report), summary));
    }
    if watch.is_some() {
        return Err(Error::usage(
            "--view cannot go with windows; `stackmill view` shows the store or the files that they go to",
        ));
    }
    let plan = plan.for_pass(config)?;
    let summary = tail::write_windows(&plan, sink, |branches, following, deliver| {
        let (mut log, recorder) = read(&plan, &options, branches, following.windowing, deliver)?;
        advice::reword(&mut log.diagnostics, &lock(&recorder).runtimes());
        Ok(log)
    })?;
    Ok((None, summary))
}

pub(crate) fn check(plan: &Plan, has_sink: bool) -> Result<(), Error> {
    Branches::for_run(&*plan.for_pass(split(&plan.config, has_sink)?.1)?, has_sink).map(drop)
}

/// What to record, and what to make of it. The latter has the target's name in place of a trace.
fn split(config: &Config, has_sink: bool) -> Result<(Options, Config), Error> {
    let mut config = config.clone();
    let Record { command, cgroup, frequency, .. } = config.record.get_or_insert_default().clone();
    let pids = Vec::from_iter(
        std::mem::take(&mut config.filters.pid).into_iter().map(|pid| pid.try_into().unwrap_or(0)),
    );
    let (name, target) = match (command.first(), &pids[..], cgroup) {
        (Some(program), [], None) => (file_name(Path::new(program)), Target::Command(command)),
        (None, [first, ..], None) => (format!("process {first}").into(), Target::Processes(pids)),
        (None, [], Some(path)) => (file_name(&path), Target::Cgroup(path)),
        _ => return Err(Error::usage("record takes one of a command, --pid and --cgroup")),
    };
    let frequency = frequency.map_or(DEFAULT_FREQUENCY, usize::from);
    if frequency > MAX_FREQUENCY {
        return Err(Error::usage(format_args!("--frequency can be at most {MAX_FREQUENCY}")));
    }
    if config.store.is_some() {
        config.follow.get_or_insert_default();
    }
    let unused = [
        (!config.traces.is_empty(), "traces"),
        (config.follow.as_ref().is_some_and(|follow| follow.checkpoint.is_some()), "--checkpoint"),
        (config.follow.as_ref().is_some_and(|follow| follow.idle_exit.is_some()), "--idle-exit"),
        (config.input_format.is_some(), "--input-format"),
        (config.path_labels.is_some(), "--path-labels"),
        (config.shape.off_cpu, "--off-cpu; --wall shows the waits, and `--where state!=running` only those"),
    ];
    if let Some((_, what)) = unused.into_iter().find(|(is_set, _)| *is_set) {
        return Err(Error::usage(format_args!("record has no use for {what}")));
    }
    let has_place = !config.output.is_empty()
        || !config.branches.is_empty()
        || config.store.is_some()
        || config.push_url().is_some();
    if config.follow.is_some() && !has_place && config.format.is_none() && !has_sink {
        return Err(Error::usage(
            "windows need a place to go: -o with {date} in its name, --store or --push",
        ));
    }
    let events = if config.shape.wall { ["wall"; 2] } else { ["cpu", "cpu-clock"] };
    if let Some(word) = config.filters.event.iter().find(|word| !events.contains(&word.as_str())) {
        return Err(Error::usage(format_args!(
            "record samples CPU time, or with --wall elapsed time, and not {word}"
        )));
    }
    config.traces = vec![name];
    Ok((Options { target, period: (1_000_000_000 / frequency) as u64, is_wall: config.shape.wall }, config))
}

fn file_name(path: &Path) -> PathBuf {
    path.file_name().map_or(path, Path::new).to_owned()
}

/// Starts the recording, and takes it through the engine to its end.
fn read(
    plan: &Arc<Plan>,
    options: &Options,
    branches: &Branches,
    windowing: Windowing,
    deliver: Deliver<'_>,
) -> Result<(RunLog, Arc<Mutex<Recorder>>), Error> {
    let (recorder, command) = Recorder::start(options, plan.held_files.clone()).map_err(error_of)?;
    plan.progress.set_command(command);
    plan.progress.set_stage("recording");
    let recorder = Arc::new(Mutex::new(recorder));
    let requirements = Arc::new(Requirements { windows: Some(windowing), ..branches.requirements.clone() });
    let registry = plan.registry([], None, requirements.addresses);
    let engine = Engine { requirements: requirements.clone(), registry, jobs: plan.jobs, is_small: false };
    let (own_plan, own_recorder, is_calendar) = (plan.clone(), recorder.clone(), branches.is_calendar);
    let open = move || -> Result<Box<dyn LiveInput>, Error> {
        let input = RecordedInput::new(own_plan, requirements, own_recorder, is_calendar);
        Ok(Box::new(input.map_err(|cause| Error::new(ErrorKind::Internal, cause))?))
    };
    let log = tail::run_live(plan, branches, &engine, open, deliver);
    lock(&recorder).stop();
    let mut log = log?;
    log.diagnostics.extend(lock(&recorder).diagnostics());
    Ok((log, recorder))
}

fn error_of(refusal: Refusal) -> Error {
    let kind = match &refusal {
        Refusal::Command { cause, .. } if cause.kind() == io::ErrorKind::NotFound => {
            ErrorKind::CommandNotFound
        }
        Refusal::Command { .. } => ErrorKind::CommandNotRunnable,
        _ => ErrorKind::Input,
    };
    Error::new(kind, refusal)
}
