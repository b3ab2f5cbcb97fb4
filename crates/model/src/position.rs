//! Places in a followed input, from which a later run can go on.

use serde::{Deserialize, Serialize};

use crate::Clock;

/// A point in the stream of samples. Checkpoints store this form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InputPosition {
    /// The file is the one whose first `file_bytes` have this checksum.
    pub file_bytes: u64,
    pub checksum: u32,
    /// All records in this many bytes are done, since the sorting queue was emptied there.
    pub done_bytes: u64,
    /// This many samples after `done_bytes` are done too.
    pub done_samples: u64,
    /// The queue was being emptied again at this point, which decides the order of those samples.
    pub flushing_at: Option<u64>,
    /// The zero of `--time`.
    #[serde(rename = "origin")]
    pub time_zero: Option<u64>,
    /// The trace's clock, kept so that estimated dates do not jump at a restart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock: Option<Clock>,
}

/// Where a batch lies in a followed input.
#[derive(Clone, Debug)]
pub struct BatchPosition {
    /// Where the batch starts. Its `done_samples` holds only if `restarts_count`.
    pub start: InputPosition,
    /// Whether the count of samples starts again here. Otherwise it goes on from the batch before.
    pub restarts_count: bool,
    /// Whether all that has arrived is in the batches so far, so that open windows are to close.
    pub is_quiet: bool,
}
