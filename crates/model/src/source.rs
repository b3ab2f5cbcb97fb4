//! The boundary between the reader and the decoders.

use std::io;

use bytes::Bytes;

/// The answer to a request for more bytes.
#[derive(Debug)]
pub enum Fill {
    /// The unread bytes, followed by at least one new byte.
    More(Bytes),
    /// Nothing new yet, but the input may grow.
    Waiting,
    End,
}

/// A stream of bytes, handed out as shared chunks that samples borrow from.
pub trait Source: Send {
    /// Reads on. `unread` is the tail of the previous chunk that the caller has not used; the new
    /// chunk starts with it, so no record ever straddles two chunks.
    fn refill(&mut self, unread: &[u8]) -> io::Result<Fill>;

    /// The length of the input, if it can be read in any order.
    fn size(&self) -> Option<u64> {
        None
    }

    /// The same bytes from their start, for a look ahead. Needs a known `size`.
    fn reopen(&self) -> io::Result<Box<dyn Source>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Reads up to `len` bytes at `offset` without moving the stream. Needs a known `size`.
    fn read_at(&self, _offset: u64, _len: u64) -> io::Result<Bytes> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
