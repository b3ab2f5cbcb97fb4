//! Readers that block, each on a thread of its own. Here they answer `WouldBlock` instead.

use std::io::{self, ErrorKind, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::time::Duration;

use bytes::{Buf, Bytes};
use stackmill_sys::threads;

use crate::decompress::Layer;

const CHUNK: usize = 128 << 10;
/// The short wait keeps a busy pipe from looking idle between two writes.
const PIPE_WAIT: Duration = Duration::from_millis(5);

enum Message {
    Chunk(io::Result<Bytes>),
    /// A decompressor has used up its input.
    NeedsInput,
}

fn spawn<R: Read>(
    sender: SyncSender<Message>,
    open: impl FnOnce() -> io::Result<R> + Send + 'static,
) -> io::Result<()> {
    threads::spawn("reader", move || {
        if let Err(error) = open().and_then(|reader| send_chunks(reader, &sender)) {
            // The receiver may be gone.
            let _ = sender.send(Message::Chunk(Err(error)));
        }
    })
}

/// Returns at the reader's end, or once the receiver is gone.
fn send_chunks(mut reader: impl Read, sender: &SyncSender<Message>) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK];
    loop {
        let read = match reader.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            other => other?,
        };
        if read == 0 || sender.send(Message::Chunk(Ok(Bytes::copy_from_slice(&buffer[..read])))).is_err() {
            return Ok(());
        }
    }
}

/// A pipe or a FIFO, whose opening may block too.
pub(super) struct PipeReader {
    messages: Receiver<Message>,
    chunk: Bytes,
}

impl PipeReader {
    pub fn new<R: Read>(open: impl FnOnce() -> io::Result<R> + Send + 'static) -> io::Result<Self> {
        let (sender, messages) = sync_channel(16);
        spawn(sender, open)?;
        Ok(Self { messages, chunk: Bytes::new() })
    }
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.is_empty() {
            match self.messages.recv_timeout(PIPE_WAIT) {
                Ok(Message::Chunk(chunk)) => self.chunk = chunk?,
                Ok(Message::NeedsInput) | Err(RecvTimeoutError::Timeout) => {
                    return Err(ErrorKind::WouldBlock.into());
                }
                Err(RecvTimeoutError::Disconnected) => return Ok(0),
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

/// Removes a layer. Its thread gets input only through [`Read::read`], so `WouldBlock` means that all which has
/// arrived is unpacked, and never that the thread is slow.
pub(super) struct Unpacker {
    packed: Box<dyn Read + Send>,
    inputs: Sender<Bytes>,
    messages: Receiver<Message>,
    needs_input: bool,
    chunk: Bytes,
}

/// The other end of an [`Unpacker`]. An empty chunk is the end of the input.
struct RequestingReader {
    requests: SyncSender<Message>,
    inputs: Receiver<Bytes>,
    chunk: Bytes,
}

impl Read for RequestingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.is_empty() {
            self.requests.send(Message::NeedsInput).map_err(|_| ErrorKind::BrokenPipe)?;
            self.chunk = self.inputs.recv().map_err(|_| ErrorKind::BrokenPipe)?;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

impl Unpacker {
    pub fn new(layer: Layer, packed: Box<dyn Read + Send>) -> io::Result<Self> {
        let (sender, messages) = sync_channel(2);
        let (inputs, received) = channel();
        let requesting = RequestingReader { requests: sender.clone(), inputs: received, chunk: Bytes::new() };
        spawn(sender, move || layer.remove(requesting))?;
        Ok(Self { packed, inputs, messages, needs_input: false, chunk: Bytes::new() })
    }
}

impl Read for Unpacker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            if self.needs_input {
                let mut input = vec![0; CHUNK];
                let read = self.packed.read(&mut input)?;
                input.truncate(read);
                // If the thread has ended, the next message says so.
                let _ = self.inputs.send(input.into());
                self.needs_input = false;
            }
            match self.messages.recv() {
                Ok(Message::Chunk(chunk)) => self.chunk = chunk?,
                Ok(Message::NeedsInput) => self.needs_input = true,
                Err(_) => return Ok(0),
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
