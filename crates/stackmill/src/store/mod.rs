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
use stackmill_store::{DAY, Effort, Snapshot, Store};

pub(crate) use self::identity::Identity;
pub(crate) use self::part::StorePart;
pub(crate) use self::traces::{TraceRows, TraceStore};
pub(crate) use self::windows::WindowStore;
use crate::compact::Compaction;
use crate::date::unix_ns;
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
    let mut done = store
        .compact(None, oldest_kept(plan.config.keep), Effort::Whole, goes_on)
        .map_err(|cause| Error::output(path, cause))?;
    // Merging reads only the files that it merges.
    let mut damage = Snapshot::new(&store, ..).map_err(|cause| Error::input(path, cause))?.check(goes_on);
    damage.retain(|found| !done.diagnostics.contains(found));
    done.diagnostics.extend(damage);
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
    let oldest = oldest_kept(plan.config.keep);
    let mut diagnostics =
        match store.compact(Some(days), oldest, effort, || !plan.progress.is_stop_requested()) {
            Ok(done) => done.diagnostics,
            Err(cause) => return vec![Diagnostic::CompactionFailed { cause: cause.to_string() }],
        };
    let dates = oldest.map_or(0, |oldest| days.range(..oldest.div_euclid(DAY)).count() as u64);
    if dates > 0 {
        diagnostics.push(Diagnostic::TooOldToKeep { dates });
    }
    diagnostics
}
