//! Compressed streams that follow each other, with zeros as padding.
//!
//! bsdtar and tape drives pad their output to a whole block, after compression. The libraries' own decoders
//! for several streams take those zeros for a damaged header.

use std::io::{self, BufRead, BufReader, Read};

use crate::nuls::leading_nuls;

const BUFFER: usize = 128 << 10;
/// Padding ends at a multiple of this. Zeros that end elsewhere have overwritten something.
const BLOCK: u64 = 512;

/// The compressed bytes, and how many of them have been consumed.
pub(crate) struct Packed {
    reader: BufReader<Box<dyn Read + Send>>,
    position: u64,
}

/// A decoder that stops at the end of one stream, and consumes nothing after it.
pub(crate) trait StreamDecoder: Read + Sized {
    fn start(packed: Packed) -> io::Result<Self>;

    fn into_packed(self) -> Packed;
}

pub(crate) struct PaddedStreams<D> {
    /// `None` after the last stream.
    decoder: Option<D>,
}

impl<D: StreamDecoder> PaddedStreams<D> {
    pub(crate) fn new(reader: impl Read + Send + 'static) -> io::Result<Self> {
        let packed = Packed { reader: BufReader::with_capacity(BUFFER, Box::new(reader)), position: 0 };
        Ok(Self { decoder: Some(D::start(packed)?) })
    }
}

impl<D: StreamDecoder> Read for PaddedStreams<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let read = decoder.read(buffer)?;
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            if let Some(mut packed) = self.decoder.take().map(D::into_packed)
                && packed.skip_to_next_stream()?
            {
                self.decoder = Some(D::start(packed)?);
            }
        }
        Ok(0)
    }
}

impl Packed {
    /// Returns false if only padding is left.
    fn skip_to_next_stream(&mut self) -> io::Result<bool> {
        let start = self.position;
        loop {
            let bytes = self.fill_buf()?;
            if bytes.is_empty() {
                return Ok(false);
            }
            match leading_nuls(bytes) {
                0 => break,
                nuls => self.consume(nuls),
            }
        }
        if self.position > start && !self.position.is_multiple_of(BLOCK) {
            let cause = format!("NUL bytes lie between two compressed streams, at byte {start} of the file");
            return Err(io::Error::other(cause));
        }
        Ok(true)
    }
}

impl Read for Packed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer)?;
        self.position += read as u64;
        Ok(read)
    }
}

impl BufRead for Packed {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.reader.fill_buf()
    }

    fn consume(&mut self, len: usize) {
        self.reader.consume(len);
        self.position += len as u64;
    }
}
