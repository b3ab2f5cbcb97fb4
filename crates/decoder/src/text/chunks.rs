//! Splits a log into chunks that can be parsed apart.
//!
//! No parser sees a NUL. Those at the start of a log are a hole that `copytruncate` has left, and are skipped.
//! Any others have taken the place of text, as after a crash, so the record that they lie in is rejected.

use bstr::ByteSlice;
use bytes::Bytes;
use stackmill_model::{Batch, Diagnostic, Place, Source, Visitor};

use super::envelope::{Envelopes, Unwrapper};
use crate::cursor::{Availability, Cursor};
use crate::{DecodeError, Decoder, Findings, Step, Trace, TraceHeader};

pub const CHUNK_BYTES: usize = 1 << 20;
/// A record longer than this ends the reading.
pub const MAX_RECORD: usize = 256 << 20;
/// How much of a chunk's end is searched for its split point, where the rest is left to a worker.
const CHUNK_END_BYTES: usize = 16 << 10;
/// The most bytes that [`Splitter::resume_point`] has to see at once.
const RESUME_BYTES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EarlySplit {
    /// The writer has paused, which it seldom does inside a record.
    Pause,
    /// Text is missing, from any place in a record.
    Gap,
}

/// Finds the record boundaries of one format, and turns its chunks into batches.
pub trait Splitter {
    /// The end of the last whole record in `text`, or 0 if more is needed.
    fn split_point(&self, text: &[u8]) -> usize;

    /// A split point where what follows `text` cannot be waited for. Records that look whole count as whole.
    fn early_split_point(&self, text: &[u8], _reason: EarlySplit) -> usize {
        self.split_point(text)
    }

    /// Whether `rest`, in which there is no split point, is more than half a record if nothing follows.
    fn is_whole(&self, rest: &[u8]) -> bool {
        // One whole line waits only because frames could follow it.
        rest.is_empty()
            || memchr::memchr(b'\n', rest) == Some(rest.len() - 1) && rest.trim_ascii_end().ends_with(b")")
    }

    /// Whether its batches hand a chunk with NULs to `late_nuls`. Such a splitter has to find a sound split point in
    /// the last lines of a text alone.
    fn batches_find_nuls(&self) -> bool {
        false
    }

    /// The chunks come in order. The last one is empty, and marks the end.
    fn batch(&mut self, chunk: Bytes) -> Option<Box<dyn Batch>>;

    /// Where reading can go on in `text`, which starts inside a damaged record. `None` if more is needed.
    fn resume_point(&self, text: &[u8]) -> Option<usize> {
        after_first_line(text)
    }

    /// Text is missing between the last chunk and the next. Returns what was held back from before.
    fn interrupt(&mut self) -> Option<Box<dyn Batch>> {
        None
    }

    /// The writer has paused. Returns the records that were held back from earlier chunks, and look whole.
    fn pause(&mut self) -> Option<Box<dyn Batch>> {
        None
    }

    /// How many bytes of the chunks so far a new splitter needs, to go on as this one would. `None` for all.
    fn replay_len(&self) -> Option<u64> {
        None
    }

    /// The next batch of the last chunk, if that was too much for one.
    fn rest_of_chunk(&mut self) -> Option<Box<dyn Batch>> {
        None
    }

    /// What the chunks so far have said about the whole log.
    fn header(&self) -> TraceHeader {
        TraceHeader::default()
    }

    /// Whether nothing after the last batch can be read.
    fn has_aborted(&self) -> bool {
        false
    }

    /// Why there is no result, once the end has been seen.
    fn failure(&self) -> Option<String> {
        None
    }
}

/// Makes a splitter, of which a log needs one for each stream in it.
pub type NewSplitter = Box<dyn Fn() -> Box<dyn Splitter>>;

