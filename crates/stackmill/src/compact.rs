//! `compact`: merges a store's small files, and drops its old dates.

use std::fmt;

use serde::Serialize;
use stackmill_model::text::counted;
use stackmill_sink::table::format_weight;

use crate::error::Error;
use crate::output::Outputs;
use crate::plan::Plan;
use crate::run_log::RunLog;
use crate::store;
use crate::summary::Summary;

/// What compacting a store has done. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Compaction {
    /// The number of the store's files before.
    pub files_before: u64,
    /// The size of the files before.
    pub bytes_before: u64,
    /// The number of its files now.
    pub files: u64,
    /// The size of the files now.
    pub bytes: u64,
    /// The number of dates that were too old to be kept.
    pub dropped_dates: u64,
}

pub(crate) fn run(plan: &Plan) -> Result<(Compaction, Summary), Error> {
    let ([path], None) = (&plan.config.traces[..], &plan.config.store) else {
        return Err(Error::usage("compact takes one store, as its trace"));
    };
    let outputs = Outputs::for_stats(&plan.config)?;
    plan.progress.set_stage("compacting");
    let (compaction, diagnostics) = store::compact(plan, path)?;
    Ok((compaction, outputs.finish(&plan.config, RunLog { diagnostics, ..RunLog::default() })?))
}

impl fmt::Display for Compaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size =
            |files, bytes| format!("{} of {}", counted(files, "file"), format_weight(bytes as f64, "bytes"));
        write!(
            f,
            "{} before, {} now",
            size(self.files_before, self.bytes_before),
            size(self.files, self.bytes)
        )?;
        if self.dropped_dates > 0 {
            write!(f, "; {} dropped", counted(self.dropped_dates, "date"))?;
        }
        writeln!(f)
    }
}
