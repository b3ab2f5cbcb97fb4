//! Which kernel this machine runs.

use std::fs;

const NT_GNU_BUILD_ID: u32 = 3;

/// The build ID among the running kernel's ELF notes.
pub fn kernel_build_id() -> Option<Vec<u8>> {
    let notes = fs::read("/sys/kernel/notes").ok()?;
    let mut rest = &notes[..];
    while let Some((header, body)) = rest.split_first_chunk::<12>() {
        let [name_len, len, kind] = [0, 1, 2].map(|index| u32::from_ne_bytes(header.as_chunks().0[index]));
        let (name, after) = body.split_at_checked((name_len as usize).next_multiple_of(4))?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return Some(after.get(..len as usize)?.to_vec());
        }
        rest = after.get((len as usize).next_multiple_of(4)..)?;
    }
    None
}
