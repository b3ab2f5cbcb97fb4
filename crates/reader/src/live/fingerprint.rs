//! Recognises a file's content through renaming, copying and compression.

use std::io;

use serde::{Deserialize, Serialize};

use super::content::LiveContent;

/// How many bytes are checked at each end.
pub(super) const SPAN: u64 = 4096;
const PREFIX_LENGTHS: [u64; 4] = [32, 128, 512, 2048];

/// Checksums of the first `bytes` of some content. Checkpoints store this form.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub bytes: u64,
    /// A header of this length is left out, since its writer changes it.
    pub skipped: u64,
    /// The CRC-32 of the first and of the last 4 KiB.
    pub checksum: u32,
    /// The CRC-32 of the first 32, 128, 512 and 2048 bytes, which recognise a shorter copy.
    pub prefixes: Vec<u32>,
}

fn prefixes_of(head: &[u8]) -> Vec<u32> {
    PREFIX_LENGTHS.iter().filter_map(|&len| head.get(..len as usize)).map(crc32fast::hash).collect()
}

impl LiveContent {
    /// `None` if the content is shorter than `bytes`.
    pub fn fingerprint(&mut self, bytes: u64, skipped: u64) -> io::Result<Option<Fingerprint>> {
        let skipped = skipped.min(bytes).min(SPAN);
        let head = self.read(0, bytes.min(SPAN) as usize)?;
        let end_start = bytes.saturating_sub(SPAN).max(skipped);
        let end = self.read(end_start, (bytes - end_start) as usize)?;
        if (head.len() as u64) < bytes.min(SPAN) || (end.len() as u64) < bytes - end_start {
            return Ok(None);
        }
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&head[skipped as usize..]);
        checksum.update(&end);
        let prefixes = if skipped == 0 { prefixes_of(&head) } else { Vec::new() };
        Ok(Some(Fingerprint { bytes, skipped, checksum: checksum.finalize(), prefixes }))
    }

    /// The fingerprint of as much as there is, up to `limit` bytes.
    pub fn fingerprint_of_start(&mut self, limit: usize) -> io::Result<Fingerprint> {
        let len = self.read(0, limit)?.len();
        Ok(self.fingerprint(len as u64, 0)?.unwrap_or_default())
    }

    /// Whether it starts with the bytes of which the fingerprint was taken.
    pub fn starts_with(&mut self, fingerprint: &Fingerprint) -> io::Result<bool> {
        // The prefixes spare most of the decompression that the checksum needs.
        if !self.prefixes()?.starts_with(&fingerprint.prefixes) {
            return Ok(false);
        }
        let own = self.fingerprint(fingerprint.bytes, fingerprint.skipped)?;
        Ok(own.is_some_and(|own| own.checksum == fingerprint.checksum))
    }

    /// Whether it seems to be a copy that was made before the last bytes of the fingerprint were written.
    pub fn is_start_of(&mut self, fingerprint: &Fingerprint) -> io::Result<bool> {
        let prefixes = self.prefixes()?;
        Ok(!prefixes.is_empty()
            && fingerprint.prefixes.starts_with(&prefixes)
            && self.read(fingerprint.bytes.saturating_sub(1), 1)?.is_empty())
    }

    fn prefixes(&mut self) -> io::Result<Vec<u32>> {
        Ok(prefixes_of(&self.read(0, SPAN as usize)?))
    }
}
