//! One trace of a batch: read, or taken from the state, and then added to the sum.

use std::path::{Path, PathBuf};

use stackmill_aggregator::{Aggregate, RootField};
use stackmill_decoder::PPROF;
use stackmill_filter::{Criteria, EventChoice};
use stackmill_model::{ValueType, folder_of};
use stackmill_reader::Input;

use super::outcome::Outcome;
use super::reading::{Purpose, Reader, Round};
use super::sought::Sought;
use super::state::StoredTrace;
use super::walk::Turn;
use super::{FileStatus, lock, state};
use crate::Error;
use crate::caption::caption;
use crate::gather::gather_one;
use crate::open::{self, Opened};
use crate::outputs::Outputs;
use crate::pass::Pass;
use crate::worker::Needs;

/// A trace gets a worker for each this many bytes.
const BYTES_PER_WORKER: u64 = 16 << 20;

impl Round<'_> {
    fn open_each(&self, index: usize) -> Result<Option<Outputs>, Error> {
        let Purpose::Sum { each: Some(each), .. } = self.purpose else { return Ok(None) };
        each.open(index).map(Some)
    }

    /// What the outputs need of one trace. Its stacks are reshaped afterwards, so that a stored profile serves any transform.
    fn needs(&self, each: Option<&Outputs>, is_stored: bool) -> Needs {
        let plan = self.reader.plan;
        let needs = match self.purpose {
            Purpose::Rows { needs, .. } => return Needs { tree: None, ..Needs::clone(needs) },
            Purpose::Sum { needs, .. } => Needs { rows: false, reshapes_later: true, ..Needs::clone(needs) },
        };
        let mut needs = each.map_or(needs.clone(), |each| each.needs(needs, &plan.naming));
        let tree = needs.tree.get_or_insert_default();
        if is_stored {
            tree.extend([RootField::Comm, RootField::Pid, RootField::Tid].iter().chain(&plan.naming.roots));
            needs.lines = true;
        }
        needs
    }

    fn own_folder(&self, index: usize) -> Option<PathBuf> {
        let entry = &self.reader.entries[index];
        entry.item.position.is_empty().then(|| folder_of(&entry.file.path).to_owned())
    }

    fn found(&self, index: usize, sought: &Sought) -> String {
        let Reader { plan, entries, depot, .. } = *self.reader;
        sought.found(&entries[index].path(), depot, &plan.library_in(self.own_folder(index), None, false))
    }

    /// `None` unless the state has a result that still holds.
    pub fn reuse(&self, index: usize) -> Result<Option<Outcome>, Error> {
        let Reader { plan, entries, state, .. } = *self.reader;
        let (Some(state), Purpose::Sum { .. }) = (state, self.purpose) else { return Ok(None) };
        let (path, (outcome_file, profile_file)) =
            (entries[index].path(), state.files(&entries[index], &self.options));
        let Some(StoredTrace { outcome, sought, found }) = state::load(&outcome_file) else {
            return Ok(None);
        };
        let outcome = Outcome { is_reused: true, ..outcome };
        if outcome.status == FileStatus::Skipped {
            return Ok(Some(outcome));
        }
        let each = self.open_each(index)?;
        let needs = self.needs(each.as_ref(), false);
        if needs.rows || found != self.found(index, &sought) {
            return Ok(None);
        }
        let _seat = self.seats.acquire(1);
        let (criteria, registry) = (
            Criteria { events: EventChoice::All, ..Criteria::default() },
            plan.library_in([], None, needs.lines),
        );
        let needs = Needs { counts_samples: false, ..needs };
        let pass = Pass { path: Path::new(&path), criteria, needs: &needs, registry, jobs: 1 };
        let open = move || {
            let input = Input::open(&profile_file, &Default::default())
                .map_err(|cause| Error::input(&profile_file, cause))?;
            open::decode(&profile_file, input, (&PPROF, 0), false)
        };
        let whole = gather_one(plan, &pass, open, &mut |_| Ok(()))
            .ok()
            .filter(|gathered| !gathered.summary.is_partial());
        let Some(Ok(mut aggregate)) = whole.map(|mut gathered| gathered.take_aggregate()) else {
            return Ok(None);
        };
        aggregate.value_type = ValueType { decimals: aggregate.value_type.decimals, ..outcome.value_type() };
        self.deliver(&path, outcome, aggregate, each).map(Some)
    }

    pub fn read_trace(&self, index: usize, mut input: Input, turn: Turn) -> Result<Outcome, Error> {
        let Reader { plan, entries, depot, state } = *self.reader;
        let (entry, path) = (&entries[index], entries[index].path());
        let stored = state
            .filter(|_| matches!(self.purpose, Purpose::Sum { .. }))
            .map(|state| state.files(entry, &self.options));
        let jobs = usize::try_from(entry.item.size / BYTES_PER_WORKER)
            .unwrap_or(usize::MAX)
            .clamp(self.min_workers, plan.jobs);
        let _seats = self.seats.acquire(jobs);
        drop(turn);
        self.check()?;
        let format = match open::recognise(&mut input, plan.format) {
            Ok(format) => format,
            Err(open::Unrecognised::Unreadable(cause)) => return Err(Error::input(Path::new(&path), cause)),
            Err(reason) => {
                let is_empty = matches!(reason, open::Unrecognised::Empty);
                let cause = if is_empty { "it is empty" } else { "it is no trace of a known format" };
                let trace = StoredTrace {
                    outcome: Outcome::refused(FileStatus::Skipped, cause),
                    ..Default::default()
                };
                return stored.map_or(Ok(()), |(file, _)| state::save(&file, &trace)).map(|()| trace.outcome);
            }
        };

        let mut each = self.open_each(index)?;
        let needs = self.needs(each.as_ref(), stored.is_some());
        let modified = entry.file.path.metadata().and_then(|found| found.modified()).ok();
        let pass = Pass {
            path: Path::new(&path),
            criteria: Criteria { events: self.events.clone(), ..plan.criteria.clone() },
            needs: &needs,
            registry: plan.library_in(
                self.own_folder(index).into_iter().chain(depot.folders(&path)),
                modified,
                needs.lines,
            ),
            jobs,
        };
        let (name, folder) =
            (pass.path.to_owned(), Some(entry.file.path.clone()).filter(|path| path.is_dir()));
        let (off_cpu, progress) = (plan.config.shape.off_cpu, plan.progress.read.clone());
        let open = move || -> Result<Opened, Error> {
            match folder {
                Some(folder) => open::decode_folder(&folder, input, format, off_cpu, &progress),
                None => open::decode(&name, input, format, off_cpu),
            }
        };
        let mut gathered = gather_one(plan, &pass, open, &mut |result| {
            self.check()?;
            match (&result.rows, self.purpose, &mut each) {
                (Some(rows), Purpose::Rows { outputs, .. }, _) => lock(outputs).write_rows(rows),
                (Some(rows), _, Some(each)) => each.write_rows(rows),
                _ => Ok(()),
            }
        })?;
        let aggregate = gathered.take_aggregate()?.join_inlined();
        // Such a weight is damage, and would overflow the sum of the sound traces.
        if aggregate.total_weight() > i64::MAX as u128 {
            return Err(Error::input(pass.path, "its weights add up to 2^63 or more, which is the limit"));
        }
        let outcome = Outcome::of(&path, &gathered, &aggregate.value_type);
        if let Some((outcome_file, profile_file)) = stored {
            // After a kill, an older outcome must not vouch for the new profile.
            let _ = std::fs::remove_file(&outcome_file);
            state::save_profile(&profile_file, &aggregate)?;
            let sought = Sought::of(&gathered, depot);
            let found = self.found(index, &sought);
            state::save(&outcome_file, &StoredTrace { outcome: outcome.clone(), sought, found })?;
        }
        self.deliver(&path, outcome, aggregate, each)
    }

    fn deliver(
        &self,
        path: &str,
        mut outcome: Outcome,
        aggregate: Aggregate,
        each: Option<Outputs>,
    ) -> Result<Outcome, Error> {
        let plan = self.reader.plan;
        let (aggregate, dropped) = aggregate.reshape(&plan.transforms);
        outcome.samples.drop_kept(dropped);
        if let Some(mut each) = each {
            each.write_profile(&aggregate, &plan.naming, &caption(&[path.into()], &outcome.summary()))?;
            each.publish()?;
        }
        if let (Purpose::Sum { sums, .. }, Some(_)) = (self.purpose, &outcome.event) {
            sums.add(&aggregate);
        }
        Ok(outcome)
    }
}
