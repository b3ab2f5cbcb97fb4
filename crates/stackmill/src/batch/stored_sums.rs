//! The sums of the last run, which a state keeps so that the next need not open a file for each trace.
//!
//! They serve as long as every trace in them is still among the inputs, unchanged; new traces are added to them. They
//! only save time: whatever they hold, the state also has trace by trace.
//!
//! The file is a line of JSON, followed by the sums as pprof profiles.

use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stackmill_model::Interner;
use stackmill_reader::Input;
use stackmill_sys::threads;

use super::entry::{Entry, Item};
use super::inputs::{InputFile, Stamp};
use super::name_sources::NameSources;
use super::outcome::{FileStatus, Outcome, StoredUnder, counters};
use super::reading::Reader;
use super::state_file;
use super::sums::Sums;

use crate::error::Error;

/// A file of another version is not read.
const VERSION: u32 = 1;
/// Fewer traces are merged as fast from their own profiles.
pub(super) const MIN_TRACES: usize = 32;

#[derive(Default, Serialize, Deserialize)]
struct Index {
    version: u32,
    /// See [`for_sums`](super::options_digest::for_sums).
    options: String,
    /// Each with its name and what it holds.
    inputs: Vec<(String, Stamp, Vec<Item>)>,
    /// Most traces share these two with others.
    sources: Vec<Arc<NameSources>>,
    results: Vec<SharedResult>,
    traces: Vec<Trace>,
    sums: Vec<Sum>,
}

/// An outcome without its counters.
#[derive(Serialize, Deserialize)]
struct SharedResult {
    outcome: Outcome,
    is_empty_in: Vec<bool>,
    /// An index into [`Index::sources`].
    sources: u32,
    surroundings: String,
}

/// The index of its input, its position in that, the index of its result, and its counters. It is stored as a list.
#[derive(Serialize, Deserialize)]
struct Trace(usize, Vec<u64>, usize, Vec<u64>);

#[derive(Serialize, Deserialize)]
struct Sum {
    branch: usize,
    /// The index of some trace that is in it.
    trace: usize,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct StoredSums {
    index: Index,
    /// By name.
    input_indexes: HashMap<String, usize>,
    profiles: Vec<u8>,
}

impl StoredSums {
    pub fn load(path: &Path) -> Option<Self> {
        let mut bytes = state_file::load_bytes(path)?;
        let profiles = bytes.split_off(1 + bytes.find_byte(b'\n')?);
        let index = serde_json::from_slice(&bytes).ok().filter(|index: &Index| index.version == VERSION)?;
        let input_indexes = index.inputs.iter().map(|(name, ..)| name.clone()).zip(0..).collect();
        Some(Self { index, input_indexes, profiles })
    }

    fn index_of(&self, file: &InputFile) -> Option<usize> {
        let &index = self.input_indexes.get(file.name.to_str()?)?;
        let (_, stamp, _) = &self.index.inputs[index];
        (*stamp == file.stamp && file.refusal.is_none()).then_some(index)
    }

    /// What a file holds, if it has not changed.
    pub fn items_of(&self, file: &InputFile) -> Option<&[Item]> {
        let (.., items) = &self.index.inputs[self.index_of(file)?];
        Some(items)
    }

    /// Whether the last run had just these files.
    pub fn has_only(&self, files: &[InputFile]) -> bool {
        files.len() == self.index.inputs.len() && files.iter().all(|file| self.index_of(file).is_some())
    }

