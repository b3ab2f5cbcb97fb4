//! Adds the traces of a batch to a store: each whole or not at all, and none twice.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use stackmill_model::{Diagnostic, Event, RowBlock};
use stackmill_reader::Input;
use stackmill_store::{Change, Effort, FileName, Lock, SampleTable, Snapshot, Store, TraceRecord};
use stackmill_sys::threads::lock;

use super::compact_after_writing;
use super::identity::Identity;
use crate::date::unix_ns;
use crate::error::Error;
use crate::plan::Plan;

/// Traces are committed together once they would fill this many segments.
const SEGMENTS_PER_COMMIT: f64 = 1.5;

/// The traces that the store is known to have.
#[derive(Default)]
struct Known {
    files: HashSet<FileName>,
    ids: HashSet<u128>,
    /// With the shortest first.
    by_head: HashMap<i64, Vec<TraceRecord>>,
}

impl Known {
    fn refresh(&mut self, store: &Store) -> io::Result<()> {
        let snapshot = Snapshot::new(store, 0..0)?;
        for name in snapshot.trace_files().filter(|&name| self.files.insert(name)) {
            let records = TraceRecord::read_all(&snapshot, name).map_err(|damage| {
                io::Error::other(format!(
                    "{damage}. Without that list traces would be added twice: restore the file, or delete it and add only new traces"
                ))
            })?;
            for record in records.into_iter().filter(|record| self.ids.insert(record.id)) {
                self.by_head.entry(record.head_id).or_default().push(record);
            }
        }
        self.by_head.values_mut().for_each(|records| records.sort_by_key(|record| record.bytes));
        Ok(())
    }

    fn has(&self, identity: &Identity) -> bool {
        let mut with_same_head = self.by_head.get(&identity.head_id).into_iter().flatten();
        self.ids.contains(&identity.id)
            || with_same_head.any(|record| identity.is_start_of(record.bytes, &record.marks))
    }
}

struct ReadTrace {
    record: TraceRecord,
    identity: Identity,
    /// The segments of a trace that is too large to be held in memory.
    change: Option<Change>,
}

/// Traces that have been read, and are not yet committed. Their rows bear their indexes.
#[derive(Default)]
struct Pending {
    traces: Vec<ReadTrace>,
    tables: HashMap<Vec<Arc<Event>>, SampleTable>,
}

#[derive(Default)]
struct Outcome {
    days: BTreeSet<i64>,
    repeated_traces: u64,
    grown_traces: u64,
}

pub(crate) struct TraceStore {
    plan: Arc<Plan>,
    store: Store,
    /// What the store had at the start, by which traces are identified.
    at_start: Known,
    /// The logs of this batch that are the start of another of them.
    copies: Mutex<HashSet<u128>>,
    known: Mutex<Known>,
    pending: Mutex<Pending>,
    outcome: Mutex<Outcome>,
}

impl TraceStore {
    pub fn open(plan: &Arc<Plan>, path: &Path) -> Result<Self, Error> {
        let store = Store::create(path).map_err(|cause| Error::output(path, cause))?;
        // A killed writer may have left a change half in place, which other programs cannot read.
        store.apply_journals().map_err(|cause| Error::output(path, cause))?;
        let mut at_start = Known::default();
        at_start.refresh(&store).map_err(|cause| Error::output(path, cause))?;
        let known = Mutex::new(Known { files: at_start.files.clone(), ..Known::default() });
        Ok(Self {
            plan: plan.clone(),
            store,
            at_start,
            copies: Mutex::default(),
            known,
            pending: Mutex::default(),
            outcome: Mutex::default(),
        })
    }

    pub fn identify(&self, name: &Path, input: Input, modified: Option<SystemTime>) -> Identity {
        Identity::of(&self.plan, name, input, modified, &self.at_start.by_head)
    }

