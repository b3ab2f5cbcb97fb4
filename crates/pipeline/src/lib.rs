//! A streaming pipeline that turns profiler traces into folded stacks, flame graphs and reports.
//!
//! This is the library behind the `stackmill` command. A [`Config`] holds the command's options
//! under the same names, and a [`Pipeline`] runs it.
//!
//! ```no_run
//! use stackmill::{Config, Pipeline};
//!
//! let mut config = Config::new(["perf.data"]);
//! config.filters.time = Some("1.5..3".parse()?);
//! config.output.push("flame.svg".into());
//! let summary = Pipeline::new(config)?.fold()?;
//! println!("{} samples kept", summary.samples.kept);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(missing_docs)]

mod advice;
mod census;
#[doc(hidden)]
pub mod collapse;
mod config;
mod diff;
mod error;
mod feed;
mod fold;
mod gather;
mod info;
mod naming;
mod open;
mod outputs;
mod pass;
mod plan;
mod progress;
mod report;
mod rows;
mod summary;
mod table;
mod threads;
mod worker;

use std::sync::Arc;

pub use config::{By, Config, Filters, Names, Shape, Weight};
pub use diff::{Basis, Diff, FunctionChange, Whole};
pub use error::{Error, ErrorKind};
pub use info::{EventInfo, Info, ModuleInfo, ThreadInfo};
pub use progress::Progress;
pub use report::{Entry, Query, Report, Sort};
pub use stackmill_filter::{TimeRange, TimeSyntaxError};
pub use stackmill_model::{Notice, Severity};
pub use summary::{
    Amount, CacheCounts, Caches, DwarfCounts, FrameCounts, SampleCounts, StackCounts, Summary,
};

use crate::plan::Plan;

/// A checked configuration, ready to run.
pub struct Pipeline {
    plan: Arc<Plan>,
}

impl Pipeline {
    /// Checks the options. No file is opened yet.
    pub fn new(config: Config) -> Result<Self, Error> {
        Ok(Self { plan: Arc::new(Plan::new(config)?) })
    }

    /// A handle through which another thread can watch the run.
    pub fn progress(&self) -> Progress {
        self.plan.progress.clone()
    }

    /// Reads the traces and writes the outputs.
    ///
    /// Damage that leaves something to read is no error: see [`Summary::is_partial`].
    pub fn fold(self) -> Result<Summary, Error> {
        fold::run(&self.plan)
    }

    /// Reads the traces and sums up their functions.
    pub fn report(self, query: &Query) -> Result<(Report, Summary), Error> {
        report::run(&self.plan, query)
    }

    /// Compares the second of two traces with the first. The outputs, if any, show the difference.
    pub fn diff(self, basis: Basis) -> Result<(Diff, Summary), Error> {
        diff::run(&self.plan, basis)
    }

    /// Reads one trace and tells what it holds.
    pub fn info(self) -> Result<(Info, Summary), Error> {
        info::run(&self.plan)
    }
}
