//! The decoder for formats whose parser sees one line after another.

use std::borrow::Cow;

use bstr::ByteSlice;
use bytes::Bytes;
use stackmill_model::{Batch, Source};

use super::builder::SampleBuilder;
use super::chunks::{self, Splitter, after_first_line, after_last_line};
use super::pattern;
use super::syntax::Lines;
use crate::depth::MAX_FRAMES;
use crate::{Decoder, TraceHeader};

const NO_BREAK_SPACE: &str = "\u{a0}";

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

struct LineSplitter<P> {
    parser: P,
    builder: SampleBuilder,
    unread: Bytes,
    is_recognised: bool,
    has_text: bool,
    keeps_spaces: bool,
    has_aborted: bool,
}

pub fn decoder(source: Box<dyn Source>, parser: impl Parser + 'static) -> Box<dyn Decoder> {
    chunks::decoder(source, LineSplitter { keeps_spaces: false, ..LineSplitter::new(parser) })
}

/// A decoder that keeps no-break spaces, for `collapse`, whose names have to equal those of the other tools.
pub fn literal_decoder(source: Box<dyn Source>, parser: impl Parser + 'static) -> Box<dyn Decoder> {
    chunks::decoder(source, LineSplitter::new(parser))
}

/// A log that was copied from a mail or a web page has no-break spaces.
pub fn with_plain_spaces(text: &[u8]) -> Cow<'_, [u8]> {
    if text.contains(&0xa0) { text.replace(NO_BREAK_SPACE, " ").into() } else { text.into() }
}

impl<P> LineSplitter<P> {
    fn new(parser: P) -> Self {
        Self {
            parser,
            builder: SampleBuilder::default(),
            unread: Bytes::new(),
            is_recognised: false,
            has_text: false,
            keeps_spaces: true,
            has_aborted: false,
        }
    }
}

impl<P: Parser> Splitter for LineSplitter<P> {
    fn split_point(&self, text: &[u8]) -> usize {
        P::split_point(text)
    }

    fn resume_point(&self, text: &[u8]) -> Option<usize> {
        P::resume_point(text)
    }

    fn interrupt(&mut self) {
        self.parser.interrupt(&mut self.builder);
    }

    fn batch(&mut self, chunk: Bytes) -> Option<Box<dyn Batch>> {
        let mut lines = Lines::new(&chunk);
        while !self.builder.is_full()
            && let Some(line) = lines.next()
        {
            // gdb and Python colour their output on a terminal, and `script` or CI keeps the codes.
            let plain = line.contains(&0x1b).then(|| pattern!(r"\x1b\[[0-9;]*[mK]").replace_all(line, b""));
            let line = plain.as_deref().unwrap_or(line);
            let line = if self.keeps_spaces { line.into() } else { with_plain_spaces(line) };
            let line = line.trim_ascii_end();
            self.builder.begin_line(lines.ended_abruptly());
            let is_used = self.parser.line(line, &mut self.builder);
            self.is_recognised |= is_used && !line.is_empty();
            self.has_text |= !line.is_empty();
            if !is_used && !line.is_empty() {
                self.builder.skip_line();
            }
            if self.parser.depth() > MAX_FRAMES {
                self.builder
                    .reject("the stack is deeper than the limit of 1,048,576 frames; reading stopped");
                self.has_aborted = true;
                return Some(self.builder.take_batch());
            }
        }
        if chunk.is_empty() {
            self.parser.end(&mut self.builder);
        }
        self.unread = chunk.slice_ref(lines.rest());
        Some(self.builder.take_batch())
    }

    fn rest_of_chunk(&mut self) -> Option<Box<dyn Batch>> {
        let unread = std::mem::take(&mut self.unread);
        if unread.is_empty() { None } else { self.batch(unread) }
    }

    fn header(&self) -> TraceHeader {
        TraceHeader { clock: self.builder.clock, ..TraceHeader::default() }
    }

    fn has_aborted(&self) -> bool {
        self.has_aborted
    }

    fn failure(&self) -> Option<String> {
        (self.has_text && !self.is_recognised)
            .then(|| "no line of it is of the format that was asked for".to_owned())
    }
}
