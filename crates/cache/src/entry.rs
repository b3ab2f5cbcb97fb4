//! An entry's file: a signature, the key, the content's length and CRC-32, and the content. Numbers are little-endian.
//!
//! Files are not synced, since the checksum also catches what a power cut leaves.

use bytes::Bytes;

use crate::key::Key;

const SIGNATURE: &[u8] = b"stackmill cache\n";

pub(crate) fn header(key: &Key, content: &[Bytes]) -> Bytes {
    let mut checksum = crc32fast::Hasher::new();
    content.iter().for_each(|part| checksum.update(part));
    let len: u64 = content.iter().map(|part| part.len() as u64).sum();
    [SIGNATURE, key.bytes(), &len.to_le_bytes(), &checksum.finalize().to_le_bytes()].concat().into()
}

/// `None` unless the file is a whole entry for this key.
pub fn content_of(file: &Bytes, key: &Key) -> Option<Bytes> {
    let (len, rest) = file.strip_prefix(SIGNATURE)?.strip_prefix(key.bytes())?.split_first_chunk()?;
    let (checksum, content) = rest.split_first_chunk()?;
    let is_whole = u64::from_le_bytes(*len) == content.len() as u64
        && u32::from_le_bytes(*checksum) == crc32fast::hash(content);
    is_whole.then(|| file.slice_ref(content))
}
