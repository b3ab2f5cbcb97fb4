//! What the caller gets: along the way, and at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stackmill_aggregator::Profile;
use stackmill_decoder::{DecodeError, Format};
use stackmill_model::{
    DateRange, Diagnostic, Event, LabelKey, LabelSet, ModuleName, RowBlock, Stats, TableRow,
};
use stackmill_sys::threads::ThreadError;

use crate::inventory::Inventory;
use crate::live::Attachment;
use crate::module_usage::ModuleUse;
use crate::tally::EventCounts;

/// Comes in the order of the input.
pub enum Delivery<'a> {
    /// A batch of this many samples has been read.
    Batch { samples: u64 },
    /// Without windows, `window` is the default key.
    Rows { window: &'a WindowKey, branch: usize, block: &'a RowBlock },
    /// Some of a branch's stacks, with [`Requirements::pieces`](crate::Requirements::pieces). The header is in the result.
    Piece { branch: usize, profile: &'a Profile },
    /// A live input has closed these windows, perhaps none, which come in the order of their starts. Late samples
    /// can open one of them again. `totals` are those of the run so far.
    Windows { windows: Vec<Window>, totals: Stats, attachment: &'a Attachment },
    /// An attachment of a live input that came without a cut.
    Attachment(&'a Attachment),
    /// All has been read, and what is left is to name it.
    InputEnd,
}

/// One partition of a window.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct WindowKey {
    /// On the trace's clock, or as a date.
    pub start: u64,
    /// The same moment on the clock of the window's traces, where they have one. It differs from `start` only if
    /// [`Windowing::keeps_clocks`](crate::Windowing::keeps_clocks).
    pub start_on_clock: u64,
    /// `None` without windows.
    pub event: Option<Arc<Event>>,
    pub labels: LabelSet,
}

pub struct Window {
    pub key: WindowKey,
    /// By branch. That of a branch without a tree has only its header.
    pub profiles: Vec<Profile>,
    /// Of the samples that passed the filters.
    pub stats: Stats,
    pub diagnostics: Vec<Diagnostic>,
}

/// All that is known once a trace has been read.
#[derive(Default)]
pub struct TraceResult {
    pub format: Option<&'static Format>,
    /// By branch; none if they were delivered in windows.
    pub profiles: Vec<Profile>,
    pub stats: Stats,
    pub diagnostics: Vec<Diagnostic>,
    /// Whether what came before any damage is a result, even if it holds no sample.
    pub is_sound_at_start: bool,
    pub events: EventCounts,
    /// The events that its header lists, with or without samples.
    pub declared: Arc<[Arc<Event>]>,
    /// The keys that its samples have. Those of a record's own labels are here only if they were required.
    pub label_keys: BTreeSet<LabelKey>,
    /// Whether it comes straight from a recorder, whose settings it tells.
    pub is_recording: bool,
    /// If not, it is unknown whether its samples have the label `stack`.
    pub has_read_stacks: bool,
    /// From its first sample to its last, before any filter.
    pub dates: Option<DateRange>,
    pub modules: BTreeMap<ModuleName, ModuleUse>,
    pub inventory: Inventory,
    pub tables: TableRow,
}

#[derive(Debug)]
pub enum Failure<E> {
    /// From one of the caller's own functions.
    Caller(E),
    Decode(DecodeError),
    Thread(ThreadError),
}

impl<E> From<DecodeError> for Failure<E> {
    fn from(error: DecodeError) -> Self {
        Self::Decode(error)
    }
}

impl<E> From<ThreadError> for Failure<E> {
    fn from(error: ThreadError) -> Self {
        Self::Thread(error)
    }
}
