//! The bytes of a recording, by their offsets.

use bytes::Bytes;
use stackmill_model::Source;

use super::span::Span;
use crate::cursor::{Availability, Cursor};

pub(super) struct Input {
    cursor: Cursor,
    /// Whether bytes can be read again, and so need not be held.
    pub is_seekable: bool,
    /// Whether it is a file that is still being written. Its writer goes back to fill in headers and sizes, so the
    /// cursor then only tells how far it reaches, and the bytes are read anew.
    pub is_rewritten: bool,
    /// Whether the last `view` was short, and more may come.
    pub is_waiting: bool,
    failure: Option<String>,
}

impl Input {
    pub fn new(source: Box<dyn Source>, is_live: bool) -> Self {
        let is_seekable = source.size().is_some();
        let is_rewritten = is_live && is_seekable;
        Self { cursor: Cursor::new(source), is_seekable, is_rewritten, is_waiting: false, failure: None }
    }

    /// The `len` bytes at `offset`, or all that have come. No offset may lie before an earlier one, unless the
    /// input `is_rewritten`.
    pub fn view(&mut self, offset: u64, len: usize) -> Bytes {
        if self.is_rewritten {
            let end = offset.saturating_add(len as u64);
            let mut availability = Availability::Ready;
            while self.cursor.received() < end && availability == Availability::Ready {
                self.cursor.skip(self.cursor.rest().len() as u64);
                availability = self.cursor.need(1);
            }
            self.is_waiting = availability == Availability::Waiting;
            return self.read_at(offset, end.min(self.cursor.received()).saturating_sub(offset));
        }
        self.cursor.skip(offset.saturating_sub(self.cursor.offset()));
        self.is_waiting = self.cursor.need(len) == Availability::Waiting;
        let (chunk, at) = self.cursor.place();
        chunk.bytes.slice(at..chunk.bytes.len().min(at.saturating_add(len)))
    }

    /// Passes over all that has come of a file that `is_rewritten`. Returns whether more may come.
    pub fn catch_up(&mut self) -> bool {
        self.view(u64::MAX, 0);
        self.is_waiting
    }

    pub fn bytes_of(&mut self, span: &Span) -> Bytes {
        span.bytes.clone().unwrap_or_else(|| self.read_at(span.offset, span.len as u64))
    }

    fn read_at(&mut self, offset: u64, len: u64) -> Bytes {
        if len == 0 {
            return Bytes::new();
        }
        self.cursor.source().read_at(offset, len).unwrap_or_else(|error| {
            self.failure = Some(format!("reading failed at byte {offset}: {error}"));
            Bytes::new()
        })
    }

    pub fn failure(&self) -> Option<String> {
        self.cursor.failure().or_else(|| self.failure.clone())
    }
}
