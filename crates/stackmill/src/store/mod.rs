//! Stores as inputs and as outputs. `disabled.rs` stands in for this module in a build without Parquet.

mod identity;
mod part;
mod traces;
mod windows;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use stackmill_model::Diagnostic;
use stackmill_store::{Effort, Snapshot, Store};

pub(crate) use self::identity::Identity;
pub(crate) use self::part::StorePart;
pub(crate) use self::traces::{TraceRows, TraceStore};
pub(crate) use self::windows::WindowStore;
use crate::compact::Compaction;
use crate::config::syntax::unix_ns;
use crate::error::Error;
use crate::plan::Plan;

pub(crate) fn is_store(path: &Path) -> bool {
    Store::is_at(path)
}

/// The files that hold a store's content just now.
pub(crate) fn files_of(path: &Path) -> io::Result<Vec<PathBuf>> {
    let snapshot = Snapshot::new(&Store::open(path)?, ..)?;
    Ok(snapshot.files().map(|name| snapshot.store.path_of(name)).collect())
}

pub(crate) fn compact(plan: &Plan, path: &Path) -> Result<(Compaction, Vec<Diagnostic>), Error> {
    let store =
        Store::open(path).and_then(|_| Store::create(path)).map_err(|cause| Error::input(path, cause))?;
    let size = || {
        let files = files_of(path).map_err(|cause| Error::input(path, cause))?;
        let bytes = files.iter().flat_map(|file| file.metadata()).map(|file| file.len()).sum::<u64>();
        Ok::<_, Error>((files.len() as u64, bytes))
    };
    let (files_before, bytes_before) = size()?;
    let goes_on = || !plan.progress.is_stop_requested();
    let done = store
        .compact(None, oldest_kept(plan.config.keep), Effort::Whole, goes_on)
        .map_err(|cause| Error::output(path, cause))?;
    plan.progress.check_not_stopped()?;
    let (files, bytes) = size()?;
    Ok((
        Compaction { files_before, bytes_before, files, bytes, dropped_dates: done.dropped_days },
        done.diagnostics,
    ))
}

fn oldest_kept(keep: Option<Duration>) -> Option<i64> {
    keep.map(|keep| unix_ns(SystemTime::now()).saturating_sub(keep.as_nanos().try_into().unwrap_or(i64::MAX)))
}

/// For a writer, whose samples are safe whether or not this succeeds.
fn compact_after_writing(
    store: &Store,
    plan: &Plan,
    days: &BTreeSet<i64>,
    effort: Effort,
) -> Vec<Diagnostic> {
    match store
        .compact(Some(days), oldest_kept(plan.config.keep), effort, || !plan.progress.is_stop_requested())
    {
        Ok(done) => done.diagnostics,
        Err(cause) => vec![Diagnostic::CompactionFailed { cause: cause.to_string() }],
    }
}
