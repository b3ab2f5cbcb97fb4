//! Keeps the samples of the requested times, dates, threads, labels and event.
//!
//! Invariant: only samples are dropped, and before they are unwound unless the label `stack` decides. Mappings, forks
//! and renames never come here, because a library loaded before the window is needed to name frames inside it.
//!
//! This crate is internal to stackmill and has no stable interface.

mod criteria;
mod date;
mod event;
mod filter;
mod label;
mod survey;
mod time;

pub use criteria::{Criteria, Unanswerable};
pub use date::{DateSyntaxError, format_date, is_date_format, parse_date, parse_date_as, parse_when};
pub use event::{EventChoice, Wanted};
pub use filter::Filter;
pub use label::{LabelFilter, LabelSyntaxError, parse_key};
pub use survey::{Survey, TraceFacts};
pub use time::{TimeRange, TimeSyntaxError, parse_nanoseconds};
