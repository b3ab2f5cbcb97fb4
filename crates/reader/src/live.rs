//! An input that is still being written: it hands out what there is, and never blocks for long.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use stackmill_model::{Fill, Source};
use stackmill_sys::threads;

use crate::decompress::{Layer, MAX_LAYERS, too_many_layers};
use crate::stream::MAX_GROWTH;

/// How often an idle input is looked at. Polling works on every file system, and costs next to nothing.
pub const POLL: Duration = Duration::from_millis(25);
const READ: usize = 256 << 10;
/// A writer may fill in a header of up to this length as it finishes.
pub(crate) const HEADER: u64 = 104;
const SENTINEL_BYTES: u64 = 128;

/// What the owner of a [`Live`] input can see and steer once a decoder has it.
#[derive(Debug, Default)]
pub struct FollowState {
    /// The plain bytes handed out.
    pub delivered: AtomicU64,
    /// If not 0, no more than this many are handed out.
    pub limit: AtomicU64,
    /// The bytes read from the file, before decompression.
    pub position: AtomicU64,
    /// Set when the file will not grow any more, so that its end is the input's.
    pub is_closed: AtomicBool,
    /// Set when the writer may fill in what it has skipped, as perf does after its last record.
    pub allows_rewrites: AtomicBool,
    pub was_truncated: AtomicBool,
}

/// A regular file, read at its growing end.
struct GrowingFile {
    file: File,
    follow_state: Arc<FollowState>,
    sentinels: Sentinels,
}

/// Some of the first and of the last bytes read. If they change, the file was truncated and refilled.
#[derive(Default)]
struct Sentinels {
    first: Vec<u8>,
    last: Vec<u8>,
}

impl GrowingFile {
    fn sentinels_at(&self, position: u64) -> Sentinels {
        let read = |start: u64, end: u64| {
            let mut bytes = vec![0; end.saturating_sub(start) as usize];
            self.file.read_exact_at(&mut bytes, start).map_or(Vec::new(), |()| bytes)
        };
        Sentinels {
            first: read(HEADER, position.min(HEADER + SENTINEL_BYTES)),
            last: read(position.saturating_sub(SENTINEL_BYTES), position),
        }
    }
}

impl Read for GrowingFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let follow_state = &self.follow_state;
        let is_closed = follow_state.is_closed.load(Relaxed);
        let position = follow_state.position.load(Relaxed);
        let read = self.file.read_at(buffer, position)?;
        // The new sentinels are taken first, so that a truncation at any moment shows in the old ones.
        let new = self.sentinels_at(position + read as u64);
        let old = self.sentinels_at(position);
        let is_rewritten = old.last != self.sentinels.last && !follow_state.allows_rewrites.load(Relaxed);
        if old.first != self.sentinels.first || is_rewritten || self.file.metadata()?.len() < position {
            follow_state.was_truncated.store(true, Relaxed);
            return Ok(0);
        }
        self.sentinels = new;
        follow_state.position.store(position + read as u64, Relaxed);
        if read == 0 && !is_closed { Err(ErrorKind::WouldBlock.into()) } else { Ok(read) }
    }
}

/// A reader that blocks, run on a thread of its own.
struct ThreadedReader {
    chunks: Receiver<io::Result<Bytes>>,
    chunk: Bytes,
}

impl ThreadedReader {
    fn new<R: Read>(open: impl FnOnce() -> io::Result<R> + Send + 'static) -> io::Result<Self> {
        let (sender, chunks) = sync_channel(8);
        threads::spawn("reader", move || {
            if let Err(error) = open().and_then(|reader| send_chunks(reader, &sender)) {
                // The receiver may be gone.
                let _ = sender.send(Err(error));
            }
        })?;
        Ok(Self { chunks, chunk: Bytes::new() })
    }
}

/// Returns at the reader's end, or once the receiver is gone.
fn send_chunks(mut reader: impl Read, sender: &SyncSender<io::Result<Bytes>>) -> io::Result<()> {
    let mut buffer = vec![0; READ];
    loop {
        let read = match reader.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            other => other?,
        };
        if read == 0 || sender.send(Ok(Bytes::copy_from_slice(&buffer[..read]))).is_err() {
            return Ok(());
        }
    }
}

impl Read for ThreadedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.is_empty() {
            // The short wait keeps a busy pipe from looking idle between two writes.
            match self.chunks.recv_timeout(POLL / 5) {
                Ok(chunk) => self.chunk = chunk?,
                Err(RecvTimeoutError::Timeout) => return Err(ErrorKind::WouldBlock.into()),
                Err(RecvTimeoutError::Disconnected) => return Ok(0),
            }
        }
        let part = self.chunk.split_to(buffer.len().min(self.chunk.len()));
        buffer[..part.len()].copy_from_slice(&part);
        Ok(part.len())
    }
}

/// Waits for bytes, as decompressors expect, for as long as its owner lives.
struct BlockingReader {
    reader: Box<dyn Read + Send>,
    owner: Weak<()>,
}

impl Read for BlockingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.reader.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock && self.owner.strong_count() > 0 => {
                    thread::sleep(POLL)
                }
                other => return other,
            }
        }
    }
}

