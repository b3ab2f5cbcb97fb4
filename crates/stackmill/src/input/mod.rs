//! From the paths that a user gives to traces that are open, with their labels.

pub(crate) mod globs;
pub(crate) mod labels;
pub(crate) mod last_time;
pub(crate) mod open;
pub(crate) mod unknown;
