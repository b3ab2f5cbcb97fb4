//! Why a run gave no result.

use std::path::Path;
use std::{fmt, io};

use stackmill_model::text::printable;
use stackmill_sys::threads::ThreadError;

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
    /// The command that was to be recorded does not exist.
    CommandNotFound,
    /// The command exists, but cannot be run.
    CommandNotRunnable,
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
    /// Where the message goes on after the name of its input.
    cause_start: usize,
}

impl Error {
    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: printable(message.to_string().as_bytes()), cause_start: 0 }
    }

    pub(crate) fn usage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// Makes the error for a bad value of an option.
    pub(crate) fn in_option(option: &str) -> impl Fn(String) -> Self {
        move |cause| Self::usage(format_args!("{option}: {cause}"))
    }

    pub(crate) fn input(path: &Path, cause: impl fmt::Display) -> Self {
        let name = printable(format!("{}: ", input_name(path)).as_bytes());
        Self { cause_start: name.len(), ..Self::new(ErrorKind::Input, format_args!("{name}{cause}")) }
    }

    /// The input is sound, but lacks what the options ask of it.
    pub(crate) fn unanswerable(path: &Path, cause: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Usage, ..Self::input(path, cause) }
    }

    /// The message without the name of its input.
    pub(crate) fn cause(&self) -> &str {
        self.message.get(self.cause_start..).unwrap_or(&self.message)
    }

    pub(crate) fn output(path: &Path, cause: io::Error) -> Self {
        let name = if path.as_os_str() == "-" { "standard output".into() } else { path.to_string_lossy() };
        Self::new(ErrorKind::of_write(&cause), format_args!("cannot write {name}: {cause}"))
    }
}

impl From<ThreadError> for Error {
    fn from(error: ThreadError) -> Self {
        let message = match error {
            ThreadError::Unstarted(cause) => format!("cannot start a thread: {cause}; try a lower --jobs"),
            ThreadError::Panicked(message) => {
                format!("internal error: {}", message.as_deref().unwrap_or("a thread panicked"))
            }
        };
        Self::new(ErrorKind::Internal, message)
    }
}

/// How messages call an input.
pub(crate) fn input_name(path: &Path) -> String {
    if path.as_os_str() == "-" { "standard input".to_owned() } else { path.display().to_string() }
}
