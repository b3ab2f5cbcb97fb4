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
//! # Cargo features
//!
//! All are on by default. `parquet` reads and writes that format and stores; `viewer` writes `html`; `tls` reaches debuginfod
//! and Pyroscope servers over HTTPS; and `disassembler` decodes instructions, for [`Pipeline::annotate`] and for probes.
//!
//! # What a run does to the process
//!
//! It starts threads, on one of which a [`Sink`] is called, and installs a handler for SIGBUS so that a file which shrinks does not end the process.
//! While it records, it raises the limit on open files and turns transparent huge pages off.
//! Unless [`Config::no_cache`] is set, it keeps what it derives from binaries in `$XDG_CACHE_HOME/stackmill`.
//! It uses the network only if `DEBUGINFOD_URLS`, [`Follow::push`] or [`Follow::metrics`] is set. Without an output or a sink, [`Pipeline::fold`],
//! [`Pipeline::tail`] and [`Pipeline::batch`] write to standard output.

#![deny(missing_docs)]

mod amount;
mod annotate;
mod batch;
mod branches;
mod collapse;
mod commands;
mod compact;
mod config;
mod custom_sink;
mod date;
mod diff;
mod error;
mod fold;
mod info;
mod input;
#[doc(hidden)]
pub mod internal;
mod merge;
mod missing_names;
mod outliers;
mod output;
mod pipeline_file;
mod plan;
mod progress;
mod query_input;
mod record;
mod report;
mod run_log;
#[cfg_attr(not(feature = "parquet"), path = "store/disabled.rs")]
mod store;
mod summary;
mod tail;
mod trace;
mod trend;
#[cfg(feature = "viewer")]
mod view;

pub use amount::Amount;
pub use annotate::AnnotateQuery;
pub use annotate::answer::{AnnotatedFunction, AnnotatedInstruction, AnnotatedLine, Annotation, InlinedCall};
pub use batch::{FileStatus, ManifestEntry};
pub use commands::Pipeline;
pub use compact::Compaction;
pub use config::{Batch, Branch, By, Config, Filters, Follow, Names, Record, Shape, Sources, Weight};
pub use custom_sink::{Profile, Sink};
pub use diff::answer::{Basis, Diff, FunctionChange, Whole};
pub use diff::query::{DiffQuery, Side};
pub use diff::verdict::{Cause, TotalChange, Verdict};
pub use error::{Error, ErrorKind};
pub use info::{EventInfo, Info, ModuleInfo, ThreadInfo};
pub use outliers::{Outlier, Outliers};
pub use progress::Progress;
pub use report::answer::{Entry, Group, Report};
pub use report::query::{Query, Sort};
pub use stackmill_filter::{TimeRange, TimeSyntaxError};
pub use stackmill_model::{
    CacheCounts, DwarfCounts, FileCounts, FrameCounts, Notice, SampleCounts, Severity, StackCounts,
};
pub use summary::{Caches, Summary};
pub use trend::TrendQuery;
pub use trend::answer::{Change, Step, Trend};
