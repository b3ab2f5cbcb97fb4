//! Takes traces through the pipeline, as many at once as there are workers.

use std::collections::BTreeMap;
use std::ops::{Bound, ControlFlow};
use std::path::Path;
use std::sync::{Arc, Mutex};

use foldhash::HashSet;
use stackmill_engine::Requirements;
use stackmill_reader::Input;
use stackmill_sys::threads::{self, Semaphore, lock};

use super::companions::Companions;
use super::digest::digest;
use super::each::Each;
use super::entry::{Entry, Kind};
use super::inputs::InputFile;
use super::name_sources::NameSources;
use super::options_digest;
use super::outcome::{FileStatus, Outcome, StoredUnder};
use super::state::State;
use super::sums::{MergedEvents, Sums};
use super::walk::{Found, MemberGuard, Visitor, walk};
use crate::branches::Branches;
use crate::error::{Error, ErrorKind};
use crate::input::open;
use crate::output::Outputs;
use crate::plan::Plan;
use crate::store::{StorePart, TraceStore, is_store};

/// Past this many, the memory that they take is not worth keeping the sums for the next run.
const MAX_KNOWN_SOURCES: usize = 4096;

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Sum {
        sums: &'a Sums<'a>,
        each: Option<&'a Each>,
        /// For a second reading: what the first gave, which must not count twice.
        earlier: Option<(&'a MergedEvents<'a>, &'a [Outcome])>,
    },
    /// The outputs that keep each sample take one trace after another, once the events are known.
    Rows { outputs: &'a Mutex<Outputs> },
}

pub(super) struct Reader<'a> {
    pub plan: &'a Arc<Plan>,
    pub entries: &'a [Entry<'a>],
    pub companions: &'a Companions,
    pub state: Option<&'a State>,
    /// The one that the batch adds to.
    pub store: Option<&'a TraceStore>,
    /// Traces of one program seek their names in the same places.
    pub known_sources: Mutex<HashSet<Arc<NameSources>>>,
}

/// One reading of some of the entries.
pub(super) struct Round<'a> {
    pub reader: &'a Reader<'a>,
    pub branches: &'a Branches,
    pub requirements: Arc<Requirements>,
    pub purpose: Purpose<'a>,
    /// The digest of all options that a stored result depends on.
    pub options_digest: String,
    pub workers: Semaphore,
    pub min_workers: usize,
    outcomes: Mutex<Vec<(usize, Outcome)>>,
    /// What is no fault of one file, such as a full disk, ends the run.
    failure: Mutex<Option<Error>>,
}

/// The part of a round that lies in one input file.
struct FileReading<'a, 'round> {
    round: &'a Round<'round>,
    /// The entries that have yet to be reached, by position.
    wanted: Mutex<BTreeMap<&'a [u64], usize>>,
}

impl Reader<'_> {
    /// A digest of all that a trace's result depends on, besides the trace and the options.
    pub fn surroundings(&self, entry: &Entry<'_>, sources: &NameSources) -> String {
        let (path, mut text) = (entry.path(), String::new());
        if !sources.is_empty() {
            text = sources.describe(
                &path,
                self.companions,
                &self.plan.registry(entry.own_folder(), None, false),
            );
        }
        // The part of a path that gives labels can lie above the current folder.
        let found = self.plan.labelling.of_path(Path::new(&path)).unwrap_or_default();
        for (key, value) in &found.labels {
            text += &format!("{key}={}\n", String::from_utf8_lossy(&value.borrowed().text()));
        }
        text.extend(found.date.map(|date| date.to_string()));
        digest(text.as_bytes())
    }

    pub fn stored_under(&self, sources: &NameSources, surroundings: &str) -> Option<StoredUnder> {
        let mut known = lock(&self.known_sources);
        if known.len() < MAX_KNOWN_SOURCES && !known.contains(sources) {
            known.insert(Arc::new(sources.clone()));
        }
        Some(StoredUnder { sources: known.get(sources)?.clone(), surroundings: surroundings.to_owned() })
    }

    /// `traces` are rising indexes of entries. Returns what became of each, in any order.
    pub fn read(
        &self,
        traces: &[usize],
        branches: &Branches,
        purpose: Purpose<'_>,
    ) -> Result<Vec<(usize, Outcome)>, Error> {
        let (plan, is_in_order) = (self.plan, matches!(purpose, Purpose::Rows { .. }));
        let mut round = Round {
            reader: self,
            branches,
            requirements: Arc::default(),
            purpose,
            options_digest: options_digest::for_traces(plan, branches),
            workers: Semaphore::new(plan.jobs),
            min_workers: if is_in_order { plan.jobs } else { (plan.jobs / traces.len().max(1)).max(1) },
            outcomes: Mutex::default(),
            failure: Mutex::default(),
        };
        round.requirements = Arc::new(round.requirements());
        let by_file =
            Vec::from_iter(traces.chunk_by(|&a, &b| self.entries[a].number == self.entries[b].number));
        let file_of = |traces: &[usize]| self.entries[traces[0]].file;
        plan.progress.set_files("reading", traces.len());
        plan.progress.restart(by_file.iter().map(|traces| file_of(traces).stamp.size).sum());
        threads::map(if is_in_order { 1 } else { plan.jobs }, by_file, |traces| {
            round.read_file(file_of(traces), traces)
        });
        round.check()?;
        Ok(std::mem::take(&mut lock(&round.outcomes)))
    }
}

