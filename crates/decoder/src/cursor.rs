//! A position in a stream of chunks.

use std::io;
use std::rc::Rc;

use bytes::Bytes;
use stackmill_model::{Fill, Source};

use crate::DecodeError;

/// A piece of input. Counting references to it costs no atomic operation.
#[derive(Debug, Default)]
pub(crate) struct Chunk {
    pub bytes: Bytes,
    /// The chunk's offset in the input.
    pub offset: u64,
}

/// Whether the bytes that were asked for are there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Availability {
    Ready,
    Waiting,
    End,
}

pub(crate) struct Cursor {
    source: Box<dyn Source>,
    chunk: Rc<Chunk>,
    at: usize,
    /// Bytes that were skipped before they were read.
    pending_skip: u64,
    has_ended: bool,
    error: Option<io::Error>,
}

impl Cursor {
    pub fn new(source: Box<dyn Source>) -> Self {
        Self { source, chunk: Rc::default(), at: 0, pending_skip: 0, has_ended: false, error: None }
    }

    pub fn source(&self) -> &dyn Source {
        &*self.source
    }

    /// Another cursor, at `offset` of the same input.
    pub fn reopen_at(&self, offset: u64) -> Result<Self, DecodeError> {
        let source = self
            .source
            .reopen()
            .map_err(|cause| DecodeError::Unreadable(format!("cannot read it a second time: {cause}")))?;
        Ok(Self { pending_skip: offset, ..Self::new(source) })
    }

    /// Whether this cursor has consumed all that it, or the cursor `ahead`, has received.
    pub fn has_caught_up_with(&self, ahead: Option<&Self>) -> bool {
        self.offset() >= ahead.unwrap_or(self).received().max(self.received())
    }

    /// The current chunk and the position in it.
    pub fn place(&self) -> (&Rc<Chunk>, usize) {
        (&self.chunk, self.at)
    }

    /// The position in the input. After a skip, it can lie past the end.
    pub fn offset(&self) -> u64 {
        (self.chunk.offset + self.at as u64).saturating_add(self.pending_skip)
    }

    /// How much of the input has arrived.
    pub fn received(&self) -> u64 {
        self.chunk.offset + self.chunk.bytes.len() as u64
    }

    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.chunk.bytes[self.at..]
    }

    #[inline]
    pub fn skip(&mut self, len: u64) {
        let here = len.min(self.rest().len() as u64);
        self.at += here as usize;
        self.pending_skip = self.pending_skip.saturating_add(len - here);
    }

    /// Reads until `rest` holds `len` bytes. Otherwise it holds all that there is.
    #[inline]
    pub fn need(&mut self, len: usize) -> Availability {
        if self.rest().len() >= len { Availability::Ready } else { self.refill(len) }
    }

    #[cold]
    fn refill(&mut self, len: usize) -> Availability {
        while self.rest().len() < len && !self.has_ended {
            match self.source.refill(&self.chunk.bytes[self.at..]) {
                Ok(Fill::More(bytes)) => {
                    self.chunk = Rc::new(Chunk { bytes, offset: self.chunk.offset + self.at as u64 });
                    self.at = 0;
                    let pending_skip = std::mem::take(&mut self.pending_skip);
                    self.skip(pending_skip);
                }
                Ok(Fill::Waiting) => return Availability::Waiting,
                Ok(Fill::End) => self.has_ended = true,
                Err(error) => {
                    self.has_ended = true;
                    self.error = Some(error);
                }
            }
        }
        if self.rest().len() >= len { Availability::Ready } else { Availability::End }
    }

    /// Why the input ended early, if reading it failed.
    pub fn failure(&self) -> Option<String> {
        self.error.as_ref().map(|error| format!("reading failed at byte {}: {error}", self.received()))
    }
}
