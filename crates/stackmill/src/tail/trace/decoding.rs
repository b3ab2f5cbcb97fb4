//! A decoder that is fed by hand, and the batches that it has returned.

use std::any::Any;
use std::sync::Arc;

use stackmill_decoder::{DecodeError, Decoder, Format, Step, Trace};
use stackmill_engine::Timing;
use stackmill_reader::Feed;

use super::position::{Ending, Mark, Position};
use super::{ReadError, Setting};
use crate::input::open::decode;
use crate::tail::files::CheckedContent;
use crate::tail::turn::{OwnBatch, Survey};

/// How much is read at a time to get back to a position.
const REPLAY_BYTES: usize = 2 << 20;

pub(super) struct Decoding {
    pub decoder: Box<dyn Decoder>,
    feed: Feed,
    /// Where in the content the decoder has started, and how far it has been fed.
    start: u64,
    pub offset: u64,
    /// Set until it is back at this mark of an earlier decoder.
    replay: Option<Replay>,
    /// How many more samples that decoder had returned.
    pub to_skip: u64,
    /// The samples before the flush from which a position counts, until a mark has them.
    uncounted: u64,
    /// What the recorder had dropped before that mark.
    lost_before: u64,
    pub batches: Vec<OwnBatch>,
    pub has_ended: bool,
}

struct Replay {
    mark: Mark,
    /// What the decoder returns up to this offset is dropped, and after it the mark's samples are.
    dropped_until: Option<u64>,
}

impl Decoding {
    /// A decoder that has yet to get back to the position.
    pub fn open(
        format: &Format,
        content: &CheckedContent,
        position: &Position,
        inherited: Option<Box<dyn Any>>,
        setting: &Setting,
    ) -> Result<Self, DecodeError> {
        let (feed, mark) = (Feed::default(), position.done);
        let source = feed.source(&content.content, mark.replay_from);
        let perf = setting.plan.perf_options();
        let mut decoder = (format.open)(Trace { source, parts: Vec::new(), perf, is_live: true, inherited })?;
        decoder.expect_windows(setting.windowing.length);
        let is_counted = position.counts_from_flush || position.is_binary;
        let dropped_until =
            if is_counted { position.counts_from_flush.then_some(mark.flushed_at) } else { Some(u64::MAX) };
        Ok(Self {
            replay: Some(Replay { mark, dropped_until }).filter(|_| mark.bytes > mark.replay_from),
            to_skip: if is_counted { mark.samples } else { 0 },
            start: mark.replay_from,
            offset: mark.replay_from,
            ..Self::of(decoder, feed)
        })
    }

    /// Reads all of a profile whose format does not grow.
    pub fn whole(
        format: &'static Format,
        content: &CheckedContent,
        setting: &Setting,
    ) -> Result<Self, ReadError> {
        let input = content.open_whole()?;
        let opened = decode("".as_ref(), input, (format, 0), setting.plan.perf_options());
        let opened = opened.map_err(|error| ReadError::Unreadable(error.cause().to_owned()))?;
        if let Some(damage) = opened.diagnostics.first() {
            return Err(ReadError::Unreadable(damage.to_string()));
        }
        let mut decoding = Self::of(opened.decoder, Feed::default());
        decoding.drain(setting)?;
        Ok(decoding)
    }

    fn of(decoder: Box<dyn Decoder>, feed: Feed) -> Self {
        Self {
            decoder,
            feed,
            start: 0,
            offset: 0,
            replay: None,
            to_skip: 0,
            uncounted: 0,
            lost_before: 0,
            batches: Vec::new(),
            has_ended: false,
        }
    }

    pub fn is_replaying(&self) -> bool {
        self.replay.is_some()
    }

    /// What the recorder has dropped since the decoder got back to its position.
    pub fn lost(&self) -> u64 {
        if self.is_replaying() { 0 } else { self.decoder.header().lost.saturating_sub(self.lost_before) }
    }

