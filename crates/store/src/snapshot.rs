//! The files that a store has at one moment. They stay readable for as long as the snapshot lives.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::RangeBounds;

use stackmill_model::Diagnostic;

use crate::file_name::{FileName, Table, day_of_folder};
use crate::folder::{Lock, Store, names_in};
use crate::segment::Segment;
use crate::traces::TraceRecord;

pub struct Snapshot {
    pub store: Store,
    pub(crate) files: BTreeSet<FileName>,
    /// The days that have a folder, whether or not they were asked for.
    pub all_days: BTreeSet<i64>,
    pub diagnostics: Vec<Diagnostic>,
    _lease: Option<File>,
}

impl Snapshot {
    /// Lists the traces, and the segments of these days.
    pub fn new(store: &Store, days: impl RangeBounds<i64>) -> io::Result<Self> {
        let lease = store.share(Lock::Lease)?;
        let _names = store.share(Lock::Names)?;
        let mut diagnostics = Vec::new();
        let journals = store.journals(&mut diagnostics)?;
        let mut snapshot = Self {
            store: store.clone(),
            files: BTreeSet::new(),
            all_days: BTreeSet::new(),
            diagnostics,
            _lease: lease,
        };
        snapshot.list(Table::Traces.folder());
        for table in Table::OF_SEGMENT.map(Table::folder) {
            for folder in names_in(&store.root().join(table))? {
                let Some(day) = day_of_folder(&folder) else { continue };
                snapshot.all_days.insert(day);
                if days.contains(&day) {
                    snapshot.list(&format!("{table}/{folder}"));
                }
            }
        }
        // A file that is no longer staged has been listed, unless a later change has removed it.
        for &name in journals.iter().flat_map(|(_, journal)| &journal.added) {
            if name.day.is_none_or(|day| days.contains(&day))
                && store.work_folder().join(name.staged()).exists()
            {
                snapshot.files.insert(name);
            }
        }
        for name in journals.iter().flat_map(|(_, journal)| &journal.removed) {
            snapshot.files.remove(name);
        }
        Ok(snapshot)
    }

    fn list(&mut self, folder: &str) {
        let path = self.store.root().join(folder);
        match names_in(&path) {
            Ok(names) => self
                .files
                .extend(names.iter().filter_map(|name| FileName::parse(&format!("{folder}/{name}")))),
            Err(cause) => self.diagnostics.push(Diagnostic::damage(cause).in_trace(&path.to_string_lossy())),
        }
    }

    pub fn files(&self) -> impl Iterator<Item = FileName> {
        self.files.iter().copied()
    }

    /// Each segment by the name of its samples, even if that file is the one that it has lost.
    pub fn segments(&self) -> BTreeSet<FileName> {
        self.files().filter(|name| name.day.is_some()).map(|name| name.in_table(Table::Samples)).collect()
    }

    /// Reads all files, and names those that are damaged or missing. `goes_on` is asked before each segment.
    pub fn check(&self, goes_on: impl Fn() -> bool) -> Vec<Diagnostic> {
        let of_traces = self.trace_files().filter_map(|name| TraceRecord::read_all(self, name).err());
        let segments = self.segments().into_iter().take_while(|_| goes_on());
        let of_segments = segments
            .filter_map(|name| Segment::open(self, name).and_then(|segment| segment.check(self)).err());
        self.diagnostics.iter().cloned().chain(of_traces).chain(of_segments).collect()
    }

    pub(crate) fn damage(&self, name: FileName, cause: impl ToString) -> Diagnostic {
        Diagnostic::damage(cause).in_trace(&self.store.path_of(name).to_string_lossy())
    }
}
