//! Reads numbers and strings at offsets into Go's tables.

use gimli::{EndianSlice, Reader, RunTimeEndian};

use crate::elf::{Elf, LinkAddr};

#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(EndianSlice<'a, RunTimeEndian>);

impl<'a> Fields<'a> {
    /// The file's bytes from an address on.
    pub fn at(elf: &'a Elf, address: u64) -> Self {
        Self(EndianSlice::new(elf.bytes_at(LinkAddr(address)), elf.endian))
    }

    pub fn reader(self, at: usize) -> Option<EndianSlice<'a, RunTimeEndian>> {
        let mut reader = self.0;
        reader.skip(at).ok()?;
        Some(reader)
    }

    pub fn number(self, at: usize, size: usize) -> Option<u64> {
        self.reader(at)?.read_uint(size).ok()
    }

    /// An offset or a count. It fits in 32 bits, so sums of a few cannot overflow.
    pub fn index(self, at: usize, size: usize) -> Option<usize> {
        Some(u32::try_from(self.number(at, size)?).ok()? as usize)
    }

    pub fn text(self, at: usize) -> Option<&'a [u8]> {
        Some(self.reader(at)?.read_null_terminated_slice().ok()?.slice())
    }
}
