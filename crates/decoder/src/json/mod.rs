//! Profiles that are stored as JSON.

/// In the order in which they are tried.
pub const FORMATS: &[crate::Format] = &[];
