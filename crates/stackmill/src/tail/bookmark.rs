//! Says with each batch where in the input that lies, and on a restart finds the way back there.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use stackmill_model::{Batch, BatchPosition, InputPosition, Visitor};
use stackmill_reader::{FollowState, Rotation, fingerprint};

use super::resume::{Remainder, count_samples};
use crate::error::Error;

/// A batch that knows where it lies.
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

pub(super) struct Bookmark {
    pub position: InputPosition,
    restarts_count: bool,
    /// On a restart: the files to pass over, and then the position to get back to.
    replay: Option<(usize, InputPosition)>,
    samples_to_skip: u64,
}

impl Bookmark {
    /// With `resumed`, winds the succession back to the file that it lies in.
    pub fn new(path: &Path, rotation: &mut Rotation, resumed: Option<InputPosition>) -> Result<Self, Error> {
        let rewind = |position: InputPosition| {
            let is_it = |file: &File| fingerprint(file, position.file_bytes) == Some(position.checksum);
            let earlier = rotation.rewind_to(is_it).map_err(|cause| Error::input(path, cause))?;
            let cause = "the checkpoint is of another file: neither this one nor a rotated copy begins with what was read; \
                         to start over, remove the checkpoint";
            earlier.map(|earlier| (earlier, position)).ok_or_else(|| Error::input(path, cause))
        };
        let replay = resumed.map(rewind).transpose()?;
        let position = replay.as_ref().map(|(_, position)| start_of_file(position)).unwrap_or_default();
        Ok(Self { position, restarts_count: true, replay, samples_to_skip: 0 })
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
        (self.position, self.restarts_count) = (start_of_file(&self.position), true);
        match &self.replay {
            Some((0, position)) if position.done_bytes == 0 => self.end_replay(follow_state),
            Some((0, position)) => follow_state.limit.store(position.done_bytes, Relaxed),
            _ => {}
        }
    }

    pub fn end_file(&mut self) {
        self.replay.iter_mut().for_each(|(earlier, _)| *earlier = earlier.saturating_sub(1));
        self.samples_to_skip = 0;
    }

    pub fn end_replay(&mut self, follow_state: &FollowState) {
        if let Some((_, position)) = self.replay.take() {
            follow_state.limit.store(position.flushing_at.unwrap_or(0), Relaxed);
            (self.samples_to_skip, self.position, self.restarts_count) =
                (position.done_samples, position, true);
        }
    }

    /// Every record in this many bytes has been handed out.
    pub fn end_flush(&mut self, delivered: u64) {
        let position = &mut self.position;
        (position.done_bytes, position.done_samples, position.flushing_at) = (delivered, 0, None);
        self.restarts_count = true;
    }

    /// A batch without the samples that an earlier run has taken.
    pub fn unseen(&mut self, batch: Box<dyn Batch>) -> Option<Box<dyn Batch>> {
        match self.samples_to_skip {
            _ if self.is_replaying() => None,
            0 => Some(batch),
            due => {
                self.samples_to_skip = due.saturating_sub(count_samples(&*batch));
                Some(Box::new(Remainder(batch, due)))
            }
        }
    }

    /// Notes how a later run can tell the file, of which `read` bytes have been read.
    pub fn identify(&mut self, file: &File, read: u64, follow_state: &FollowState) {
        // What perf writes after its last record can still change, so that is left out.
        let len = if follow_state.allows_rewrites.load(Relaxed) { read.min(4096) } else { read };
        if len > self.position.file_bytes
            && let Some(checksum) = fingerprint(file, len)
        {
            (self.position.file_bytes, self.position.checksum) = (len, checksum);
        }
    }

    /// Call once for each batch.
    pub fn positioned(&mut self, batch: Box<dyn Batch>, is_quiet: bool) -> Box<dyn Batch> {
        let (start, restarts_count) = (self.position.clone(), std::mem::take(&mut self.restarts_count));
        Box::new(PositionedBatch { batch, position: BatchPosition { start, restarts_count, is_quiet } })
    }
}

/// The zero of time and the clock hold for all files of a succession.
fn start_of_file(earlier: &InputPosition) -> InputPosition {
    InputPosition { time_zero: earlier.time_zero, clock: earlier.clock, ..InputPosition::default() }
}
