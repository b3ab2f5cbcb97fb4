//! What became of one file, apart from its stacks. A state folder keeps it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stackmill_engine::TraceResult;
use stackmill_model::{Diagnostic, Event, EventKind, LabelKey, Severity, Stats, Unit};

use super::entry::{Entry, Kind};
use super::name_sources::NameSources;
use crate::branches::Branches;

/// What became of a file of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FileStatus {
    /// The file was read whole, and merged.
    Ok,
    /// The file is damaged, and what was readable was merged.
    Partial,
    /// Nothing of it could be read.
    Failed,
    /// The file is no trace, or has only other events than the merged one.
    Skipped,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Outcome {
    #[serde(with = "StoredStatus")]
    pub status: FileStatus,
    pub error: Option<String>,
    /// The diagnostics that are warnings.
    pub diagnostics: Vec<Diagnostic>,
    /// Before the transforms.
    #[serde(flatten, with = "stored_stats")]
    pub stats: Stats,
    /// By branch, the events that were read, as it weighs them.
    pub selected: Vec<Vec<Arc<Event>>>,
    /// All events that have samples.
    pub all_events: Vec<Arc<Event>>,
    label_keys: Vec<String>,
    pub has_read_stacks: bool,
    pub has_roots_as_frames: bool,
    #[serde(flatten, skip_serializing)]
    first_release: FirstRelease,
    /// By branch, whether the filters and the transforms have left nothing of it.
    #[serde(skip)]
    pub is_empty_in: Vec<bool>,
    /// Set if the state has it.
    #[serde(skip)]
    pub stored_under: Option<StoredUnder>,
    #[serde(skip)]
    pub is_reused: bool,
    /// Whether it failed because it cannot answer the options.
    #[serde(skip)]
    pub is_misuse: bool,
}

/// What has to be unchanged, besides the trace and the options, for a stored outcome to hold.
#[derive(Clone, Debug, Default)]
pub(super) struct StoredUnder {
    pub sources: Arc<NameSources>,
    /// A digest of what lay in those places, and of the labels that its path gave.
    pub surroundings: String,
}

/// The counters that a state keeps, always in this order.
pub(super) fn counters(stats: &mut Stats) -> [&mut u64; 11] {
    let Stats { samples, stacks, frames, .. } = stats;
    [
        &mut samples.read,
        &mut samples.kept,
        &mut samples.filtered,
        &mut samples.rejected,
        &mut samples.lost,
        &mut stacks.complete,
        &mut stacks.truncated,
        &mut stacks.broken,
        &mut frames.named,
        &mut frames.unnamed,
        &mut stacks.joined,
    ]
}

/// What the first release stored in place of events and diagnostics.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct FirstRelease {
    warnings: Vec<String>,
    event: Option<(String, Unit)>,
    events: Vec<String>,
}

// The stored forms are spelled out here, so that the public types promise no way to be read back.
#[derive(Serialize, Deserialize)]
#[serde(remote = "FileStatus", rename_all = "lowercase")]
enum StoredStatus {
    Ok,
    Partial,
    Failed,
    Skipped,
}

mod stored_stats {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_json::{Value, json};
    use stackmill_model::Stats;

    pub fn serialize<S: Serializer>(stats: &Stats, serializer: S) -> Result<S::Ok, S::Error> {
        json!({ "samples": stats.samples, "stacks": stats.stacks, "frames": stats.frames })
            .serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Stats, D::Error> {
        #[derive(Deserialize)]
        struct Groups {
            samples: Value,
            stacks: Value,
            frames: Value,
        }
        let stored = Groups::deserialize(deserializer)?;
        let mut stats = Stats::default();
        let values =
            (["read", "kept", "filtered", "rejected", "lost"].map(|key| &stored.samples[key]).into_iter())
                .chain(["complete", "truncated", "broken"].map(|key| &stored.stacks[key]))
                .chain(["named", "unnamed"].map(|key| &stored.frames[key]))
                .chain([&stored.stacks["joined"]]);
        for (counter, value) in super::counters(&mut stats).into_iter().zip(values) {
            *counter = value.as_u64().unwrap_or(0);
        }
        Ok(stats)
    }
}

impl Default for Outcome {
    fn default() -> Self {
        Self {
            status: FileStatus::Failed,
            error: None,
            diagnostics: Vec::new(),
            stats: Stats::default(),
            selected: Vec::new(),
            all_events: Vec::new(),
            label_keys: Vec::new(),
            has_read_stacks: false,
            has_roots_as_frames: false,
            first_release: FirstRelease::default(),
            is_empty_in: Vec::new(),
            stored_under: None,
            is_reused: false,
            is_misuse: false,
        }
    }
}

impl Outcome {
    pub fn refused(status: FileStatus, cause: &str) -> Self {
        Self { status, error: Some(cause.to_owned()), ..Self::default() }
    }

