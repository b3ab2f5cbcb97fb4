//! A followed file's content, with the proof that it is still what was read before.

use std::io::{self, Seek};

use stackmill_decoder::Format;
use stackmill_reader::{FileHandle, Fingerprint, Input, LiveContent};

use crate::tail::sniff::is_binary;
use crate::tail::trace::ReadError;

/// A recorder may fill in a header of up to this length as it finishes.
pub(crate) const REWRITTEN_HEADER: u64 = 104;
/// How much of a file is in its fingerprint before any of it is read. What a recorder fills in later lies beyond.
const FIRST_TEXT_BYTES: usize = 4096;
const FIRST_BINARY_BYTES: usize = 256;

pub(crate) struct CheckedContent {
    pub content: LiveContent,
    pub fingerprint: Fingerprint,
    /// The fingerprint of a compressed file's own bytes, which can be checked without decompressing it.
    pub packed: Option<Fingerprint>,
    /// Whether the writer may yet change the last bytes that were read.
    pub is_rewritten: bool,
}

impl CheckedContent {
    /// `None` if nothing in the file can be read yet.
    pub fn of_file(handle: FileHandle) -> io::Result<Option<Self>> {
        let Some(mut content) = LiveContent::of_file(handle)? else { return Ok(None) };
        let head = content.read(0, FIRST_TEXT_BYTES)?;
        if head.is_empty() && content.end_at(0).is_none() {
            return Ok(None);
        }
        let fingerprint = if is_binary(&head) && !content.is_packed() {
            let identity = Format::of(&head).and_then(|format| format.identity.clone());
            let range = identity.unwrap_or(REWRITTEN_HEADER..head.len().min(FIRST_BINARY_BYTES) as u64);
            content.fingerprint(range.end, range.start)?
        } else {
            content.fingerprint(head.len() as u64, 0)?
        };
        let Some(fingerprint) = fingerprint else { return Ok(None) };
        let packed = if content.is_packed() { Some(packed_fingerprint(&content)?) } else { None };
        Ok(Some(Self { content, fingerprint, packed, is_rewritten: false }))
    }

    pub fn of_pipe(content: LiveContent) -> Self {
        Self { content, fingerprint: Fingerprint::default(), packed: None, is_rewritten: false }
    }

    /// Whether the file still starts with what was read from it.
    pub fn is_intact(&mut self) -> io::Result<bool> {
        match &self.packed {
            Some(packed) => LiveContent::raw(self.content.handle().clone()).starts_with(packed),
            None => self.content.starts_with(&self.fingerprint),
        }
    }

    /// To be called after a read up to `end`. Fails if those bytes may be of other content than the ones before.
    pub fn confirm(&mut self, end: u64) -> Result<(), ReadError> {
        if self.content.is_pipe() {
            return Ok(());
        }
        self.extend_fingerprint(if self.is_rewritten && self.packed.is_none() { 0 } else { end })
    }

    /// Like [`Self::confirm`], after all of the file has been read. Returns the length of its plain content, if known.
    pub fn confirm_whole(&mut self) -> Result<u64, ReadError> {
        let len = self.content.len_in(self.content.handle().file()?.metadata()?.len()).unwrap_or(0);
        self.extend_fingerprint(len)?;
        if self.packed.is_some() {
            self.packed = Some(packed_fingerprint(&self.content)?);
        }
        Ok(len)
    }

    pub fn extend_fingerprint(&mut self, end: u64) -> Result<(), ReadError> {
        if self.content.is_pipe() {
            return Ok(());
        }
        // The new fingerprint is taken first, so that a truncation at any moment shows in the old one.
        let mut longer = None;
        if end > self.fingerprint.bytes {
            longer =
                Some(self.content.fingerprint(end, self.fingerprint.skipped)?.ok_or(ReadError::Changed)?);
        }
        if !self.is_intact()? {
            return Err(ReadError::Changed);
        }
        if let Some(longer) = longer {
            self.fingerprint = longer;
        }
        Ok(())
    }

    /// Takes as much more of a plain text into its fingerprint as a first look would have, but no more than `end`.
    pub fn extend_text_fingerprint(&mut self, end: u64) -> Result<(), ReadError> {
        if self.packed.is_some() {
            return Ok(());
        }
        self.extend_fingerprint(end.min(FIRST_TEXT_BYTES as u64))
    }

    /// The file as `fold` would open it.
    pub fn open_whole(&self) -> io::Result<Input> {
        let mut file = self.content.handle().file()?.try_clone()?;
        file.rewind()?;
        Input::from_reader(file, &Default::default())
    }
}

fn packed_fingerprint(content: &LiveContent) -> io::Result<Fingerprint> {
    let len = content.handle().file()?.metadata()?.len();
    Ok(LiveContent::raw(content.handle().clone()).fingerprint(len, 0)?.unwrap_or_default())
}
