//! Takes one trace through the engine, for every command.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use stackmill_decoder::DecodeError;
use stackmill_engine::{Delivery, Engine, Failure, OpenTrace, Requirements, TraceResult};
use stackmill_model::{Diagnostic, EventKind};
use stackmill_symbolizer::ModuleRegistry;

use crate::branches::Branches;
use crate::error::Error;
use crate::input::last_time::last_time;
use crate::missing_names;
use crate::plan::Plan;

/// Reading less than this takes no longer than starting the threads.
const SMALL_TRACE_BYTES: u64 = 64 << 10;

/// With fewer, a share can be off by more than 14 points.
pub(crate) const MIN_SAMPLES: u64 = 50;

pub(crate) type Deliver<'a> = &'a mut dyn FnMut(Delivery<'_>) -> Result<(), Error>;

pub(crate) struct TraceJob<'a> {
    /// As the user would write it. An archive stands in it like a folder.
    pub name: &'a Path,
    /// `None` for a stream.
    pub size: Option<u64>,
    pub modified: Option<SystemTime>,
    /// The trace's file, if that is a regular one, and its dates matter enough for a look at its end.
    pub dated_file: Option<PathBuf>,
    pub requirements: Arc<Requirements>,
    pub registry: Arc<ModuleRegistry>,
    pub jobs: usize,
}

impl TraceJob<'_> {
    pub fn run(
        self,
        plan: &Plan,
        open: impl FnOnce() -> Result<OpenTrace, Error> + Send + 'static,
        deliver: Deliver<'_>,
    ) -> Result<TraceResult, Error> {
        let (labels, dates) = plan.labelling.of_trace(self.name, self.modified);
        let dated_file = self.dated_file;
        let open = move || {
            let last_time: Box<dyn FnOnce() -> _> = Box::new(move || last_time(&dated_file?));
            Ok(OpenTrace { labels, dates, last_time: LazyCell::new(last_time), ..open()? })
        };
        let is_small = self.size.is_some_and(|size| size < SMALL_TRACE_BYTES);
        let engine =
            Engine { requirements: self.requirements, registry: self.registry, jobs: self.jobs, is_small };
        let result = engine.run(open, &mut |delivery| {
            if let Delivery::Batch { samples } = delivery {
                plan.progress.add_samples(samples);
            }
            deliver(delivery)
        });
        let mut result = result.map_err(|failure| error_of(self.name, failure))?;
        missing_names::drop_repeats(&mut result.diagnostics);
        Ok(result)
    }
}

pub(crate) fn error_of(name: &Path, failure: Failure<Error>) -> Error {
    match failure {
        Failure::Caller(error) => error,
        Failure::Decode(DecodeError::Unreadable(cause)) => Error::input(name, cause),
        Failure::Decode(DecodeError::Unanswerable(cause)) => Error::unanswerable(name, cause),
        Failure::Thread(cause) => cause.into(),
    }
}

/// Fails if damage has left nothing of a trace, or if a log has no stacks.
pub(crate) fn check_readable(name: &Path, result: &TraceResult) -> Result<(), Error> {
    let damage = result.diagnostics.iter().filter(|diagnostic| diagnostic.is_damage());
    let first = Vec::from_iter(damage.take(2).map(Diagnostic::to_string));
    let samples = result.stats.samples;
    if samples.read == samples.rejected && !first.is_empty() && !result.is_sound_at_start {
        return Err(Error::input(name, format_args!("no sample can be read: {}", first.join("; "))));
    }
    if samples.read == 0 && result.format.is_some_and(|format| format.is_service_log) {
        let is_about_lines = |diagnostic: &&Diagnostic| {
            matches!(
                diagnostic,
                Diagnostic::UnreadFrames { .. }
                    | Diagnostic::Counted { .. }
                    | Diagnostic::SkippedLines { .. }
            )
        };
        if let Some(lines) = result.diagnostics.iter().find(is_about_lines) {
            return Err(Error::input(name, format_args!("no stacks were read from it: {lines}")));
        }
    }
    Ok(())
}

/// Warns of a whole recording of CPU samples that has too few of them. That goes before the advice that rests on shares.
pub(crate) fn warn_of_few_samples(result: &TraceResult, diagnostics: &mut Vec<Diagnostic>) {
    let selected = result.events.iter().filter(|count| count.selected_by[0]);
    let is_cpu = selected.clone().all(|count| count.event.kind == Some(EventKind::Cpu));
    let samples = selected.map(|count| count.read).fold(0, u64::saturating_add);
    if !result.is_recording
        || !is_cpu
        || !(1..MIN_SAMPLES).contains(&samples)
        || diagnostics.iter().any(Diagnostic::is_damage)
    {
        return;
    }
    let is_a_cause = |diagnostic: &Diagnostic| {
        matches!(
            diagnostic,
            Diagnostic::HiddenSystemTime { .. }
                | Diagnostic::LostSamples { .. }
                | Diagnostic::ModuleNotFound { refusal: Some(_), .. }
        )
    };
    let position = diagnostics.iter().rposition(is_a_cause).map_or(0, |cause| cause + 1);
    let is_user_only =
        diagnostics.iter().any(|diagnostic| matches!(diagnostic, Diagnostic::UserSpaceOnly { .. }));
    diagnostics.insert(position, Diagnostic::FewSamples { samples, is_user_only });
}

/// The roots that were asked for and that add no frame to this trace's stacks.
pub(crate) fn on_absent_roots(branches: &Branches, result: &TraceResult) -> Vec<Diagnostic> {
    let absent =
        branches.asked_roots.iter().filter(|key| key.is_standard() && !result.label_keys.contains(key));
    absent
        .filter(|_| !result.events.is_empty())
        .map(|key| Diagnostic::AbsentRoot { key: key.to_string() })
        .collect()
}
