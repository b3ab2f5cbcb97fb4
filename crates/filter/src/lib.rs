//! Keeps the samples of the requested times, dates, threads, labels and event.
//!
//! Invariant: only samples are dropped, and before they are unwound unless the label `stack` decides. Mappings, forks
//! and renames never come here, because a library loaded before the range is needed to name frames inside it.
//!
//! This crate is internal to stackmill and has no stable interface.

mod criteria;
mod date;
mod event;
mod filter;
mod label;
mod prescan;
mod time;

pub use criteria::{Criteria, FilterError};
pub use date::{DateSyntaxError, format_date, is_date_format, parse_date, parse_date_as, parse_date_or_age};
pub use event::{EventChoice, WantedEvents};
pub use filter::Filter;
pub use label::{LabelFilter, LabelSyntaxError, parse_key};
pub use prescan::{Prescan, TraceFacts};
pub use time::{TimeRange, TimeSyntaxError, parse_nanoseconds};
