//! A chunk's header, and the clock that it states.

use bstr::ByteSlice;

use crate::fields::{Endian, Fields};

pub(super) const MAGIC: &[u8] = b"FLR\0";
pub(super) const HEADER_BYTES: usize = 68;
/// The state of a header whose other fields are being changed.
const UPDATING: u8 = 255;
const LAST_CHUNK: u8 = 2;
/// No file is this large, and no sum of such sizes overflows.
const MAX_SIZE: u64 = 1 << 60;
/// A checkpoint holds a copy of the header as one constant, with the key 1, and of 68 bytes.
const BEFORE_COPY: &[u8] = &[1, 1, HEADER_BYTES as u8];

/// Offsets count from the chunk's start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ChunkHeader {
    pub major: u16,
    pub minor: u16,
    pub size: u64,
    pub last_checkpoint: u64,
    pub last_metadata: u64,
    pub clock: ChunkClock,
    state: u8,
    flags: u8,
}

impl ChunkHeader {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields::new(bytes.strip_prefix(MAGIC)?, Endian::Big);
        let (major, minor) = (fields.u16()?, fields.u16()?);
        let (size, last_checkpoint, last_metadata) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let (start, _duration, start_ticks, frequency) =
            (fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?);
        let [state, _, _, flags] = fields.u32()?.to_be_bytes();
        let clock = ChunkClock { start, start_ticks, ticks_per_nanosecond: frequency as f64 / 1e9 };
        Some(Self { major, minor, size, last_checkpoint, last_metadata, clock, state, flags })
    }

    /// Where the first chunk starts among some bytes. The copies of a header inside a chunk are passed over.
    pub fn find(bytes: &[u8]) -> Option<usize> {
        let is_sound = |header: Self| header.has_known_version() && header.is_sound();
        bytes.find_iter(MAGIC).find(|&at| {
            !bytes[..at].ends_with(BEFORE_COPY) && Self::parse(&bytes[at..]).is_some_and(is_sound)
        })
    }

    pub fn has_known_version(&self) -> bool {
        matches!(self.major, 1 | 2)
    }

    /// Whether it says where the definitions lie. A writer fills that in at the first flush, or at the end.
    pub fn is_filled_in(&self) -> bool {
        self.last_checkpoint != 0 || self.last_metadata != 0
    }

    pub fn is_sound(&self) -> bool {
        self.clock.ticks_per_nanosecond > 0.0
            && (HEADER_BYTES as u64..MAX_SIZE).contains(&self.size)
            && self.size > self.last_checkpoint.max(self.last_metadata)
    }

    /// Whether a JVM has it open, and flushes it from time to time.
    pub fn is_open(&self) -> bool {
        self.state != 0
    }

    pub fn is_updating(&self) -> bool {
        self.state == UPDATING
    }

    /// Whether the JVM stopped recording after this chunk.
    pub fn is_last(&self) -> bool {
        self.flags & LAST_CHUNK != 0
    }
}

/// Each chunk has ticks of its own, so the only clock that all share is the date.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ChunkClock {
    /// In nanoseconds since 1970.
    pub start: u64,
    start_ticks: u64,
    ticks_per_nanosecond: f64,
}

impl ChunkClock {
    /// In nanoseconds since 1970. An event can start before its chunk does.
    #[inline]
    pub fn time_of(&self, ticks: u64) -> u64 {
        let elapsed = ticks.wrapping_sub(self.start_ticks).cast_signed() as f64 / self.ticks_per_nanosecond;
        self.start.saturating_add_signed(elapsed as i64)
    }

    /// A negative length, as from the clocks of two CPUs, counts as 0.
    #[inline]
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        (ticks.cast_signed() as f64 / self.ticks_per_nanosecond) as u64
    }
}
