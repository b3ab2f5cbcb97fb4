//! What the server shows, and how it is handed over.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use serde_json::Value;
use stackmill_aggregator::Profile;
use stackmill_model::{LabelKey, Timeline};
use stackmill_sys::threads::lock;

use crate::answer::Memos;
use crate::names::PageNames;
use crate::overview::About;

/// How long a request waits for a newer snapshot.
const LONG_POLL_TIMEOUT: Duration = Duration::from_millis(250);

/// What takes more than a timeline to answer. The arguments come from the timeline, never from a request.
pub trait Details: Send + Sync {
    /// The source and the instructions of the function with this whole name, in what `narrow` leaves of the
    /// timeline's profile.
    fn source(&self, function: &[u8], narrow: &dyn Fn(&Profile) -> Profile) -> Value;

    /// The values of a label that are unlike the others.
    fn outliers(&self, key: &LabelKey) -> Value;

    /// The same input weighed by one of [`About::events`], which may still be being read.
    fn with_event(&self, event: &str) -> Arc<SharedState>;
}

pub(crate) struct Content {
    pub timeline: Timeline,
    pub names: PageNames,
    pub about: About,
    pub details: Box<dyn Details>,
    pub memos: Memos,
}

/// What the page shows at one time.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    /// Rises whenever the content changes.
    pub version: u64,
    /// `None` while the trace is being read for the first time.
    pub content: Option<Arc<Content>>,
    /// Whether the content lacks times, and holds the place of one that is still being read.
    pub is_preview: bool,
    /// Why there will be no content.
    pub failure: Option<String>,
}

#[derive(Default)]
pub struct SharedState {
    snapshot: Mutex<Snapshot>,
    changed: Condvar,
}

impl SharedState {
    pub fn show(&self, timeline: Timeline, about: About, details: impl Details + 'static) {
        self.replace(timeline, about, Box::new(details), false);
    }

    /// Shows the stacks before their times are known, but only to a request that asks for a preview.
    pub fn preview(&self, timeline: Timeline, about: About, details: impl Details + 'static) {
        self.replace(timeline, about, Box::new(details), true);
    }

    fn replace(&self, timeline: Timeline, about: About, details: Box<dyn Details>, is_preview: bool) {
        let content =
            Content { names: PageNames::of(&timeline), timeline, about, details, memos: Memos::default() };
        let mut snapshot = lock(&self.snapshot);
        *snapshot = Snapshot {
            version: snapshot.version + 1,
            content: Some(Arc::new(content)),
            is_preview,
            failure: None,
        };
        self.changed.notify_all();
    }

    pub fn fail(&self, cause: String) {
        lock(&self.snapshot).failure = Some(cause);
    }

    /// Waits a moment for a snapshot that is newer than `version`.
    pub(crate) fn snapshot_after(&self, version: u64, takes_preview: bool) -> Snapshot {
        let is_withheld = |snapshot: &Snapshot| snapshot.is_preview && !takes_preview;
        let (snapshot, _) = self
            .changed
            .wait_timeout_while(lock(&self.snapshot), LONG_POLL_TIMEOUT, |snapshot| {
                snapshot.version <= version || is_withheld(snapshot)
            })
            .unwrap_or_else(PoisonError::into_inner);
        if is_withheld(&snapshot) { Snapshot::default() } else { snapshot.clone() }
    }
}
