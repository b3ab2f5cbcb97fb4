//! The outputs of a run, which are written in one pass and appear together at its end.

#[cfg(feature = "viewer")]
pub(crate) mod about;
pub(crate) mod caption;
pub(crate) mod paths;
#[cfg(feature = "viewer")]
pub(crate) mod sources;
pub(crate) mod window_name;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use stackmill_aggregator::{Naming, Profile};
use stackmill_model::{Comparison, Diagnostic, RowBlock};
use stackmill_sink::{Caption, Destination, FinishedFile, RowWriter, Writer};

use self::paths::{Target, check_distinct, check_writable};
use crate::branches::{BranchPlan, Branches};
use crate::config::Config;
use crate::error::{Error, ErrorKind};
use crate::run_log::RunLog;
use crate::summary::Summary;

struct Output {
    branch: usize,
    target: Target,
    /// Set from the start for the formats that write each sample as it comes.
    stream: Option<(Box<dyn RowWriter>, Destination)>,
}

#[derive(Default)]
pub(crate) struct Outputs {
    list: Vec<Output>,
    finished: Vec<(PathBuf, FinishedFile)>,
    pub diagnostics: Vec<Diagnostic>,
    /// Whether unfinished files have names that a later run can find.
    is_staged: bool,
    /// How many threads may compress an output.
    jobs: usize,
    /// How messages call the one output, if it is written under another name.
    pub shown_path: Option<PathBuf>,
}

impl Outputs {
    /// For a command that writes only its statistics, or adds its outputs itself.
    pub fn for_stats(config: &Config) -> Result<Self, Error> {
        check_distinct(&config.traces, config.stats.iter())?;
        config.stats.as_deref().map_or(Ok(()), check_writable)?;
        Ok(Self { jobs: crate::plan::jobs_of(config), ..Self::default() })
    }

    /// Fails now, not after the reading, if an output cannot be written.
    pub fn open(config: &Config, branches: &Branches) -> Result<Self, Error> {
        let mut outputs = Self::for_stats(config)?;
        outputs.diagnostics = on_targets(config, branches);
        for (index, branch) in branches.plans.iter().enumerate() {
            for target in &branch.targets {
                outputs.add(index, target.clone())?;
            }
        }
        Ok(outputs)
    }

    pub fn staged() -> Self {
        Self { is_staged: true, ..Self::default() }
    }

    pub fn add(&mut self, branch: usize, target: Target) -> Result<(), Error> {
        let mut stream = None;
        match target.format.writer {
            Writer::Samples(new_writer) => stream = Some((new_writer(), self.create(&target.path)?)),
            _ if self.is_staged => {}
            _ => check_writable(&target.path)?,
        }
        self.list.push(Output { branch, target, stream });
        Ok(())
    }

    pub fn write_rows(&mut self, branch: usize, block: &RowBlock) -> Result<(), Error> {
        for output in self.list.iter_mut().filter(|output| output.branch == branch) {
            if let Some((writer, destination)) = &mut output.stream {
                writer.rows(block, destination.out()).map_err(|cause| {
                    Error::output(self.shown_path.as_ref().unwrap_or(&output.target.path), cause)
                })?;
            }
        }
        Ok(())
    }

    /// Writes the rows that the outputs hold back.
    pub fn flush_rows(&mut self) -> Result<(), Error> {
        for output in &mut self.list {
            if let Some((writer, destination)) = &mut output.stream {
                writer.flush(destination.out()).map_err(|cause| Error::output(&output.target.path, cause))?;
            }
        }
        Ok(())
    }

    /// Writes all but the statistics. A pipe that has closed by now does not cost the files.
    pub fn write_profiles(
        &mut self,
        config: &Config,
        branches: &Branches,
        profiles: &[Profile],
        caption: &Caption,
    ) -> Result<(), Error> {
        self.write_profiles_with(config, branches, |branch| &profiles[branch], caption)
    }

