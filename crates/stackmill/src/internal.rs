//! What only the `stackmill` command needs.
//!
//! None of it is part of the library's interface, and any release may change it. The command depends on
//! exactly its own version of this crate.

use std::path::Path;

use stackmill_debuginfo::{Binary, Elf};
use stackmill_model::{Diagnostic, folder_of};
pub use stackmill_sink::TerminalWriter;

pub use crate::collapse::{Dialect, Flags, GhcColumn, Imitation, inliner, pipeline as collapse};
use crate::commands::run_command;
pub use crate::config::option::{Declaration, OptionOf, Section};
pub use crate::config::pipeline_options;
pub use crate::config::value::{Arity, ValueKind, parse_duration, parse_word};
use crate::output::Outputs;
#[cfg(feature = "viewer")]
pub use crate::view::Viewer;
use crate::{Error, ErrorKind, Notice, Pipeline, Progress, Summary};

/// The names of the input formats and of the output formats, each joined by commas and spaces.
pub fn formats() -> (String, String) {
    (stackmill_decoder::Format::list(), stackmill_sink::Format::list())
}

/// Has `tail` tell of gaps and other trouble as it meets them. The first few are in its summary too.
pub fn on_notice(progress: &Progress, listener: impl Fn(&Notice) + Send + Sync + 'static) {
    progress.set_listener(listener);
}

/// An error of the command's own.
pub fn error(kind: ErrorKind, message: impl std::fmt::Display) -> Error {
    Error::new(kind, message)
}

/// Opens the binary that the configuration names in place of a trace, gives it to `answer` with the number of
/// jobs, and writes the statistics. The binary is never freed: that can take as long as the answer did.
pub fn with_binary(
    pipeline: Pipeline,
    answer: impl FnOnce(&Binary, usize) -> Result<Summary, Error> + Send,
) -> Result<Summary, Error> {
    let plan = &pipeline.plan;
    plan.check_name_sources()?;
    let outputs = Outputs::for_stats(&plan.config)?;
    let path = &plan.config.traces[0];
    let elf = Elf::open(path).map_err(|cause| Error::input(path, cause))?;
    // A debug link counts from where the file really is, within its own root.
    let real = path.canonicalize().map_err(|cause| Error::input(path, cause))?;
    let root = plan.config.names.sysroot.as_ref().and_then(|root| root.canonicalize().ok());
    let in_root = root.and_then(|root| Some(Path::new("/").join(real.strip_prefix(root).ok()?)));
    let modified = real.metadata().and_then(|file| file.modified()).ok();
    let binary = plan
        .registry([folder_of(&real).to_owned()], modified, true)
        .share_binary(elf, in_root.unwrap_or(real));
    let mut summary = run_command(plan, || answer(&binary, plan.jobs))?;
    std::mem::forget(binary);
    summary.notices.extend(plan.take_download_diagnostics().iter().map(Diagnostic::notice));
    summary.notices.sort_by_key(|notice| notice.severity);
    outputs.finish_with(&plan.config, summary)
}
