//! What the user sees besides the data: progress, the summary and errors, all on standard error.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;
use std::{env, fmt, thread};

use indicatif::{ProgressBar, ProgressStyle};
use stackmill::internal::TerminalWriter;
use stackmill::{Error, ErrorKind, Notice, Progress, Severity, Summary};

/// A quick run shows no bar at all.
const FIRST_DRAW: Duration = Duration::from_millis(300);
const REDRAW: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success,
    NoResult,
    Usage,
    Partial,
    Regression,
    /// A recorded command's exit code, or the one that a shell gives for a command that it cannot run.
    Command(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::NoResult => 1,
            Exit::Usage => 2,
            Exit::Partial => 3,
            Exit::Regression => 4,
            Exit::Command(code) => code,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Console {
    pub is_quiet: bool,
    /// Whether the summary's statistics are left out, and only its notices shown.
    pub hides_summary: bool,
}

impl Console {
    /// Shows a progress bar while `work` runs. `shares_terminal` is whether data goes there too.
    pub fn with_progress<T>(self, progress: Progress, shares_terminal: bool, work: impl FnOnce() -> T) -> T {
        if self.is_quiet || !io::stderr().is_terminal() || shares_terminal && io::stdout().is_terminal() {
            return work();
        }
        let (running, finished) = channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                let bar = ProgressBar::no_length();
                let mut wait = FIRST_DRAW;
                while finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                    draw(&bar, &progress);
                    wait = REDRAW;
                }
                bar.finish_and_clear();
            });
            // Dropping the sender, also in a panic, ends the drawing thread.
            let _running = running;
            work()
        })
    }

    /// Ends a run with its summary or its error.
    pub fn finish(self, result: Result<Summary, Error>) -> Exit {
        let summary = match result {
            Ok(summary) => summary,
            Err(error) => {
                return match error.kind() {
                    ErrorKind::ClosedPipe => Exit::Success,
                    ErrorKind::Usage => fail(Exit::Usage, error),
                    ErrorKind::CommandNotFound => fail(Exit::Command(127), error),
                    ErrorKind::CommandNotRunnable => fail(Exit::Command(126), error),
                    _ => fail(Exit::NoResult, error),
                };
            }
        };
        if !self.is_quiet && !self.hides_summary {
            print_line(format_args!("{summary}"));
        }
        for notice in &summary.notices {
            self.print_notice(notice);
        }
        if summary.is_partial() { Exit::Partial } else { Exit::Success }
    }

    pub fn print_notice(self, notice: &Notice) {
        match notice.severity {
            Severity::Damage => print_labelled("error", RED, &notice.message),
            _ if self.is_quiet => {}
            Severity::Warning => print_labelled("warning", YELLOW, &notice.message),
            _ => print_labelled("note", CYAN, &notice.message),
        }
    }

    /// Prints a summary's warnings now, and takes them out of it.
    pub fn warn_first(self, summary: &mut Summary) {
        for warning in summary.notices.extract_if(.., |notice| notice.severity == Severity::Warning) {
            self.print_notice(&warning);
        }
    }

    pub fn say(self, words: &str) {
        if !self.is_quiet {
            print_line(format_args!("{words}"));
        }
    }

    /// Prints a note, but only on a terminal.
    pub fn hint(self, words: &str) {
        if !self.is_quiet && io::stderr().is_terminal() {
            print_labelled("note", CYAN, words);
        }
    }

    /// Prints data, and then ends the run as [`Self::finish`] does.
    pub fn print_and_finish<T>(
        self,
        result: Result<(T, Summary), Error>,
        print: impl FnOnce(&T, &mut dyn Write) -> io::Result<()>,
    ) -> Exit {
        if let Ok((data, _)) = &result {
            let stdout = io::stdout().lock();
            let mut out: Box<dyn Write> = if stdout.is_terminal() {
                Box::new(TerminalWriter::new(stdout))
            } else {
                Box::new(io::BufWriter::new(stdout))
            };
            match print(data, &mut out).and_then(|()| out.flush()) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Exit::Success,
                Err(error) => {
                    return fail(Exit::NoResult, format_args!("cannot write standard output: {error}"));
                }
            }
        }
        self.finish(result.map(|(_, summary)| summary))
    }
}

pub fn fail(exit: Exit, message: impl fmt::Display) -> Exit {
    print_labelled("error", RED, message);
    exit
}

fn draw(bar: &ProgressBar, progress: &Progress) {
    let read = progress.bytes_read();
    let template = match progress.bytes_total() {
        Some(total) if read < total => "{bar:24} {bytes} of {total_bytes}, {eta} left  {wide_msg}",
        None if read > 0 => "{spinner} {bytes}, {bytes_per_sec}  {wide_msg}",
        // Before the first byte and after the last, nothing tells how long it will take.
        _ => "{spinner} {wide_msg}",
    };
    bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.set_message(progress.activity());
    bar.update(|state| {
        state.set_len(progress.bytes_total().unwrap_or(0));
        state.set_pos(read);
    });
}

const RED: u8 = 31;
const YELLOW: u8 = 33;
const CYAN: u8 = 36;

fn print_labelled(label: &str, colour: u8, message: impl fmt::Display) {
    if io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) {
        print_line(format_args!("\x1b[1;{colour}m{label}:\x1b[0m {message}"));
    } else {
        print_line(format_args!("{label}: {message}"));
    }
}

/// A failure is ignored, since there is nowhere else to report it.
fn print_line(line: fmt::Arguments<'_>) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
