//! Why a run gave no result.

use std::path::Path;
use std::{fmt, io};

use stackmill_model::text::printable;

/// The kinds of failure, as a caller would tell them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The options are wrong, or ask what the input cannot answer.
    Usage,
    /// An input is missing, empty, of an unknown format, or damaged before its first sample.
    Input,
    /// An output cannot be written, or a [`Sink`](crate::Sink) has failed.
    Output,
    /// The reader of an output pipe has gone.
    ClosedPipe,
    /// The run was [stopped](crate::Progress::stop) before its end.
    Stopped,
    /// A fault in stackmill, or a thread that could not be started.
    Internal,
}

impl ErrorKind {
    pub(crate) fn of_write(cause: &io::Error) -> Self {
        if cause.kind() == io::ErrorKind::BrokenPipe { Self::ClosedPipe } else { Self::Output }
    }
}

/// A failure. Existing output files are untouched.
///
/// Its message names the file, the place, the cause and, where there is one, the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: printable(message.to_string().as_bytes()) }
    }

    pub(crate) fn usage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn input(path: &Path, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Input, format_args!("{}: {cause}", input_name(path)))
    }

    pub(crate) fn output(path: &Path, cause: io::Error) -> Self {
        let name = if path.as_os_str() == "-" { "standard output".into() } else { path.to_string_lossy() };
        Self::new(ErrorKind::of_write(&cause), format_args!("cannot write {name}: {cause}"))
    }
}

/// How messages call an input.
pub(crate) fn input_name(path: &Path) -> String {
    if path.as_os_str() == "-" { "standard input".to_owned() } else { path.display().to_string() }
}
