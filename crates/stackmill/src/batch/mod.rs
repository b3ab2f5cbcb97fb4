//! `batch`: folders and archives of traces, merged.
//!
//! The inputs are listed, and then looked through for members and binaries. Each trace goes through the engine as in
//! `fold`, and is added to the sum of its event.

mod companion;
mod companions;
mod contents;
mod digest;
mod each;
mod entry;
mod inputs;
mod manifest;
mod name_sources;
mod options_digest;
mod outcome;
mod reading;
mod scratch;
mod state;
mod state_file;
mod stored_sums;
mod sums;
mod trace;
mod walk;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use stackmill_model::text::counted;
use stackmill_sys::threads::lock;

use self::companions::Companions;
use self::each::Each;
use self::entry::Item;
use self::inputs::InputFile;
pub use self::manifest::ManifestEntry;
pub use self::outcome::FileStatus;
use self::outcome::Outcome;
use self::reading::{Purpose, Reader};
use self::scratch::Scratch;
use self::state::State;
use self::stored_sums::StoredSums;
use self::sums::{MergedEvents, Sums};
use crate::branches::Branches;
use crate::custom_sink::{Sink, deliver_own};
use crate::error::{Error, ErrorKind};
use crate::input::globs;
use crate::merge::Merged;
use crate::output::Outputs;
use crate::output::caption::caption;
use crate::output::paths::check_writable;
use crate::plan::Plan;
use crate::store::TraceStore;
use crate::summary::Summary;

/// Checks the options, without opening a file.
pub(crate) fn branches(plan: &Plan, has_sink: bool) -> Result<Branches, Error> {
    if plan.config.follow.is_some() {
        return Err(Error::usage("a batch has no windows"));
    }
    if plan.config.traces.is_empty()
        && plan.config.batch.as_ref().is_none_or(|options| options.files_from.is_none())
    {
        return Err(Error::usage("a batch needs an input"));
    }
    let mut branches = Branches::for_run(plan, has_sink)?;
    branches.uses_dates = each::branches_of_trace(plan, &branches)?.uses_dates;
    Ok(branches)
}

pub(crate) fn run(
    plan: &Arc<Plan>,
    sink: Option<Box<dyn Sink>>,
) -> Result<(Vec<ManifestEntry>, Summary), Error> {
    let (config, branches) = (&plan.config, branches(plan, sink.is_some())?);
    let mut outputs = Outputs::open(config, &branches)?;
    let manifest_path = config.batch.as_ref().and_then(|options| options.manifest.as_deref());
    manifest_path.map_or(Ok(()), check_writable)?;
    let (merged, manifest) =
        read(plan, &branches, &globs::expand(&config.traces), &mut outputs).map_err(|error| {
            match error.kind() {
                ErrorKind::Stopped => Error::new(
                    error.kind(),
                    format_args!("{error}; with --state or --store, the next run goes on from here"),
                ),
                _ => error,
            }
        })?;

    plan.progress.set_stage("writing");
    if let Some(path) = manifest_path {
        outputs.write(path, |out| manifest::write(&manifest, out))?;
    }
    let title = counted(merged.log.files.map_or(0, |files| files.ok + files.partial), "trace");
    outputs.write_profiles(config, &branches, &merged.profiles, &caption(title, &merged.log))?;
    deliver_own(sink, &branches, &merged.profiles)?;
    Ok((manifest, outputs.finish(config, merged.log)?))
}

/// For a command that only wants the profiles.
pub(crate) fn merge(plan: &Arc<Plan>, branches: &Branches, paths: &[PathBuf]) -> Result<Merged, Error> {
    read(plan, branches, paths, &mut Outputs::default()).map(|(merged, _)| merged)
}

