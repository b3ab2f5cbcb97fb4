//! [`Pipeline`], which has a method for each command.

use std::sync::Arc;

use stackmill_sys::threads;

use crate::annotate::answer::Annotation;
use crate::annotate::{self, AnnotateQuery};
use crate::batch::{self, ManifestEntry};
use crate::branches::Branches;
use crate::compact::{self, Compaction};
use crate::config::Config;
use crate::custom_sink::Sink;
use crate::diff::answer::{Basis, Diff};
use crate::diff::query::DiffQuery;
use crate::error::Error;
use crate::info::{self, Info};
use crate::outliers::{self, Outliers};
use crate::plan::{self, Plan};
use crate::progress::Progress;
use crate::report::answer::Report;
use crate::report::query::Query;
use crate::summary::Summary;
use crate::trend::answer::Trend;
use crate::trend::{self, TrendQuery};
use crate::{diff, fold, record, report, tail};

/// A checked configuration, ready to run.
///
/// Each way to run it refuses the parts of a configuration that it has no use for, as [`ErrorKind::Usage`](crate::ErrorKind::Usage).
pub struct Pipeline {
    pub(crate) plan: Arc<Plan>,
    pub(crate) sink: Option<Box<dyn Sink>>,
}

/// What only some of the ways to run a pipeline use.
#[derive(PartialEq)]
enum Part {
    Output,
    Branches,
    Sink,
    Follow,
    Batch,
    Store,
    Record,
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
            return batch::branches(&self.plan, self.sink.is_some()).map(drop);
        }
        if self.plan.config.record.is_some() {
            return record::check(&self.plan, self.sink.is_some());
        }
        if self.plan.config.follow.is_none() {
            self.check_uses("fold", &[Part::Output, Part::Branches, Part::Sink])?;
        }
        Branches::for_run(&self.plan, self.sink.is_some()).map(drop)
    }

    /// Follows growing traces, which may be folders and patterns, and emits a profile for each window, until a lone
    /// recording ends, the idle time passes, or [`Progress::stop`] is called.
    pub fn tail(mut self) -> Result<Summary, Error> {
        self.check_uses("tail", &[Part::Output, Part::Branches, Part::Sink, Part::Follow, Part::Store])?;
        if let Some(plan) = Arc::get_mut(&mut self.plan) {
            let follow = plan.config.follow.get_or_insert_default().clone();
            plan::check_following(&plan.config, &follow)?;
        }
        run_command(&self.plan, || tail::run(&self.plan, self.sink))
    }

    /// Records what [`Config::record`] says until it ends, its duration passes, or [`Progress::stop`] is called. A command
    /// is left to [`Progress::take_command`].
    ///
    /// With [`Config::follow`] or a store, it emits a profile for each window, as [`Self::tail`] does. Otherwise it writes
    /// its outputs at the end, and returns the hottest functions.
    pub fn record(self) -> Result<(Option<Report>, Summary), Error> {
        self.check_uses(
            "record",
            &[Part::Record, Part::Output, Part::Branches, Part::Sink, Part::Follow, Part::Store],
        )?;
        run_command(&self.plan, || record::run(&self.plan, self.sink, None))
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
        run_command(&self.plan, || fold::run(&self.plan, self.sink))
    }

    /// Merges the traces in files, folders and archives, and tells what became of each.
    ///
    /// A bad file is no error unless all are: see [`Summary::is_partial`].
    pub fn batch(self) -> Result<(Vec<ManifestEntry>, Summary), Error> {
        run_command(&self.plan, || batch::run(&self.plan, self.sink))
    }

    /// Reads the traces, which may be folders and archives, and sums up their functions.
    pub fn report(self, query: &Query) -> Result<(Report, Summary), Error> {
        self.check_uses("report", &[])?;
        run_command(&self.plan, || report::run(&self.plan, query))
    }

    /// Shows the source and the instructions of some functions, each line with its weight. It reads the source files
    /// that the traces name. Unnamed functions are told apart, as by [`Names::split_unnamed`](crate::Names::split_unnamed).
    pub fn annotate(mut self, query: &AnnotateQuery) -> Result<(Annotation, Summary), Error> {
        self.check_uses("annotate", &[])?;
        if let Some(plan) = Arc::get_mut(&mut self.plan) {
            plan.config.names.split_unnamed = true;
        }
        run_command(&self.plan, || annotate::run(&self.plan, query))
    }

    /// Compares the second of two traces, folders or archives with the first. The outputs, if any, show the difference.
    pub fn diff(self, basis: Basis) -> Result<(Diff, Summary), Error> {
        self.compare(&DiffQuery { basis, ..DiffQuery::default() })
    }

    /// Like [`Self::diff`], and also for several runs a side, or for two parts of one input.
    pub fn compare(self, query: &DiffQuery) -> Result<(Diff, Summary), Error> {
        self.check_uses("diff", &[Part::Output])?;
        run_command(&self.plan, || diff::run(&self.plan, query))
    }

    /// Follows the shares of functions over time. The outputs, if any, are charts in SVG.
    pub fn trend(self, query: &TrendQuery) -> Result<(Trend, Summary), Error> {
        self.check_uses("trend", &[Part::Output])?;
        run_command(&self.plan, || trend::run(&self.plan, query))
    }

    /// Finds the values of the label `group` whose profile is unlike the others'.
    pub fn outliers(self, group: &str) -> Result<(Outliers, Summary), Error> {
        self.check_uses("outliers", &[])?;
        run_command(&self.plan, || outliers::run(&self.plan, group))
    }

    /// Merges the small files of the one store among the traces, and with [`Config::keep`] drops its old dates.
    pub fn compact(self) -> Result<(Compaction, Summary), Error> {
        self.check_uses("compact", &[Part::Store])?;
        run_command(&self.plan, || compact::run(&self.plan))
    }

    /// Reads one trace and tells what it holds.
    pub fn info(self) -> Result<(Info, Summary), Error> {
        self.check_uses("info", &[])?;
        run_command(&self.plan, || info::run(&self.plan))
    }

    fn check_uses(&self, command: &str, used: &[Part]) -> Result<(), Error> {
        let config = &self.plan.config;
        let parts = [
            (Part::Follow, config.follow.is_some(), "the options of tail"),
            (Part::Batch, config.batch.is_some(), "the options of batch"),
            (Part::Store, config.store.is_some() || config.keep.is_some(), "--store and --keep"),
            (Part::Record, config.record.is_some(), "the options of record"),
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

/// A command gets a thread of its own: names are demangled by recursion, for which the caller's may have too little room.
pub(crate) fn run_command<T: Send>(
    plan: &Plan,
    command: impl FnOnce() -> Result<T, Error> + Send,
) -> Result<T, Error> {
    let result = threads::with_large_stack("collector", command);
    plan.binary_cache.flush();
    result?
}
