//! Runs one trace, or one live input, through the threads, and builds its profiles. Every command counts here, and nowhere else.
//!
//! ```text
//! dispatcher ──jobs──▶ builders, one on each worker ──results──▶ collector (the caller's thread)
//!      └────────────────────receipts, in order─────────────────────────▲
//! ```
//!
//! The dispatcher marks *cuts* in the stream of samples: where a live input closes windows, and at the end. The samples between
//! two cuts are an *epoch*. Builders count each epoch apart, so they never wait for a cut, and the collector joins
//! their counts when it gets there.
//!
//! This crate is internal to stackmill and has no stable interface.

mod advice;
mod builder;
mod collector;
mod dispatcher;
mod epoch;
mod filters;
mod input;
mod inventory;
mod job;
mod live;
mod module_usage;
mod requirements;
mod result;
mod run;
mod site_names;
mod tally;

pub use advice::on_stacks;
pub use input::{DateHints, OpenTrace};
pub use inventory::{Inventory, LabelValues, ThreadCount};
pub use live::{Attachment, LiveBatch, LiveFacts, LiveInput, LiveStep, Timing, TraceFilters};
pub use module_usage::ModuleUse;
pub use requirements::{BranchRequirements, Requirements, Windowing};
pub use result::{Delivery, Failure, TraceResult, Window, WindowKey};
pub use run::Engine;
pub use tally::{EventCount, EventCounts};
