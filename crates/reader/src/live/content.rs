//! The plain bytes of a growing input, by their offset.
//!
//! Offsets count from after a byte order mark or a leading hole, and within any compression. So they are the same in
//! a log and in every copy that rotation makes of it.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::fingerprint::SPAN;
use super::handle::FileHandle;
use super::sequential::Sequential;
use super::threaded::PipeReader;
use crate::decompress::Layer;
use crate::nuls::leading_nuls;

const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";
const HOLE_READ: usize = 256 << 10;

pub struct LiveContent {
    handle: FileHandle,
    kind: Kind,
}

enum Kind {
    /// The content starts at this offset of the file.
    Plain(u64),
    Packed {
        /// `None` while nothing is being read, which saves a thread.
        unpacked: Option<Box<Sequential>>,
        /// Makes the end of the file that of the compressed stream.
        is_complete: Arc<AtomicBool>,
    },
    Pipe(Box<Sequential>),
}

struct FileReader {
    handle: FileHandle,
    offset: u64,
    is_complete: Arc<AtomicBool>,
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.handle.read(self.offset, buffer.len())?;
        if bytes.is_empty() && !buffer.is_empty() && !self.is_complete.load(Relaxed) {
            return Err(ErrorKind::WouldBlock.into());
        }
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl LiveContent {
    /// `None` if the file's first bytes are yet to be written: it is too short to tell whether it is compressed, or
    /// has only a hole, or has a blank header before binary data, as `perf record --switch-output` leaves it.
    pub fn of_file(handle: FileHandle) -> io::Result<Option<Self>> {
        let start = handle.read(0, 16)?;
        if start.len() < Layer::bytes_to_tell(&start) {
            return Ok(None);
        }
        let kind = if start.starts_with(UTF8_MARK) {
            Kind::Plain(UTF8_MARK.len() as u64)
        } else if Layer::of(&start).is_some() {
            Kind::Packed { unpacked: None, is_complete: Arc::default() }
        } else if start[0] != 0 {
            Kind::Plain(0)
        } else {
            let Some(hole) = hole_before_text(&handle)? else { return Ok(None) };
            Kind::Plain(hole)
        };
        Ok(Some(Self { handle, kind }))
    }

    /// The bytes as they lie in the file.
    pub fn raw(handle: FileHandle) -> Self {
        Self { handle, kind: Kind::Plain(0) }
    }

    pub fn of_pipe(open: impl FnOnce() -> io::Result<File> + Send + 'static) -> io::Result<Self> {
        let pipe = Sequential::new(Box::new(PipeReader::new(open)?), true);
        Ok(Self { handle: FileHandle::default(), kind: Kind::Pipe(Box::new(pipe)) })
    }

    pub fn handle(&self) -> &FileHandle {
        &self.handle
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.kind, Kind::Packed { .. })
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self.kind, Kind::Pipe(_))
    }

    /// Whether a thread is decompressing it.
    pub fn is_being_unpacked(&self) -> bool {
        matches!(self.kind, Kind::Packed { unpacked: Some(_), .. })
    }

    /// Whether its offsets are those of the file.
    pub fn is_file_as_it_lies(&self) -> bool {
        matches!(self.kind, Kind::Plain(0))
    }

    /// The content's length in a file of this length, unless only reading would tell.
    pub fn len_in(&self, file_len: u64) -> Option<u64> {
        if let Kind::Plain(start) = self.kind { Some(file_len.saturating_sub(start)) } else { None }
    }

    /// Up to `len` bytes from `offset`. A pipe cannot go back by more than a few of them.
    pub fn read(&mut self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes, offset, len)?;
        Ok(bytes)
    }

    pub(super) fn append_to(&mut self, bytes: &mut Vec<u8>, offset: u64, len: usize) -> io::Result<()> {
        match &mut self.kind {
            Kind::Plain(start) => return self.handle.append_to(bytes, start.saturating_add(offset), len),
            Kind::Pipe(pipe) => pipe.append_to(bytes, offset, len),
            Kind::Packed { unpacked, is_complete } => {
                unpacked.take_if(|unpacked| !unpacked.can_reach(offset, len));
                let open = || {
                    let (handle, is_complete) = (self.handle.clone(), is_complete.clone());
                    Box::new(Sequential::new(Box::new(FileReader { handle, offset: 0, is_complete }), false))
                };
                unpacked.get_or_insert_with(open).append_to(bytes, offset, len);
            }
        }
        Ok(())
    }

    /// Takes a compressed file to be whole, so that it is damage if its stream is not.
    pub fn expect_no_more(&mut self) {
        if let Kind::Packed { is_complete, .. } = &self.kind {
            is_complete.store(true, Relaxed);
        }
    }

    /// Tells whether a pipe or a compressed stream ends at `offset`, and whether by a failure.
    pub fn end_at(&self, offset: u64) -> Option<Result<(), String>> {
        let (Kind::Pipe(sequential) | Kind::Packed { unpacked: Some(sequential), .. }) = &self.kind else {
            return None;
        };
        let end = sequential.end.as_ref().filter(|_| offset >= sequential.received())?;
        Some(end.as_ref().copied().map_err(ToString::to_string))
    }

    /// Frees what decompression holds. The next read starts again from the front.
    pub fn release(&mut self) {
        if let Kind::Packed { unpacked, is_complete } = &mut self.kind {
            *unpacked = None;
            *is_complete = Arc::default();
        }
    }
}

/// The number of NULs that a file starts with, if text follows them. `copytruncate` leaves such a hole under a writer
/// without `O_APPEND`.
fn hole_before_text(handle: &FileHandle) -> io::Result<Option<u64>> {
    let mut offset = match rustix::fs::seek(&*handle.file()?, rustix::fs::SeekFrom::Data(0)) {
        Ok(data) => data,
        Err(rustix::io::Errno::NXIO) => return Ok(None),
        Err(_) => 0,
    };
    loop {
        let bytes = handle.read(offset, HOLE_READ)?;
        let nuls = leading_nuls(&bytes);
        offset += nuls as u64;
        if bytes.is_empty() {
            return Ok(None);
        }
        if nuls < bytes.len() {
            let is_text = !handle.read(offset, SPAN as usize)?.contains(&0);
            return Ok(is_text.then_some(offset));
        }
    }
}
