//! The decoder of logs that are a run of records, which the workers parse.
//!
//! A batch is a chunk and a copy of the parser as it stands at the chunk's start. To know how it stands at the end,
//! the dispatcher parses only the last few records, after which nothing is left of those before.

use bytes::Bytes;
use stackmill_model::{Batch, Visitor};

use super::chunks::{self, Splitter, after_first_line, after_last_line};
use super::lines::{LineReader, Parser};
use crate::{Decoder, Trace};

/// How much of a chunk's end is parsed at first.
const FIRST_REACH: usize = 8 << 10;
/// A worker counts the records of so much text at a time, while their frames are in its cache.
const SLICE_BYTES: usize = 8 << 10;
/// The first record may have lost its start, and its fault may cost the second.
const RECORDS_TO_RECOVER: usize = 3;

pub trait RecordParser: Parser + Clone + Default + Send + Sync + 'static {
    /// Words that mark a line which says something about all records after it.
    const HEADINGS: &[&str] = &[];
}

#[derive(Default)]
struct RecordSplitter<P> {
    reader: LineReader<P>,
    /// The bytes since the start of the last chunk that had enough records to recover from.
    replay_len: u64,
}

struct RecordChunk<P> {
    reader: LineReader<P>,
    text: Bytes,
}

pub fn decoder<P: RecordParser>(trace: Trace) -> Box<dyn Decoder> {
    chunks::decoder(trace, RecordSplitter::<P>::default)
}

/// The lines of `text` that hold the last of each kind of heading, in their order.
fn last_headings<'a>(text: &'a [u8], words: &[&str]) -> Vec<&'a [u8]> {
    let found = words.iter().filter_map(|word| memchr::memmem::rfind(text, word.as_bytes()));
    let mut starts = Vec::from_iter(found.map(|at| after_last_line(&text[..at])));
    starts.sort_unstable();
    let line_at = |start: usize| &text[start..start + after_first_line(&text[start..]).unwrap_or(0)];
    starts.into_iter().map(line_at).collect()
}

impl<P: RecordParser> RecordSplitter<P> {
    /// Brings the parser to the end of a chunk. Returns whether that had enough records to recover from.
    fn skip(&mut self, text: &[u8]) -> bool {
        let mut reach = FIRST_REACH;
        loop {
            let start = after_last_line(&text[..text.len().saturating_sub(reach)]);
            let mut reader = self.reader.clone();
            if start > 0 {
                reader.parser.end(&mut reader.builder);
                for heading in last_headings(&text[..start], P::HEADINGS) {
                    reader.read(heading, false);
                }
                reader.builder.take_batch();
            }
            reader.read(&text[start..], false);
            let records = reader.builder.record_count();
            reader.builder.take_batch();
            if start == 0 || records >= RECORDS_TO_RECOVER {
                self.reader = reader;
                return records >= RECORDS_TO_RECOVER;
            }
            reach = reach.saturating_mul(8);
        }
    }
}

impl<P: RecordParser> Splitter for RecordSplitter<P> {
    fn split_point(&self, text: &[u8]) -> usize {
        after_last_line(text)
    }

    fn interrupt(&mut self) -> Option<Box<dyn Batch>> {
        self.reader.parser.interrupt(&mut self.reader.builder);
        None
    }

    fn batch(&mut self, text: Bytes) -> Option<Box<dyn Batch>> {
        let reader = self.reader.clone();
        if self.skip(&text) {
            self.replay_len = 0;
        }
        self.replay_len += text.len() as u64;
        Some(Box::new(RecordChunk { reader, text }))
    }

    fn replay_len(&self) -> Option<u64> {
        P::HEADINGS.is_empty().then_some(self.replay_len)
    }

    fn has_aborted(&self) -> bool {
        self.reader.has_aborted
    }

    fn failure(&self) -> Option<String> {
        self.reader.failure()
    }
}

impl<P: RecordParser> Batch for RecordChunk<P> {
    fn byte_size(&self) -> usize {
        self.text.len()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let mut reader = self.reader.clone();
        let mut rest = &*self.text;
        while !rest.is_empty() {
            let from = rest.len().min(SLICE_BYTES);
            let len = after_first_line(&rest[from..]).map_or(rest.len(), |len| from + len);
            reader.read(&rest[..len], false);
            reader.builder.drain_records(visitor);
            rest = &rest[len..];
        }
        if self.text.is_empty() {
            reader.parser.end(&mut reader.builder);
        }
        let lines = reader.builder.line_count();
        reader.builder.take_batch().decode(visitor);
        chunks::reject_if_truncated(&self.text, lines, visitor);
    }
}
