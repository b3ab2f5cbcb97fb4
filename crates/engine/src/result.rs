//! What the caller gets: along the way, and at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stackmill_aggregator::Profile;
use stackmill_decoder::{DecodeError, Format};
use stackmill_model::{DateRange, Diagnostic, Event, LabelKey, ModuleName, RowBlock, Stats, TableRow};
use stackmill_sys::threads::ThreadError;

use crate::inventory::Inventory;
use crate::job::Cut;
use crate::module_usage::ModuleUse;
use crate::tally::EventCounts;

/// Comes in the order of the input.
pub enum Delivery<'a> {
    /// A batch of this many samples has been read.
    Batch { samples: u64 },
    /// `window` is the start of the rows' window, or 0 without windows.
    Rows { window: u64, branch: usize, block: &'a RowBlock },
    /// Windows have closed, in the order of their starts. Late samples can open one of them again.
    Windows { cut: &'a Cut, windows: Vec<Window> },
    /// All has been read, and what is left is to name it.
    InputEnd,
}

pub struct Window {
    /// On the trace's clock, or as a date where the samples have no times.
    pub start: u64,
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
