//! `functions`, `probe` and `symbolize`: the commands that read one binary, and no trace.

mod functions;
mod lines;
mod probe;
mod symbolize;

use std::io::{self, Write};
use std::{env, fmt};

pub use functions::functions;
pub use probe::probe;
use stackmill::{Error, ErrorKind, Pipeline, Summary, internal};
use stackmill_debuginfo::{Binary, FunctionQuery, NameSource, Shortcuts};
use stackmill_model::{Diagnostic, Fallback};
pub use symbolize::symbolize;

/// Opens the binary, has `answer` print, and adds what the binary lacked to the summary.
fn run(
    pipeline: Pipeline,
    answer: impl FnOnce(FunctionQuery<'_>) -> Result<Summary, Error> + Send,
) -> Result<Summary, Error> {
    // The benchmarks show what each shortcut buys, and the tests that it changes no answer.
    let without = env::var("STACKMILL_BENCH_WITHOUT").unwrap_or_default();
    let shortcuts = Shortcuts {
        skips_units: !without.contains("unit-skipping"),
        exits_early: !without.contains("early-exit"),
    };
    internal::with_binary(pipeline, |binary, jobs| {
        let mut summary = answer(FunctionQuery { binary, jobs, shortcuts })?;
        let counts = binary.unit_counts();
        summary.dwarf.units = counts.units;
        summary.dwarf.units_indexed = counts.indexed;
        summary.notices.extend(diagnostics_of(binary).iter().map(Diagnostic::notice));
        summary.notices.sort_by_key(|notice| notice.severity);
        Ok(summary)
    })
}

/// What the binary's debug information lacked for the queries so far.
fn diagnostics_of(binary: &Binary) -> Vec<Diagnostic> {
    let path = binary.elf.path.display().to_string();
    let mut diagnostics = Vec::new();
    let fallback = match binary.name_source() {
        NameSource::Dwarf => None,
        NameSource::GoTable => Some(Fallback::GoTable),
        NameSource::Symbols => Some(Fallback::Symbols),
        NameSource::ExportedSymbols => Some(Fallback::ExportedSymbols),
        NameSource::Nothing => Some(Fallback::Nothing),
    };
    if let Some(fallback) = fallback {
        let attempts = binary.attempts();
        let refusal = attempts
            .iter()
            .find(|attempt| attempt.is_refused() && !attempt.is_unknown_layout())
            .map(ToString::to_string);
        diagnostics.push(Diagnostic::NoDebugInfo { binary: path.clone(), refusal, fallback });
    }
    // Unlike a plain lack of debug information, this is worth a warning.
    if let Some(attempt) = binary.attempts().iter().find(|attempt| attempt.is_unknown_layout()) {
        diagnostics.push(Diagnostic::RefusedFile { module: path.clone(), refusal: attempt.to_string() });
    }
    let missing = binary.missing_parts();
    if let Some(first) = missing.first() {
        diagnostics.push(Diagnostic::MissingDebugFiles {
            module: path.clone(),
            files: missing.len() as u64,
            first: first.display().to_string(),
        });
    }
    if let Some(offset) = binary.damage()
        && let Ok(debug) = binary.debug_file()
    {
        let cause = format!(".debug_info cannot be read at byte {offset}, so functions may be missing");
        diagnostics.push(Diagnostic::damage(cause).in_trace(&debug.path.display().to_string()));
    }
    diagnostics
}

/// The error for a query without an answer. What the binary lacks may be the reason, so it is added.
fn unanswered(binary: &Binary, reason: &str) -> Error {
    let lacks: String = diagnostics_of(binary).iter().map(|diagnostic| format!(" ({diagnostic})")).collect();
    input_error(binary.elf.path.display(), format_args!("{reason}{lacks}"))
}

fn input_error(input: impl fmt::Display, cause: impl fmt::Display) -> Error {
    internal::error(ErrorKind::Input, format_args!("{input}: {cause}"))
}

fn usage_error(message: impl fmt::Display) -> Error {
    internal::error(ErrorKind::Usage, message)
}

fn print(text: &[u8]) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    out.write_all(text).and_then(|()| out.flush()).map_err(|cause| {
        let is_closed = cause.kind() == io::ErrorKind::BrokenPipe;
        let kind = if is_closed { ErrorKind::ClosedPipe } else { ErrorKind::Output };
        internal::error(kind, format_args!("cannot write standard output: {cause}"))
    })
}