struct ChunkDecoder {
    cursor: Cursor,
    splitter: Box<dyn Splitter>,
    /// Set until the first lines have shown whether they lie in envelopes.
    new_splitter: Option<NewSplitter>,
    is_live: bool,
    /// Not for a live input, whose batches have to be the same when it is read again.
    may_leave_nuls: bool,
    /// Set from a flush until the input has nothing more to give.
    is_paused: bool,
    /// The offset up to which the input has been searched in vain for a split point.
    searched: u64,
    has_ended: bool,
    /// Set when what has arrived is to be taken for the whole input.
    is_over: bool,
    /// Set when a damaged record has no end within the limit.
    is_stopped: bool,
    /// The number of NULs that the input starts with.
    hole: u64,
    /// The record with NULs that is being skipped.
    damaged: Option<DamagedRecord>,
    diagnostics: Vec<Diagnostic>,
}

enum Next {
    /// A chunk of this length, which is 0 at the input's end.
    Chunk(usize),
    /// A record that has a NUL at this offset.
    Nul(usize),
    Waiting,
}

/// A record with NULs in it, as a batch that rejects it.
struct DamagedRecord {
    /// The record's offset in the input.
    offset: u64,
    /// The line of the first NUL, counted from the record's first.
    first_line: u64,
    /// The number of lines that were skipped.
    lines: u64,
}

impl Batch for DamagedRecord {
    fn byte_size(&self) -> usize {
        0
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let cause = "NUL bytes have taken the place of some text, so an unknown number of records is missing";
        visitor.reject(Place::Line(self.first_line), cause);
        visitor.count_lines(self.lines, 0);
    }
}

/// The decoder of a log, whose lines may lie in a collector's envelopes.
pub fn decoder<S: Splitter + 'static>(
    trace: Trace,
    new_splitter: impl Fn() -> S + 'static,
) -> Box<dyn Decoder> {
    let bare = ChunkDecoder::new(trace.source, Box::new(new_splitter()));
    let new_splitter: NewSplitter = Box::new(move || Box::new(new_splitter()));
    Box::new(ChunkDecoder {
        new_splitter: Some(new_splitter),
        is_live: trace.is_live,
        may_leave_nuls: !trace.is_live,
        ..bare
    })
}

/// A decoder that takes the lines as they stand, as the tools that `collapse` imitates do.
pub fn bare_decoder(source: Box<dyn Source>, splitter: impl Splitter + 'static) -> Box<dyn Decoder> {
    Box::new(ChunkDecoder::new(source, Box::new(splitter)))
}

/// The end of the last whole line.
pub fn after_last_line(text: &[u8]) -> usize {
    memchr::memrchr(b'\n', text).map_or(0, |newline| newline + 1)
}

pub fn after_first_line(text: &[u8]) -> Option<usize> {
    memchr::memchr(b'\n', text).map(|newline| newline + 1)
}

/// Call after parsing a chunk on a worker. If its mapped file has been cut short since it was split, the chunk
/// now ends in zeros, and the decoder may have finished without noticing.
pub fn reject_if_truncated(chunk: &[u8], lines: u64, visitor: &mut dyn Visitor) {
    if chunk.last() == Some(&0) {
        visitor.reject(Place::Line(lines), "the file shrank while it was being read");
    }
}

impl ChunkDecoder {
    fn new(source: Box<dyn Source>, splitter: Box<dyn Splitter>) -> Self {
        Self {
            cursor: Cursor::new(source),
            splitter,
            new_splitter: None,
            is_live: false,
            may_leave_nuls: false,
            is_paused: false,
            searched: 0,
            has_ended: false,
            is_over: false,
            is_stopped: false,
            hole: 0,
            damaged: None,
            diagnostics: Vec::new(),
        }
    }

    /// Returns false while a live input has no whole line.
    fn find_envelopes(&mut self) -> bool {
        if self.new_splitter.is_none() {
            return true;
        }
        let is_waiting = self.cursor.need(crate::WINDOW) == Availability::Waiting && !self.is_over;
        let rest = self.cursor.rest();
        let head = &rest[..rest.len().min(crate::WINDOW)];
        if is_waiting && !head.contains(&b'\n') {
            return false;
        }
        let envelopes = Envelopes::of(head);
        if let Some(new_splitter) = self.new_splitter.take().filter(|_| !envelopes.is_empty()) {
            self.splitter = Box::new(Unwrapper::new(envelopes, new_splitter, self.is_live));
        }
        true
    }

