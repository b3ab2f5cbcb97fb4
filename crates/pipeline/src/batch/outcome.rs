//! What became of one file, apart from its stacks. A state folder keeps it.

use serde::{Deserialize, Serialize};
use stackmill_model::{Event, Measure, Severity, Unit};

use super::FileStatus;
use crate::gather::Gathered;
use crate::{FrameCounts, SampleCounts, StackCounts, Summary};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Outcome {
    pub status: FileStatus,
    pub error: Option<String>,
    pub warnings: Vec<String>,
    /// Before the transforms.
    pub samples: SampleCounts,
    pub stacks: StackCounts,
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

/// A message about a trace, without the path that the manifest gives anyway.
pub(super) fn without_path<'a>(message: &'a str, path: &str) -> &'a str {
    let path = stackmill_model::text::printable(path.as_bytes());
    message.strip_prefix(&path).and_then(|rest| rest.strip_prefix(": ")).unwrap_or(message)
}

impl Outcome {
    pub fn refused(status: FileStatus, cause: &str) -> Self {
        Self { status, error: Some(cause.to_owned()), ..Self::default() }
    }

    pub fn of(path: &str, gathered: &Gathered, measure: &Measure) -> Self {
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
            event: gathered.selected().map(|_| (measure.event.clone(), measure.unit)),
            events,
            cfi: caches.cfi,
            ..Self::default()
        }
    }

    pub fn has(&self, event: &Event) -> bool {
        self.events.iter().any(|name| Event::new(name, event.unit).is_like(event))
    }

    pub fn measure(&self) -> Measure {
        let (event, unit) = self.event.clone().unwrap_or_default();
        Measure { event, unit, decimals: 0 }
    }

    pub fn summary(&self) -> Summary {
        let Self { samples, stacks, frames, cfi, .. } = *self;
        Summary { samples, stacks, frames, caches: crate::Caches { cfi }, ..Summary::default() }
    }
}
