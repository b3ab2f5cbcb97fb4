//! What a picture says about its own making.

use std::path::PathBuf;

use stackmill_model::text::{counted, share};
use stackmill_model::{Diagnostic, Stats};
use stackmill_sink::Caption;

use crate::error::input_name;
use crate::run_log::RunLog;

/// Has only a file's name, since the picture gets passed around.
pub(crate) fn title_of(traces: &[PathBuf]) -> String {
    match traces {
        [] => "recording".to_owned(),
        [only] => input_name(only.file_name().map_or(only.as_path(), AsRef::as_ref)),
        _ => counted(traces.len() as u64, "trace"),
    }
}

pub(crate) fn caption(title: String, log: &RunLog) -> Caption {
    let Stats { samples, stacks, frames, .. } = log.stats;
    let shortcomings = [
        (samples.lost, samples.read.saturating_add(samples.lost), "of samples lost"),
        (stacks.truncated + stacks.broken, stacks.total(), "of stacks incomplete"),
        (frames.unnamed, frames.total(), "of frames unnamed"),
    ];
    let mut subtitle_parts = Vec::new();
    for (part, whole, what) in shortcomings {
        if part > 0 && part >= whole / 100 {
            subtitle_parts.push(format!("{} {what}", share(part, whole)));
        }
    }
    if log.is_partial() {
        subtitle_parts.push("the input was damaged".to_owned());
    }
    let diagnostics = log.diagnostics.iter().map(Diagnostic::without_folders).collect();
    let summary = RunLog { diagnostics, ..*log }.summary();
    let summary_lines =
        if samples.read == 0 { Vec::new() } else { summary.to_string().lines().map(str::to_owned).collect() };
    let warnings =
        log.stored_diagnostics().iter().map(Diagnostic::notice).map(|notice| notice.message).collect();
    Caption { title, subtitle_parts, warnings, summary_lines, notices: summary.notices }
}