    /// Returns false while the input has brought nothing but NULs.
    fn skip_hole(&mut self) -> bool {
        while self.cursor.offset() == self.hole {
            let availability = self.cursor.need(1);
            let rest = self.cursor.rest();
            let nuls = rest.find_not_byteset(b"\0").unwrap_or(rest.len()) as u64;
            if nuls == 0 {
                return availability != Availability::Waiting || self.is_over;
            }
            self.cursor.skip(nuls);
            self.hole += nuls;
        }
        true
    }

    fn next(&mut self) -> Next {
        if self.is_stopped {
            return Next::Chunk(0);
        }
        if let Some(len) = self.unsearched_chunk() {
            return Next::Chunk(len);
        }
        let mut reach = CHUNK_BYTES;
        loop {
            let (rest, received) = (self.cursor.rest(), self.cursor.received());
            if received > self.searched || self.is_paused {
                let text = &rest[..rest.len().min(reach)];
                let nul = memchr::memchr(0, text);
                let sound = &text[..nul.unwrap_or(text.len())];
                let mut len = self.splitter.split_point(sound);
                if len == 0 && nul.is_some() {
                    len = self.splitter.early_split_point(sound, EarlySplit::Gap);
                } else if len == 0 && self.is_paused && text.len() == rest.len() {
                    len = self.splitter.early_split_point(sound, EarlySplit::Pause);
                }
                if len > 0 {
                    return Next::Chunk(len);
                }
                if let Some(nul) = nul {
                    return Next::Nul(nul);
                }
                if text.len() >= MAX_RECORD {
                    self.report_too_long(self.cursor.offset());
                    return Next::Chunk(0);
                }
                if reach <= rest.len() {
                    reach *= 2;
                    continue;
                }
                self.searched = received;
            }
            // A long record is not searched again for each read that adds to it.
            let growth = if rest.len() < CHUNK_BYTES { 1 } else { rest.len() / 4 };
            match self.cursor.need(rest.len() + growth) {
                _ if self.cursor.received() > received => {}
                Availability::Ready => {}
                Availability::Waiting if !self.is_over => return Next::Waiting,
                // After a failure, the rest ends in a fragment.
                Availability::End if self.cursor.failure().is_some() => {
                    return Next::Chunk(self.splitter.early_split_point(self.cursor.rest(), EarlySplit::Gap));
                }
                Availability::Waiting | Availability::End => return Next::Chunk(self.cursor.rest().len()),
            }
        }
    }

    /// The length of a chunk of which only the ends have been looked at, since reading all would hold up the workers.
    fn unsearched_chunk(&self) -> Option<usize> {
        if !self.may_leave_nuls || !self.splitter.batches_find_nuls() {
            return None;
        }
        let rest = self.cursor.rest();
        let text = &rest[..rest.len().min(CHUNK_BYTES)];
        let end = text.len().checked_sub(CHUNK_END_BYTES).filter(|&end| end > 0)?;
        if text[0] == 0 || memchr::memchr(0, &text[end..]).is_some() {
            return None;
        }
        let last_lines = end + after_first_line(&text[end..])?;
        let len = self.splitter.split_point(&text[last_lines..]);
        (len > 0).then_some(last_lines + len)
    }

    fn report_too_long(&mut self, offset: u64) {
        let cause = format!("a record is longer than the limit of {} MiB; reading stopped", MAX_RECORD >> 20);
        self.diagnostics.push(Diagnostic::damage_at(Place::Byte(offset), cause));
    }

    /// Skips `len` bytes, and returns how many lines end in them.
    fn skip_lines(&mut self, len: usize) -> u64 {
        let lines = memchr::memchr_iter(b'\n', &self.cursor.rest()[..len]).count();
        self.cursor.skip(len as u64);
        lines as u64
    }

