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
//!
//! A [`Sink`] takes the stacks themselves. With [`Pipeline::tail`] it gets each window as it closes.
//!
//! ```
//! use std::sync::mpsc::channel;
//!
//! use stackmill::{Config, Pipeline, Profile};
//!
//! # let trace = std::env::temp_dir().join(format!("stackmill-example-{}.folded", std::process::id()));
//! std::fs::write(&trace, "main;parse 3\nmain;parse;read 4\nmain;draw 5\n")?;
//! let mut config = Config::new([&trace]);
//! config.shape.focus.push("^parse$".to_owned());
//!
//! let (sender, depths) = channel();
//! let sink = move |profile: &Profile<'_>| {
//!     profile.for_each_stack(|frames, weight| sender.send((frames.len(), weight.as_u64())).map_err(std::io::Error::other))
//! };
//! Pipeline::new(config)?.sink(sink).fold()?;
//! assert_eq!(Vec::from_iter(depths), [(2, Some(3)), (3, Some(4))]);
//! # std::fs::remove_file(trace)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What stays compatible
//!
//! All that these pages show does. Structs gain fields, enums gain variants, and [`Sink`] gains methods that have
//! a default, so start from [`Default`] or [`Config::new`] and assign to fields. A result serialises, with serde 1,
//! to the JSON of its command, whose keys stay. A configuration is stored as a pipeline file, which
//! [`Config::from_file`] reads.
//!
//! Messages, and the text that results display, are for people and may change. So may the other `stackmill-*`
//! crates, apart from the few types that this one exports.
//!
//! # What a run does to the process
//!
//! It starts threads, and installs a handler for SIGBUS so that a file which shrinks does not end the process.
//! It uses the network only if `DEBUGINFOD_URLS` is set. Without an output or a sink, [`Pipeline::fold`],
//! [`Pipeline::tail`] and [`Pipeline::batch`] write to standard output.

#![deny(missing_docs)]

mod advice;
mod aliases;
mod amount;
mod batch;
mod caption;
mod census;
mod collapse;
mod config;
mod diff;
mod error;
mod feed;
mod file;
mod fold;
mod gather;
mod info;
#[doc(hidden)]
pub mod internal;
mod lane;
mod naming;
mod open;
mod output_paths;
mod outputs;
mod pass;
mod plan;
mod progress;
mod report;
mod rows;
mod sink;
mod summary;
mod table;
mod tail;
mod threads;
mod view;
mod window;
mod worker;

use std::sync::Arc;

pub use amount::Amount;
pub use batch::{FileStatus, ManifestEntry};
pub use config::{Batch, Branch, By, Config, Filters, Follow, Names, Shape, Weight};
pub use diff::{Basis, Diff, FunctionChange, Whole};
pub use error::{Error, ErrorKind};
pub use info::{EventInfo, Info, ModuleInfo, ThreadInfo};
pub use progress::Progress;
pub use report::{Entry, Query, Report, Sort};
pub use sink::{Profile, Sink};
pub use stackmill_filter::{TimeRange, TimeSyntaxError};
pub use stackmill_model::{Notice, Severity};
pub use summary::{
    CacheCounts, Caches, DwarfCounts, FileCounts, FrameCounts, SampleCounts, StackCounts, Summary,
};

use crate::plan::Plan;

/// A checked configuration, ready to run.
///
/// Each way to run it refuses the parts of a configuration that it has no use for, as [`ErrorKind::Usage`].
pub struct Pipeline {
    plan: Arc<Plan>,
    sink: Option<Box<dyn Sink>>,
}

/// What only some of the ways to run a pipeline use.
#[derive(PartialEq)]
enum Part {
    Output,
    Branches,
    Sink,
    Follow,
    Batch,
}

impl Pipeline {
    /// Checks the options. No file is opened yet.
    pub fn new(config: Config) -> Result<Self, Error> {
        Ok(Self { plan: Arc::new(Plan::new(config)?), sink: None })
    }

    /// Also gives the profiles to a sink of the caller's own. Without any output, it alone gets them.
    pub fn sink(self, sink: impl Sink + 'static) -> Self {
        Self { sink: Some(Box::new(sink)), ..self }
    }

    /// Checks the outputs and branches too, without opening a file.
    pub fn check(self) -> Result<(), Error> {
        if self.plan.config.batch.is_some() {
            return batch::check(&self.plan);
        }
        lane::Lanes::new(&self.plan, self.sink, self.plan.config.follow.is_some()).map(drop)
    }

    /// Follows one growing trace and emits a profile for each window, until the trace ends, the
    /// idle time passes, or [`Progress::stop`] is called.
    pub fn tail(mut self) -> Result<Summary, Error> {
        self.check_uses("tail", &[Part::Output, Part::Branches, Part::Sink, Part::Follow])?;
        if let Some(plan) = Arc::get_mut(&mut self.plan) {
            let follow = plan.config.follow.get_or_insert_default().clone();
            plan::check_following(&plan.config, &follow)?;
        }
        tail::run(&self.plan, self.sink)
    }

    /// A handle through which another thread can watch the run.
    pub fn progress(&self) -> Progress {
        self.plan.progress.clone()
    }

    /// Reads the traces and writes the outputs.
    ///
    /// Damage that leaves something to read is no error: see [`Summary::is_partial`].
    pub fn fold(self) -> Result<Summary, Error> {
        self.check_uses("fold", &[Part::Output, Part::Branches, Part::Sink])?;
        fold::run(&self.plan, self.sink)
    }

    /// Merges the traces in files, folders and archives, and tells what became of each.
    ///
    /// A bad file is no error unless all are: see [`Summary::is_partial`].
    pub fn batch(self) -> Result<(Vec<ManifestEntry>, Summary), Error> {
        batch::run(&self.plan, self.sink)
    }

    /// Reads the traces and sums up their functions.
    pub fn report(self, query: &Query) -> Result<(Report, Summary), Error> {
        self.check_uses("report", &[])?;
        report::run(&self.plan, query)
    }

    /// Compares the second of two traces with the first. The outputs, if any, show the difference.
    pub fn diff(self, basis: Basis) -> Result<(Diff, Summary), Error> {
        self.check_uses("diff", &[Part::Output])?;
        diff::run(&self.plan, basis)
    }

    /// Reads one trace and tells what it holds.
    pub fn info(self) -> Result<(Info, Summary), Error> {
        self.check_uses("info", &[])?;
        info::run(&self.plan)
    }

    fn check_uses(&self, command: &str, used: &[Part]) -> Result<(), Error> {
        let config = &self.plan.config;
        let parts = [
            (Part::Follow, config.follow.is_some(), "the options of tail"),
            (Part::Batch, config.batch.is_some(), "the options of batch"),
            (Part::Branches, !config.branches.is_empty(), "branches"),
            (Part::Output, !config.output.is_empty(), "an output"),
            (Part::Sink, self.sink.is_some(), "a sink"),
        ];
        match parts.into_iter().find(|(part, is_set, _)| *is_set && !used.contains(part)) {
            Some((.., words)) => Err(Error::usage(format_args!("{command} has no use for {words}"))),
            None => Ok(()),
        }
    }
}
