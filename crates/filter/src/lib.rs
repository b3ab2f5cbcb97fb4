//! Keeps the samples that fall inside the requested time window, threads and event.
//!
//! Invariant: only samples are dropped, and before they are unwound. Mappings, forks and renames
//! never come here, because a library loaded before the window is needed to name frames inside it.
//!
//! This crate is internal to stackmill and has no stable interface.

mod criteria;
mod filter;
mod survey;
mod time;

pub use criteria::{Criteria, EventChoice, Unanswerable};
pub use filter::Filter;
pub use survey::Survey;
pub use time::{TimeRange, TimeSyntaxError, parse_nanoseconds};
