//! The accounts of a batch: a line for each file, and the summary of them all.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use stackmill_filter::EventChoice;
use stackmill_model::Notice;
use stackmill_model::text::counted;

use super::contents::Entry;
use super::each::Each;
use super::outcome::Outcome;
use super::sums::Merged;
use crate::plan::Plan;
use crate::table::unit_name;
use crate::{Error, ErrorKind, FileCounts, Summary, advice};

const MAX_DAMAGE_NOTICES: usize = 10;
const MAX_WARNINGS: usize = 6;

/// What became of a file of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FileStatus {
    /// It was read whole, and merged.
    Ok,
    /// It is damaged, and what was readable was merged.
    Partial,
    /// Nothing of it could be read.
    Failed,
    /// It is no trace, or has only other events than the merged one.
    Skipped,
}

/// One file of a batch, or one member of an archive.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ManifestEntry {
    /// Its path, in which an archive stands like a folder.
    pub path: String,
    /// What became of it.
    pub status: FileStatus,
    /// How many of its samples are in the merged profile.
    pub samples: u64,
    /// Why its status is not `ok`.
    pub error: Option<String>,
    /// The event that was read from it.
    pub event: Option<String>,
    /// `nanoseconds`, `bytes`, `samples` or `events`.
    pub unit: Option<String>,
    /// All its events that have samples.
    pub events: Vec<String>,
    /// Its own profile, if `each` is set.
    pub output: Option<String>,
    /// Whether its result came from the state folder.
    pub reused: bool,
    /// What `fold` would warn of.
    pub warnings: Vec<String>,
}

pub(super) fn write(manifest: &[ManifestEntry], out: &mut dyn Write) -> io::Result<()> {
    manifest.iter().try_for_each(|entry| {
        serde_json::to_writer(&mut *out, entry)?;
        writeln!(out)
    })
}

/// An event and its unit, for a message.
fn described(outcome: &Outcome) -> String {
    match &outcome.event {
        Some((event, _)) if event == unit_name(&outcome.value_type()) => "plain counts".to_owned(),
        Some((event, _)) => format!("{event} in {}", unit_name(&outcome.value_type())),
        None => outcome.events.join(", "),
    }
}

