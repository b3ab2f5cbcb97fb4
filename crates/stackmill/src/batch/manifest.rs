//! A line for each file of a batch, and the summary of them all.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;
use stackmill_filter::WantedEvents;
use stackmill_model::text::counted;
use stackmill_model::{Diagnostic, Event, FileCounts, NamedCount, ProfileHeader, Stats, ValueType};

use super::each::Each;
use super::entry::Entry;
use super::outcome::{FileStatus, Outcome};
use super::sums::MergedEvents;
use crate::error::{Error, ErrorKind};
use crate::plan::Plan;
use crate::run_log::RunLog;

const MAX_DAMAGE_NOTICES: usize = 10;
const MAX_WARNINGS: usize = 6;

/// One file of a batch, or one member of an archive.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ManifestEntry {
    /// The file's path, in which an archive stands like a folder.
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
    /// The file's own profile, if `each` is set.
    pub output: Option<String>,
    /// Whether its result came from the state folder, or the store had it already.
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

fn value_type_of(events: &[Arc<Event>]) -> Option<ValueType> {
    let header = ProfileHeader { events: events.to_vec(), ..ProfileHeader::default() };
    (!events.is_empty()).then(|| header.value_type(0))
}

/// What a branch has read of a trace, or else what there is to read, for a message.
fn described(outcome: &Outcome, branch: usize) -> String {
    match outcome.selected_by(branch) {
        [] => outcome.event_names().join(", "),
        [first, ..] => first.full_name(),
    }
}

/// For each event, the number of traces that have it.
pub(super) fn count_traces(outcomes: &[Outcome]) -> Vec<NamedCount> {
    count_names(outcomes.iter().flat_map(Outcome::event_names))
}

fn count_names(names: impl Iterator<Item = String>) -> Vec<NamedCount> {
    let mut counts = BTreeMap::<String, u64>::new();
    for name in names {
        *counts.entry(name).or_default() += 1;
    }
    counts.into_iter().map(|(name, count)| NamedCount { name, count }).collect()
}

