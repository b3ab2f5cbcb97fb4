//! The plain bytes of a pipe or of a compressed file, which come only from front to back.

use std::io::{self, ErrorKind, Read};
use std::time::{Duration, Instant};

use super::fingerprint::SPAN;
use super::threaded::Unpacker;
use crate::decompress::{Layer, MAX_LAYERS, too_many_layers};
use crate::nuls::leading_nuls;

const READ: usize = 64 << 10;
/// A pipe that trickles is not waited on for longer than this at a time.
const MAX_PIPE_TIME: Duration = Duration::from_millis(25);

pub(super) struct Sequential {
    reader: Box<dyn Read + Send>,
    /// The first bytes, until there are enough to tell whether they are compressed.
    start: Option<Vec<u8>>,
    layers: usize,
    is_pipe: bool,
    /// The first bytes are kept for fingerprints.
    head: Vec<u8>,
    /// From a little before the last offset that was asked for.
    buffer: Vec<u8>,
    buffer_offset: u64,
    /// Set once the reader has ended or failed.
    pub end: Option<io::Result<()>>,
}

impl Sequential {
    pub fn new(reader: Box<dyn Read + Send>, is_pipe: bool) -> Self {
        Self {
            reader,
            start: Some(Vec::new()),
            layers: 0,
            is_pipe,
            head: Vec::new(),
            buffer: Vec::new(),
            buffer_offset: 0,
            end: None,
        }
    }

    /// Whether these bytes can be read without starting again.
    pub fn can_reach(&self, offset: u64, len: usize) -> bool {
        offset >= self.buffer_offset || offset.saturating_add(len as u64) <= self.head.len() as u64
    }

    /// Appends up to `len` bytes from `offset`.
    pub fn append_to(&mut self, bytes: &mut Vec<u8>, offset: u64, len: usize) {
        let end = offset.saturating_add(len as u64);
        if end <= self.head.len() as u64 {
            bytes.extend_from_slice(&self.head[offset as usize..end as usize]);
            return;
        }
        let started = Instant::now();
        while self.end.is_none() && self.received() < end {
            let unwanted = offset.saturating_sub(SPAN + self.buffer_offset).min(self.buffer.len() as u64);
            self.buffer.drain(..unwanted as usize);
            self.buffer_offset += unwanted;
            match self.fill() {
                Ok(0) => self.end = Some(Ok(())),
                Ok(_) if self.is_pipe && started.elapsed() > MAX_PIPE_TIME => break,
                Ok(_) => {}
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => break,
                Err(error) => self.end = Some(Err(error)),
            }
        }
        let index =
            |offset: u64| offset.saturating_sub(self.buffer_offset).min(self.buffer.len() as u64) as usize;
        bytes.extend_from_slice(&self.buffer[index(offset)..index(end)]);
    }

    /// How many plain bytes have come so far.
    pub fn received(&self) -> u64 {
        self.buffer_offset + self.buffer.len() as u64
    }

    fn fill(&mut self) -> io::Result<usize> {
        self.remove_layers()?;
        let mut chunk = [0; READ];
        let read = self.reader.read(&mut chunk)?;
        // The copy of a file that starts with a hole has NULs there.
        let hole = if self.head.is_empty() && !self.is_pipe { leading_nuls(&chunk[..read]) } else { 0 };
        let new = &chunk[hole..read];
        self.head.extend_from_slice(&new[..new.len().min(SPAN as usize - self.head.len())]);
        self.buffer.extend_from_slice(new);
        Ok(read)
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
                    self.reader = Box::new(Unpacker::new(layer, whole)?);
                    self.start = Some(Vec::new());
                    self.layers += 1;
                }
            }
        }
        Ok(())
    }
}
