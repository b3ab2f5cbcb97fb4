//! A source that gets only the bytes which its owner gives it. So the owner knows how far a decoder has read.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use stackmill_model::{Fill, Source};
use stackmill_sys::threads::lock;

use super::content::LiveContent;
use super::handle::FileHandle;
use crate::stream::MAX_GROWTH;

const LOOK_AHEAD_READ: usize = 256 << 10;

#[derive(Default)]
struct Shared {
    /// Bytes that the decoder has yet to get. The first `room` of them are free, for what it had not used.
    given: Vec<u8>,
    room: usize,
    /// How much the decoder had not used when it last asked in vain.
    unread: usize,
    end: Option<Result<(), String>>,
}

#[derive(Default)]
pub struct Feed(Arc<Mutex<Shared>>);

struct FeedSource {
    shared: Arc<Mutex<Shared>>,
    /// Set if the source is this file from its first byte.
    file: Option<FileHandle>,
}

impl Feed {
    /// The decoder's end, which will be given `content` from `offset` on.
    pub fn source(&self, content: &LiveContent, offset: u64) -> Box<dyn Source> {
        let is_whole_file = offset == 0 && content.is_file_as_it_lies();
        Box::new(FeedSource { shared: self.0.clone(), file: is_whole_file.then(|| content.handle().clone()) })
    }

    /// At least `len`. A long record is copied each time, so it has to grow by as much as it has.
    pub fn wanted(&self, len: usize) -> usize {
        len.max(lock(&self.0).unread.min(MAX_GROWTH))
    }

    /// Reads up to `len` bytes at `offset`, and returns them for [`Self::give`].
    pub fn read(&self, content: &mut LiveContent, offset: u64, len: usize) -> io::Result<FeedChunk> {
        if content.read(offset, len.min(1))?.is_empty() {
            return Ok(FeedChunk::default());
        }
        let room = lock(&self.0).unread;
        let mut bytes = vec![0; room];
        content.append_to(&mut bytes, offset, len)?;
        Ok(FeedChunk { bytes, room })
    }

    pub fn give(&self, chunk: FeedChunk) {
        let mut shared = lock(&self.0);
        if shared.given.len() == shared.room {
            shared.given = chunk.bytes;
            shared.room = chunk.room;
        } else {
            shared.given.extend_from_slice(chunk.bytes());
        }
    }

    /// Ends the input after what has been given, perhaps with a failure.
    pub fn end(&self, end: Result<(), String>) {
        lock(&self.0).end = Some(end);
    }
}

/// New bytes, with room before them for those that the decoder has left over.
#[derive(Default)]
pub struct FeedChunk {
    bytes: Vec<u8>,
    room: usize,
}

impl FeedChunk {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[self.room..]
    }
}

impl Source for FeedSource {
    fn refill(&mut self, unread: &[u8]) -> io::Result<Fill> {
        let mut shared = lock(&self.shared);
        let mut given = std::mem::take(&mut shared.given);
        let room = std::mem::take(&mut shared.room);
        if given.len() == room {
            shared.unread = unread.len();
            return match shared.end.clone() {
                None => Ok(Fill::Waiting),
                Some(end) => end.map(|()| Fill::End).map_err(io::Error::other),
            };
        }
        let Some(start) = room.checked_sub(unread.len()) else {
            return Ok(Fill::More([unread, &given[room..]].concat().into()));
        };
        given[start..room].copy_from_slice(unread);
        Ok(Fill::More(Bytes::from(given).slice(start..)))
    }

    fn size(&self) -> Option<u64> {
        self.file.as_ref()?.size().ok()
    }

    fn reopen(&self) -> io::Result<Box<dyn Source>> {
        Ok(Box::new(LookAhead { file: self.file.clone().ok_or(ErrorKind::Unsupported)?, offset: 0 }))
    }

    fn read_at(&self, offset: u64, len: u64) -> io::Result<Bytes> {
        let file = self.file.as_ref().ok_or(ErrorKind::Unsupported)?;
        let len = len.min(file.size()?.saturating_sub(offset)) as usize;
        stackmill_sys::map_or_read(&*file.file()?, offset, len)
    }
}

/// All that a growing file holds, whatever its decoder has been given.
struct LookAhead {
    file: FileHandle,
    offset: u64,
}

impl Source for LookAhead {
    fn refill(&mut self, unread: &[u8]) -> io::Result<Fill> {
        if !self.file.size().is_ok_and(|size| size > self.offset) {
            return Ok(Fill::Waiting);
        }
        let mut bytes = unread.to_vec();
        self.file.append_to(&mut bytes, self.offset, unread.len().clamp(LOOK_AHEAD_READ, MAX_GROWTH))?;
        self.offset += (bytes.len() - unread.len()) as u64;
        Ok(if bytes.len() > unread.len() { Fill::More(bytes.into()) } else { Fill::Waiting })
    }

    fn size(&self) -> Option<u64> {
        self.file.size().ok()
    }
}
