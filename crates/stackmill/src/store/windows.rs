//! Adds the windows of a live input to a store, one change for each cut.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;
use stackmill_model::{Diagnostic, Event, RowBlock};
use stackmill_reader::is_stream;
use stackmill_store::{Change, Effort, SampleTable, Store};

use super::compact_after_writing;
use crate::date::unix_ns;
use crate::error::Error;
use crate::plan::Plan;

pub(crate) struct WindowStore {
    plan: Arc<Plan>,
    store: Store,
    /// The rows since the last cut, by the events of their traces.
    tables: HashMap<Arc<[Arc<Event>]>, SampleTable>,
    warnings: Vec<Diagnostic>,
    /// An open change keeps others from cleaning the work folder until its journal has its name.
    change: Option<Change>,
    /// The days that have been added to, and have not been compacted whole since.
    days: BTreeSet<i64>,
    is_compaction_due: bool,
}

impl WindowStore {
    /// [`Self::settle`] has to follow, once the journals of an earlier run have their names.
    pub fn open(plan: &Arc<Plan>, path: &Path) -> Result<Self, Error> {
        let store = Store::create(path).map_err(|cause| Error::output(path, cause))?;
        let change = Some(Change::new(&store).map_err(|cause| Error::output(path, cause))?);
        let config = &plan.config;
        let has_checkpoint = config.follow.as_ref().is_some_and(|follow| follow.checkpoint.is_some());
        if !has_checkpoint && config.record.is_none() && config.traces.iter().any(|path| !is_stream(path)) {
            plan.progress.announce(&Diagnostic::StoreWithoutCheckpoint);
        }
        Ok(Self {
            plan: plan.clone(),
            store,
            tables: HashMap::default(),
            warnings: Vec::new(),
            change,
            days: BTreeSet::new(),
            is_compaction_due: true,
        })
    }

    pub fn work_folder(&self) -> PathBuf {
        self.store.work_folder()
    }

    fn error(&self, cause: io::Error) -> Error {
        Error::output(self.store.root(), cause)
    }

    pub fn add(&mut self, block: &RowBlock) -> Result<(), Error> {
        self.tables.entry(block.trace_events.clone()).or_default().add(
            block,
            unix_ns(SystemTime::now()),
            |_| true,
        );
        if self.tables.values().map(SampleTable::fullness).sum::<f64>() >= 1.0 {
            self.write().map_err(|cause| self.error(cause))?;
        }
        Ok(())
    }

    /// Warnings go with the next rows that are written.
    pub fn add_warnings(&mut self, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            if diagnostic.is_new_among(&self.warnings) {
                self.warnings.push(diagnostic.clone());
            }
        }
    }

    fn write(&mut self) -> io::Result<()> {
        let warnings = std::mem::take(&mut self.warnings);
        for (_, mut table) in self.tables.drain() {
            let mut change = self.change.take().map_or_else(|| Change::new(&self.store), Ok)?;
            table.add_warnings(&warnings);
            table.write(&mut change)?;
            self.days.extend(change.days());
            self.change = Some(change);
            self.is_compaction_due = true;
        }
        Ok(())
    }

    /// Writes the rows so far. Returns the name and the content of the journal, which the caller has to commit.
    pub fn stage(&mut self) -> Result<Option<(String, Vec<u8>)>, Error> {
        self.write().map_err(|cause| self.error(cause))?;
        let journal = self.change.as_mut().filter(|change| !change.is_empty()).map(Change::hand_over);
        journal.transpose().map_err(|cause| self.error(cause))
    }

    /// Takes the place of [`Self::stage`] where nothing else has to be committed with the rows.
    pub fn commit(&mut self) -> Result<(), Error> {
        self.write()
            .and_then(|()| self.change.take().map_or(Ok(()), Change::commit))
            .map_err(|cause| self.error(cause))
    }

    /// To be called after a commit. It moves the files into place, and compacts as much as is due.
    pub fn settle(&mut self) -> Result<Vec<Diagnostic>, Error> {
        self.change = None;
        if !std::mem::take(&mut self.is_compaction_due) {
            return Ok(Vec::new());
        }
        self.store.apply_journals().map_err(|cause| self.error(cause))?;
        let latest = BTreeSet::from_iter(self.days.pop_last());
        let ended = std::mem::replace(&mut self.days, latest);
        let mut diagnostics = compact_after_writing(&self.store, &self.plan, &self.days, Effort::Tiered);
        if !ended.is_empty() {
            diagnostics.extend(compact_after_writing(&self.store, &self.plan, &ended, Effort::Whole));
        }
        Ok(diagnostics)
    }
}
