//! Parsers that see one line after another, and the decoder of reports in which each line depends on all before it.
use bytes::Bytes;
use stackmill_model::{Batch, Source};

use super::builder::SampleBuilder;
use super::chunks::{self, Splitter, after_first_line, after_last_line};
use super::plain::{is_plain, plain, without_colours};
use super::syntax::Lines;
use crate::depth::MAX_FRAMES;
use crate::{Decoder, Trace, TraceHeader};

pub trait Parser {
    /// Takes a line, without its end or trailing spaces. Returns false if it is not the format's.
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool;

    /// Closes whatever is open at the end of the input.
    fn end(&mut self, builder: &mut SampleBuilder);

    /// Text is missing before the next line, so nothing that is open may be joined with what follows.
    /// The default suits formats whose records have no header: the next one to end has lost a part.
    fn interrupt(&mut self, builder: &mut SampleBuilder) {
        builder.discard_next_sample();
    }

    /// The depth of the open stack, for formats in which it could grow without end.
    fn depth(&self) -> usize {
        0
    }

    /// The end of the last whole record in `text`, or 0. A record may end inside a line.
    fn split_point(text: &[u8]) -> usize {
        after_last_line(text)
    }

    /// See [`Splitter::resume_point`].
    fn resume_point(text: &[u8]) -> Option<usize> {
        after_first_line(text)
    }
}

/// A parser, and all that it has read.
#[derive(Clone, Default)]
pub(super) struct LineReader<P> {
    pub parser: P,
    pub builder: SampleBuilder,
    is_recognised: bool,
    has_text: bool,
    keeps_spaces: bool,
    pub has_aborted: bool,
}

struct LineSplitter<P> {
    reader: LineReader<P>,
    unread: Bytes,
}

pub fn decoder<P: Parser + Default + 'static>(trace: Trace) -> Box<dyn Decoder> {
    chunks::decoder(trace, || LineSplitter { reader: LineReader::<P>::default(), unread: Bytes::new() })
}

/// A decoder that keeps no-break spaces, for `collapse`, whose names have to equal those of the other tools.
pub fn literal_decoder(source: Box<dyn Source>, parser: impl Parser + 'static) -> Box<dyn Decoder> {
    let reader = LineReader {
        parser,
        builder: SampleBuilder::default(),
        is_recognised: false,
        has_text: false,
        keeps_spaces: true,
        has_aborted: false,
    };
    chunks::bare_decoder(source, LineSplitter { reader, unread: Bytes::new() })
}

impl<P: Parser> LineReader<P> {
    /// Reads lines, and returns how many bytes that took.
    pub fn read(&mut self, text: &[u8], stops_when_full: bool) -> usize {
        let is_plain = is_plain(text);
        let mut lines = Lines::new(text);
        while !(self.has_aborted || stops_when_full && self.builder.is_full())
            && let Some(line) = lines.next()
        {
            let line = match (is_plain, self.keeps_spaces) {
                (true, _) => line.into(),
                (false, true) => without_colours(line),
                (false, false) => plain(line),
            };
            let line = line.trim_ascii_end();
            self.builder.begin_line(lines.ended_abruptly());
            let is_used = self.parser.line(line, &mut self.builder);
            self.is_recognised |= is_used && !line.is_empty();
            self.has_text |= !line.is_empty();
            if !is_used && !line.is_empty() {
                self.builder.skip_line(line);
            }
            if self.parser.depth() > MAX_FRAMES {
                self.builder
                    .reject("the stack is deeper than the limit of 1,048,576 frames; reading stopped");
                self.has_aborted = true;
            }
        }
        lines.at.min(text.len())
    }

    pub fn failure(&self) -> Option<String> {
        (self.has_text && !self.is_recognised)
            .then(|| "no line of it is of the format that was asked for".to_owned())
    }
}

impl<P: Parser> Splitter for LineSplitter<P> {
    fn split_point(&self, text: &[u8]) -> usize {
        P::split_point(text)
    }

    fn resume_point(&self, text: &[u8]) -> Option<usize> {
        P::resume_point(text)
    }

    fn interrupt(&mut self) -> Option<Box<dyn Batch>> {
        self.reader.parser.interrupt(&mut self.reader.builder);
        None
    }

    fn batch(&mut self, chunk: Bytes) -> Option<Box<dyn Batch>> {
        let len = self.reader.read(&chunk, true);
        if chunk.is_empty() {
            self.reader.parser.end(&mut self.reader.builder);
        }
        self.unread = if self.reader.has_aborted { Bytes::new() } else { chunk.slice(len..) };
        Some(self.reader.builder.take_batch())
    }

    fn rest_of_chunk(&mut self) -> Option<Box<dyn Batch>> {
        let unread = std::mem::take(&mut self.unread);
        if unread.is_empty() { None } else { self.batch(unread) }
    }

    fn header(&self) -> TraceHeader {
        TraceHeader { clock: self.reader.builder.clock, ..TraceHeader::default() }
    }

    fn has_aborted(&self) -> bool {
        self.reader.has_aborted
    }

    fn failure(&self) -> Option<String> {
        self.reader.failure()
    }
}
