//! Writes each window that the engine closes, and makes its files appear together with the checkpoint.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use stackmill_engine::{Cut, Window};
use stackmill_model::text::Decimal;
use stackmill_model::{Diagnostic, RowBlock};

use super::checkpoint::Checkpoint;
use crate::branches::Branches;
use crate::config::Config;
use crate::error::{Error, ErrorKind};
use crate::output::Outputs;
use crate::output::caption::{caption, title_of};
use crate::output::paths::{START, Target};
use crate::run_log::RunLog;
use crate::sink::{Sink, WindowId, deliver};

pub(super) struct WindowWriter<'a> {
    config: &'a Config,
    branches: &'a Branches,
    sink: Option<Box<dyn Sink>>,
    checkpoint: Option<Checkpoint>,
    /// The outputs of the open windows that have had rows, by the window's start.
    open: BTreeMap<u64, Outputs>,
    /// The start of the latest window that has been emitted.
    emitted_until: Option<u64>,
    /// How many times extra parts have been emitted.
    parts: u64,
    late_samples: u64,
    /// The outputs' diagnostics from the first window that had any.
    output_diagnostics: Vec<Diagnostic>,
}

impl<'a> WindowWriter<'a> {
    pub fn new(
        config: &'a Config,
        branches: &'a Branches,
        sink: Option<Box<dyn Sink>>,
        checkpoint: Option<Checkpoint>,
    ) -> Self {
        let data = checkpoint.as_ref().map(|checkpoint| &checkpoint.data);
        Self {
            config,
            branches,
            sink,
            open: BTreeMap::new(),
            emitted_until: data.and_then(|data| data.emitted_until),
            parts: data.map_or(0, |data| data.parts),
            checkpoint,
            late_samples: 0,
            output_diagnostics: Vec::new(),
        }
    }

    pub fn write_rows(&mut self, start: u64, branch: usize, block: &RowBlock) -> Result<(), Error> {
        self.outputs_of(start, branch)?.write_rows(branch, block)
    }

    pub fn close(&mut self, cut: &Cut, windows: Vec<Window>) -> Result<(), Error> {
        let mut written = Vec::new();
        let mut last_start = None;
        let mut has_parts = false;
        for window in windows {
            let id = self.id_of(window.start);
            let Some(outputs) = self.write(id, window)? else { continue };
            written.push(outputs);
            last_start = Some(id.start);
            has_parts |= id.part.is_some();
        }
        if written.is_empty() {
            return Ok(());
        }
        if has_parts {
            self.parts += 1;
        }
        self.emitted_until = self.emitted_until.max(last_start);
        let Some(checkpoint) = &mut self.checkpoint else {
            return written.iter_mut().try_for_each(Outputs::publish);
        };
        let data = &mut checkpoint.data;
        data.position = Some(cut.position.clone());
        data.watermark = cut.watermark;
        data.emitted_until = self.emitted_until;
        data.parts = self.parts;
        checkpoint.commit(written.into_iter().flat_map(Outputs::leave_staged).collect())
    }

    pub fn into_diagnostics(mut self) -> Vec<Diagnostic> {
        if self.late_samples > 0 {
            self.output_diagnostics.push(Diagnostic::LateSamples { samples: self.late_samples });
        }
        self.output_diagnostics
    }

    fn id_of(&self, start: u64) -> WindowId {
        let is_late = self.emitted_until.is_some_and(|until| start <= until);
        WindowId { start, part: is_late.then_some(self.parts + 1) }
    }

    /// A branch gets files for a window only once it has something to put in them.
    fn outputs_of(&mut self, start: u64, branch: usize) -> Result<&mut Outputs, Error> {
        let id = self.id_of(start);
        let outputs = self.open.entry(start).or_insert_with(Outputs::staged);
        if !outputs.has_branch(branch) {
            for target in &self.branches.plans[branch].targets {
                outputs.add(branch, Target::of_format(window_path(&target.path, id)?, target.format))?;
            }
        }
        Ok(outputs)
    }

    /// Returns the window's files, which have yet to be published; or `None` if no branch has a sample in it.
    fn write(&mut self, id: WindowId, window: Window) -> Result<Option<Outputs>, Error> {
        let Window { mut profiles, stats, diagnostics, .. } = window;
        let mut log = RunLog { diagnostics, ..RunLog::default() };
        log.stats += stats;
        for branch in self.branches.visible() {
            let profile = &mut profiles[branch];
            if !profile.is_empty() {
                profile.total_weight().map_err(|cause| Error::new(ErrorKind::Input, cause))?;
                self.outputs_of(id.start, branch)?;
            }
            profile.header.diagnostics = log.stored_diagnostics();
        }
        let Some(mut outputs) = self.open.remove(&id.start) else { return Ok(None) };
        if id.part.is_some() {
            self.late_samples = self.late_samples.saturating_add(stats.samples.kept);
        }

        let mut caption = caption(title_of(&self.config.traces), &log);
        caption.subtitle_parts.push(format!("from {} s", Decimal { units: id.start, decimals: 9 }));
        outputs.write_profiles(self.config, self.branches, &profiles, &caption)?;
        if self.output_diagnostics.is_empty() {
            self.output_diagnostics.append(&mut outputs.diagnostics);
        }
        if let Some((sink, own)) = self.sink.as_mut().zip(self.branches.own)
            && !profiles[own].is_empty()
        {
            deliver(&mut **sink, &profiles[own], &self.branches.plans[own].naming, Some(id))?;
        }
        Ok(Some(outputs))
    }
}

/// The name of a window's file, whose folder is made if need be.
fn window_path(pattern: &Path, window: WindowId) -> Result<PathBuf, Error> {
    let part = window.part.map(|part| format!(".part{part}")).unwrap_or_default();
    let path =
        PathBuf::from(pattern.to_string_lossy().replace(START, &format!("{:020}{part}", window.start)));
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder).map_err(|cause| Error::output(&path, cause))?;
    }
    Ok(path)
}
