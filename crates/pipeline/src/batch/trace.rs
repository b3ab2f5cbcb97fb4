//! One trace of a batch: read, or taken from the state, and then added to the sum.

use std::path::Path;

use stackmill_aggregator::{Aggregate, RootField};
use stackmill_decoder::PPROF;
use stackmill_filter::{Criteria, EventChoice};
use stackmill_reader::Input;

use super::outcome::Outcome;
use super::reading::{Purpose, Reader, Round};
use super::walk::Turn;
use super::{FileStatus, lock, state};
use crate::gather::gather_one;
use crate::open::{self, Opened};
use crate::outputs::Outputs;
use crate::pass::Pass;
use crate::worker::Needs;
use crate::{Config, Error, fold};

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

    /// `None` unless the state has a result that still holds.
    pub fn reuse(&self, index: usize) -> Result<Option<Outcome>, Error> {
        let Reader { plan, entries, depot, state } = *self.reader;
        let (Some(state), Purpose::Sum { .. }) = (state, self.purpose) else { return Ok(None) };
        let (path, (outcome_file, profile_file)) =
            (entries[index].path(), state.files(&entries[index], &self.options));
        let Some(outcome) = state::load::<Outcome>(&outcome_file) else { return Ok(None) };
        let outcome = Outcome { is_reused: true, ..outcome };
        if outcome.status == FileStatus::Skipped {
            return Ok(Some(outcome));
        }
        let each = self.open_each(index)?;
        let needs = self.needs(each.as_ref(), false);
        if needs.rows || outcome.offer != depot.offer_to(&path, &outcome.sought) {
            return Ok(None);
        }
        let _seat = self.seats.take(1);
        let (criteria, library) = (
            Criteria { events: EventChoice::All, ..Criteria::default() },
            plan.library_in([], None, needs.lines),
        );
        let needs = Needs { counts_samples: false, ..needs };
        let pass = Pass { path: Path::new(&path), criteria, needs: &needs, library, jobs: 1 };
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
        aggregate.measure =
            stackmill_model::Measure { decimals: aggregate.measure.decimals, ..outcome.measure() };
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
        let _seats = self.seats.take(jobs);
        drop(turn);
        self.check()?;
        let format = match open::recognise(&mut input, plan.format) {
            Ok(format) => format,
            Err(open::Unrecognised::Unreadable(cause)) => return Err(Error::input(Path::new(&path), cause)),
            Err(reason) => {
                let outcome = Outcome::refused(
                    FileStatus::Skipped,
                    if matches!(reason, open::Unrecognised::Empty) {
                        "it is empty"
                    } else {
                        "it is no trace of a known format"
                    },
                );
                return stored.map_or(Ok(()), |(file, _)| state::save(&file, &outcome)).map(|()| outcome);
            }
        };

        let mut each = self.open_each(index)?;
        let needs = self.needs(each.as_ref(), stored.is_some());
        let own_folder = entry.item.position.is_empty().then(|| crate::plan::folder_of(&entry.file.path));
        let modified = entry.file.path.metadata().and_then(|found| found.modified()).ok();
        let pass = Pass {
            path: Path::new(&path),
            criteria: Criteria { events: self.events.clone(), ..plan.criteria.clone() },
            needs: &needs,
            library: plan.library_in(
                own_folder.into_iter().chain(depot.folders(&path)),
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
        let aggregate = gathered.take_aggregate()?;
        let mut outcome = Outcome::of(&path, &gathered, &aggregate.measure);
        if let Some((outcome_file, profile_file)) = stored {
            outcome.offer = depot.offer_to(&path, &outcome.sought);
            let mut profile = Outputs::open_as(&Config::default(), &[profile_file], true)?;
            profile
                .write_profile(&aggregate, &plan.naming, &Default::default())
                .and_then(|()| profile.publish())?;
            state::save(&outcome_file, &outcome)?;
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
        outcome.sought = Vec::new();
        if let Some(mut each) = each {
            each.write_profile(&aggregate, &plan.naming, &fold::caption(&[path.into()], &outcome.summary()))?;
            each.publish()?;
        }
        if let (Purpose::Sum { sums, .. }, Some(_)) = (self.purpose, &outcome.event) {
            sums.add(&aggregate);
        }
        Ok(outcome)
    }
}
