//! Takes traces through the pipeline, as many at once as there are workers.

use std::collections::BTreeMap;
use std::ops::{Bound, ControlFlow};
use std::sync::{Arc, Mutex};

use stackmill_filter::EventChoice;
use stackmill_reader::Input;

use super::contents::{Entry, Kind};
use super::depot::Depot;
use super::each::Each;
use super::inputs::InputFile;
use super::outcome::{Outcome, without_path};
use super::state::{self, State};
use super::sums::Sums;
use super::walk::{Found, Turn, Visitor, walk};
use super::{FileStatus, lock};
use crate::outputs::Outputs;
use crate::plan::Plan;
use crate::worker::Needs;
use crate::{Error, ErrorKind, open, threads};
use stackmill_sys::threads::Semaphore;

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Sum {
        needs: &'a Needs,
        sums: &'a Sums,
        each: Option<&'a Each>,
    },
    /// The outputs that keep each sample take one trace after another, once the event is known.
    Rows {
        needs: &'a Needs,
        outputs: &'a Mutex<Outputs>,
    },
}

pub(super) struct Reader<'a> {
    pub plan: &'a Arc<Plan>,
    pub entries: &'a [Entry<'a>],
    pub depot: &'a Depot,
    pub state: Option<&'a State>,
}

/// One reading of some of the entries.
pub(super) struct Round<'a> {
    pub reader: &'a Reader<'a>,
    pub events: &'a EventChoice,
    pub purpose: Purpose<'a>,
    /// The digest of all that a stored result depends on.
    pub options: String,
    pub seats: Semaphore,
    pub min_workers: usize,
    report: Mutex<Box<dyn FnMut(usize, Outcome) + Send + 'a>>,
    /// What is no fault of one file, such as a full disk, ends the run.
    failure: Mutex<Option<Error>>,
}

/// The part of a round that lies in one input file.
struct Share<'a, 'round> {
    round: &'a Round<'round>,
    /// The entries that have yet to be reached, by position.
    wanted: Mutex<BTreeMap<&'a [u64], usize>>,
}

impl Reader<'_> {
    /// `traces` are rising indexes of entries. `report` is told what became of each, in any order.
    pub fn read(
        &self,
        traces: &[usize],
        events: &EventChoice,
        purpose: Purpose<'_>,
        report: impl FnMut(usize, Outcome) + Send,
    ) -> Result<(), Error> {
        let (plan, is_in_order) = (self.plan, matches!(purpose, Purpose::Rows { .. }));
        let round = Round {
            reader: self,
            purpose,
            options: state::options_digest(plan, events),
            events,
            seats: Semaphore::new(plan.jobs),
            min_workers: if is_in_order { plan.jobs } else { (plan.jobs / traces.len().max(1)).max(1) },
            report: Mutex::new(Box::new(report)),
            failure: Mutex::default(),
        };
        let by_file =
            Vec::from_iter(traces.chunk_by(|&a, &b| self.entries[a].number == self.entries[b].number));
        let file_of = |traces: &[usize]| self.entries[traces[0]].file;
        plan.progress.set_files("reading", traces.len());
        plan.progress.restart(by_file.iter().map(|traces| file_of(traces).stamp.size).sum());
        let read = |(): &mut (), index: usize| round.read_file(file_of(by_file[index]), by_file[index]);
        threads::map(if is_in_order { 1 } else { plan.jobs }, by_file.len(), || (), read)?;
        round.check()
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
        if !wanted.is_empty() && self.check().is_ok() {
            let input = open::files_of(&file.path)
                .map_err(std::io::Error::other)
                .and_then(|files| Input::open(&files[0], &progress));
            walk(file.stamp.size, input, &progress, &Share { round: self, wanted: Mutex::new(wanted) });
        }
        progress.complete();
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
                let (message, path) = (error.to_string(), self.reader.entries[index].path());
                Outcome {
                    is_misuse: error.kind() == ErrorKind::Usage,
                    ..Outcome::refused(FileStatus::Failed, without_path(&message, &path))
                }
            }
        };
        lock(&self.report)(index, outcome);
    }
}

impl Visitor for Share<'_, '_> {
    fn wants(&self, position: &[u64]) -> ControlFlow<(), bool> {
        match lock(&self.wanted).range::<[u64], _>((Bound::Included(position), Bound::Unbounded)).next() {
            Some((next, _)) if self.round.check().is_ok() => {
                ControlFlow::Continue(next.starts_with(position))
            }
            _ => ControlFlow::Break(()),
        }
    }

    fn file(&self, found: Found, input: Input, turn: Turn) {
        let Some(index) = lock(&self.wanted).remove(&found.position[..]) else { return };
        let item = &self.round.reader.entries[index].item;
        let result = match found.names == item.names {
            true => self.round.read_trace(index, input, turn),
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
