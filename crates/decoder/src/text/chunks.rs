//! Splits a log into chunks that can be parsed apart.
//!
//! No chunk holds a NUL. Those at the start of a log are a hole that `copytruncate` has left, and are skipped.
//! Any others have taken the place of text, as after a crash, so the record that they lie in is rejected.

use bstr::ByteSlice;
use bytes::Bytes;
use stackmill_model::{Batch, Diagnostic, Place, Source, Visitor};

use crate::cursor::{Availability, Cursor};
use crate::{DecodeError, Decoder, Findings, Step, TraceHeader};

const CHUNK_BYTES: usize = 1 << 20;
/// A record longer than this ends the reading.
const MAX_RECORD: usize = 256 << 20;
/// The most bytes that [`Splitter::resume_point`] has to see at once.
const RESUME_BYTES: usize = 8;

/// Finds the record boundaries of one format, and turns its chunks into batches.
pub trait Splitter {
    /// The end of the last whole record in `text`, or 0 if more is needed.
    fn split_point(&self, text: &[u8]) -> usize;

    /// The chunks come in order. The last one is empty, and marks the end.
    fn batch(&mut self, chunk: Bytes) -> Option<Box<dyn Batch>>;

    /// Where reading can go on in `text`, which starts inside a damaged record. `None` if more is needed.
    fn resume_point(&self, text: &[u8]) -> Option<usize> {
        after_first_line(text)
    }

    /// Text is missing between the last chunk and the next.
    fn interrupt(&mut self) {}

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

struct ChunkDecoder<C> {
    cursor: Cursor,
    splitter: C,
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

pub fn decoder(source: Box<dyn Source>, splitter: impl Splitter + 'static) -> Box<dyn Decoder> {
    Box::new(ChunkDecoder {
        cursor: Cursor::new(source),
        splitter,
        has_ended: false,
        is_over: false,
        is_stopped: false,
        hole: 0,
        damaged: None,
        diagnostics: Vec::new(),
    })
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

impl<C: Splitter> ChunkDecoder<C> {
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
        let mut reach = CHUNK_BYTES;
        loop {
            let rest = self.cursor.rest();
            let text = &rest[..rest.len().min(reach)];
            let nul = memchr::memchr(0, text);
            let len = self.splitter.split_point(&text[..nul.unwrap_or(text.len())]);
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
            match self.cursor.need(rest.len() + 1) {
                Availability::Ready => {}
                Availability::Waiting if !self.is_over => return Next::Waiting,
                // After a failure, the rest is a fragment.
                Availability::End if self.cursor.failure().is_some() => return Next::Chunk(0),
                Availability::Waiting | Availability::End => return Next::Chunk(self.cursor.rest().len()),
            }
        }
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
        self.splitter.interrupt();
        Step::Batch(Box::new(damaged))
    }
}

impl<C: Splitter> Decoder for ChunkDecoder<C> {
    fn step(&mut self) -> Result<Step, DecodeError> {
        if let Some(batch) = self.splitter.rest_of_chunk() {
            return Ok(Step::Batch(batch));
        }
        if let Some(damaged) = self.damaged.take() {
            return Ok(self.skip_damaged(damaged));
        }
        if !self.skip_hole() {
            return Ok(Step::Waiting);
        }
        while !self.has_ended && !self.splitter.has_aborted() {
            let len = match self.next() {
                Next::Chunk(len) => len,
                Next::Nul(at) => {
                    let offset = self.cursor.offset();
                    let lines = self.skip_lines(at);
                    return Ok(self.skip_damaged(DamagedRecord { offset, first_line: lines + 1, lines }));
                }
                Next::Waiting => return Ok(Step::Waiting),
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

    fn conclude(&mut self, is_over: bool) {
        // One whole line waits only because frames could follow it. Anything else is half a record.
        let rest = self.cursor.rest();
        let rest = &rest[self.splitter.split_point(rest)..];
        let is_whole = rest.is_empty()
            || memchr::memchr(b'\n', rest) == Some(rest.len() - 1) && rest.trim_ascii_end().ends_with(b")");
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
