//! Read-only file mappings that survive the file being truncated.
//!
//! Touching a mapped page past the end of its file raises SIGBUS. Here such a page reads as zeros
//! instead, which every parser already has to treat as damage.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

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

pub(crate) fn page_size() -> usize {
    // SAFETY: The call only returns a constant of the system.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Maps `len` bytes from `offset`. They stay mapped while any clone or slice of them lives.
///
/// Pages come in at their first use. The kernel maps many for each fault, and asking for all at once takes longer.
pub fn map(file: &File, offset: u64, len: usize) -> io::Result<Bytes> {
    if len == 0 {
        return Ok(Bytes::new());
    }
    let mut options = MmapOptions::new();
    options.offset(offset).len(len);
    // SAFETY: another process can change or truncate the file. Truncation is absorbed by the guard.
    // A change in place shows as other bytes to parsers that check every bound. One risk remains, as in
    // any program that maps files: text may change between its check as UTF-8 and its use.
    let map = unsafe { options.map(file)? };
    Ok(Bytes::from_owner(Guarded { _guard: Guard::new(&map)?, map }))
}

/// Like [`map`], but reads the bytes where the file system cannot map them, as FUSE with `direct_io` cannot.
/// That moves the file's position.
pub fn map_or_read(mut file: &File, offset: u64, len: usize) -> io::Result<Bytes> {
    match map(file, offset, len) {
        Err(cause) if cause.raw_os_error() == Some(libc::ENODEV) => {}
        mapped => return mapped,
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len)?;
    file.seek(SeekFrom::Start(offset))?;
    file.take(len as u64).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// Like FUSE with `direct_io`, sysfs refuses a mapping with `ENODEV`.
    #[test]
    fn a_file_that_cannot_be_mapped_is_read() {
        let path = "/sys/devices/system/cpu/possible";
        let file = File::open(path).unwrap();
        assert!(map(&file, 0, 4096).is_err());
        assert_eq!(map_or_read(&file, 1, 4095).unwrap(), std::fs::read(path).unwrap()[1..]);
    }

    #[test]
    fn a_truncated_file_reads_as_zeros() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![7; 1 << 20]).unwrap();
        let bytes = map(&file, 100, (1 << 20) - 100).unwrap();
        file.set_len(1 << 16).unwrap();
        assert_eq!(bytes.iter().map(|&byte| usize::from(byte)).sum::<usize>(), 7 * ((1 << 16) - 100));
    }
}