    /// Takes all traces of the batch before any is read, so that of several copies of a log only the longest goes in.
    pub fn expect<'a>(&self, identities: impl Iterator<Item = &'a Identity>) {
        let mut logs = Vec::from_iter(identities.filter(|identity| !identity.marks.is_empty()));
        // In this order, a log is followed by one that starts with it if there is any.
        logs.sort_by_key(|log| (log.head_id, &log.marks, log.bytes));
        logs.dedup_by_key(|log| log.id);
        let copies = logs.windows(2).filter(|pair| pair[0].is_start_of(pair[1].bytes, &pair[1].marks));
        lock(&self.copies).extend(copies.map(|pair| pair[0].id));
    }

    /// Whether the store had the trace at the start, or gets it as part of another. That is counted for the summary.
    pub fn has(&self, identity: &Identity) -> bool {
        let has = self.at_start.has(identity) || lock(&self.copies).contains(&identity.id);
        lock(&self.outcome).repeated_traces += u64::from(has);
        has
    }

    pub fn begin(&self, identity: &Identity) -> TraceRows<'_> {
        TraceRows {
            store: self,
            identity: identity.clone(),
            table: SampleTable::default(),
            change: None,
            samples: 0,
            last_date: 0,
        }
    }

    fn error(&self, cause: io::Error) -> Error {
        Error::output(self.store.root(), cause)
    }

    fn commit(&self, pending: Pending) -> io::Result<()> {
        if pending.traces.is_empty() {
            return Ok(());
        }
        let mut known = lock(&self.known);
        let mut change = Change::new(&self.store)?;
        let _only_writer = self.store.take(Lock::Traces)?;
        known.refresh(&self.store)?;
        let (mut records, mut is_new) = (Vec::new(), Vec::new());
        for ReadTrace { record, identity, change: own } in pending.traces {
            let is_added = !known.has(&identity) && known.ids.insert(record.id);
            is_new.push(is_added);
            if is_added {
                records.push(record);
                if let Some(own) = own {
                    change.append(own);
                }
                lock(&self.outcome).grown_traces += u64::from(identity.known_samples > 0);
            } else {
                lock(&self.outcome).repeated_traces += 1;
            }
        }
        for mut table in pending.tables.into_values() {
            table.retain_traces(|trace| is_new[trace as usize]);
            table.write(&mut change)?;
        }
        TraceRecord::write_all(&records, &mut change)?;
        lock(&self.outcome).days.extend(change.days());
        change.commit()
    }

    /// Commits the traces that have been read, and compacts their dates.
    pub fn finish(&self) -> Result<Vec<Diagnostic>, Error> {
        self.plan.progress.set_stage("storing");
        self.commit(std::mem::take(&mut lock(&self.pending))).map_err(|cause| self.error(cause))?;
        let Outcome { days, repeated_traces, grown_traces } = std::mem::take(&mut *lock(&self.outcome));
        let mut diagnostics = Vec::new();
        if !days.is_empty() || self.plan.config.keep.is_some() {
            diagnostics = compact_after_writing(&self.store, &self.plan, &days, Effort::Whole);
        }
        if repeated_traces > 0 {
            diagnostics.push(Diagnostic::AlreadyStored { traces: repeated_traces });
        }
        if grown_traces > 0 {
            diagnostics.push(Diagnostic::StoredInPart { traces: grown_traces });
        }
        Ok(diagnostics)
    }
}

/// The rows of one trace that is being read. Dropped, it adds nothing.
pub(crate) struct TraceRows<'a> {
    store: &'a TraceStore,
    identity: Identity,
    table: SampleTable,
    change: Option<Change>,
    /// The samples of the batches before the current one.
    samples: u64,
    last_date: i64,
}

impl TraceRows<'_> {
    pub fn add(&mut self, block: &RowBlock) -> Result<(), Error> {
        let known = self.identity.known_samples.saturating_sub(self.samples);
        self.table.add(block, unix_ns(self.store.plan.started), |row| row.ordinal > known);
        self.last_date = block.rows.iter().filter_map(|row| row.unix_ns).fold(self.last_date, i64::max);
        if self.table.fullness() >= SEGMENTS_PER_COMMIT {
            self.write().map_err(|cause| self.store.error(cause))?;
        }
        Ok(())
    }

    fn write(&mut self) -> io::Result<()> {
        let mut change = self.change.take().map_or_else(|| Change::new(&self.store.store), Ok)?;
        std::mem::take(&mut self.table).write(&mut change)?;
        self.change = Some(change);
        Ok(())
    }

    pub fn end_batch(&mut self, samples: u64) {
        self.samples += samples;
    }

    /// A trace of which the filters have left nothing is not recorded, so that another run can add it.
    pub fn finish(mut self, diagnostics: &[Diagnostic]) -> Result<(), Error> {
        if self.table.is_empty() && self.change.is_none() {
            return Ok(());
        }
        self.table.add_warnings(diagnostics);
        let Identity { id, head_id, bytes, marks, .. } = self.identity.clone();
        let record =
            TraceRecord { id, head_id, bytes, samples: self.samples, last_date: self.last_date, marks };
        let is_large = self.change.is_some();
        let mut pending = lock(&self.store.pending);
        let index = pending.traces.len() as u32;
        pending.traces.push(ReadTrace { record, identity: self.identity, change: self.change });
        if !self.table.is_empty() {
            pending.tables.entry(self.table.events().to_vec()).or_default().append(self.table, index);
        }
        if !is_large && pending.tables.values().map(SampleTable::fullness).sum::<f64>() < SEGMENTS_PER_COMMIT
        {
            return Ok(());
        }
        // The other workers wait, which bounds the memory.
        self.store.commit(std::mem::take(&mut pending)).map_err(|cause| self.store.error(cause))
    }
}
