//! Writes each window that the engine closes to every output.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use stackmill_aggregator::Profile;
use stackmill_engine::{Window, WindowKey};
use stackmill_model::text::Decimal;
use stackmill_model::{Diagnostic, LabelKey, RowBlock};
use stackmill_sink::{Caption, Writer};

use super::follower::Snapshot;
use super::publisher::Publisher;
use super::push::Pusher;
use crate::branches::Branches;
use crate::custom_sink::{Sink, WindowId, deliver};
use crate::date::unix_ns;
use crate::error::{Error, ErrorKind};
use crate::output::Outputs;
use crate::output::caption::{caption, title_of};
use crate::output::paths::Target;
use crate::output::window_name::{SplitPath, WindowName, as_file_name};
use crate::plan::Plan;
use crate::run_log::RunLog;
use crate::store::WindowStore;

const MAX_DIAGNOSTICS: usize = 8;

/// One output of one branch.
pub(super) struct WindowTarget {
    branch: usize,
    pub target: Target,
    /// `None` for one that takes all windows, such as standard output.
    pub name: Option<WindowName>,
}

impl WindowTarget {
    pub fn all_of(branches: &Branches) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        for (branch, plan) in branches.plans.iter().enumerate() {
            for target in &plan.targets {
                let name =
                    Some(WindowName::new(&target.path).map_err(Error::usage)?).filter(WindowName::has_time);
                all.push(Self { branch, target: target.clone(), name });
            }
        }
        Ok(all)
    }

    fn has_rows(&self) -> bool {
        matches!(self.target.format.writer, Writer::Samples(_))
    }

    fn path_of(&self, window: &WindowKey) -> SplitPath {
        self.name.as_ref().map(|name| name.path_of(window)).unwrap_or_default()
    }
}

/// The partitions of one window that go into one file or push, added up.
struct WindowSum {
    key: WindowKey,
    profile: Profile,
    log: RunLog,
}

/// Tells the files of a run apart, and sorts them by window.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct FileKey {
    start: u64,
    /// An index into [`WindowWriter::targets`].
    target: usize,
    path: SplitPath,
}

/// A file that is being written, and the path under which it is staged.
struct OpenFile {
    outputs: Outputs,
    staging_path: Option<PathBuf>,
}

pub(super) struct WindowWriter<'a> {
    plan: &'a Plan,
    branches: &'a Branches,
    targets: Vec<WindowTarget>,
    sink: Option<Box<dyn Sink>>,
    pusher: Option<Pusher>,
    store: Option<WindowStore>,
    publisher: Publisher,
    /// The files that have had rows.
    open: BTreeMap<FileKey, OpenFile>,
    late_samples: u64,
    /// The keys in the outputs' names that no window has had a value for. `None` before the first window.
    absent_keys: Option<Vec<LabelKey>>,
    /// One of each kind.
    diagnostics: Vec<Diagnostic>,
}

impl<'a> WindowWriter<'a> {
    pub fn new(
        plan: &'a Plan,
        branches: &'a Branches,
        targets: Vec<WindowTarget>,
        sink: Option<Box<dyn Sink>>,
        mut pusher: Option<Pusher>,
        store: Option<WindowStore>,
        publisher: Publisher,
    ) -> Self {
        pusher.iter_mut().for_each(Pusher::send_new);

        Self {
            plan,
            branches,
            targets,
            sink,
            pusher,
            store,
            publisher,
            open: BTreeMap::new(),
            late_samples: 0,
            absent_keys: None,
            diagnostics: Vec::new(),
        }
    }

    pub fn write_rows(&mut self, window: &WindowKey, branch: usize, block: &RowBlock) -> Result<(), Error> {
        if let Some(store) = self.store.as_mut().filter(|_| self.branches.store == Some(branch)) {
            return store.add(block);
        }
        for index in 0..self.targets.len() {
            let target = &self.targets[index];
            if target.branch != branch || !target.has_rows() {
                continue;
            }
            // The rows of all windows share one stream, so that no line is split by another.
            let start = if target.name.is_some() { window.start } else { 0 };
            let key = FileKey { start, target: index, path: target.path_of(window) };
            let mut file = match self.open.remove(&key) {
                Some(file) => file,
                None => self.open_file(&key)?,
            };
            file.outputs.write_rows(branch, block)?;
            self.open.insert(key, file);
        }
        Ok(())
    }

    /// Saves what is known of the files, when no window closes.
    pub fn save(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        self.publisher.commit(snapshot.files.as_deref())?;
        self.pusher.iter_mut().for_each(Pusher::send_new);
        let of_store = self.store.as_mut().map(WindowStore::settle).transpose()?;
        for diagnostic in of_store.into_iter().flatten() {
            // Every compaction meets a damaged file again.
            if !self.diagnostics.contains(&diagnostic) {
                self.note(diagnostic);
            }
        }
        for diagnostic in std::mem::take(&mut self.publisher.diagnostics) {
            self.note(diagnostic);
        }
        Ok(())
    }

