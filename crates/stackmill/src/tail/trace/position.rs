//! How much of a trace is in windows. Checkpoints store these types.
//!
//! No decoder's state is stored. A restart gives a new decoder the same bytes, flushes it at the same point, and drops
//! what it returns. In a log, the samples that those bytes give are always the same, though their order is not. In a
//! binary trace the order is the same, but the last of them can depend on whether the recorder had finished. So a
//! position counts bytes in a log, and samples in a binary trace.

use serde::{Deserialize, Serialize};
use stackmill_model::Clock;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Position {
    /// `None` until it shows.
    pub format: Option<String>,
    /// The offset and the length of the bytes that showed it.
    pub format_shown: (u64, usize),
    pub is_binary: bool,
    /// How far a format has been sought in vain.
    pub searched: u64,
    /// All samples before this are in windows.
    pub done: Mark,
    /// Whether the samples of `done` count from its flush, and do so even in a log, as in version 1.
    pub counts_from_flush: bool,
    pub partial: Option<PartialTurn>,
    /// Whether its first samples had times.
    pub has_times: Option<bool>,
    /// The zero of `--time`.
    pub time_zero: Option<u64>,
    /// Kept so that estimated dates do not jump at a restart, and since a restart may not see the header.
    pub clock: Option<Clock>,
    /// The labels of the header.
    pub labels: Vec<(String, String)>,
    /// The event that was chosen by default.
    pub event: Option<String>,
    /// Whether there has been a sample of the chosen event.
    pub has_chosen_samples: bool,
}

/// A point between two turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Mark {
    /// How much the decoder had been given, and the lines in that.
    pub bytes: u64,
    pub lines: u64,
    /// Where it last gave up what it held back, and how many samples it has returned in all.
    pub flushed_at: u64,
    pub samples: u64,
    /// Where a new decoder has to start in order to get here.
    pub replay_from: u64,
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Ending {
    /// The writer was taken to have finished. If it has not, what it adds is read as a new trace.
    Assumed,
    /// The trace itself says so, or no more of it can be read.
    Final,
}

/// The turn after [`Position::done`], whose earlier windows have been written and whose later ones have not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PartialTurn {
    pub end: Mark,
    pub samples: u64,
    /// The start of the first window that has not been written.
    pub until: u64,
    /// The time of its samples that have none. In a log, a new decoder also lacks the date that its first samples
    /// had from a line before the turn.
    pub fallback: u64,
}
