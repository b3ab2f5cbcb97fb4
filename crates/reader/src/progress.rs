//! Counts the bytes that are read, and limits what they expand to.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// All layers and members of a file of a batch may together hold this many times its size.
const MAX_EXPANSION: u64 = 1000;
/// A file of any size may expand to this much.
const MIN_ALLOWANCE: u64 = 1 << 30;

/// The bytes read so far, counted before decompression so that they compare with file sizes.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    bytes: Arc<AtomicU64>,
    /// How much of one file's size has yet to be counted.
    uncounted: Option<Arc<AtomicU64>>,
    allowance: Option<Arc<AtomicU64>>,
}

impl Progress {
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub fn restart(&self) {
        self.bytes.store(0, Relaxed);
    }

    /// The progress of one file of many, which counts its size at most, and limits its expansion.
    pub fn for_file(&self, size: u64) -> Self {
        let allowance = size.saturating_mul(MAX_EXPANSION).max(MIN_ALLOWANCE);
        Self {
            bytes: self.bytes.clone(),
            uncounted: Some(Arc::new(size.into())),
            allowance: Some(Arc::new(allowance.into())),
        }
    }

    /// The progress of an archive's member, which is under the same limit, and counted already.
    pub fn for_member(&self) -> Self {
        Self { allowance: self.allowance.clone(), ..Self::default() }
    }

    /// Counts the part of the file that did not have to be read.
    pub fn complete(&self) {
        self.advance(self.uncounted.as_ref().map_or(0, |uncounted| uncounted.load(Relaxed)));
    }

    pub(crate) fn advance(&self, bytes: u64) {
        let counted = self.uncounted.as_ref().map_or(bytes, |uncounted| take(uncounted, bytes));
        self.bytes.fetch_add(counted, Relaxed);
    }

    pub(crate) fn expand(&self, bytes: u64) -> io::Result<()> {
        match &self.allowance {
            Some(allowance) if take(allowance, bytes) < bytes => Err(io::Error::other(format!(
                "it expands to more than {} GiB and {MAX_EXPANSION} times its size, which is the limit",
                MIN_ALLOWANCE >> 30
            ))),
            _ => Ok(()),
        }
    }
}

/// Takes as much of `wanted` as is left.
fn take(left: &AtomicU64, wanted: u64) -> u64 {
    left.update(Relaxed, Relaxed, |left| left.saturating_sub(wanted)).min(wanted)
}

/// Bytes as they lie in a file or come through a pipe.
pub(crate) struct Counted<R> {
    pub reader: R,
    pub progress: Progress,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).inspect(|&read| self.progress.advance(read as u64))
    }
}

/// Bytes that come out of a layer or an archive.
pub(crate) struct Expanded<R> {
    pub reader: R,
    pub progress: Progress,
}

impl<R: Read> Read for Expanded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer)?;
        self.progress.expand(read as u64).map(|()| read)
    }
}