    pub fn close(&mut self, windows: &[Window], snapshot: &Snapshot) -> Result<(), Error> {
        let last_start = windows.last().map_or(0, |window| window.key.start);
        let mut result = Ok(());
        let mut written = 0;
        for partitions in windows.chunk_by(|a, b| a.key.start == b.key.start) {
            let start = partitions[0].key.start;
            let gaps = if start == last_start { &snapshot.diagnostics[..] } else { &[] };
            match self.write_window(partitions, gaps) {
                Ok(is_written) => written += u64::from(is_written),
                // A pipe that has closed does not cost the files.
                Err(error) if error.kind() == ErrorKind::ClosedPipe => result = Err(error),
                Err(error) => return Err(error),
            }
        }
        let later =
            self.open.split_off(&FileKey { start: last_start.saturating_add(1), ..FileKey::default() });
        for (key, file) in std::mem::replace(&mut self.open, later) {
            match self.finish_file(file, key, &Profile::default(), &Caption::default()) {
                Err(error) if error.kind() == ErrorKind::ClosedPipe => result = Err(error),
                other => other?,
            }
        }
        self.stage_for_store(windows, snapshot)?;
        self.save(snapshot)?;
        self.plan.progress.update_following(|counts| {
            counts.windows += written;
            counts.late_samples = self.late_samples;
            if written > 0 {
                counts.last_window = Some(unix_ns(SystemTime::now()));
            }
        });
        result
    }

    /// With a checkpoint, the store's journal is one more file that appears exactly once.
    fn stage_for_store(&mut self, windows: &[Window], snapshot: &Snapshot) -> Result<(), Error> {
        let Some(store) = &mut self.store else { return Ok(()) };
        store.add_warnings(&snapshot.diagnostics);
        windows.iter().for_each(|window| store.add_warnings(&window.diagnostics));
        if snapshot.files.is_none() {
            return store.commit();
        }
        let Some((name, journal)) = store.stage()? else { return Ok(()) };
        self.publisher.stage(&store.work_folder(), SplitPath { before: name, after: String::new() }, &journal)
    }

    pub fn finish(mut self) -> Vec<Diagnostic> {
        self.diagnostics.extend(self.pusher.into_iter().flat_map(Pusher::finish));
        for key in self.absent_keys.into_iter().flatten() {
            let diagnostic = Diagnostic::AbsentNameKey { key: key.to_string() };
            if !self.diagnostics.contains(&diagnostic) {
                self.diagnostics.push(diagnostic);
            }
        }
        if self.late_samples > 0 {
            self.diagnostics.push(Diagnostic::LateSamples { samples: self.late_samples });
        }
        self.diagnostics
    }

    fn note(&mut self, diagnostic: Diagnostic) {
        let is_new = diagnostic.is_new_among(&self.diagnostics);
        if is_new || diagnostic.is_damage() {
            self.plan.progress.announce(&diagnostic);
        }
        if is_new && self.diagnostics.len() < MAX_DIAGNOSTICS {
            self.diagnostics.push(diagnostic);
        }
    }

    /// Writes all that is made from a window's profiles. Returns whether the window has any sample.
    fn write_window(&mut self, partitions: &[Window], gaps: &[Diagnostic]) -> Result<bool, Error> {
        let start = partitions[0].key.start;
        let kept = partitions.iter().map(|window| window.stats.samples.kept).fold(0, u64::saturating_add);
        let has_stacks = |window: &Window| window.profiles.iter().any(|profile| !profile.is_empty());
        if kept == 0 && !partitions.iter().any(has_stacks) {
            return Ok(false);
        }
        let is_late = self.publisher.is_late(start);
        if is_late {
            self.late_samples = self.late_samples.saturating_add(kept);
        }
        self.publisher.note_window(start);
        let names = self.targets.iter().filter_map(|target| target.name.as_ref());
        self.absent_keys
            .get_or_insert_with(|| names.flat_map(WindowName::keys).cloned().collect())
            .retain(|key| partitions.iter().all(|window| window.key.labels.get(key).is_none()));

        let mut result = Ok(true);
        for index in 0..self.targets.len() {
            match self.write_target(index, partitions, gaps) {
                Err(error) if error.kind() == ErrorKind::ClosedPipe => result = Err(error),
                other => other?,
            }
        }
        self.push(partitions, gaps)?;
        if let Some(own) = self.branches.own.filter(|_| self.sink.is_some()) {
            let has_one_sum = self.branches.plans[own].has_one_sum;
            for merged in self.merge(own, partitions.iter(), has_one_sum, gaps)? {
                let Some(sink) = &mut self.sink else { break };
                let id = WindowId { start: merged.key.start_on_clock, is_late };
                deliver(&mut **sink, &merged.profile, &self.branches.plans[own].naming, Some(id))?;
            }
        }
        result
    }

