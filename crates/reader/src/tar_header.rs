//! Recognises the header of a tar's member.

pub(crate) const BLOCK: u64 = 512;

/// The oldest kind of tar has no magic number, but all have a checksum.
pub(crate) fn starts_with_header(head: &[u8]) -> bool {
    let Some(block) = head.get(..BLOCK as usize) else { return false };
    let header = tar::Header::from_byte_slice(block);
    let mut resummed = header.clone();
    resummed.set_cksum();
    header.cksum().is_ok_and(|stated| resummed.cksum().is_ok_and(|sum| sum == stated))
}