    /// Goes a step towards the position. Returns false if the content ends before it.
    pub fn replay(&mut self, content: &mut CheckedContent, setting: &Setting) -> Result<bool, ReadError> {
        let Some(Replay { mark, .. }) = self.replay else { return Ok(true) };
        let stop = if self.offset < mark.flushed_at { mark.flushed_at.min(mark.bytes) } else { mark.bytes };
        let len = stop.saturating_sub(self.offset).min(self.feed.wanted(REPLAY_BYTES) as u64);
        if len > 0 && self.give_again(content, len as usize)? == 0 {
            return Ok(false);
        }
        self.drain(setting)?;
        if self.offset == mark.flushed_at {
            self.decoder.flush();
            self.drain(setting)?;
        }
        if self.offset >= mark.bytes {
            self.replay = None;
            self.lost_before = self.decoder.header().lost;
        }
        Ok(true)
    }

    /// How much to ask for, where `len` would do for short records.
    pub fn wanted(&self, len: usize) -> usize {
        self.feed.wanted(len)
    }

    /// Gives the decoder up to `len` more bytes, and returns how many.
    pub fn give(&mut self, content: &mut CheckedContent, len: usize) -> Result<usize, ReadError> {
        let chunk = self.feed.read(&mut content.content, self.offset, len)?;
        let read = chunk.bytes().len();
        if read > 0 {
            content.confirm(self.offset + read as u64)?;
            self.feed.give(chunk);
            self.offset += read as u64;
        }
        Ok(read)
    }

    /// Like [`Self::give`], for bytes that an earlier decoder has had. If they are gone because the file was truncated,
    /// that fails, so that the position is kept for the file's copy.
    pub fn give_again(&mut self, content: &mut CheckedContent, len: usize) -> Result<usize, ReadError> {
        let read = self.give(content, len)?;
        if read == 0 && len > 0 {
            content.confirm(self.offset)?;
        }
        Ok(read)
    }

    pub fn end_input(&mut self, end: Result<(), String>) {
        self.feed.end(end);
    }

    /// Takes all that the decoder will return for the bytes that it has.
    pub fn drain(&mut self, setting: &Setting) -> Result<(), DecodeError> {
        let dropped_until = self.replay.as_ref().and_then(|replay| replay.dropped_until);
        while !self.has_ended {
            let batch = match self.decoder.step()? {
                Step::Batch(_) if dropped_until == Some(u64::MAX) => continue,
                Step::Batch(batch) => Arc::from(batch),
                Step::Waiting => break,
                Step::End => {
                    self.has_ended = true;
                    break;
                }
            };
            let own = OwnBatch { batch, skipped: 0 };
            let (skipped, is_dropped) =
                (self.to_skip, dropped_until.is_some_and(|until| self.offset <= until));
            if skipped > 0 || is_dropped {
                let mut survey = Survey::new(&setting.windowing, Timing::default(), 0);
                survey.add(own.clone());
                if is_dropped {
                    self.uncounted += survey.samples;
                    continue;
                }
                self.to_skip = skipped.saturating_sub(survey.samples);
                if survey.samples <= skipped {
                    continue;
                }
            }
            self.batches.push(OwnBatch { skipped, ..own });
        }
        Ok(())
    }

    /// The mark after the batches so far, but without their samples and lines. `before` is the one before them.
    pub fn mark(&mut self, before: Mark, is_flushed: bool, ending: Ending) -> Mark {
        let replay_from = self.decoder.replay_offset().map(|offset| self.start.saturating_add(offset));
        Mark {
            bytes: self.offset,
            flushed_at: if is_flushed { self.offset } else { before.flushed_at },
            replay_from: replay_from.unwrap_or(before.replay_from),
            samples: before.samples.saturating_add(std::mem::take(&mut self.uncounted)),
            ending: self.has_ended.then_some(ending),
            ..before
        }
    }
}