    fn push(&mut self, partitions: &[Window], gaps: &[Diagnostic]) -> Result<(), Error> {
        let Some((own, pusher)) = self.branches.own.zip(self.pusher.as_ref()) else { return Ok(()) };
        let mut by_series = BTreeMap::<_, Vec<&Window>>::new();
        for window in partitions {
            by_series.entry(window.key.labels.narrowed(&pusher.selection)).or_default().push(window);
        }
        for (labels, windows) in by_series {
            for merged in self.merge(own, windows.into_iter(), true, gaps)? {
                let Some(pusher) = &mut self.pusher else { break };
                pusher.stage(
                    &merged.profile,
                    &labels,
                    &self.branches.plans[own].naming.roots,
                    &mut self.publisher,
                )?;
            }
        }
        Ok(())
    }

    fn write_target(
        &mut self,
        index: usize,
        partitions: &[Window],
        gaps: &[Diagnostic],
    ) -> Result<(), Error> {
        let target = &self.targets[index];
        if target.has_rows() {
            return Ok(());
        }
        let branch = target.branch;
        let mut by_path = BTreeMap::<SplitPath, Vec<&Window>>::new();
        for window in partitions {
            by_path.entry(target.path_of(&window.key)).or_default().push(window);
        }
        for (path, windows) in by_path {
            let sums =
                self.merge(branch, windows.into_iter(), self.branches.plans[branch].has_one_sum, gaps)?;
            let mut first_event = None;
            for WindowSum { key, profile, log } in sums {
                let mut path = path.clone();
                let event = key.event.as_ref().map(|event| event.full_name()).unwrap_or_default();
                match first_event.clone() {
                    None => first_event = Some(event),
                    Some(first) => {
                        path.before =
                            format!("{}.{}", path.before, as_file_name(event.replace(' ', "-").as_bytes()));
                        self.note(Diagnostic::MixedEvents { first, other: event });
                    }
                }
                let mut caption = caption(title_of(&self.plan.config.traces), &log);
                caption.subtitle_parts.push(match profile.header.dates {
                    Some(dates) if self.branches.is_calendar => {
                        format!("from {}", stackmill_filter::format_date(dates.start))
                    }
                    _ => format!("from {} s", Decimal { units: key.start, decimals: 9 }),
                });
                let file_key = FileKey { start: key.start, target: index, path };
                let file = self.open_file(&file_key)?;
                self.finish_file(file, file_key, &profile, &caption)?;
            }
        }
        Ok(())
    }

    /// Adds up a branch's profiles. With `has_one_sum`, there is a result for each event that adds up with no other.
    fn merge<'w>(
        &self,
        branch: usize,
        partitions: impl Iterator<Item = &'w Window>,
        has_one_sum: bool,
        gaps: &[Diagnostic],
    ) -> Result<Vec<WindowSum>, Error> {
        let mut sums: Vec<WindowSum> = Vec::new();
        for window in partitions.filter(|window| !window.profiles[branch].is_empty()) {
            let weighed = |key: &WindowKey| {
                key.event.as_ref().map(|event| self.branches.weighed(branch, event).sum_key())
            };
            let index = sums.iter().position(|sum| !has_one_sum || weighed(&sum.key) == weighed(&window.key));
            let index = index.unwrap_or_else(|| {
                let log = RunLog { diagnostics: gaps.to_vec(), ..RunLog::default() };
                sums.push(WindowSum { key: window.key.clone(), profile: Profile::default(), log });
                sums.len() - 1
            });
            let sum = &mut sums[index];
            sum.profile.append(window.profiles[branch].clone());
            sum.log.stats += window.stats;
            for diagnostic in &window.diagnostics {
                if diagnostic.is_damage() || diagnostic.is_new_among(&sum.log.diagnostics) {
                    sum.log.diagnostics.push(diagnostic.clone());
                }
            }
        }
        for sum in &mut sums {
            sum.profile.total_weight().map_err(|cause| Error::new(ErrorKind::Input, cause))?;
            sum.profile.header.diagnostics = sum.log.stored_diagnostics();
        }
        Ok(sums)
    }

    fn open_file(&mut self, key: &FileKey) -> Result<OpenFile, Error> {
        let WindowTarget { branch, target, name } = &self.targets[key.target];
        let staging_path =
            name.as_ref().map(|name| self.publisher.staging_path(&name.folder(), &key.path)).transpose()?;
        let mut outputs = Outputs::staged();
        if staging_path.is_some() {
            outputs.shown_path = Some(key.path.with_part(None));
        }
        outputs.add(
            *branch,
            Target::of_format(staging_path.clone().unwrap_or(target.path.clone()), target.format),
        )?;
        Ok(OpenFile { outputs, staging_path })
    }

    fn finish_file(
        &mut self,
        mut file: OpenFile,
        key: FileKey,
        profile: &Profile,
        caption: &Caption,
    ) -> Result<(), Error> {
        file.outputs.write_profiles_with(&self.plan.config, self.branches, |_| profile, caption)?;
        for diagnostic in std::mem::take(&mut file.outputs.diagnostics) {
            self.note(diagnostic);
        }
        file.outputs.leave_staged();
        if let Some((staging_path, name)) = file.staging_path.zip(self.targets[key.target].name.as_ref()) {
            self.publisher.add(&staging_path, key.path, key.start, name.keys().next().is_some());
        }
        Ok(())
    }
}
