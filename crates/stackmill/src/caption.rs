//! What a picture says about its own making.

use std::path::PathBuf;

use stackmill_model::text::counted;
use stackmill_sink::Caption;

use crate::Summary;
use crate::error::input_name;
use crate::summary::share;

pub(crate) fn caption(traces: &[PathBuf], summary: &Summary) -> Caption {
    // Only the file's name, since the picture gets passed around.
    let title = match traces {
        [only] => input_name(only.file_name().map_or(only.as_path(), AsRef::as_ref)),
        _ => counted(traces.len() as u64, "trace"),
    };
    let Summary { samples, stacks, frames, .. } = summary;
    let shortcomings = [
        (samples.lost, samples.read.saturating_add(samples.lost), "of samples lost"),
        (stacks.truncated + stacks.broken, stacks.total(), "of stacks incomplete"),
        (frames.unnamed, frames.total(), "of frames unnamed"),
    ];
    let notable = shortcomings.into_iter().filter(|&(part, whole, _)| part > 0 && part >= whole / 100);
    let mut remarks: Vec<_> =
        notable.map(|(part, whole, what)| format!("{} {what}", share(part, whole))).collect();
    remarks.extend(summary.is_partial().then(|| "the input was damaged".to_owned()));
    let accounts =
        if samples.read == 0 { Vec::new() } else { summary.to_string().lines().map(str::to_owned).collect() };
    Caption { title, remarks, accounts, notices: summary.notices.clone() }
}
