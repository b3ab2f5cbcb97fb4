//! Splits a log into chunks that can be parsed apart.

use bytes::Bytes;
use stackmill_model::{Batch, Diagnostic, Place, Source};

use crate::cursor::{Cursor, Supply};
use crate::{DecodeError, Decoder, Findings, Step, TraceHeader};

const CHUNK_BYTES: usize = 1 << 20;
/// A record longer than this ends the reading.
const MAX_RECORD: usize = 256 << 20;

/// Finds the record boundaries of one format, and turns its chunks into batches.
pub trait Splitter {
    /// The end of the last whole record in `text`, or 0 if more is needed.
    fn split_point(&self, text: &[u8]) -> usize;

    /// The chunks come in order. The last one is empty, and marks the end.
    fn batch(&mut self, chunk: Bytes) -> Option<Box<dyn Batch>>;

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
    diagnostics: Vec<Diagnostic>,
}

pub fn decoder(source: Box<dyn Source>, splitter: impl Splitter + 'static) -> Box<dyn Decoder> {
    Box::new(ChunkDecoder {
        cursor: Cursor::new(source),
        splitter,
        has_ended: false,
        is_over: false,
        diagnostics: Vec::new(),
    })
}

/// The end of the last whole line.
pub fn after_last_line(text: &[u8]) -> usize {
    memchr::memrchr(b'\n', text).map_or(0, |newline| newline + 1)
}

impl<C: Splitter> ChunkDecoder<C> {
    /// `None` while the input has nothing new; 0 at its end.
    fn next_len(&mut self) -> Option<usize> {
        let mut reach = CHUNK_BYTES;
        loop {
            let rest = self.cursor.rest();
            match self.splitter.split_point(&rest[..rest.len().min(reach)]) {
                0 if reach.min(rest.len()) >= MAX_RECORD => {
                    let cause = format!(
                        "a record is longer than the limit of {} MiB; reading stopped",
                        MAX_RECORD >> 20
                    );
                    self.diagnostics.push(Diagnostic::damage_at(Place::Byte(self.cursor.offset()), cause));
                    return Some(0);
                }
                0 if reach <= rest.len() => reach *= 2,
                0 => match self.cursor.need(rest.len() + 1) {
                    Supply::Ready => {}
                    Supply::Waiting => return self.is_over.then(|| self.cursor.rest().len()),
                    // After a failure, the rest is a fragment.
                    Supply::End => {
                        return Some(if self.cursor.failure().is_some() {
                            0
                        } else {
                            self.cursor.rest().len()
                        });
                    }
                },
                len => return Some(len),
            }
        }
    }
}

impl<C: Splitter> Decoder for ChunkDecoder<C> {
    fn step(&mut self) -> Result<Step, DecodeError> {
        if let Some(batch) = self.splitter.rest_of_chunk() {
            return Ok(Step::Batch(batch));
        }
        while !self.has_ended && !self.splitter.has_aborted() {
            let Some(len) = self.next_len() else { return Ok(Step::Waiting) };
            let (input, at) = self.cursor.place();
            let chunk = input.bytes.slice(at..at + len);
            self.cursor.skip(len as u64);
            self.has_ended = len == 0;
            if let Some(batch) = self.splitter.batch(chunk) {
                return Ok(Step::Batch(batch));
            }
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
        self.diagnostics.extend(self.cursor.failure().map(Diagnostic::damage));
        Findings { diagnostics: self.diagnostics, ..Findings::default() }
    }
}