    /// Skips the rest of a damaged record, without holding it in memory.
    fn skip_damaged(&mut self, mut damaged: DamagedRecord) -> Step {
        let len = loop {
            if let Some(len) = self.splitter.resume_point(self.cursor.rest()) {
                break len;
            }
            damaged.lines += self.skip_lines(self.cursor.rest().len().saturating_sub(RESUME_BYTES));
            if self.cursor.offset() - damaged.offset >= MAX_RECORD as u64 {
                self.report_too_long(damaged.offset);
                self.is_stopped = true;
                break 0;
            }
            match self.cursor.need(self.cursor.rest().len() + 1) {
                Availability::Ready => {}
                Availability::Waiting if !self.is_over => {
                    self.damaged = Some(damaged);
                    return Step::Waiting;
                }
                Availability::Waiting | Availability::End => break self.cursor.rest().len(),
            }
        };
        damaged.lines += self.skip_lines(len);
        Step::Batch(Box::new(damaged))
    }
}

impl Decoder for ChunkDecoder {
    fn step(&mut self) -> Result<Step, DecodeError> {
        if let Some(batch) = self.splitter.rest_of_chunk() {
            return Ok(Step::Batch(batch));
        }
        if let Some(damaged) = self.damaged.take() {
            return Ok(self.skip_damaged(damaged));
        }
        if !self.skip_hole() || !self.find_envelopes() {
            return Ok(Step::Waiting);
        }
        while !self.has_ended && !self.splitter.has_aborted() {
            let len = match self.next() {
                Next::Chunk(len) => len,
                Next::Nul(at) => {
                    let offset = self.cursor.offset();
                    let lines = self.skip_lines(at);
                    self.damaged = Some(DamagedRecord { offset, first_line: lines + 1, lines });
                    return self
                        .splitter
                        .interrupt()
                        .map_or_else(|| self.step(), |held| Ok(Step::Batch(held)));
                }
                Next::Waiting => {
                    let held = std::mem::take(&mut self.is_paused).then(|| self.splitter.pause()).flatten();
                    return Ok(held.map_or(Step::Waiting, Step::Batch));
                }
            };
            let (input, at) = self.cursor.place();
            let chunk = input.bytes.slice(at..at + len);
            self.cursor.skip(len as u64);
            self.has_ended = len == 0;
            if let Some(batch) = self.splitter.batch(chunk) {
                return Ok(Step::Batch(batch));
            }
        }
        if self.hole > 0 && self.hole == self.cursor.offset() && self.diagnostics.is_empty() {
            return Err(DecodeError::Unreadable("it holds only NUL bytes".to_owned()));
        }
        self.splitter.failure().map_or(Ok(Step::End), |cause| Err(DecodeError::Unreadable(cause)))
    }

    fn header(&self) -> TraceHeader {
        self.splitter.header()
    }

    fn replay_offset(&self) -> Option<u64> {
        let len = self.splitter.replay_len().filter(|_| self.damaged.is_none())?;
        self.cursor.offset().checked_sub(len)
    }

    fn flush(&mut self) {
        self.is_paused = true;
    }

    fn conclude(&mut self, is_over: bool) {
        let rest = self.cursor.rest();
        let rest = &rest[self.splitter.early_split_point(rest, EarlySplit::Pause)..];
        let is_whole = self.splitter.is_whole(rest);
        self.is_over = is_over && is_whole;
        if is_over && !is_whole {
            self.diagnostics.push(Diagnostic::UnfinishedRecord { bytes: rest.len() as u64 });
        }
    }

    fn finish(mut self: Box<Self>) -> Findings {
        if self.hole > 0 {
            let what =
                "NUL bytes skipped at the start of the log, where `copytruncate` leaves them".to_owned();
            self.diagnostics.push(Diagnostic::Counted { what, count: self.hole });
        }
        self.diagnostics.extend(self.cursor.failure().map(Diagnostic::damage));
        Findings { diagnostics: self.diagnostics, ..Findings::default() }
    }
}
