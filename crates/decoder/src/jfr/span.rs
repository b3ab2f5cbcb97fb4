//! A run of a chunk's events, and the one quick pass that finds what is in it.

use bytes::Bytes;

use super::encoding::{MAX_EVENT_PREFIX, Record, integer};
use super::header::{ChunkHeader, HEADER_BYTES};
use super::pools::checkpoint_flags;

const FLUSH: u8 = 1;
const HAS_HEADER: u8 = 2;
const TYPE_BITS: usize = 8192;
const LARGE_CHECKPOINT_BYTES: usize = 16 << 20;

/// The ids of some types. All large ids count as one.
#[derive(Clone, Debug)]
pub(super) struct TypeSet([u64; TYPE_BITS / 64]);

impl Default for TypeSet {
    fn default() -> Self {
        Self([0; _])
    }
}

impl TypeSet {
    #[inline]
    fn place(id: u64) -> (usize, u64) {
        let bit = id.min(TYPE_BITS as u64 - 1) as usize;
        (bit / 64, 1 << (bit % 64))
    }

    #[inline]
    fn add(&mut self, id: u64) {
        let (word, mask) = Self::place(id);
        self.0[word] |= mask;
    }

    pub fn add_all(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own |= other;
        }
    }

    pub fn may_have(&self, id: u64) -> bool {
        let (word, mask) = Self::place(id);
        self.0[word] & mask != 0
    }
}

/// Why a span ends where it does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SpanEnd {
    /// The span has the length that was asked for.
    Full,
    /// The JVM ended a flush here, and has defined all that the events so far refer to.
    Flush,
    /// The JVM ended the chunk here, with this header.
    Chunk(ChunkHeader),
    /// The next event is not all there. It takes this many bytes at least.
    Short(u64),
    /// The next event has an impossible size.
    Malformed,
}

/// What a pass over some events has found.
pub(super) struct Scan {
    pub len: usize,
    pub end: SpanEnd,
    pub types: TypeSet,
    /// The fields of the last metadata event.
    pub metadata: Option<Bytes>,
    checkpoint_bytes: usize,
}

impl Scan {
    /// Goes over about `wanted` bytes. With `stops_at_flush`, a flush ends the span.
    pub fn of(bytes: &Bytes, wanted: usize, stops_at_flush: bool) -> Self {
        let (mut types, mut metadata, mut checkpoint_bytes) = (TypeSet::default(), None, 0);
        let mut rest = &bytes[..];
        let end = loop {
            if bytes.len() - rest.len() >= wanted {
                break SpanEnd::Full;
            }
            let Some(record) = Record::take(&mut rest) else { break end_before(rest) };
            types.add(record.type_id);
            if record.type_id == Record::METADATA {
                metadata = Some(record.fields);
            } else if record.type_id == Record::CHECKPOINT {
                checkpoint_bytes += record.bytes.len();
                if stops_at_flush && let Some(end) = flush_end(record.fields) {
                    break end;
                }
            }
        };
        let metadata = metadata.map(|fields| bytes.slice_ref(fields));
        Self { len: bytes.len() - rest.len(), end, types, metadata, checkpoint_bytes }
    }

    /// Events among which are all the span's checkpoints. They are copied, so that the input's buffer need not be
    /// held, unless they are most of a large one.
    pub fn checkpoints(&self, bytes: &Bytes) -> Option<Bytes> {
        match self.checkpoint_bytes {
            0 => None,
            LARGE_CHECKPOINT_BYTES.. => Some(bytes.slice(..self.len)),
            len => Some(self.copy(bytes, len, |type_id| type_id == Record::CHECKPOINT)),
        }
    }

    /// A copy of the span's other events.
    pub fn without_checkpoints(&self, bytes: &Bytes) -> Bytes {
        self.copy(bytes, self.len - self.checkpoint_bytes, |type_id| type_id != Record::CHECKPOINT)
    }

    fn copy(&self, bytes: &[u8], capacity: usize, is_wanted: impl Fn(u64) -> bool) -> Bytes {
        let mut copy = Vec::with_capacity(capacity);
        for record in Record::all(&bytes[..self.len]).filter(|record| is_wanted(record.type_id)) {
            copy.extend_from_slice(record.bytes);
        }
        copy.into()
    }
}

/// Why no event can be taken from `rest`.
fn end_before(rest: &[u8]) -> SpanEnd {
    match integer(&mut &rest[..]) {
        Some(size) if size > rest.len() as u64 => SpanEnd::Short(size),
        None if rest.len() < MAX_EVENT_PREFIX => SpanEnd::Short(rest.len() as u64 + 1),
        _ => SpanEnd::Malformed,
    }
}

/// From JDK 14 on, each flush and each chunk ends in a checkpoint that holds a copy of the header.
fn flush_end(mut fields: &[u8]) -> Option<SpanEnd> {
    let flags = checkpoint_flags(&mut fields).filter(|flags| flags & HAS_HEADER != 0)?;
    let header = ChunkHeader::parse(fields.last_chunk::<HEADER_BYTES>()?)?;
    Some(if flags & FLUSH == 0 { SpanEnd::Chunk(header) } else { SpanEnd::Flush })
}

/// Events that wait for their chunk's definitions.
pub(super) struct Span {
    /// In the input.
    pub offset: u64,
    pub len: usize,
    pub types: TypeSet,
    /// Set if the input cannot be read again. The checkpoints are left out.
    pub bytes: Option<Bytes>,
}