    pub fn write_profiles_with<'p>(
        &mut self,
        config: &Config,
        branches: &Branches,
        profile_of: impl Fn(usize) -> &'p Profile,
        caption: &Caption,
    ) -> Result<(), Error> {
        let mut closed = Ok(());
        for output in std::mem::take(&mut self.list) {
            let (branch, profile) = (&branches.plans[output.branch], profile_of(output.branch));
            match self.write_profile(output, config, branch, profile, caption) {
                Err(error) if error.kind() == ErrorKind::ClosedPipe => closed = Err(error),
                other => other?,
            }
        }
        if closed.is_err() {
            self.publish()?;
        }
        closed
    }

    #[cfg_attr(not(feature = "viewer"), expect(unused_variables))]
    fn write_profile(
        &mut self,
        output: Output,
        config: &Config,
        branch: &BranchPlan,
        profile: &Profile,
        caption: &Caption,
    ) -> Result<(), Error> {
        let path = &output.target.path;
        if let Some((mut writer, destination)) = output.stream {
            return self.complete(path, destination, |out| writer.finish(&profile.header, out));
        }
        match output.target.format.writer {
            Writer::Names { write, is_folded, marks_cuts, max_parts, .. } => {
                let naming = if marks_cuts { branch.naming_with_cuts() } else { branch.naming.clone() };
                let naming = Naming { foldable: is_folded, ..naming };
                self.write(path, |out| write(&profile.pruned_tree(&naming, max_parts), caption, out))
            }
            Writer::Addresses(write) if output.target.format.inlines_by_position => {
                self.write(path, |out| write(&profile.joined_location_tree(), out))
            }
            Writer::Addresses(write) => self.write(path, |out| write(&profile.location_tree(), out)),
            #[cfg(feature = "viewer")]
            Writer::Page => self.write_page(path, config, branch, profile, caption),
            _ => Ok(()),
        }
    }

    #[cfg(feature = "viewer")]
    fn write_page(
        &mut self,
        path: &Path,
        config: &Config,
        branch: &BranchPlan,
        profile: &Profile,
        caption: &Caption,
    ) -> Result<(), Error> {
        let timeline = profile.timeline(&branch.naming_with_cuts());
        let mut about = about::about_offline(config, &branch.options, caption);
        if config.follow.is_some() {
            about::narrow_to_window(&mut about.command, &branch.targets, profile, &timeline);
        } else if config.traces.len() == 1 && config.batch.is_none() {
            about.date_of_zero = about::date_of_zero(profile, &timeline);
        }
        if config.sources.embed_sources {
            let plan = crate::plan::Plan::new(config.clone())?;
            let (sources, diagnostics) = sources::hottest_sources(&plan, profile, &timeline);
            plan.binary_cache.flush();
            about.sources = Some(sources);
            self.diagnostics.extend(diagnostics);
        }
        self.write_thinned(path, |out| stackmill_viewer::write_offline(timeline, about, out))
    }

    /// `write` returns a warning if it had to drop detail.
    fn write_thinned(
        &mut self,
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<Option<Diagnostic>>,
    ) -> Result<(), Error> {
        let mut thinning = None;
        self.write(path, |out| write(out).map(|warning| thinning = warning))?;
        let name = self.shown(path).to_string_lossy().into_owned();
        self.diagnostics.extend(thinning.map(|diagnostic| diagnostic.in_trace(&name)));
        Ok(())
    }

    /// `comparison` is told whether the names have to be foldable. `answer` writes the formats that need more than that.
    pub fn write_comparison(
        &mut self,
        caption: &Caption,
        comparison: impl Fn(bool) -> Comparison,
        mut answer: impl FnMut(&Writer, &mut dyn Write) -> io::Result<Option<Diagnostic>>,
    ) -> Result<(), Error> {
        for Output { target, .. } in std::mem::take(&mut self.list) {
            let write = |out: &mut dyn Write| match &target.format.writer {
                Writer::Names { compare, is_folded, .. } => {
                    compare(&comparison(*is_folded), caption, out).map(|()| None)
                }
                other => answer(other, out),
            };
            match self.write_thinned(&target.path, write) {
                // A reader that has seen enough must not hide a regression from the exit code.
                Err(error) if error.kind() == ErrorKind::ClosedPipe => {}
                other => other?,
            }
        }
        Ok(())
    }

    pub fn write(
        &mut self,
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        self.complete(path, self.create(path)?, write)
    }

    fn shown<'a>(&'a self, path: &'a Path) -> &'a Path {
        self.shown_path.as_deref().unwrap_or(path)
    }

    fn create(&self, path: &Path) -> Result<Destination, Error> {
        let created =
            if self.is_staged { Destination::create_staged(path) } else { Destination::create(path) };
        created
            .map(|destination| destination.with_jobs(self.jobs))
            .map_err(|cause| Error::output(self.shown(path), cause))
    }

    fn complete(
        &mut self,
        path: &Path,
        mut destination: Destination,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        let finished = write(destination.out()).and_then(|()| destination.finish());
        let finished = finished.map_err(|cause| Error::output(self.shown(path), cause))?;
        self.finished.push((path.to_owned(), finished));
        Ok(())
    }

    /// Writes the statistics, and gives every file its name.
    pub fn finish(mut self, config: &Config, mut log: RunLog) -> Result<Summary, Error> {
        log.diagnostics.append(&mut self.diagnostics);
        self.finish_with(config, log.summary())
    }

    pub fn finish_with(mut self, config: &Config, summary: Summary) -> Result<Summary, Error> {
        if let Some(path) = &config.stats {
            self.write(path, |out| {
                serde_json::to_writer(&mut *out, &summary)?;
                writeln!(out)
            })?;
        }
        self.publish()?;
        Ok(summary)
    }

    /// Leaves the files under their hidden names.
    pub fn leave_staged(self) {
        for (_, finished) in self.finished {
            finished.keep_staged();
        }
    }

    pub fn publish(&mut self) -> Result<(), Error> {
        for (path, finished) in self.finished.drain(..) {
            finished.publish().map_err(|cause| Error::output(&path, cause))?;
        }
        Ok(())
    }
}

/// What is doubtful about the choice of outputs.
pub(crate) fn on_targets(config: &Config, branches: &Branches) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    for branch in &branches.plans {
        for target in &branch.targets {
            diagnostics.extend(target.on_extension());
            if target.format.inlines_by_position && config.shape.reverse != branch.options.shape.reverse {
                diagnostics.push(Diagnostic::ReversedInlineMarks);
            }
        }
    }
    diagnostics
}
