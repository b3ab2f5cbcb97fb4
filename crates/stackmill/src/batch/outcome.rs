//! What became of one file, apart from its stacks. A state folder keeps it.

use serde::{Deserialize, Serialize};
use stackmill_model::{Event, Severity, Unit, ValueType};

use super::FileStatus;
use crate::gather::Gathered;
use crate::{FrameCounts, SampleCounts, StackCounts, Summary};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Outcome {
    #[serde(with = "StoredStatus")]
    pub status: FileStatus,
    pub error: Option<String>,
    pub warnings: Vec<String>,
    /// Before the transforms.
    #[serde(with = "StoredSamples")]
    pub samples: SampleCounts,
    #[serde(with = "StoredStacks")]
    pub stacks: StackCounts,
    #[serde(with = "StoredFrames")]
    pub frames: FrameCounts,
    /// The event that was read, and the unit of its weights.
    pub event: Option<(String, Unit)>,
    /// All events that have samples.
    pub events: Vec<String>,
    #[serde(skip)]
    pub cfi: crate::CacheCounts,
    #[serde(skip)]
    pub is_reused: bool,
    /// Whether it failed because it cannot answer the options.
    #[serde(skip)]
    pub is_misuse: bool,
}

// The stored form is spelled out here, so that the public types promise no way to be read back.

#[derive(Serialize, Deserialize)]
#[serde(remote = "FileStatus", rename_all = "lowercase")]
enum StoredStatus {
    Ok,
    Partial,
    Failed,
    Skipped,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SampleCounts", default = "SampleCounts::default")]
struct StoredSamples {
    read: u64,
    kept: u64,
    filtered: u64,
    rejected: u64,
    lost: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "StackCounts", default = "StackCounts::default")]
struct StoredStacks {
    complete: u64,
    truncated: u64,
    broken: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "FrameCounts", default = "FrameCounts::default")]
struct StoredFrames {
    named: u64,
    unnamed: u64,
}

impl Default for Outcome {
    fn default() -> Self {
        let (error, warnings, samples, stacks, frames, event, events, cfi, is_reused, is_misuse) =
            Default::default();
        Self {
            status: FileStatus::Failed,
            error,
            warnings,
            samples,
            stacks,
            frames,
            event,
            events,
            cfi,
            is_reused,
            is_misuse,
        }
    }
}

/// A message about a trace, without the path that the manifest gives anyway.
pub(super) fn without_path<'a>(message: &'a str, path: &str) -> &'a str {
    let path = stackmill_model::text::printable(path.as_bytes());
    message.strip_prefix(&path).and_then(|rest| rest.strip_prefix(": ")).unwrap_or(message)
}

impl Outcome {
    pub fn refused(status: FileStatus, cause: &str) -> Self {
        Self { status, error: Some(cause.to_owned()), ..Self::default() }
    }

    pub fn of(path: &str, gathered: &Gathered, value_type: &ValueType) -> Self {
        let Summary { samples, stacks, frames, caches, ref notices, .. } = gathered.summary;
        let messages = |severity| {
            let notices = notices.iter().filter(|notice| notice.severity == severity);
            notices.map(|notice| without_path(&notice.message, path).to_owned()).collect::<Vec<_>>()
        };
        let error = Some(messages(Severity::Damage).join("; ")).filter(|damage| !damage.is_empty());
        let mut events = Vec::from_iter(gathered.events.iter().map(|count| count.event.family.clone()));
        events.dedup();
        Self {
            status: if error.is_some() { FileStatus::Partial } else { FileStatus::Ok },
            error,
            warnings: messages(Severity::Warning),
            samples,
            stacks,
            frames,
            event: gathered.selected().map(|_| (value_type.event.clone(), value_type.unit)),
            events,
            cfi: caches.cfi,
            ..Self::default()
        }
    }

    pub fn has(&self, event: &Event) -> bool {
        self.events.iter().any(|name| Event::new(name, event.unit).is_like(event))
    }

    pub fn value_type(&self) -> ValueType {
        let (event, unit) = self.event.clone().unwrap_or_default();
        ValueType { event, unit, decimals: 0 }
    }

    pub fn summary(&self) -> Summary {
        let Self { samples, stacks, frames, cfi, .. } = *self;
        Summary { samples, stacks, frames, caches: crate::Caches { cfi }, ..Summary::default() }
    }
}
