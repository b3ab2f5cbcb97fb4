//! Tracks each batch's position in the input, and on a restart replays the input up to a stored position.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use stackmill_model::{Batch, BatchPosition, InputPosition, Visitor};
use stackmill_reader::{FollowState, Rotation, fingerprint};

use super::skip::{SkippingBatch, count_samples};
use crate::error::Error;

/// A batch with its position.
struct PositionedBatch {
    batch: Box<dyn Batch>,
    position: BatchPosition,
}

impl Batch for PositionedBatch {
    fn byte_size(&self) -> usize {
        self.batch.byte_size()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        self.batch.decode(visitor);
    }

    fn position(&self) -> Option<&BatchPosition> {
        Some(&self.position)
    }
}

struct Replay {
    /// How many files come before the one that `position` lies in.
    earlier_files: usize,
    position: InputPosition,
}

pub(super) struct PositionTracker {
    pub position: InputPosition,
    restarts_count: bool,
    /// Set on a restart, until the stored position is reached.
    replay: Option<Replay>,
    samples_to_skip: u64,
}

impl PositionTracker {
    /// With `resumed`, rewinds the rotation to the file that this position lies in.
    pub fn new(path: &Path, rotation: &mut Rotation, resumed: Option<InputPosition>) -> Result<Self, Error> {
        let mut tracker = Self {
            position: InputPosition::default(),
            restarts_count: true,
            replay: None,
            samples_to_skip: 0,
        };
        if let Some(position) = resumed {
            let is_same_file =
                |file: &File| fingerprint(file, position.file_bytes) == Some(position.checksum);
            let earlier = rotation.rewind_to(is_same_file).map_err(|cause| Error::input(path, cause))?;
            let cause = "the checkpoint is of another file: neither this one nor a rotated copy begins with what was read; \
                         to start over, remove the checkpoint";
            let earlier_files = earlier.ok_or_else(|| Error::input(path, cause))?;
            tracker.position = start_of_file(&position);
            tracker.replay = Some(Replay { earlier_files, position });
        }
        Ok(tracker)
    }

    /// Whether the bytes being read are those that an earlier run was done with.
    pub fn is_replaying(&self) -> bool {
        self.replay.is_some()
    }

    /// Whether any sample that an earlier run has taken is yet to come.
    pub fn is_behind(&self) -> bool {
        self.is_replaying() || self.samples_to_skip > 0
    }

    pub fn begin_file(&mut self, follow_state: &FollowState) {
        self.position = start_of_file(&self.position);
        self.restarts_count = true;
        if let Some(Replay { earlier_files: 0, position }) = &self.replay {
            if position.done_bytes == 0 {
                self.end_replay(follow_state);
            } else {
                follow_state.limit.store(position.done_bytes, Relaxed);
            }
        }
    }

    pub fn end_file(&mut self) {
        if let Some(replay) = &mut self.replay {
            replay.earlier_files = replay.earlier_files.saturating_sub(1);
        }
        self.samples_to_skip = 0;
    }

    pub fn end_replay(&mut self, follow_state: &FollowState) {
        if let Some(Replay { position, .. }) = self.replay.take() {
            follow_state.limit.store(position.flushing_at.unwrap_or(0), Relaxed);
            self.samples_to_skip = position.done_samples;
            self.position = position;
            self.restarts_count = true;
        }
    }

    /// Notes that every record in the first `delivered` bytes has been emitted.
    pub fn end_flush(&mut self, delivered: u64) {
        self.position.done_bytes = delivered;
        self.position.done_samples = 0;
        self.position.flushing_at = None;
        self.restarts_count = true;
    }

    /// A batch without the samples that an earlier run has taken.
    pub fn skip_seen(&mut self, batch: Box<dyn Batch>) -> Option<Box<dyn Batch>> {
        if self.is_replaying() {
            return None;
        }
        let to_skip = self.samples_to_skip;
        if to_skip == 0 {
            return Some(batch);
        }
        self.samples_to_skip = to_skip.saturating_sub(count_samples(&*batch));
        Some(Box::new(SkippingBatch { batch, to_skip }))
    }

    /// Updates the checksum by which a later run recognises the file, of which `read` bytes have been read.
    pub fn update_fingerprint(&mut self, file: &File, read: u64, follow_state: &FollowState) {
        // What perf writes after its last record can still change, so that is left out.
        let len = if follow_state.allows_rewrites.load(Relaxed) { read.min(4096) } else { read };
        if len > self.position.file_bytes
            && let Some(checksum) = fingerprint(file, len)
        {
            self.position.file_bytes = len;
            self.position.checksum = checksum;
        }
    }

    /// Attaches the current position to a batch. Call it once for each batch.
    pub fn positioned(&mut self, batch: Box<dyn Batch>, is_quiet: bool) -> Box<dyn Batch> {
        let start = self.position.clone();
        let restarts_count = std::mem::take(&mut self.restarts_count);
        Box::new(PositionedBatch { batch, position: BatchPosition { start, restarts_count, is_quiet } })
    }
}

/// The zero of time and the clock hold for all files of a rotation.
fn start_of_file(earlier: &InputPosition) -> InputPosition {
    InputPosition { time_zero: earlier.time_zero, clock: earlier.clock, ..InputPosition::default() }
}
