//! The frame for formats whose parser sees one line after another.

use bytes::Bytes;
use stackmill_model::{Batch, Source};

use super::log::Log;
use super::pattern;
use super::pieces::{self, Cutter, after_last_line};
use super::syntax::Lines;
use crate::Decoder;

pub trait Parser {
    /// Takes a line, without its end or trailing spaces. Returns false if it is not the format's.
    fn line(&mut self, line: &[u8], log: &mut Log) -> bool;

    /// Closes whatever is open at the end of the input.
    fn end(&mut self, log: &mut Log);
}

struct ByLine<P> {
    parser: P,
    log: Log,
    unread: Bytes,
    is_recognised: bool,
    has_text: bool,
}

pub fn decoder(source: Box<dyn Source>, parser: impl Parser + 'static) -> Box<dyn Decoder> {
    pieces::decoder(
        source,
        ByLine { parser, log: Log::default(), unread: Bytes::new(), is_recognised: false, has_text: false },
    )
}

impl<P: Parser> Cutter for ByLine<P> {
    fn cut(&self, text: &[u8]) -> usize {
        after_last_line(text)
    }

    fn batch(&mut self, piece: Bytes) -> Option<Box<dyn Batch>> {
        let mut lines = Lines::new(&piece);
        while !self.log.is_full()
            && let Some(line) = lines.next()
        {
            // gdb and Python colour their output on a terminal, and `script` or CI keeps the codes.
            let plain = line.contains(&0x1b).then(|| pattern!(r"\x1b\[[0-9;]*[mK]").replace_all(line, b""));
            let line = plain.as_deref().unwrap_or(line).trim_ascii_end();
            self.log.begin_line(lines.ended_abruptly());
            let is_used = self.parser.line(line, &mut self.log);
            self.is_recognised |= is_used && !line.is_empty();
            self.has_text |= !line.is_empty();
            if !is_used && !line.is_empty() {
                self.log.skip_line();
            }
        }
        if piece.is_empty() {
            self.parser.end(&mut self.log);
        }
        self.unread = piece.slice_ref(lines.rest());
        Some(self.log.take_batch())
    }

    fn rest_of_piece(&mut self) -> Option<Box<dyn Batch>> {
        let unread = std::mem::take(&mut self.unread);
        if unread.is_empty() { None } else { self.batch(unread) }
    }

    fn failure(&self) -> Option<String> {
        (self.has_text && !self.is_recognised)
            .then(|| "no line of it is of the format that was asked for".to_owned())
    }
}
