//! Sorts the messages of a log into streams, each with a splitter of its own.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use stackmill_model::Batch;

use super::batch::{Piece, SourceLine, UnwrappedBatch};
use super::wrapping::{Wrapping, Writer};
use super::{Envelopes, Unwrapped};
use crate::TraceHeader;
use crate::text::chunks::{CHUNK_BYTES, EarlySplit, MAX_RECORD, NewSplitter, Splitter, after_last_line};
use crate::text::plain::{is_plain, plain};
use crate::text::stamp::Stamp;
use crate::text::syntax::Lines;

/// A stream has ended once this much of the log has passed without a line of it.
const MAX_SILENCE: u64 = 4 << 20;
const MALFORMED: &str = "the collector's record is cut off, spoiled or without its message";
const TOO_LONG: &str = "a record is longer than the limit of 256 MiB";

/// The lines of one process or container.
struct Stream {
    key: Arc<[u8]>,
    writer: Arc<Writer>,
    splitter: Box<dyn Splitter>,
    /// What no batch has taken yet, with an entry for each line of it, whole or not.
    text: Vec<u8>,
    lines: Vec<SourceLine>,
    /// The length that `text` has to pass before it is searched for a split point again.
    searched: usize,
    last_offset: u64,
}

pub struct Unwrapper {
    envelopes: Envelopes,
    new_splitter: NewSplitter,
    /// A live log's batches end with each read. Others end at fixed offsets, so that reads change nothing.
    is_live: bool,
    /// In the order of their first lines.
    streams: Vec<Stream>,
    numbers: HashMap<Arc<[u8]>, usize>,
    /// The stream and the stamp of the last line.
    current: usize,
    stamp: Option<Stamp>,
    unread: Bytes,
    is_plain: bool,
    offset: u64,
    line_count: u64,
    /// Where the last chunk starts, and the lines that show a new decoder the envelopes.
    chunk_offset: u64,
    batch: UnwrappedBatch,
    batch_offset: u64,
    header: TraceHeader,
    /// Whether a stream has ended with a result.
    has_result: bool,
    /// Why the last stream to end gave no result.
    failure: Option<String>,
}

impl Stream {
    #[inline]
    fn push(&mut self, message: &[u8], wrapping: Option<&Wrapping>, source: SourceLine) {
        let start = self.text.len();
        let starts_line = self.text.last().is_none_or(|&last| last == b'\n');
        self.text.extend_from_slice(message);
        if wrapping.is_none_or(|wrapping| !wrapping.is_partial) {
            self.text.push(b'\n');
        }
        if let Some((_, added)) = self.text[start..].split_last() {
            if starts_line {
                self.lines.push(source);
            }
            if wrapping.is_some_and(|wrapping| wrapping.is_unescaped) {
                self.lines.extend(memchr::memchr_iter(b'\n', added).map(|_| source));
            }
        }
        self.last_offset = source.offset;
    }

    /// Hands the first `len` bytes to the splitter. With 0, it tells the splitter of the end.
    fn take(&mut self, len: usize, batch: &mut UnwrappedBatch) {
        let mut rest = Vec::new();
        // A busy stream will bring as much again.
        if len >= CHUNK_BYTES / 8 {
            rest.reserve(len.min(CHUNK_BYTES) * 9 / 8);
        }
        rest.extend(self.text.drain(len..));
        let kept = Lines::new(&rest).count().min(self.lines.len());
        let mut lines = Vec::with_capacity(rest.capacity() / 64);
        lines.extend(self.lines.drain(self.lines.len() - kept..));
        let text = std::mem::replace(&mut self.text, rest);
        let first = self.splitter.batch(text.into());
        let batches = first.into_iter().chain(std::iter::from_fn(|| self.splitter.rest_of_chunk())).collect();
        let lines = std::mem::replace(&mut self.lines, lines);
        batch.pieces.push(Piece { batches, lines, writer: self.writer.clone() });
    }

    fn take_whole_records(&mut self, batch: &mut UnwrappedBatch) {
        if self.text.len() > self.searched {
            match self.splitter.split_point(&self.text) {
                0 => {}
                len => self.take(len, batch),
            }
            // A long record is not searched again for each batch that adds to it.
            let len = self.text.len();
            self.searched = if len < CHUNK_BYTES { len } else { len + len / 4 };
        }
        if let Some(first) = self.lines.first().filter(|_| self.text.len() >= MAX_RECORD) {
            batch.rejections.push((first.number, TOO_LONG));
            self.interrupt(batch);
        }
    }

    fn take_early(&mut self, reason: EarlySplit, batch: &mut UnwrappedBatch) {
        match self.splitter.early_split_point(&self.text, reason) {
            0 => {}
            len => self.take(len, batch),
        }
        self.searched = self.searched.min(self.text.len());
    }

    fn interrupt(&mut self, batch: &mut UnwrappedBatch) {
        self.take_early(EarlySplit::Gap, batch);
        self.text = Vec::new();
        self.lines = Vec::new();
        self.searched = 0;
        self.splitter.interrupt();
    }

    fn end(&mut self, batch: &mut UnwrappedBatch) {
        if !self.text.is_empty() {
            self.take(self.text.len(), batch);
        }
        self.take(0, batch);
    }
}

impl Unwrapper {
    pub fn new(envelopes: Envelopes, new_splitter: NewSplitter, is_live: bool) -> Self {
        Self {
            envelopes,
            new_splitter,
            is_live,
            streams: Vec::new(),
            numbers: HashMap::default(),
            current: 0,
            stamp: None,
            unread: Bytes::new(),
            is_plain: true,
            offset: 0,
            line_count: 0,
            chunk_offset: 0,
            batch: UnwrappedBatch::default(),
            batch_offset: 0,
            header: TraceHeader::default(),
            has_result: false,
            failure: None,
        }
    }

