//! Carries bytes from a reader that has to stay on its thread to an input on another.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use bytes::Bytes;
use stackmill_model::{Fill, Source};

use crate::stream::SourceReader;

const CHUNK: u64 = 512 << 10;
/// A member that fits lets the archive's walk go on to the next while it is being read.
const CHUNKS_AHEAD: usize = 16;

pub struct PipeWriter(SyncSender<io::Result<Bytes>>);

struct PipeSource(Receiver<io::Result<Bytes>>);

impl PipeWriter {
    pub fn new() -> (Self, impl Read + Send + 'static) {
        let (sender, receiver) = sync_channel(CHUNKS_AHEAD);
        (Self(sender), SourceReader::new(Box::new(PipeSource(receiver))))
    }

    /// Returns at the end of `content`, after its error, or once the other side has seen enough.
    pub fn carry(self, content: &mut dyn Read, size: u64) {
        loop {
            let mut chunk = Vec::with_capacity(size.min(CHUNK) as usize);
            let read = content.take(CHUNK).read_to_end(&mut chunk);
            if chunk.is_empty() && read.is_ok() {
                return;
            }
            if !chunk.is_empty() && self.0.send(Ok(chunk.into())).is_err() {
                return;
            }
            if let Err(error) = read {
                // The receiver may be gone.
                let _ = self.0.send(Err(error));
                return;
            }
        }
    }
}

impl Source for PipeSource {
    /// The pipe's only reader leaves nothing unread.
    fn refill(&mut self, _: &[u8]) -> io::Result<Fill> {
        self.0.recv().map_or(Ok(Fill::End), |chunk| chunk.map(Fill::More))
    }
}