pub struct Live {
    reader: Box<dyn Read + Send>,
    /// Set while the input is a plain file.
    file: Option<File>,
    pub follow_state: Arc<FollowState>,
    /// The first bytes, until there are enough to tell whether they are compressed.
    start: Option<Vec<u8>>,
    /// How many layers have been removed.
    layers: usize,
    buffer: Vec<u8>,
    /// A failure, held back until the bytes before it have been handed out.
    error: Option<io::Error>,
    alive: Arc<()>,
}

impl Live {
    pub fn file(file: &File) -> io::Result<Self> {
        let follow_state = Arc::<FollowState>::default();
        let growing = GrowingFile {
            file: file.try_clone()?,
            follow_state: follow_state.clone(),
            sentinels: Default::default(),
        };
        Ok(Self { file: Some(file.try_clone()?), follow_state, ..Self::of(Box::new(growing)) })
    }

    /// A pipe or FIFO. Opening it may block too.
    pub fn stream(open: impl FnOnce() -> io::Result<File> + Send + 'static) -> io::Result<Self> {
        Ok(Self::of(Box::new(ThreadedReader::new(open)?)))
    }

    fn of(reader: Box<dyn Read + Send>) -> Self {
        Self {
            reader,
            file: None,
            follow_state: Arc::default(),
            start: Some(Vec::new()),
            layers: 0,
            buffer: vec![0; READ],
            error: None,
            alive: Arc::default(),
        }
    }

    fn remove_layers(&mut self) -> io::Result<()> {
        while let Some(start) = &mut self.start {
            // What is read stays in `start`, also when the rest has to be waited for.
            while let missing @ 1.. = Layer::bytes_to_tell(start).saturating_sub(start.len())
                && self.reader.by_ref().take(missing as u64).read_to_end(start)? == missing
            {}
            let layer = Layer::of(start);
            let start = self.start.take().unwrap_or_default();
            let rest = std::mem::replace(&mut self.reader, Box::new(io::empty()));
            let whole = Box::new(io::Cursor::new(start).chain(rest));
            match layer {
                None => self.reader = whole,
                Some(_) if self.layers == MAX_LAYERS => return Err(too_many_layers()),
                Some(layer) => {
                    let packed = BlockingReader { reader: whole, owner: Arc::downgrade(&self.alive) };
                    self.reader = Box::new(ThreadedReader::new(move || layer.remove(packed))?);
                    self.file = None;
                    self.start = Some(Vec::new());
                    self.layers += 1;
                }
            }
        }
        Ok(())
    }

    /// Reads into the buffer, and returns how much.
    fn read(&mut self) -> io::Result<usize> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let room = match self.follow_state.limit.load(Relaxed) {
            0 => READ,
            limit => {
                limit.saturating_sub(self.follow_state.delivered.load(Relaxed)).min(READ as u64) as usize
            }
        };
        if room == 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.remove_layers()?;
        let read = self.reader.read(&mut self.buffer[..room])?;
        self.follow_state.delivered.fetch_add(read as u64, Relaxed);
        Ok(read)
    }
}

fn is_pause(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

impl Source for Live {
    fn refill(&mut self, unread: &[u8]) -> io::Result<Fill> {
        let mut read = match self.read() {
            Ok(0) => return Ok(Fill::End),
            Err(error) if is_pause(&error) => return Ok(Fill::Waiting),
            other => other?,
        };
        // A long record is copied at each refill, so it has to grow by as much as it has.
        let growth = if unread.len() > READ { unread.len().min(MAX_GROWTH) } else { read };
        let mut bytes = Vec::with_capacity(unread.len() + growth);
        bytes.extend_from_slice(unread);
        while read > 0 {
            bytes.extend_from_slice(&self.buffer[..read]);
            if bytes.capacity() - bytes.len() < READ {
                break;
            }
            read = match self.read() {
                Ok(read) => read,
                Err(error) if is_pause(&error) => 0,
                Err(error) => {
                    self.error = Some(error);
                    0
                }
            };
        }
        Ok(Fill::More(bytes.into()))
    }

    fn size(&self) -> Option<u64> {
        Some(self.file.as_ref()?.metadata().ok()?.len())
    }

    fn reopen(&self) -> io::Result<Box<dyn Source>> {
        Ok(Box::new(Self::file(self.file.as_ref().ok_or(ErrorKind::Unsupported)?)?))
    }

    fn read_at(&self, offset: u64, len: u64) -> io::Result<Bytes> {
        let (file, size) = self.file.as_ref().zip(self.size()).ok_or(ErrorKind::Unsupported)?;
        let len = len.min(size.saturating_sub(offset)) as usize;
        stackmill_sys::map(file, offset, len, stackmill_sys::Paging::OnDemand)
    }
}

/// A source with some of its bytes already taken, to be read again from those on.
pub fn rewound(head: Bytes, rest: Live) -> Box<dyn Source> {
    Box::new(crate::stream::Rewound { hole: 0, head: Some(head), rest: Box::new(rest) })
}
