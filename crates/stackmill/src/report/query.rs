//! What a report is asked for.

use serde::{Deserialize, Serialize};

/// What to report.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Query {
    /// How many rows each list has; 0 is all. The default is all functions, and a tree down to 1%.
    pub top: Option<usize>,
    /// The order of the functions. The default is by self, and for callers and callees by total.
    pub sort: Option<Sort>,
    /// Give the call tree.
    pub tree: bool,
    /// Give the direct callers of the functions that match this regular expression.
    pub callers: Option<String>,
    /// Give their direct callees.
    pub callees: Option<String>,
    /// For a Mono log or a Sysprof capture, its own reports by name, such as `gc` or `marks`. The default is all.
    pub reports: Vec<String>,
    /// Give the weight under each value of the label with this key.
    pub group: Option<String>,
}

/// An order of functions, heaviest first. Serde spells it as `--sort` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Sort {
    /// By the stacks that end in the function.
    #[serde(rename = "self")]
    Own,
    /// By the stacks that hold it.
    Total,
}
