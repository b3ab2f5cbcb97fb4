//! What a comparison is asked for.

use std::path::PathBuf;

use stackmill_filter::TimeRange;

use super::answer::Basis;
use crate::config::Filters;

/// What to compare. Without runs, the sides are the configuration's two traces, or two parts of its one.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct DiffQuery {
    /// What the functions' figures are.
    pub basis: Basis,
    /// The earlier side.
    pub before: Side,
    /// The later one.
    pub after: Side,
    /// The verdict is [`Verdict::Slower`](crate::Verdict::Slower) only for a rise of more than this many percent.
    pub fail_slower: Option<f64>,
    /// Judge the stacks that hold a function which matches this regular expression, and not all.
    pub function: Option<String>,
    /// How many rows each table has; 0 is all.
    pub top: Option<usize>,
}

/// One side of a comparison. Its filters come on top of the configuration's.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Side {
    /// Each file is one run, also in a folder or an archive.
    pub runs: Vec<PathBuf>,
    /// As [`Filters::where`].
    pub r#where: Vec<String>,
    /// As [`Filters::since`].
    pub since: Option<String>,
    /// As [`Filters::until`].
    pub until: Option<String>,
    /// As [`Filters::time`].
    pub time: Option<TimeRange>,
}

impl Side {
    pub(super) fn filters(&self) -> Filters {
        let Self { r#where, since, until, time, .. } = self.clone();
        Filters { r#where, since, until, time, ..Filters::default() }
    }

    pub(super) fn has_filters(&self) -> bool {
        self.filters() != Filters::default()
    }
}
