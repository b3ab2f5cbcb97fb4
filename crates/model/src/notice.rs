//! What a run has to tell its user besides the result.
//!
//! The `stackmill` library exports both types, so all but the hidden constructors has to stay compatible.

use serde::Serialize;

/// How much a notice matters. The gravest sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Part of the input was damaged, cut off or unreadable.
    Damage,
    /// The input was read whole, but the result is worse than it could be.
    Warning,
    /// Nothing is wrong.
    Note,
}

/// One message for the closing summary.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Notice {
    /// How much it matters.
    pub severity: Severity,
    /// One line, safe to print on a terminal.
    pub message: String,
    /// The file name of the module that the message is about.
    #[doc(hidden)]
    #[serde(skip)]
    pub module: Option<String>,
}

impl Notice {
    pub(crate) fn new(severity: Severity, message: &str) -> Self {
        Self { severity, message: crate::text::printable(message.as_bytes()), module: None }
    }

    #[doc(hidden)]
    pub fn damage(message: impl AsRef<str>) -> Self {
        Self::new(Severity::Damage, message.as_ref())
    }

    #[doc(hidden)]
    pub fn warning(message: impl AsRef<str>) -> Self {
        Self::new(Severity::Warning, message.as_ref())
    }

    #[doc(hidden)]
    pub fn note(message: impl AsRef<str>) -> Self {
        Self::new(Severity::Note, message.as_ref())
    }
}