pub(super) fn summarize(
    plan: &Plan,
    entries: &[Entry<'_>],
    outcomes: &[Outcome],
    events: &MergedEvents<'_>,
    each: Option<&Each>,
) -> (Vec<ManifestEntry>, RunLog) {
    let (mut manifest, mut log, mut files) = (Vec::new(), RunLog::default(), FileCounts::default());
    let mut traces = Vec::new();
    for (index, (entry, outcome)) in entries.iter().zip(outcomes).enumerate() {
        let (mut line, stats) = line_of(entry, outcome, events);
        if entry.is_candidate() && matches!(outcome.status, FileStatus::Ok | FileStatus::Partial) {
            line.output = each.map(|each| each.path(index).to_string_lossy().into_owned());
            traces.push(line.path.clone());
        }
        if matches!(outcome.status, FileStatus::Partial | FileStatus::Failed) {
            log.diagnostics
                .extend(outcome.error.as_ref().map(|cause| Diagnostic::damage(cause).in_trace(&line.path)));
        }
        match line.status {
            FileStatus::Ok => files.ok += 1,
            FileStatus::Partial => files.partial += 1,
            FileStatus::Failed => files.failed += 1,
            FileStatus::Skipped => files.skipped += 1,
        }
        files.reused += u64::from(outcome.is_reused);
        log.stats += stats;
        manifest.push(line);
    }
    log.files = Some(files);
    if log.diagnostics.len() > MAX_DAMAGE_NOTICES + 1 {
        let files = log.diagnostics.split_off(MAX_DAMAGE_NOTICES).len() as u64;
        log.diagnostics.push(Diagnostic::MoreDamagedFiles { files });
    }
    for branch in events.branches.visible() {
        let diagnostic = on_events(branch, outcomes, events).filter(|new| !log.diagnostics.contains(new));
        log.diagnostics.extend(diagnostic);
    }
    let copied_bytes =
        outcomes.iter().flat_map(|outcome| &outcome.diagnostics).filter_map(|warning| match warning {
            Diagnostic::TruncatedStacks { copied_bytes, .. } => *copied_bytes,
            _ => None,
        });
    log.diagnostics.extend(stackmill_engine::on_stacks(log.stats.stacks, copied_bytes.min()));
    log.diagnostics.extend(common_warnings(outcomes.iter().filter(|outcome| !events.leaves_out(outcome))));
    log.diagnostics.extend(plan.labelling.on_unmatched(traces));
    (manifest, log)
}

/// Also returns the file's part in the figures of the run.
fn line_of(entry: &Entry<'_>, outcome: &Outcome, events: &MergedEvents<'_>) -> (ManifestEntry, Stats) {
    let visible = events.branches.visible();
    let branch = visible.clone().find(|&branch| events.takes(branch, outcome)).unwrap_or(visible.start);
    let value_type = value_type_of(outcome.selected_by(branch));
    let mut line = ManifestEntry {
        path: entry.path(),
        status: outcome.status,
        samples: outcome.stats.samples.kept,
        error: outcome.error.clone(),
        unit: value_type.as_ref().map(|value_type| value_type.unit.name().to_owned()),
        event: value_type.map(|value_type| value_type.event),
        events: outcome.event_names(),
        output: None,
        reused: outcome.is_reused,
        warnings: outcome.diagnostics.iter().map(|warning| warning.notice().message).collect(),
    };
    if !events.leaves_out(outcome) {
        return (line, outcome.stats);
    }
    let cause = format!("left out, since it has {}, not the merged event", described(outcome, branch));
    line.error = Some(line.error.map_or(cause.clone(), |damage| format!("{cause}; {damage}")));
    line.samples = 0;
    if line.status == FileStatus::Ok {
        line.status = FileStatus::Skipped;
    }
    let mut stats = Stats { samples: outcome.stats.samples, ..Stats::default() };
    stats.samples.drop_kept(stats.samples.kept);
    (line, stats)
}

/// Tells what a branch has passed over for its merged event.
fn on_events(branch: usize, outcomes: &[Outcome], events: &MergedEvents<'_>) -> Option<Diagnostic> {
    let merged = events.event_of(branch)?;
    let is_worth_telling = |outcome: &&Outcome| {
        // A trace that another branch has taken may well lack the event which this one names.
        let is_for_others = outcome.selected_by(branch).is_empty() && !events.leaves_out(outcome);
        !outcome.all_events.is_empty() && !outcome.is_filtered_out(branch) && !is_for_others
    };
    let with_samples = outcomes.iter().filter(is_worth_telling);
    let (taken, left): (Vec<_>, Vec<_>) = with_samples.partition(|outcome| events.takes(branch, outcome));
    if !left.is_empty() {
        return Some(Diagnostic::TracesLeftOut {
            merged: NamedCount { name: merged.full_name(), count: taken.len() as u64 },
            left_out: count_names(left.iter().map(|outcome| described(outcome, branch))),
        });
    }
    let has_others = taken.iter().any(|outcome| outcome.all_events.len() > outcome.selected_by(0).len());
    has_others.then(|| Diagnostic::SomeHaveOtherEvents { merged: merged.family.clone() })
}

/// The warnings that most traces have, whatever their figures.
fn common_warnings<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Vec<Diagnostic> {
    let mut indexes = HashMap::default();
    let mut topics: Vec<(u64, &Diagnostic)> = Vec::new();
    for warning in outcomes.flat_map(|outcome| &outcome.diagnostics) {
        // The warnings about stacks are given for the whole.
        if matches!(warning, Diagnostic::TruncatedStacks { .. } | Diagnostic::BrokenStacks { .. }) {
            continue;
        }
        let index = *indexes.entry(warning.group_key()).or_insert(topics.len());
        if index == topics.len() {
            topics.push((0, warning));
        }
        topics[index].0 += 1;
    }
    topics.sort_by_key(|&(traces, _)| Reverse(traces));
    let shown = topics.iter().take(MAX_WARNINGS);
    let mut warnings = Vec::from_iter(
        shown.map(|&(count, first)| Diagnostic::InTraces { count, first: Box::new(first.clone()) }),
    );
    if topics.len() > MAX_WARNINGS {
        warnings.push(Diagnostic::MoreWarnings { has_manifest: true });
    }
    warnings
}

/// Why there is no result, if no trace could be merged.
pub(super) fn lack_of_result(plan: &Plan, manifest: &[ManifestEntry], outcomes: &[Outcome]) -> Option<Error> {
    let was_merged = |(entry, outcome): (&ManifestEntry, &Outcome)| {
        entry.status == FileStatus::Ok || !outcome.selected_by(0).is_empty()
    };
    if manifest.iter().zip(outcomes).any(was_merged) {
        return None;
    }
    let events = Vec::from_iter(count_traces(outcomes).into_iter().map(|event| event.name));
    if let (WantedEvents::Named(names), [_, ..]) = (&plan.criteria.events.wanted, &events[..]) {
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
        None if !plan.include.is_empty() || !plan.exclude.is_empty() => {
            Error::new(ErrorKind::Input, "the inputs hold no files that --include and --exclude let through")
        }
        None => Error::new(ErrorKind::Input, "the inputs hold no files"),
    })
}
