//! A regular file, read through a sliding mapped window.
//!
//! Mapping avoids copying the bytes that nobody looks at, which in a DWARF recording is most of
//! them. Mapped pages count as memory, so each window is unmapped when its last sample is done.

use std::fs::File;
use std::io;

use bytes::Bytes;
use stackmill_model::{Fill, Source};
use stackmill_sys::map;

use crate::Progress;

pub(crate) const WINDOW: usize = 4 << 20;

pub(crate) struct MappedFile {
    file: File,
    size: u64,
    /// The end of the last window.
    position: u64,
    window: usize,
    progress: Progress,
}

impl MappedFile {
    pub(crate) fn new(file: File, window: usize, progress: Progress) -> io::Result<Self> {
        Ok(Self { size: file.metadata()?.len(), file, position: 0, window, progress })
    }

    /// Moves past the hole that a sparse file starts with, but not past its last byte. Returns how far.
    pub(crate) fn skip_hole(&mut self) -> u64 {
        let last = self.size.saturating_sub(1);
        self.position = match rustix::fs::seek(&self.file, rustix::fs::SeekFrom::Data(0)) {
            Ok(data) => data.min(last),
            Err(rustix::io::Errno::NXIO) => last,
            Err(_) => 0,
        };
        self.progress.advance(self.position);
        self.position
    }
}

impl Source for MappedFile {
    fn refill(&mut self, unread: &[u8]) -> io::Result<Fill> {
        if self.file.metadata()?.len() < self.size {
            return Err(io::Error::other("the file shrank while it was being read"));
        }
        if self.position == self.size {
            return Ok(Fill::End);
        }
        let start = self.position - unread.len() as u64;
        let end = self.size.min(self.position + self.window.max(unread.len()) as u64);
        let window = map(&self.file, start, (end - start) as usize)?;
        self.progress.advance(end - self.position);
        self.position = end;
        Ok(Fill::More(window))
    }

    fn size(&self) -> Option<u64> {
        Some(self.size)
    }

    fn reopen(&self) -> io::Result<Box<dyn Source>> {
        Ok(Box::new(Self {
            file: self.file.try_clone()?,
            position: 0,
            progress: Progress::default(),
            ..*self
        }))
    }

    fn read_at(&self, offset: u64, len: u64) -> io::Result<Bytes> {
        let len = len.min(self.size.saturating_sub(offset));
        map(&self.file, offset, len.try_into().map_err(io::Error::other)?)
    }
}
