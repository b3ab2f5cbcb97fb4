//! Read-only file mappings that survive the file being truncated.
//!
//! Touching a mapped page past the end of its file raises SIGBUS. Here such a page reads as zeros
//! instead, which every parser already has to treat as damage.

use std::fs::File;
use std::io;

use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};

use crate::guard::Guard;

struct Guarded {
    // Declared first, so that the range is released before its addresses can be reused.
    _guard: Guard,
    map: Mmap,
}

impl AsRef<[u8]> for Guarded {
    fn as_ref(&self) -> &[u8] {
        &self.map
    }
}

/// When the pages of a mapping are brought in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paging {
    /// At their first use: for binaries, of which little is read.
    OnDemand,
    /// In one call: for a window of a trace, which is read through.
    Upfront,
}

/// Maps `len` bytes from `offset`. They stay mapped while any clone or slice of them lives.
pub fn map(file: &File, offset: u64, len: usize, paging: Paging) -> io::Result<Bytes> {
    if len == 0 {
        return Ok(Bytes::new());
    }
    let mut options = MmapOptions::new();
    options.offset(offset).len(len);
    if paging == Paging::Upfront {
        options.populate();
    }
    // SAFETY: another process can change or truncate the file. Truncation is absorbed by the guard.
    // A change shows as other bytes, and these are only ever read by bounds-checked parsers that
    // trust no content.
    let map = unsafe { options.map(file)? };
    Ok(Bytes::from_owner(Guarded { _guard: Guard::new(&map)?, map }))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_truncated_file_reads_as_zeros() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![7; 1 << 20]).unwrap();
        let bytes = map(&file, 100, (1 << 20) - 100, Paging::Upfront).unwrap();
        file.set_len(1 << 16).unwrap();
        assert_eq!(bytes.iter().map(|&byte| usize::from(byte)).sum::<usize>(), 7 * ((1 << 16) - 100));
    }
}
