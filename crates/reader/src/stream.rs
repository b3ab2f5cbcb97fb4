//! Anything that can only be read from front to back, through recycled buffers.

use std::io::{self, Read};
use std::mem;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use bytes::{Buf, Bytes};
use stackmill_model::{Fill, Source};

const CHUNK: usize = 1 << 20;
/// A new buffer is zeroed this much at a time, since a small file needs little of it.
const ZEROED_AT_ONCE: usize = 64 << 10;
/// A record of hundreds of megabytes is held twice while its buffer grows, so doubling has to end.
pub(crate) const MAX_GROWTH: usize = 64 << 20;
/// Larger buffers served one long record, and are not kept.
const MAX_SPARE: usize = 8 * CHUNK;
const SPARE_BUFFERS: usize = 32;

/// A buffer that goes back to its stream when the last sample in it is done.
struct PooledBuffer {
    buffer: Vec<u8>,
    len: usize,
    pool: SyncSender<Vec<u8>>,
}

impl AsRef<[u8]> for PooledBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.buffer[..self.len]
    }
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        // With enough spares, or with the stream gone, the buffer is simply freed.
        if self.buffer.len() <= MAX_SPARE {
            let _ = self.pool.try_send(mem::take(&mut self.buffer));
        }
    }
}

pub(crate) struct Stream {
    /// `None` once the reader has ended or failed.
    reader: Option<Box<dyn Read + Send>>,
    /// A failure, held back until the bytes before it have been handed out.
    error: Option<io::Error>,
    pool: SyncSender<Vec<u8>>,
    spares: Receiver<Vec<u8>>,
}

impl Stream {
    pub(crate) fn new(reader: impl Read + Send + 'static) -> Self {
        let (pool, spares) = sync_channel(SPARE_BUFFERS);
        Self { reader: Some(Box::new(reader)), error: None, pool, spares }
    }
}

impl Source for Stream {
    fn refill(&mut self, unread: &[u8]) -> io::Result<Fill> {
        let size = CHUNK.max(unread.len() + unread.len().min(MAX_GROWTH));
        let mut buffer = self.spares.try_recv().unwrap_or_else(|_| Vec::with_capacity(size));
        buffer.reserve_exact(size.saturating_sub(buffer.len()));
        buffer.resize(buffer.len().clamp(unread.len(), size), 0);
        buffer[..unread.len()].copy_from_slice(unread);
        let mut len = unread.len();
        while len < size
            && let Some(reader) = &mut self.reader
        {
            if len == buffer.len() {
                buffer.resize(size.min(len + ZEROED_AT_ONCE), 0);
            }
            match reader.read(&mut buffer[len..]) {
                Ok(0) => self.reader = None,
                Ok(read) => len += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.reader = None;
                    self.error = Some(error);
                }
            }
        }
        if len > unread.len() {
            return Ok(Fill::More(Bytes::from_owner(PooledBuffer { buffer, len, pool: self.pool.clone() })));
        }
        self.error.take().map_or(Ok(Fill::End), Err)
    }
}

/// A source with its first chunk already taken, to be read again from the start.
pub(crate) struct Rewound {
    /// The number of NUL bytes that come before the head.
    pub(crate) hole: u64,
    pub(crate) head: Option<Bytes>,
    pub(crate) rest: Box<dyn Source>,
}

impl Source for Rewound {
    fn refill(&mut self, unread: &[u8]) -> io::Result<Fill> {
        if self.hole > 0 {
            let len = self.hole.min(CHUNK.max(unread.len()) as u64);
            self.hole -= len;
            return Ok(Fill::More(vec![0; unread.len() + len as usize].into()));
        }
        match self.head.take().filter(|head| !head.is_empty()) {
            Some(head) if unread.is_empty() => Ok(Fill::More(head)),
            Some(head) => Ok(Fill::More([unread, &head].concat().into())),
            None => self.rest.refill(unread),
        }
    }

    fn size(&self) -> Option<u64> {
        self.rest.size()
    }

    fn reopen(&self) -> io::Result<Box<dyn Source>> {
        self.rest.reopen()
    }

    fn read_at(&self, offset: u64, len: u64) -> io::Result<Bytes> {
        self.rest.read_at(offset, len)
    }
}

/// A source as an ordinary reader, for the libraries that want one.
pub(crate) struct SourceReader {
    source: Box<dyn Source>,
    chunk: Bytes,
}

impl SourceReader {
    pub(crate) fn new(source: Box<dyn Source>) -> Self {
        Self { source, chunk: Bytes::new() }
    }
}

impl Read for SourceReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.is_empty() {
            match self.source.refill(&[])? {
                Fill::More(chunk) => self.chunk = chunk,
                Fill::Waiting => return Err(io::ErrorKind::WouldBlock.into()),
                Fill::End => return Ok(0),
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
