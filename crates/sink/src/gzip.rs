//! Writes gzip on several threads. It is one member, since some readers stop after the first.

use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use stackmill_sys::threads;

/// Level 6 takes several times as long, to save a few percent of this repetitive data.
const LEVEL: u32 = 3;
/// Each block is compressed on its own, so the output does not depend on the number of threads.
const BLOCK_BYTES: usize = 256 << 10;
const BLOCKS_PER_JOB: usize = 4;
/// Deflate, with no flags, no time and an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

pub(crate) struct GzipWriter<W> {
    out: W,
    pub jobs: usize,
    has_header: bool,
    waiting: Vec<u8>,
    crc: Crc,
}

impl<W: Write> GzipWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, jobs: 1, has_header: false, waiting: Vec::new(), crc: Crc::new() }
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.write_waiting()?;
        // A stream without content is just the mark of the last block.
        self.out.write_all(&DeflateEncoder::new(Vec::new(), Compression::none()).finish()?)?;
        self.out.write_all(&self.crc.sum().to_le_bytes())?;
        self.out.write_all(&self.crc.amount().to_le_bytes())?;
        Ok(self.out)
    }

    fn write_waiting(&mut self) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_header, true) {
            self.out.write_all(&HEADER)?;
        }
        for block in threads::map(self.jobs, self.waiting.chunks(BLOCK_BYTES).collect(), compress) {
            let (bytes, crc) = block?;
            self.crc.combine(&crc);
            self.out.write_all(&bytes)?;
        }
        self.waiting.clear();
        Ok(())
    }
}

/// Flushing ends the block on a whole byte, so that the next can follow it.
fn compress(block: &[u8]) -> io::Result<(Vec<u8>, Crc)> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(LEVEL));
    encoder.write_all(block)?;
    let mut crc = Crc::new();
    crc.update(block);
    Ok((encoder.flush_finish()?, crc))
}

impl<W: Write> Write for GzipWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let capacity = self.jobs.max(1) * BLOCKS_PER_JOB * BLOCK_BYTES;
        if self.waiting.len() == capacity {
            self.write_waiting()?;
        }
        let len = bytes.len().min(capacity - self.waiting.len());
        self.waiting.extend_from_slice(&bytes[..len]);
        Ok(len)
    }

    /// Only whole blocks are written, so that the output does not depend on when this is called.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    fn gzip(text: &[u8], jobs: usize) -> Vec<u8> {
        let mut writer = GzipWriter { jobs, ..GzipWriter::new(Vec::new()) };
        text.chunks(100_003).for_each(|piece| writer.write_all(piece).unwrap());
        writer.finish().unwrap()
    }

    #[test]
    fn any_length_is_one_member_and_the_same_on_any_number_of_threads() {
        let text = Vec::from_iter((0..400_000u32).flat_map(|number| (number / 7).to_le_bytes()));
        for len in [0, 1, BLOCK_BYTES, BLOCKS_PER_JOB * BLOCK_BYTES, text.len()] {
            let (packed, mut unpacked) = (gzip(&text[..len], 1), Vec::new());
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
            assert!(unpacked == text[..len], "{len} bytes");
            assert!(gzip(&text[..len], 3) == packed, "{len} bytes");
        }
    }
}