impl Round<'_> {
    pub fn check(&self) -> Result<(), Error> {
        lock(&self.failure).clone().map_or(Ok(()), Err)?;
        self.reader.plan.progress.check_not_stopped()
    }

    fn read_file(&self, file: &InputFile, traces: &[usize]) {
        let mut wanted = BTreeMap::new();
        for &index in traces.iter().take_while(|_| self.check().is_ok()) {
            match self.reuse(index).transpose() {
                Some(result) => self.conclude(index, result),
                None => _ = wanted.insert(&self.reader.entries[index].item.position[..], index),
            }
        }
        let progress = self.reader.plan.progress.read.for_file(file.stamp.size);
        if is_store(&file.path) {
            self.read_store(file, wanted);
        } else if !wanted.is_empty() && self.check().is_ok() {
            let input = open::files_of(&file.path)
                .map_err(std::io::Error::other)
                .and_then(|files| Input::open(&files[0], &progress));
            walk(file.stamp.size, input, &progress, &FileReading { round: self, wanted: Mutex::new(wanted) });
        }
        progress.complete();
    }

    fn read_store(&self, file: &InputFile, mut wanted: BTreeMap<&[u64], usize>) {
        match StorePart::all_of(self.reader.plan, &file.path, &self.requirements) {
            Ok(parts) => {
                for part in parts {
                    if let Some(index) = wanted.remove(&[part.key()][..]) {
                        self.conclude(index, self.read_store_part(index, part));
                    }
                }
            }
            Err(error) => wanted.into_values().for_each(|index| self.conclude(index, Err(error.clone()))),
        }
    }

    fn conclude(&self, index: usize, result: Result<Outcome, Error>) {
        self.reader.plan.progress.add_file();
        let is_second_reading = matches!(self.purpose, Purpose::Rows { .. });
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(error)
                if is_second_reading
                    || matches!(
                        error.kind(),
                        ErrorKind::Output | ErrorKind::ClosedPipe | ErrorKind::Stopped
                    ) =>
            {
                lock(&self.failure).get_or_insert(error);
                return;
            }
            Err(error) => {
                let mut outcome = Outcome::refused(FileStatus::Failed, error.cause());
                outcome.is_misuse = error.kind() == ErrorKind::Usage;
                outcome
            }
        };
        lock(&self.outcomes).push((index, outcome));
    }
}

impl Visitor for FileReading<'_, '_> {
    fn wants(&self, position: &[u64]) -> ControlFlow<(), bool> {
        match lock(&self.wanted).range::<[u64], _>((Bound::Included(position), Bound::Unbounded)).next() {
            Some((next, _)) if self.round.check().is_ok() => {
                ControlFlow::Continue(next.starts_with(position))
            }
            _ => ControlFlow::Break(()),
        }
    }

    fn file(&self, found: Found, input: Input, guard: MemberGuard) {
        let Some(index) = lock(&self.wanted).remove(&found.position[..]) else { return };
        let item = &self.round.reader.entries[index].item;
        let result = match found.names == item.names {
            true => self.round.read_trace(index, input, found.modified, guard),
            false => Err(Error::new(ErrorKind::Input, "its archive changed while it was being read")),
        };
        self.round.conclude(index, result);
    }

    /// What lies inside fails with it.
    fn note(&self, found: Found, kind: Kind) {
        let (Kind::Failed(cause) | Kind::CutOff(cause)) = kind else { return };
        for (_, index) in
            lock(&self.wanted).extract_if(.., |position, _| position.starts_with(&found.position))
        {
            self.round.conclude(index, Err(Error::new(ErrorKind::Input, &cause)));
        }
    }
}
