//! `batch`: folders and archives of traces, merged.
//!
//! The inputs are listed, and then looked through for members and binaries. Each trace goes through
//! the pipeline of `fold`, and is added to the sum of its event.

mod contents;
mod depot;
mod each;
mod inputs;
mod manifest;
mod outcome;
mod reading;
mod sought;
mod state;
mod sums;
mod trace;
mod walk;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use stackmill_filter::EventChoice;
use stackmill_model::text::counted;

use self::depot::Depot;
use self::each::Each;
pub use self::manifest::{FileStatus, ManifestEntry};
use self::reading::{Purpose, Reader};
use self::state::State;
use self::sums::Sums;
use crate::caption::caption;
use crate::lane::Lanes;
use crate::outputs::Outputs;
use crate::plan::Plan;
use crate::threads::lock;
use crate::{Error, ErrorKind, Sink, Summary, sink};

/// Checks the options, without opening a file.
pub(crate) fn check(plan: &Plan) -> Result<(), Error> {
    if !plan.config.branches.is_empty() || plan.config.follow.is_some() {
        return Err(Error::usage("a batch has neither branches nor windows"));
    }
    if plan.config.traces.is_empty()
        && plan.config.batch.as_ref().is_none_or(|options| options.files_from.is_none())
    {
        return Err(Error::usage("a batch needs an input"));
    }
    Each::check(plan)?;
    Lanes::new(plan, None, false).map(drop)
}

pub(crate) fn run(
    plan: &Arc<Plan>,
    sink: Option<Box<dyn Sink>>,
) -> Result<(Vec<ManifestEntry>, Summary), Error> {
    check(plan)?;
    merge(plan, sink).map_err(|error| match error.kind() {
        ErrorKind::Stopped => Error::new(
            ErrorKind::Stopped,
            format_args!("{error}; with --state, the next run goes on from here"),
        ),
        _ => error,
    })
}

fn merge(plan: &Arc<Plan>, sink: Option<Box<dyn Sink>>) -> Result<(Vec<ManifestEntry>, Summary), Error> {
    let (config, options) = (&plan.config, plan.config.batch.clone().unwrap_or_default());
    let standard_output =
        Vec::from_iter((config.output.is_empty() && sink.is_none()).then(|| PathBuf::from("-")));
    let mut outputs = Outputs::open(config, &[&config.output[..], &standard_output].concat())?;
    let tree = sink.is_some().then(|| plan.naming.roots.clone());
    let needs = outputs.needs(crate::worker::Needs { tree, ..plan.needs() }, &plan.naming);
    options.manifest.as_deref().map_or(Ok(()), crate::output_paths::check_writable)?;
    plan.check_name_sources()?;

    let state = options.state.as_deref().map(State::open).transpose()?;
    let scratch = Scratch::new(state.as_ref())?;
    let files = inputs::list(plan, &scratch)?;
    state.iter().for_each(|state| state.prune(&files));
    let entries = contents::survey(plan, &files, state.as_ref(), &scratch)?;
    let (depot, each) = (Depot::new(&entries, &scratch)?, Each::new(plan, &entries)?);
    let sums = Sums::new(plan, &needs);
    let reader = Reader { plan, entries: &entries, depot: &depot, state: state.as_ref() };

    let traces = (0..entries.len()).filter(|&index| entries[index].is_candidate());
    let mut outcomes = Vec::from_iter(entries.iter().map(contents::Entry::outcome));
    let read = |traces: Vec<usize>, events: &EventChoice, outcomes: &mut Vec<_>| {
        let purpose = Purpose::Sum { needs: &needs, sums: &sums, each: each.as_ref() };
        reader.read(&traces, events, purpose, |index, outcome| outcomes[index] = outcome)
    };
    read(traces.collect(), &plan.criteria.events, &mut outcomes)?;
    let mut events = plan.criteria.events.clone();
    let merged = sums.choose(&outcomes);
    if let Some(event) = merged.event().filter(|_| events == EventChoice::First) {
        // So the result is that of `--event` with the same event.
        let also_have_it = (0..entries.len())
            .filter(|&index| !merged.takes(&outcomes[index]) && outcomes[index].has(&event));
        events = EventChoice::Like(event.clone());
        read(also_have_it.collect(), &events, &mut outcomes)?;
    }

    let (manifest, mut summary) = manifest::settle(plan, &entries, &outcomes, &merged, each.as_ref());
    let write_manifest =
        |outputs: &mut Outputs, path: &Path| outputs.write(path, |out| manifest::write(&manifest, out));
    if let Some(failure) = manifest::lack_of_result(plan, &manifest, &outcomes) {
        // It explains the failure, but like any output it replaces nothing then.
        if let Some(path) = options.manifest.as_deref().filter(|path| !path.is_file()) {
            write_manifest(&mut outputs, path).and_then(|()| outputs.publish())?;
        }
        return Err(failure);
    }
    if needs.rows {
        let traces = Vec::from_iter((0..entries.len()).filter(|&index| manifest[index].samples > 0));
        let shared = Mutex::new(outputs);
        reader.read(&traces, &events, Purpose::Rows { needs: &needs, outputs: &shared }, |_, _| ())?;
        outputs = shared.into_inner().unwrap_or_else(PoisonError::into_inner);
    }
    drop(outcomes);
    plan.progress.set_stage("writing");
    let units = plan.binary_cache.unit_counts();
    (summary.dwarf.units, summary.dwarf.units_indexed) = (units.units, units.indexed);
    let aggregate = sums.into_aggregate(&merged).map_err(|cause| Error::new(ErrorKind::Input, cause))?;
    let mut caption = caption(&[], &summary);
    caption.title = counted(summary.files.map_or(0, |files| files.ok + files.partial), "trace");
    options.manifest.as_deref().map_or(Ok(()), |path| write_manifest(&mut outputs, path))?;
    outputs.write_profile(&aggregate, &plan.naming, &caption)?;
    sink.map_or(Ok(()), |mut own| sink::deliver(&mut *own, &aggregate, &plan.naming, None))?;
    outputs.finish(config, summary).map(|summary| (manifest, summary))
}

/// A folder that lasts as long as the run.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new(state: Option<&State>) -> Result<Self, Error> {
        let parent = state.map_or_else(std::env::temp_dir, State::scratch);
        let folder = std::path::absolute(&parent)
            .and_then(|parent| tempfile::Builder::new().prefix(".stackmill-").tempdir_in(parent));
        folder.map(Self).map_err(|cause| Error::output(&parent, cause))
    }

    fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }
}
