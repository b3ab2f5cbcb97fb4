//! The records inside `perf record -z`.
//!
//! All payloads form one zstd stream that is never closed, and records straddle payloads.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use zstd::stream::raw::{Decoder, Operation};

use crate::fields::Endian;

const BLOCK: usize = 384 << 10;
/// More than the largest record.
const MIN_ROOM: usize = 72 << 10;

pub struct Decompressor {
    decoder: Decoder<'static>,
    payload: Bytes,
    /// Whether the decoder may hold output that did not fit.
    has_backlog: bool,
    block: BytesMut,
    /// How much of `block` is output.
    filled: usize,
    endian: Endian,
}

impl Decompressor {
    pub fn new(endian: Endian) -> io::Result<Self> {
        let decoder = Decoder::new()?;
        Ok(Self {
            decoder,
            payload: Bytes::new(),
            has_backlog: false,
            block: BytesMut::new(),
            filled: 0,
            endian,
        })
    }

    /// Call only after [`Self::records`] has returned `None`.
    pub fn feed(&mut self, payload: Bytes) {
        self.payload = payload;
    }

    /// The bytes of a record whose end has not come.
    pub fn fragment(&self) -> usize {
        self.filled
    }

    /// The next run of whole records, or `None` when another payload is needed.
    pub fn records(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            let whole = self.whole_records()?;
            if whole > 0 {
                self.filled -= whole;
                return Ok(Some(self.block.split_to(whole).freeze()));
            }
            if self.payload.is_empty() && !self.has_backlog {
                return Ok(None);
            }
            if self.block.len() < MIN_ROOM {
                let mut block = BytesMut::zeroed(BLOCK);
                block[..self.filled].copy_from_slice(&self.block[..self.filled]);
                self.block = block;
            }
            let status = self.decoder.run_on_buffers(&self.payload, &mut self.block[self.filled..])?;
            self.payload.advance(status.bytes_read);
            self.filled += status.bytes_written;
            self.has_backlog = self.filled == self.block.len();
        }
    }

    fn whole_records(&self) -> io::Result<usize> {
        let output = &self.block[..self.filled];
        let mut whole = 0;
        while let Some(size) = self.endian.u16(output, whole + 6).map(usize::from) {
            match size {
                ..8 if whole == 0 => return Err(io::Error::other("a record in it has no length")),
                8.. if whole + size <= output.len() => whole += size,
                _ => break,
            }
        }
        Ok(whole)
    }
}
