//! Opening a trace: whatever it is, the result is plain bytes.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::path::Path;

use bytes::Bytes;
use stackmill_model::{Fill, Source};

use crate::decompress::{Layer, MAX_LAYERS, too_many_layers};
use crate::file::{MappedFile, WINDOW};
use crate::nuls::leading_nuls;
use crate::progress::{Counted, Expanded, Progress};
use crate::stream::{Rewound, SourceReader, Stream};
use crate::tar_header::starts_with_header;

/// The window for each of many files that are read side by side.
const NARROW_WINDOW: usize = MIN_HEAD;
const MIN_HEAD: usize = 256 << 10;
/// How many leading NULs are read in search of their end, so that `/dev/zero` gets an answer.
const MAX_SEARCHED_NULS: u64 = 1 << 30;

/// An open trace whose first bytes can be looked at.
pub struct Input {
    /// The number of NUL bytes before the head.
    hole: u64,
    head: Bytes,
    rest: Box<dyn Source>,
}

impl Input {
    /// Opens a file, FIFO or device; `-` is standard input.
    pub fn open(path: &Path, progress: &Progress) -> io::Result<Self> {
        Self::open_with_window(path, WINDOW, progress)
    }

    /// Opens one of many files that will be read side by side.
    pub fn open_narrow(path: &Path, progress: &Progress) -> io::Result<Self> {
        Self::open_with_window(path, NARROW_WINDOW, progress)
    }

    fn open_with_window(path: &Path, window: usize, progress: &Progress) -> io::Result<Self> {
        let mut file = if path.as_os_str() == "-" {
            File::from(io::stdin().as_fd().try_clone_to_owned()?)
        } else {
            File::open(path)?
        };
        // Files in /proc claim to be empty, and some file systems cannot be mapped.
        let metadata = file.metadata()?;
        if metadata.is_file()
            && metadata.len() > 0
            && file.stream_position()? == 0
            && stackmill_sys::map(&file, 0, 1).is_ok()
        {
            let mut mapped = MappedFile::new(file, window, progress.clone())?;
            return match mapped.skip_hole() {
                0 => Self::new(Box::new(mapped), progress),
                hole => Self { hole, ..Self::peek(Box::new(mapped))? }.past_hole(),
            };
        }
        // A larger pipe means fewer wake-ups. It fails harmlessly on anything else.
        let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
        Self::from_reader(file, progress)
    }

    pub fn from_reader(reader: impl Read + Send + 'static, progress: &Progress) -> io::Result<Self> {
        Self::new(Box::new(Stream::new(Counted { reader, progress: progress.clone() })), progress)
    }

    fn new(mut source: Box<dyn Source>, progress: &Progress) -> io::Result<Self> {
        for _ in 0..=MAX_LAYERS {
            let input = Self::peek(source)?;
            let Some(layer) = Layer::of(&input.head) else { return input.past_hole() };
            let reader = layer.remove(input.into_reader())?;
            source = Box::new(Stream::new(Expanded { reader, progress: progress.clone() }));
        }
        Err(too_many_layers())
    }

    fn peek(mut rest: Box<dyn Source>) -> io::Result<Self> {
        let head = match rest.refill(&[])? {
            Fill::More(head) => head,
            Fill::Waiting | Fill::End => Bytes::new(),
        };
        Ok(Self { hole: 0, head, rest })
    }

    /// Moves the head past leading NULs, which `copytruncate` leaves under a writer without `O_APPEND`.
    /// If nothing else follows, the head holds the last of them.
    fn past_hole(mut self) -> io::Result<Self> {
        // A header starts with its name, which may be empty.
        if starts_with_header(&self.head) {
            return Ok(self);
        }
        let limit = self.hole.saturating_add(MAX_SEARCHED_NULS);
        loop {
            let nuls = leading_nuls(&self.head);
            if nuls < self.head.len() {
                // A shorter chunk is the last one.
                let wanted = if self.head.len() < MIN_HEAD { 0 } else { MIN_HEAD };
                self.hole += nuls as u64;
                self.head = self.head.slice(nuls..);
                self.advance(0, wanted)?;
                return Ok(self);
            }
            if self.hole >= limit {
                return Ok(self);
            }
            let Fill::More(next) = self.rest.refill(&[])? else { return Ok(self) };
            self.hole += nuls as u64;
            self.head = next;
        }
    }

    /// The first bytes after any leading NULs: at least 256 KiB, unless the input is shorter.
    /// The NULs remain part of the input, for its decoder to judge.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// Drops the first `len` bytes of the head, and reads on until it holds `wanted` bytes or all.
    pub fn advance(&mut self, len: usize, wanted: usize) -> io::Result<()> {
        if len > 0 {
            self.hole = 0;
        }
        self.head = self.head.slice(len..);
        while self.head.len() < wanted
            && let Fill::More(head) = self.rest.refill(&self.head)?
        {
            self.head = head;
        }
        Ok(())
    }

    pub fn into_source(self) -> Box<dyn Source> {
        Box::new(Rewound { hole: self.hole, head: Some(self.head), rest: self.rest })
    }

    /// Whether these are the bytes of a regular file, neither compressed nor re-encoded.
    pub fn is_file_as_it_lies(&self) -> bool {
        self.rest.size().is_some()
    }

    /// Tells a short input from one that breaks off.
    pub fn failure_after_head(&mut self) -> Option<io::Error> {
        self.advance(0, self.head.len() + 1).err()
    }

    pub fn into_reader(self) -> impl Read + Send + 'static {
        SourceReader::new(self.into_source())
    }

    /// Makes the input readable in any order, by copying a stream to an unnamed temporary file.
    /// An error in the stream ends the copy early, and is returned beside what came before it.
    /// The copy also ends once it is `enough` bytes long.
    pub fn into_seekable(self, enough: u64) -> io::Result<(Self, Option<io::Error>)> {
        if self.rest.size().is_some() {
            return Ok((self, None));
        }
        let explain = |error: io::Error| {
            io::Error::other(format!(
                "cannot copy it to a temporary file: {error}; set TMPDIR to a roomier folder"
            ))
        };
        let mut copy = tempfile::tempfile().map_err(explain)?;
        let mut source = self.into_source();
        let cut = loop {
            match source.refill(&[]) {
                Ok(Fill::More(chunk)) if copy.stream_position()? < enough => {
                    copy.write_all(&chunk).map_err(explain)?
                }
                Ok(_) => break None,
                Err(error) => break Some(error),
            }
        };
        Ok((Self::peek(Box::new(MappedFile::new(copy, WINDOW, Progress::default())?))?, cut))
    }
}

/// Whether a path is `-`, a FIFO or a device, none of which can be read twice.
pub fn is_stream(path: &Path) -> bool {
    path.as_os_str() == "-" || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Reads and decompresses a whole text file that is no trace. It may be up to `mebibytes` long.
pub fn read_text(path: &Path, mebibytes: u64) -> io::Result<Vec<u8>> {
    let limit = mebibytes << 20;
    let mut text = Vec::new();
    Input::open(path, &Progress::default())?.into_reader().take(limit + 1).read_to_end(&mut text)?;
    if text.len() as u64 > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {mebibytes} MiB")));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_of_an_endless_stream_ends() {
        let input = Input::from_reader(io::repeat(b'a'), &Progress::default()).unwrap();
        let size = input.into_seekable(3 << 20).unwrap().0.into_source().size().unwrap();
        assert!((3 << 20..5 << 20).contains(&size), "{size}");
    }
}