pub(super) fn settle(
    plan: &Plan,
    entries: &[Entry<'_>],
    outcomes: &[Outcome],
    merged: &Merged,
    each: Option<&Each>,
) -> (Vec<ManifestEntry>, Summary) {
    let (mut manifest, mut summary, mut files) = (Vec::new(), Summary::default(), FileCounts::default());
    let (mut damage, mut left_out) = (Vec::new(), BTreeMap::<String, u64>::new());
    for (index, (entry, outcome)) in entries.iter().zip(outcomes).enumerate() {
        let (path, mut own, mut status, mut error) =
            (entry.path(), outcome.summary(), outcome.status, outcome.error.clone());
        if matches!(status, FileStatus::Partial | FileStatus::Failed) {
            damage.extend(error.iter().map(|cause| Notice::damage(format!("{path}: {cause}"))));
        }
        if !merged.takes(outcome) {
            *left_out.entry(described(outcome)).or_default() += 1;
            let cause = format!("left out, since it has {}, not the merged event", described(outcome));
            error = Some(error.map_or(cause.clone(), |damage| format!("{cause}; {damage}")));
            status = if status == FileStatus::Ok { FileStatus::Skipped } else { status };
            own = Summary { samples: own.samples, ..Summary::default() };
            own.samples.drop_kept(own.samples.kept);
        }
        *match status {
            FileStatus::Ok => &mut files.ok,
            FileStatus::Partial => &mut files.partial,
            FileStatus::Failed => &mut files.failed,
            FileStatus::Skipped => &mut files.skipped,
        } += 1;
        files.reused += u64::from(outcome.is_reused);
        let was_read = entry.is_candidate() && matches!(outcome.status, FileStatus::Ok | FileStatus::Partial);
        manifest.push(ManifestEntry {
            path,
            status,
            samples: own.samples.kept,
            error,
            event: outcome.event.clone().map(|(event, _)| event),
            unit: outcome.event.as_ref().map(|_| unit_name(&outcome.value_type()).to_owned()),
            events: outcome.events.clone(),
            output: each.filter(|_| was_read).map(|each| each.path(index).to_string_lossy().into_owned()),
            reused: outcome.is_reused,
            warnings: outcome.warnings.clone(),
        });
        summary.absorb(own);
    }

    let mut notices = damage;
    if notices.len() > MAX_DAMAGE_NOTICES + 1 {
        let more = counted(notices.split_off(MAX_DAMAGE_NOTICES).len() as u64, "more file");
        notices.push(Notice::damage(format!("{more} are damaged or unreadable; --manifest lists them all")));
    }
    let taken = || outcomes.iter().filter(|outcome| outcome.event.is_some() && merged.takes(outcome));
    if let Some(first) = taken().next().filter(|_| !left_out.is_empty()) {
        let left = left_out.iter().map(|(event, &traces)| format!("{event} ({})", counted(traces, "trace")));
        notices.push(Notice::warning(format!(
            "merged {} ({}), and left out {}; --event chooses another, and `--by event` gives each a root",
            described(first),
            counted(taken().count() as u64, "trace"),
            left.collect::<Vec<_>>().join(", ")
        )));
    } else if let Some(value_type) =
        merged.value_type.as_ref().filter(|_| taken().any(|outcome| outcome.events.len() > 1))
    {
        notices.push(Notice::note(format!(
            "merged {}; some traces have other events too, which --manifest lists",
            value_type.event
        )));
    }
    notices.extend(advice::on_stacks(summary.stacks));
    notices.extend(common_warnings(taken()));
    notices.extend(advice::on_downloads(plan));
    notices.extend(advice::on_emptiness(&summary));
    summary.absorb(Summary { notices, ..Summary::default() });
    (manifest, Summary { files: Some(files), ..summary })
}

/// The warnings that most traces have, whatever their figures.
fn common_warnings<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Vec<Notice> {
    let mut kinds = BTreeMap::<String, (u64, &str)>::new();
    // Those about stacks are given for the whole.
    for warning in
        outcomes.flat_map(|outcome| &outcome.warnings).filter(|warning| !warning.contains("% of stacks "))
    {
        kinds
            .entry(
                warning
                    .replace(|character: char| character.is_ascii_digit() || ",.<".contains(character), ""),
            )
            .or_insert((0, warning))
            .0 += 1;
    }
    let mut kinds = Vec::from_iter(kinds.into_values());
    kinds.sort_by_key(|&(traces, _)| Reverse(traces));
    let more = (kinds.len() > MAX_WARNINGS)
        .then(|| Notice::warning("there are more warnings; --manifest lists them all"));
    let shown = kinds.into_iter().take(MAX_WARNINGS);
    shown
        .map(|(traces, first)| Notice::warning(format!("in {}, first as: {first}", counted(traces, "trace"))))
        .chain(more)
        .collect()
}

/// Why there is no result, if no trace could be merged.
pub(super) fn lack_of_result(plan: &Plan, manifest: &[ManifestEntry], outcomes: &[Outcome]) -> Option<Error> {
    let was_merged = |(entry, outcome): (&ManifestEntry, &Outcome)| {
        entry.status == FileStatus::Ok || outcome.event.is_some()
    };
    if manifest.iter().zip(outcomes).any(was_merged) {
        return None;
    }
    let mut events = Vec::from_iter(outcomes.iter().flat_map(|outcome| &outcome.events).map(String::as_str));
    events.sort_unstable();
    events.dedup();
    if let (EventChoice::Named(names), [_, ..]) = (&plan.criteria.events, &events[..]) {
        return Some(Error::usage(format_args!(
            "there is no event `{}`; the events are {}",
            names.join("`, `"),
            events.join(", ")
        )));
    }
    let telling = manifest.iter().zip(outcomes).min_by_key(|(entry, _)| entry.status == FileStatus::Skipped);
    Some(match telling {
        Some((entry, outcome)) => Error::new(
            if outcome.is_misuse { ErrorKind::Usage } else { ErrorKind::Input },
            format_args!(
                "no trace can be read among {}; {}: {}",
                counted(manifest.len() as u64, "file"),
                entry.path,
                entry.error.as_deref().unwrap_or_default()
            ),
        ),
        None => Error::new(ErrorKind::Input, "the inputs hold no files"),
    })
}
