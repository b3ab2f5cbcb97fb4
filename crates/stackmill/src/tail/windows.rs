//! Decides which window each sample goes to, and when windows close.
//!
//! Invariant: when one window closes, so do all that are open up to the watermark. Every sample
//! before that moment is then in some file, which is what lets a checkpoint be a single position.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant, SystemTime};

use stackmill_model::text::counted;
use stackmill_model::{Notice, Row, RowBlock};

use super::bookmark::Mark;
use super::checkpoint::{Checkpoint, Position};
use crate::lane::{Lanes, WindowId};
use crate::worker::BatchResult;
use crate::{Error, Follow};

/// How many windows late samples can hold open.
const MAX_OPEN: usize = 32;
/// A wait is cut at this many windows' edges; the last piece takes the rest.
const MAX_PIECES: usize = 10_000;

pub(super) struct Windows {
    lanes: Lanes,
    length: u64,
    quiet_period: Duration,
    checkpoint: Option<Checkpoint>,
    marks: Receiver<Mark>,
    /// Up to the start of the current batch.
    position: Position,
    watermark: u64,
    emitted_until: Option<u64>,
    parts: u64,
    /// Whether times are those of arrival, since the samples have none.
    uses_arrival: bool,
    last_sample: Instant,
    late: u64,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}

impl Windows {
    pub fn new(lanes: Lanes, follow: &Follow, checkpoint: Option<Checkpoint>, marks: Receiver<Mark>) -> Self {
        let saved = checkpoint.as_ref().map(|checkpoint| checkpoint.saved.clone()).unwrap_or_default();
        Self {
            lanes,
            length: u64::try_from(follow.window.as_nanos()).unwrap_or(u64::MAX).max(1),
            quiet_period: follow.quiet_period(),
            checkpoint,
            marks,
            position: Position::default(),
            watermark: saved.watermark,
            emitted_until: saved.emitted_until,
            parts: saved.parts,
            uses_arrival: false,
            last_sample: Instant::now(),
            late: 0,
        }
    }

    fn start_of(&self, time: u64) -> u64 {
        time - time % self.length
    }

    pub fn take(&mut self, result: &BatchResult) -> Result<(), Error> {
        let (Ok(mark), Some(block)) = (self.marks.recv(), &result.rows) else { return Ok(()) };
        let done_samples =
            if mark.is_new_run { mark.position.done_samples } else { self.position.done_samples };
        self.position = Position { done_samples, ..mark.position };
        self.position.origin =
            self.position.origin.or(result.settled.as_ref().and_then(|settled| settled.origin));
        self.lanes.begin(result)?;
        let arrival = now();
        for row in &block.rows {
            self.uses_arrival = row.time.is_none()
                && result.settled.as_ref().is_none_or(|settled| !settled.survey.has_times());
            let time = row.time.unwrap_or(if self.uses_arrival { arrival } else { self.watermark });
            self.advance(if self.uses_arrival { arrival } else { row.latest }, row.ordinal)?;
            self.add(row, time, block)?;
        }
        self.lanes.end_block()?;
        self.position.done_samples += result.samples;
        if result.samples > 0 {
            self.last_sample = Instant::now();
        }
        self.advance(if self.uses_arrival { arrival } else { result.latest }, 0)?;
        // Lines can keep coming while samples do not. On arrival time, the clock closes windows.
        let has_stalled =
            self.last_sample.elapsed() > 2 * self.quiet_period && !self.lanes.open_windows().is_empty();
        if (mark.is_quiet || has_stalled) && !self.uses_arrival {
            self.emit(0, self.watermark)
        } else {
            Ok(())
        }
    }

    /// Moves the watermark. `ordinal` is how many samples of the batch lie before this moment.
    fn advance(&mut self, time: u64, ordinal: u64) -> Result<(), Error> {
        let (open, current) = (self.lanes.open_windows(), self.start_of(self.watermark));
        let is_crowded = open.range(..=current).nth(MAX_OPEN).is_some();
        if self.start_of(time) > current || is_crowded {
            self.emit(ordinal, self.start_of(time).saturating_sub(1).max(self.watermark))?;
        }
        self.watermark = self.watermark.max(time);
        Ok(())
    }

    fn add(&mut self, row: &Row, mut time: u64, block: &RowBlock) -> Result<(), Error> {
        let mut piece = row.clone();
        let mut rest = row.weight.units;
        for count in 1.. {
            let start = self.start_of(time);
            let room = (self.length - (time - start)).min(rest);
            piece.weight.units = if row.is_interval && count < MAX_PIECES { room } else { rest };
            let part = self.emitted_until.filter(|&until| start <= until).map(|_| self.parts + 1);
            self.late += u64::from(part.is_some() && count == 1);
            self.lanes.add(Some(WindowId { start, part }), &piece, block)?;
            (rest, time) = (rest - piece.weight.units, time.saturating_add(room));
            (piece.time, piece.count) = (Some(time), 0);
            if rest == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Closes the windows that start at or before `until`.
    fn emit(&mut self, ordinal: u64, until: u64) -> Result<(), Error> {
        let Some(&last) = self.lanes.open_windows().range(..=until).next_back() else { return Ok(()) };
        let has_parts = self
            .lanes
            .open_windows()
            .first()
            .is_some_and(|&first| self.emitted_until.is_some_and(|until| first <= until));
        self.parts += u64::from(has_parts);
        self.emitted_until = self.emitted_until.max(Some(last));
        let mut outputs = self.lanes.close(until)?;
        let Some(checkpoint) = &mut self.checkpoint else {
            return outputs.iter_mut().try_for_each(|outputs| outputs.publish());
        };
        let saved = &mut checkpoint.saved;
        saved.position =
            Some(Position { done_samples: self.position.done_samples + ordinal, ..self.position.clone() });
        (saved.watermark, saved.emitted_until, saved.parts) =
            (self.watermark, self.emitted_until, self.parts);
        checkpoint.commit(outputs.into_iter().flat_map(|outputs| outputs.leave_staged()).collect())
    }

    pub fn finish(&mut self) -> Result<(), Error> {
        self.emit(0, u64::MAX)
    }

    pub fn notices(&mut self) -> Vec<Notice> {
        let late = format!(
            "{} came after their window had closed, and went into extra parts",
            counted(self.late, "sample")
        );
        std::mem::take(&mut self.lanes.notices)
            .into_iter()
            .chain((self.late > 0).then(|| Notice::note(late)))
            .collect()
    }
}
