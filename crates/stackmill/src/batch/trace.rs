//! One trace of a batch: read, or taken from the state, and then added to the sums.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use stackmill_aggregator::Profile;
use stackmill_decoder::Format;
use stackmill_engine::{Delivery, OpenTrace, Requirements, TraceResult};
use stackmill_model::Diagnostic;
use stackmill_reader::Input;
use stackmill_sys::threads::lock;

use super::entry::Entry;
use super::name_sources::NameSources;
use super::outcome::{FileStatus, Outcome, StoredUnder};
use super::reading::{Purpose, Reader, Round};
use super::state::{StoredTrace, TraceFiles};
use super::state_file;
use super::walk::MemberGuard;
use crate::branches::Branches;
use crate::config::Config;
use crate::error::Error;
use crate::input::open::{self, Recognised, Unrecognised};
use crate::input::unknown::known_kind;
use crate::output::Outputs;
use crate::output::caption::{caption, title_of};
use crate::run_log::RunLog;
use crate::store::{StorePart, TraceRows};
use crate::trace::{TraceJob, check_readable, on_absent_roots};

/// A trace gets a worker for each this many bytes.
const BYTES_PER_WORKER: u64 = 16 << 20;

impl Round<'_> {
    /// Whether stacks are transformed after the engine has run, so that a stored profile serves any transform.
    fn transforms_later(&self) -> bool {
        !self.branches.requirements.branches.iter().any(|branch| branch.rows)
    }

    /// What the engine is asked for each trace of this round.
    pub fn requirements(&self) -> Requirements {
        let mut requirements = self.branches.requirements.clone();
        if self.transforms_later() {
            requirements.branches.iter_mut().for_each(|branch| branch.transforms.clear());
        }
        if self.reader.state.is_some() && self.transforms_later() {
            Branches::require_all_of(&mut requirements);
        }
        requirements
    }

    fn stored_files(&self, entry: &Entry<'_>) -> Option<TraceFiles> {
        self.reader
            .state
            .filter(|_| self.transforms_later())
            .map(|state| state.files(entry, &self.options_digest))
    }

    fn open_each(&self, index: usize) -> Result<Option<Outputs>, Error> {
        let Purpose::Sum { each: Some(each), .. } = self.purpose else { return Ok(None) };
        each.open(index).map(Some)
    }

    /// `None` unless the state has a result that still holds, or the store that is the only output has the trace.
    pub fn reuse(&self, index: usize) -> Result<Option<Outcome>, Error> {
        let entry = &self.reader.entries[index];
        let is_only_for_store = self.branches.store == Some(0);
        if let Some((store, identity)) = self.reader.store.zip(entry.item.identity.as_ref())
            && is_only_for_store
            && store.has(identity)
        {
            return Ok(Some(Outcome::already_stored()));
        }
        let Some(files) = self.stored_files(entry) else { return Ok(None) };
        let Some(StoredTrace { mut outcome, sought, found }) = state_file::load(&files.outcome()) else {
            return Ok(None);
        };
        outcome.is_reused = true;
        outcome.stored_under = self.reader.stored_under(&sought, &found);
        if outcome.status == FileStatus::Skipped {
            return Ok(Some(outcome));
        }
        // A stored profile has no times.
        let requirements = &self.branches.requirements;
        if requirements.branches.iter().any(|branch| branch.timeline)
            || found != self.reader.surroundings(entry, &sought)
        {
            return Ok(None);
        }
        if outcome.is_of_first_release() {
            let lacks_something =
                self.branches.uses_dates || requirements.label_keys || self.branches.is_by_event(0);
            let Some(upgraded) = outcome.upgraded().filter(|_| !lacks_something) else { return Ok(None) };
            outcome = upgraded;
        }
        let _permit = self.workers.acquire(1);
        let load =
            |branch| state_file::load_profile(self.reader.plan, &files.profile(branch), requirements, branch);
        let Some(profiles) = (0..requirements.branches.len()).map(load).collect() else { return Ok(None) };
        self.deliver(index, outcome, profiles, self.open_each(index)?).map(Some)
    }

    /// `modified` is the time that an archive gives its member.
    pub fn read_trace(
        &self,
        index: usize,
        mut input: Input,
        modified: Option<SystemTime>,
        guard: MemberGuard,
    ) -> Result<Outcome, Error> {
        let Reader { plan, entries, .. } = *self.reader;
        let (entry, path) = (&entries[index], PathBuf::from(entries[index].path()));
        let jobs = usize::try_from(entry.item.size / BYTES_PER_WORKER)
            .unwrap_or(usize::MAX)
            .clamp(self.min_workers, plan.jobs);
        let _permits = self.workers.acquire(jobs);
        drop(guard);
        self.check()?;

        let stored = self.stored_files(entry);
        let format = match open::recognise(&mut input, plan.format) {
            Ok(format) => format,
            Err(Unrecognised::Unreadable(cause)) => return Err(Error::input(&path, cause)),
            Err(Unrecognised::Empty) => return skip("it is empty", stored),
            Err(Unrecognised::Unknown(_)) => {
                let kind = known_kind(input.head()).unwrap_or_else(|| "it has no stacks".to_owned());
                return skip(&format!("it is no trace of a known format: {kind}"), stored);
            }
        };
        if plan.format.is_none() && !entry.is_argument() && is_doubtful(format.0, &path, &input) {
            // Not stored, since the same file is read when it is named on its own.
            let cause = format!(
                "nothing but its layout says that it is {0}; `--input-format {0}` reads it",
                format.0.name
            );
            return skip(&cause, None);
        }

        self.run(index, modified, jobs, self.opener(entry, input, format))
    }

    pub fn read_store_part(&self, index: usize, part: StorePart) -> Result<Outcome, Error> {
        let (plan, requirements) = (self.reader.plan.clone(), self.requirements.clone());
        let _permits = self.workers.acquire(plan.jobs);
        self.check()?;
        self.run(index, None, plan.jobs, move || Ok(part.open(&plan, &requirements)))
    }

    /// Where the rows of a trace go, if they are to be stored and this is its first reading.
    fn rows_for_store(&self, entry: &Entry<'_>) -> Option<TraceRows<'_>> {
        let (store, identity) = self.reader.store.zip(entry.item.identity.as_ref())?;
        let is_first_reading = matches!(self.purpose, Purpose::Sum { earlier: None, .. });
        (is_first_reading && !store.has(identity)).then(|| store.begin(identity))
    }

    fn run(
        &self,
        index: usize,
        modified: Option<SystemTime>,
        jobs: usize,
        open: impl FnOnce() -> Result<OpenTrace, Error> + Send + 'static,
    ) -> Result<Outcome, Error> {
        let Reader { plan, entries, companions, .. } = *self.reader;
        let (entry, path) = (&entries[index], PathBuf::from(entries[index].path()));
        let (stored, mut rows) = (self.stored_files(entry), self.rows_for_store(entry));
        let mut each = self.open_each(index)?;
        let written = entry.file.path.metadata().and_then(|found| found.modified()).ok();
        let folders = Vec::from_iter(entry.own_folder().into_iter().chain(companions.folders(&entry.path())));
        let is_dated = entry.item.position.is_empty() && (self.branches.uses_dates || stored.is_some());
        let job = TraceJob {
            name: &path,
            size: Some(entry.item.size),
            modified: modified.or(written),
            dated_file: is_dated.then(|| entry.file.path.clone()),
            requirements: self.requirements.clone(),
            registry: plan.registry(folders, written, self.requirements.addresses),
            jobs,
        };
        let mut result = job.run(plan, open, &mut |delivery| {
            self.check()?;
            if let (Delivery::Batch { samples }, Some(rows)) = (&delivery, &mut rows) {
                rows.end_batch(*samples);
            }
            let Delivery::Rows { branch, block, .. } = delivery else { return Ok(()) };
            match (self.purpose, &mut each) {
                _ if self.branches.store == Some(branch) => {
                    rows.as_mut().map_or(Ok(()), |rows| rows.add(block))
                }
                (Purpose::Rows { outputs }, _) => lock(outputs).write_rows(branch, block),
                (_, Some(each)) => each.write_rows(branch, block),
                (_, None) => Ok(()),
            }
        })?;
        check_readable(&path, &result)?;
        result.diagnostics.extend(on_absent_roots(self.branches, &result));
        let mut outcome = Outcome::of(&result, self.branches);

        let mut profiles = std::mem::take(&mut result.profiles);
        for profile in &mut profiles {
            // Such a weight is damage, and would overflow the sum of the sound traces.
            if !profile.total_weight().is_ok_and(|total| i64::try_from(total).is_ok()) {
                return Err(Error::input(&path, "its weights add up to 2^63 or more, which is the limit"));
            }
            profile.join_inlined();
        }
        if let Some(rows) = rows {
            rows.finish(&Vec::from_iter(
                result.diagnostics.iter().map(|found| found.clone().in_trace(&entry.path())),
            ))?;
        }
        if let Some(files) = stored {
            self.save(entry, &files, &mut outcome, &result, &profiles)?;
        }
        self.deliver(index, outcome, profiles, each)
    }

    fn opener(
        &self,
        entry: &Entry<'_>,
        input: Input,
        format: Recognised,
    ) -> impl FnOnce() -> Result<OpenTrace, Error> + Send + 'static {
        let plan = Arc::clone(self.reader.plan);
        let (name, folder) =
            (PathBuf::from(entry.path()), Some(entry.file.path.clone()).filter(|path| path.is_dir()));
        move || match folder {
            Some(folder) => {
                open::decode_folder(&folder, input, format, plan.perf_options(), &plan.progress.read)
            }
            None => open::decode(&name, input, format, plan.perf_options()),
        }
    }

    fn save(
        &self,
        entry: &Entry<'_>,
        files: &TraceFiles,
        outcome: &mut Outcome,
        result: &TraceResult,
        profiles: &[Profile],
    ) -> Result<(), Error> {
        // After a kill, an older outcome must not vouch for the new profiles.
        let _ = std::fs::remove_file(files.outcome());
        for (branch, profile) in profiles.iter().enumerate() {
            state_file::save_profile(&files.profile(branch), profile)?;
        }
        let sought = NameSources::of(result, self.reader.companions);
        let found = self.reader.surroundings(entry, &sought);
        outcome.stored_under = self.reader.stored_under(&sought, &found);
        state_file::save(&files.outcome(), &StoredTrace { outcome: outcome.clone(), sought, found })
    }

    fn deliver(
        &self,
        index: usize,
        mut outcome: Outcome,
        mut profiles: Vec<Profile>,
        each: Option<Outputs>,
    ) -> Result<Outcome, Error> {
        let Purpose::Sum { sums, earlier, each: each_options } = self.purpose else { return Ok(outcome) };
        if self.transforms_later() {
            for (branch, profile) in profiles.iter_mut().enumerate() {
                let dropped = profile.transform(&self.branches.requirements.branches[branch].transforms);
                if branch == 0 {
                    outcome.stats.samples.drop_kept(dropped);
                }
            }
        }
        outcome.is_empty_in = profiles.iter().map(Profile::is_empty).collect();
        if let Some(branch) = self.branches.store {
            outcome.is_empty_in[branch] = outcome.stats.samples.kept == 0;
        }
        for (branch, profile) in profiles.iter().enumerate() {
            if !earlier.is_some_and(|(events, outcomes)| events.takes(branch, &outcomes[index])) {
                sums.add(branch, &outcome, profile);
            }
        }
        if let Some((mut each, each_options)) = each.zip(each_options) {
            let mut log =
                RunLog { stats: outcome.stats, diagnostics: outcome.diagnostics.clone(), files: None };
            log.diagnostics.extend(outcome.error.as_ref().map(Diagnostic::damage));
            for profile in &mut profiles {
                profile.header.diagnostics = log.stored_diagnostics();
            }
            let config = Config {
                traces: vec![self.reader.entries[index].path().into()],
                ..each_options.config.clone()
            };
            each.write_profiles(&config, self.branches, &profiles, &caption(title_of(&config.traces), &log))?;
            each.publish()?;
        }
        Ok(outcome)
    }
}

fn skip(cause: &str, stored: Option<TraceFiles>) -> Result<Outcome, Error> {
    let mut trace =
        StoredTrace { outcome: Outcome::refused(FileStatus::Skipped, cause), ..StoredTrace::default() };
    if let Some(files) = stored {
        state_file::save(&files.outcome(), &trace)?;
        trace.outcome.stored_under = Some(StoredUnder::default());
    }
    Ok(trace.outcome)
}

/// Whether a file in a folder may well be something else, as a copy of `/proc/vmstat` is, which reads as folded text.
fn is_doubtful(format: &Format, path: &Path, input: &Input) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let has_extension = name
        .split('.')
        .skip(1)
        .any(|part| format.extensions.iter().any(|own| own.trim_start_matches('.') == part));
    !has_extension && (format.is_doubtful)(input.head())
}
