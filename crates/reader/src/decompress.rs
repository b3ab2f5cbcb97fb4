//! The layers that can lie around a trace: compression and text encodings.

use std::io::{self, Read};

use bzip2::bufread::BzDecoder;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::GzDecoder;

use crate::padded::{Packed, PaddedStreams, StreamDecoder};

/// How many layers may lie around one trace.
pub(crate) const MAX_LAYERS: usize = 4;

/// The largest zstd window accepted, as a power of two: what `zstd --long=31` writes.
const ZSTD_WINDOW_LOG: u32 = 31;
/// The most memory for an xz stream. `xz -9` needs an eighth of it.
const XZ_KIBIBYTES: u32 = 520 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Layer {
    Gzip,
    Zstd,
    /// What `perf archive` uses.
    Bzip2,
    Xz,
    ByteOrderMark,
}

/// Explains a decompressor's failure to get the memory that its input asks for.
struct OomContext<R> {
    decoder: R,
    cause: &'static str,
}

impl<R: Read> Read for OomContext<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory => io::Error::other(format!("{}; decompress it first", self.cause)),
            _ => error,
        })
    }
}

impl StreamDecoder for GzDecoder<Packed> {
    fn start(packed: Packed) -> io::Result<Self> {
        Ok(Self::new(packed))
    }

    fn into_packed(self) -> Packed {
        self.into_inner()
    }
}

impl StreamDecoder for BzDecoder<Packed> {
    fn start(packed: Packed) -> io::Result<Self> {
        Ok(Self::new(packed))
    }

    fn into_packed(self) -> Packed {
        self.into_inner()
    }
}

impl StreamDecoder for zstd::Decoder<'static, Packed> {
    fn start(packed: Packed) -> io::Result<Self> {
        let mut decoder = Self::with_buffer(packed)?.single_frame();
        decoder.window_log_max(ZSTD_WINDOW_LOG)?;
        Ok(decoder)
    }

    fn into_packed(self) -> Packed {
        self.finish()
    }
}

pub(crate) fn too_many_layers() -> io::Error {
    io::Error::other(format!("it is compressed more than {MAX_LAYERS} times over"))
}

impl Layer {
    /// How much [`Self::of`] has to see of an input that starts like this. A short log must not wait for more.
    pub(crate) fn bytes_to_tell(start: &[u8]) -> usize {
        if start.starts_with(b"BZh") { 10 } else { 4 }
    }

    pub(crate) fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second form is a skippable frame, with which pzstd begins.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, 0x53, 0x59, ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', ..] => Some(Self::Xz),
            _ => Encoding::for_bom(head).map(|_| Self::ByteOrderMark),
        }
    }

    pub(crate) fn remove(self, inner: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Gzip => Box::new(PaddedStreams::<GzDecoder<Packed>>::new(inner)?),
            Self::Zstd => {
                let decoder = PaddedStreams::<zstd::Decoder<'static, Packed>>::new(inner)?;
                Box::new(OomContext { decoder, cause: "its zstd window needs more memory than there is" })
            }
            Self::Bzip2 => Box::new(PaddedStreams::<BzDecoder<Packed>>::new(inner)?),
            Self::Xz => {
                let decoder =
                    lzma_rust2::XzReader::new_mem_limit(io::BufReader::new(inner), true, XZ_KIBIBYTES);
                Box::new(OomContext {
                    decoder,
                    cause: "its xz dictionary needs more memory than there is, or than the limit of 520 MiB",
                })
            }
            Self::ByteOrderMark => {
                Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(inner))
            }
        })
    }
}
