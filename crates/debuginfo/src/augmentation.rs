//! AArch64's augmentations `B` and `G`, which gimli refuses.
//!
//! The two letters say that return addresses are signed with the B key, and that the stack is tagged. They have no data
//! and change no rule, so a copy of the section without them unwinds the same.

use gimli::{Endianity, RunTimeEndian};

/// A length, an ID and a version precede the augmentation string of a CIE.
const AUGMENTATION_AT: usize = 9;
const DW_CFA_NOP: u8 = gimli::DW_CFA_nop.0;

/// A copy of `.eh_frame` or `.debug_frame` without the two, or `None` if it has neither. `cie_id` is the ID that
/// marks a CIE in that section.
pub(crate) fn without_aarch64_marks(section: &[u8], cie_id: u32, endian: RunTimeEndian) -> Option<Vec<u8>> {
    let mut marked = Vec::new();
    let mut offset = 0;
    while let Some(header) = section.get(offset..offset + 8)
        && let len @ 4.. = endian.read_u32(header) as usize
        && let Some(entry) = section.get(offset..offset + 4 + len)
    {
        if endian.read_u32(&header[4..]) == cie_id && first_mark(entry).is_some() {
            marked.push(offset..offset + entry.len());
        }
        offset += entry.len();
    }
    if marked.is_empty() {
        return None;
    }
    let mut copy = section[..offset].to_vec();
    for range in marked {
        // The entry keeps its length. Its pointer to a personality routine moves, but is never followed.
        let entry = &mut copy[range];
        for _ in 0..2 {
            if let Some(mark) = first_mark(entry) {
                entry[mark] = DW_CFA_NOP;
                entry[mark..].rotate_left(1);
            }
        }
    }
    Some(copy)
}

fn first_mark(cie: &[u8]) -> Option<usize> {
    let mut letters = cie.get(AUGMENTATION_AT..)?.iter().take_while(|&&letter| letter != 0);
    Some(AUGMENTATION_AT + letters.position(|letter| matches!(letter, b'B' | b'G'))?)
}