/// `outputs` get the rows.
fn read(
    plan: &Arc<Plan>,
    branches: &Branches,
    paths: &[PathBuf],
    outputs: &mut Outputs,
) -> Result<(Merged, Vec<ManifestEntry>), Error> {
    let options = plan.config.batch.clone().unwrap_or_default();
    plan.check_name_sources()?;
    let store = plan.config.store.as_deref().map(|path| TraceStore::open(plan, path)).transpose()?;
    // A store knows which traces it has, and needs the rows of all others.
    let state = options.state.as_deref().filter(|_| store.is_none()).map(State::open).transpose()?;
    let scratch = Scratch::new(&state.as_ref().map_or_else(std::env::temp_dir, State::scratch))?;
    let files = inputs::list(plan, branches, paths, &scratch)?;
    let stored_sums =
        state.as_ref().and_then(|state| StoredSums::load(&state.sums_file())).unwrap_or_default();
    if let Some(state) = state.as_ref().filter(|_| !stored_sums.has_only(&files)) {
        state.prune(&files);
    }
    let mut entries = contents::scan(
        plan,
        &files,
        &branches.requirements,
        store.as_ref(),
        state.as_ref(),
        &stored_sums,
        &scratch,
    )?;
    let mut contents = Vec::new();
    for of_file in entries.chunk_by(|a, b| a.number == b.number).filter(|_| state.is_some()) {
        contents.push((of_file[0].file, Vec::from_iter(of_file.iter().map(|entry| entry.item.clone()))));
    }
    entries.retain(|entry| !entry.is_excluded(plan));
    // Binaries give names whether or not `--include` matches them.
    let companions = Companions::new(&entries, &scratch)?;
    entries.retain(|entry| entry.is_included(plan));
    if let Some(store) = &store {
        store.expect(entries.iter().filter_map(|entry| entry.item.identity.as_ref()));
    }
    let each = Each::new(plan, branches, &entries)?;

    let reader = Reader {
        plan,
        entries: &entries,
        companions: &companions,
        state: state.as_ref(),
        store: store.as_ref(),
        known_sources: Mutex::default(),
    };
    let sums = Sums::new(branches);
    let summed = sum_traces(&reader, branches, &sums, each.as_ref(), stored_sums, contents);
    // What has been read is kept even if the run was stopped.
    let of_store = store.as_ref().map(TraceStore::finish).transpose();
    let (outcomes, events) = summed?;
    let (manifest, mut log) = manifest::summarize(plan, &entries, &outcomes, &events, each.as_ref());
    log.diagnostics.extend(of_store?.into_iter().flatten());
    if let Some(failure) = manifest::lack_of_result(plan, &manifest, &outcomes) {
        // The manifest explains the failure, but like any output it replaces nothing then.
        if let Some(path) = options.manifest.as_deref().filter(|path| !path.is_file()) {
            outputs.write(path, |out| manifest::write(&manifest, out))?;
            outputs.publish()?;
        }
        return Err(failure);
    }
    let all_events = outcomes.iter().flat_map(|outcome| &outcome.all_events);
    branches.check_events_exist(
        branches.visible(),
        &manifest::count_traces(&outcomes),
        "trace",
        all_events,
    )?;

    let units = plan.binary_cache.unit_counts();
    log.stats.dwarf.units = units.units;
    log.stats.dwarf.units_indexed = units.indexed;
    let mut merged = Merged {
        groups: sums.take_groups(&events),
        profiles: sums.into_profiles(&events, &outcomes),
        log,
        label_keys: outcomes.iter().flat_map(Outcome::label_keys).collect(),
        has_roots_as_frames: outcomes.iter().any(|outcome| outcome.has_roots_as_frames),
        has_read_stacks: outcomes.iter().any(|outcome| outcome.has_read_stacks),
        events: outcomes.iter().flat_map(|outcome| &outcome.all_events).cloned().collect(),
        only_trace: None,
    };
    merged.conclude(plan, branches)?;

    if branches.requirements.branches.iter().any(|branch| branch.rows) {
        let mut of_rows = events.restricted(branches.clone());
        for branch in &mut of_rows.requirements.branches {
            branch.tree = None;
            branch.timeline = false;
        }
        let traces = Vec::from_iter((0..entries.len()).filter(|&index| manifest[index].samples > 0));
        let shared = Mutex::new(std::mem::take(outputs));
        reader.read(&traces, &of_rows, Purpose::Rows { outputs: &shared })?;
        *outputs = std::mem::take(&mut lock(&shared));
    }
    Ok((merged, manifest))
}

/// Returns what became of each entry, and the events of the sums that are to be written. `contents` has all
/// that each input file holds, whether or not it is among the entries.
fn sum_traces<'b>(
    reader: &Reader<'_>,
    branches: &'b Branches,
    sums: &Sums<'_>,
    each: Option<&Each>,
    stored_sums: StoredSums,
    contents: Vec<(&InputFile, Vec<Item>)>,
) -> Result<(Vec<Outcome>, MergedEvents<'b>), Error> {
    let entries = reader.entries;
    let of_trace = each::branches_of_trace(reader.plan, branches)?;
    let mut outcomes = Vec::from_iter(entries.iter().map(Outcome::unread));
    // `--each` and a grouping need the profile of every trace.
    let state = reader
        .state
        .filter(|_| each.is_none() && branches.grouping.is_none())
        .zip(options_digest::for_sums(reader.plan, branches, &of_trace));
    let restored = state.as_ref().and_then(|(_, options)| stored_sums.restore(reader, options, sums));
    drop(stored_sums);
    for (index, outcome) in restored.unwrap_or_default() {
        outcomes[index] = outcome;
    }
    let is_unread = |&index: &usize| entries[index].is_candidate() && !outcomes[index].is_reused;
    let traces = Vec::from_iter((0..entries.len()).filter(is_unread));
    for (index, outcome) in reader.read(&traces, &of_trace, Purpose::Sum { sums, each, earlier: None })? {
        outcomes[index] = outcome;
    }
    if let Some((state, options)) = state
        && entries.len() >= stored_sums::MIN_TRACES
        && traces.iter().any(|&index| outcomes[index].stored_under.is_some())
    {
        stored_sums::save(&state.sums_file(), options, contents, entries, &outcomes, sums)?;
    }

    // A trace whose own default lost the vote is read again for the event that won, as `--event` would read it.
    let events = MergedEvents::choose(branches, &outcomes);
    let traces = Vec::from_iter((0..entries.len()).filter(|&index| events.could_take_more(&outcomes[index])));
    if !traces.is_empty() {
        let purpose = Purpose::Sum { sums, each, earlier: Some((&events, &outcomes)) };
        for (index, outcome) in reader.read(&traces, &events.restricted(of_trace), purpose)? {
            outcomes[index] = outcome;
        }
    }
    Ok((outcomes, events))
}