    #[inline]
    fn read_line(&mut self, line: &[u8]) {
        self.line_count += 1;
        let (message, wrapping) = match self.envelopes.unwrap(line) {
            Unwrapped::Message(message, wrapping) => {
                self.stamp = wrapping.stamp;
                (message, Some(wrapping))
            }
            Unwrapped::Continuation(message) => (message, None),
            Unwrapped::Nothing => return,
            Unwrapped::Malformed => {
                // Lines come in runs, so it most likely belongs to the stream of the line before.
                if let Some(stream) = self.streams.get_mut(self.current) {
                    stream.interrupt(&mut self.batch);
                }
                return self.batch.rejections.push((self.line_count, MALFORMED));
            }
        };
        let key = wrapping.map(|wrapping| &*wrapping.key);
        let is_other = |stream: &Stream| key.is_some_and(|key| *stream.key != *key);
        if self.streams.get(self.current).is_none_or(is_other) {
            let key = key.unwrap_or_default();
            self.current = self.numbers.get(key).copied().unwrap_or(self.streams.len());
            if self.current == self.streams.len() {
                let key: Arc<[u8]> = key.into();
                self.numbers.insert(key.clone(), self.current);
                self.streams.push(Stream {
                    writer: Arc::new(Writer::of(&key)),
                    key,
                    splitter: (self.new_splitter)(),
                    text: Vec::new(),
                    lines: Vec::new(),
                    searched: 0,
                    last_offset: 0,
                });
            }
        }
        let source = SourceLine { number: self.line_count, offset: self.offset, stamp: self.stamp };
        self.streams[self.current].push(message, wrapping, source);
    }

    /// Ends the streams whose last line lies before `offset`.
    fn end_streams_before(&mut self, offset: u64) {
        let current = self.streams.get(self.current).map(|stream| stream.key.clone());
        let count = self.streams.len();
        for mut stream in self.streams.extract_if(.., |stream| stream.last_offset < offset) {
            stream.end(&mut self.batch);
            self.numbers.remove(&stream.key);
            self.failure = stream.splitter.failure();
            self.has_result |= self.failure.is_none();
            keep_header(&mut self.header, &*stream.splitter);
        }
        if self.streams.len() < count {
            self.numbers
                .extend(self.streams.iter().zip(0..).map(|(stream, number)| (stream.key.clone(), number)));
            self.current = current.and_then(|key| self.numbers.get(&key).copied()).unwrap_or(usize::MAX);
        }
    }

    fn take_batch(&mut self) -> Box<dyn Batch> {
        self.batch_offset = self.offset;
        let next = UnwrappedBatch { lines_before: self.line_count, ..UnwrappedBatch::default() };
        let mut batch = std::mem::replace(&mut self.batch, next);
        batch.line_count = self.line_count - batch.lines_before;
        Box::new(batch)
    }

    fn close_batch(&mut self) -> Box<dyn Batch> {
        self.end_streams_before(self.offset.saturating_sub(MAX_SILENCE));
        for stream in self.streams.iter_mut().filter(|stream| stream.last_offset >= self.batch_offset) {
            stream.take_whole_records(&mut self.batch);
            keep_header(&mut self.header, &*stream.splitter);
        }
        self.take_batch()
    }
}

/// The first stream whose header says anything speaks for the log.
fn keep_header(header: &mut TraceHeader, splitter: &dyn Splitter) {
    if header.clock.is_none() && header.events.is_empty() {
        *header = splitter.header();
    }
}

impl Splitter for Unwrapper {
    fn split_point(&self, text: &[u8]) -> usize {
        after_last_line(text)
    }

    fn batch(&mut self, chunk: Bytes) -> Option<Box<dyn Batch>> {
        if chunk.is_empty() {
            self.end_streams_before(u64::MAX);
            return Some(self.take_batch());
        }
        self.chunk_offset = self.offset;
        self.is_plain = is_plain(&chunk);
        self.unread = chunk;
        self.rest_of_chunk()
    }

    fn rest_of_chunk(&mut self) -> Option<Box<dyn Batch>> {
        let text = std::mem::take(&mut self.unread);
        let (mut lines, start) = (Lines::new(&text), self.offset);

        while let Some(line) = lines.next() {
            self.read_line(&if self.is_plain { line.into() } else { plain(line) });
            self.offset = start + lines.at.min(text.len()) as u64;
            if self.offset - self.batch_offset >= CHUNK_BYTES as u64 {
                self.unread = text.slice(lines.at.min(text.len())..);
                return Some(self.close_batch());
            }
        }
        (self.is_live && !text.is_empty()).then(|| self.close_batch())
    }

    fn interrupt(&mut self) -> Option<Box<dyn Batch>> {
        for stream in &mut self.streams {
            stream.interrupt(&mut self.batch);
        }
        Some(self.take_batch())
    }

    fn pause(&mut self) -> Option<Box<dyn Batch>> {
        for stream in &mut self.streams {
            stream.take_early(EarlySplit::Pause, &mut self.batch);
        }
        (!self.batch.pieces.is_empty()).then(|| self.take_batch())
    }

    fn replay_len(&self) -> Option<u64> {
        let mut start = self.chunk_offset;
        for stream in &self.streams {
            stream.splitter.replay_len().filter(|&len| len == 0)?;
            start = stream.lines.first().map_or(start, |first| first.offset.min(start));
        }
        Some(self.offset - start + self.unread.len() as u64)
    }

    fn header(&self) -> TraceHeader {
        self.header.clone()
    }

    fn failure(&self) -> Option<String> {
        if self.has_result { None } else { self.failure.clone() }
    }
}