    /// Puts the sums into `sums`, and returns the entries that they stand for. `None` if they no longer hold.
    pub fn restore(
        &self,
        reader: &Reader<'_>,
        options: &str,
        sums: &Sums<'_>,
    ) -> Option<Vec<(usize, Outcome)>> {
        if self.index.options != options {
            return None;
        }
        let mut entries = HashMap::default();
        for (index, entry) in reader.entries.iter().enumerate().filter(|(_, entry)| entry.is_candidate()) {
            if let Some(input) = self.index_of(entry.file) {
                entries.insert((input, &entry.item.position[..]), index);
            }
        }
        let restore_trace = |trace: &Trace| {
            let Trace(input, position, ..) = trace;
            let index = entries.get(&(*input, &position[..])).copied();
            let outcome = self.outcome_of(trace)?;
            let stored = outcome.stored_under.as_ref()?;
            let is_skipped = outcome.status == FileStatus::Skipped;
            let holds = |&index: &usize| {
                is_skipped
                    || reader.surroundings(&reader.entries[index], &stored.sources) == stored.surroundings
            };
            // Only a trace that is in some sum has to be there still.
            let index = index.filter(holds);
            (index.is_some() || outcome.selected.is_empty()).then_some((index, outcome))
        };
        let traces = threads::map(reader.plan.jobs, self.index.traces.iter().collect(), restore_trace);
        let traces: Vec<_> = traces.into_iter().collect::<Option<_>>()?;

        let (mut rest, mut profiles) = (&self.profiles[..], Vec::new());
        for sum in &self.index.sums {
            let bytes = rest.split_off(..sum.bytes)?;
            let input = Input::from_reader(Cursor::new(bytes.to_vec()), &Default::default()).ok()?;
            let requirements = &sums.branches.requirements;
            let profile = state_file::read_profile(
                reader.plan,
                input,
                bytes.len() as u64,
                requirements,
                sum.branch,
                reader.plan.jobs,
            )?;
            let (_, outcome) = traces.get(sum.trace)?;
            profiles.push((sum.branch, outcome, profile));
        }
        for (branch, outcome, profile) in profiles {
            sums.restore(branch, outcome, profile);
        }
        Some(traces.into_iter().filter_map(|(index, outcome)| Some((index?, outcome))).collect())
    }

    fn outcome_of(&self, Trace(_, _, result, values): &Trace) -> Option<Outcome> {
        let result = self.index.results.get(*result)?;
        let sources = self.index.sources.get(result.sources as usize)?.clone();
        let mut outcome = result.outcome.clone();
        for (counter, value) in counters(&mut outcome.stats).into_iter().zip(values) {
            *counter = *value;
        }
        outcome.is_empty_in.clone_from(&result.is_empty_in);
        outcome.stored_under = Some(StoredUnder { sources, surroundings: result.surroundings.clone() });
        outcome.is_reused = true;
        Some(outcome)
    }
}

/// `outcomes` are those of the first reading, by entry. `inputs` are the files with all that they hold.
pub(super) fn save(
    path: &Path,
    options: String,
    inputs: Vec<(&InputFile, Vec<Item>)>,
    entries: &[Entry<'_>],
    outcomes: &[Outcome],
    sums: &Sums<'_>,
) -> Result<(), Error> {
    let mut index = Index { version: VERSION, options, ..Index::default() };
    let mut input_indexes = HashMap::default();
    for (file, items) in inputs {
        if let Some(name) = file.name.to_str() {
            input_indexes.insert(file.name.as_path(), index.inputs.len());
            index.inputs.push((name.to_owned(), file.stamp, items));
        }
    }

    let (mut sources, mut result_indexes, mut stored_outcomes) =
        (Interner::default(), HashMap::default(), Vec::new());
    for (entry, outcome) in entries.iter().zip(outcomes) {
        let Some((stored, &input)) =
            outcome.stored_under.as_ref().zip(input_indexes.get(entry.file.name.as_path()))
        else {
            if outcome.selected.is_empty() {
                continue;
            }
            // The trace is in the sums, and a later run could not tell that.
            return Ok(());
        };
        let mut result = SharedResult {
            outcome: outcome.clone(),
            is_empty_in: outcome.is_empty_in.clone(),
            sources: sources.intern(stored.sources.clone()),
            surroundings: stored.surroundings.clone(),
        };
        let mut stats = std::mem::take(&mut result.outcome.stats);
        let number = *result_indexes.entry(json!(result).to_string()).or_insert(index.results.len());
        if number == index.results.len() {
            index.results.push(result);
        }
        index.traces.push(Trace(
            input,
            entry.item.position.clone(),
            number,
            counters(&mut stats).map(|counter| *counter).to_vec(),
        ));
        stored_outcomes.push(outcome);
    }
    index.sources = sources.values;

    let mut profiles = Vec::new();
    for (branch, trace, profile) in sums.so_far(&stored_outcomes) {
        let start = profiles.len();
        // Sums past the limit of pprof are simply not kept.
        if profile.total_weight().is_err() || state_file::write_profile(&profile, &mut profiles).is_err() {
            return Ok(());
        }
        index.sums.push(Sum { branch, trace, bytes: profiles.len() - start });
    }
    state_file::save_with(path, |out| {
        let mut line = serde_json::to_vec(&index)?;
        line.push(b'\n');
        out.write_all(&line)?;
        out.write_all(&profiles)
    })
}