    pub fn already_stored() -> Self {
        Self { status: FileStatus::Ok, ..Self::default() }
    }

    /// What becomes of an entry unless it is read.
    pub fn unread(entry: &Entry<'_>) -> Self {
        match &entry.item.kind {
            Kind::Candidate | Kind::StorePart => {
                Self::refused(FileStatus::Failed, "it could not be reached again")
            }
            Kind::Companion(_) => {
                Self::refused(FileStatus::Skipped, "it is no trace, but may give names to traces")
            }
            Kind::Skipped(cause) => Self::refused(FileStatus::Skipped, cause),
            Kind::Failed(cause) => Self::refused(FileStatus::Failed, cause),
            Kind::CutOff(cause) => Self::refused(FileStatus::Partial, cause),
        }
    }

    pub fn of(result: &TraceResult, branches: &Branches) -> Self {
        let of_severity =
            |severity| result.diagnostics.iter().filter(move |each| each.severity() == severity);
        let damage = Vec::from_iter(of_severity(Severity::Damage).map(|damage| damage.notice().message));
        let selected_by =
            |index| result.events.selected_by(index).map(|event| branches.weighed(index, event)).collect();
        Self {
            status: if damage.is_empty() { FileStatus::Ok } else { FileStatus::Partial },
            error: (!damage.is_empty()).then(|| damage.join("; ")),
            diagnostics: of_severity(Severity::Warning).cloned().collect(),
            stats: result.stats,
            selected: (0..branches.plans.len()).map(selected_by).collect(),
            all_events: result.events.iter().map(|count| count.event.clone()).collect(),
            label_keys: result.label_keys.iter().map(LabelKey::to_string).collect(),
            has_read_stacks: result.has_read_stacks,
            has_roots_as_frames: result.format.is_some_and(|format| format.has_roots_as_frames),
            ..Self::default()
        }
    }

    pub fn is_of_first_release(&self) -> bool {
        !self.first_release.events.is_empty()
    }

    /// `None` if the first release did not store enough to tell what the event adds up with. Only perf's names tell a kind.
    pub fn upgraded(mut self) -> Option<Self> {
        let FirstRelease { warnings, event, events } = std::mem::take(&mut self.first_release);
        let (name, unit) = event?;
        let selected = Event::new(name, unit);
        if selected.kind != Some(EventKind::Cpu) {
            return None;
        }
        Some(Self {
            diagnostics: warnings.into_iter().map(|message| Diagnostic::Worded { message }).collect(),
            selected: vec![vec![Arc::new(selected)]],
            all_events: events.into_iter().map(|name| Arc::new(Event::new(name, unit))).collect(),
            ..self
        })
    }

    pub fn selected_by(&self, branch: usize) -> &[Arc<Event>] {
        self.selected.get(branch).map_or(&[], Vec::as_slice)
    }

    /// Whether a branch has read one of its events, and none of those samples is left.
    pub fn is_filtered_out(&self, branch: usize) -> bool {
        !self.selected_by(branch).is_empty() && self.is_empty_in.get(branch) == Some(&true)
    }

    pub fn label_keys(&self) -> impl Iterator<Item = LabelKey> {
        self.label_keys.iter().map(|key| LabelKey::named(key.as_bytes()))
    }

    /// The families of all its events.
    pub fn event_names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.all_events.iter().map(|event| event.family.clone()));
        names.dedup();
        names
    }
}
