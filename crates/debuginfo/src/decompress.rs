//! ELF files that are compressed as a whole, as distributions ship kernel modules.

use std::io::{self, Read};

use object::elf::ELFMAG;

use crate::elf::ElfError;

/// The largest modules, with their debug information, take a few hundred megabytes.
pub(crate) const MAX_BYTES: u64 = 1 << 30;
/// The endings that the kernel's build gives to compressed modules.
pub(crate) const EXTENSIONS: [&str; 3] = ["xz", "zst", "gz"];

/// The ELF file inside gzip, xz or zstd. `None` if the bytes are none of those, or hold something else.
pub(crate) fn elf_in(bytes: &[u8]) -> Result<Option<Vec<u8>>, ElfError> {
    let mut reader: Box<dyn Read> = match bytes {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::GzDecoder::new(bytes)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(bytes, true, (MAX_BYTES >> 10) as u32))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(bytes)?),
        _ => return Ok(None),
    };
    let damaged =
        |cause| io::Error::new(io::ErrorKind::InvalidData, format!("it cannot be decompressed: {cause}"));
    let mut content = Vec::new();
    reader.by_ref().take(ELFMAG.len() as u64).read_to_end(&mut content).map_err(damaged)?;
    if content != ELFMAG {
        return Ok(None);
    }
    reader.take(MAX_BYTES).read_to_end(&mut content).map_err(damaged)?;
    if content.len() as u64 > MAX_BYTES {
        return Err(ElfError::TooLarge);
    }
    Ok(Some(content))
}
