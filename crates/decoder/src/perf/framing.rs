//! Tells records from bytes that only look like them. The format has no checksums.

use super::abi::record;
use super::events::Events;
use super::sample::SampleRecord;
use crate::fields::Endian;

pub const HEADER: usize = 8;
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// How many valid records in a row end a damaged stretch.
const RESYNC_RECORDS: usize = 4;
pub const RESYNC_BYTES: usize = (RESYNC_RECORDS + 1) << 16;

/// The type and length of the record that `bytes` starts with.
#[inline]
pub fn header(bytes: &[u8], endian: Endian) -> Option<(u32, usize)> {
    Some((endian.u32(bytes, 0)?, endian.u16(bytes, 6)?.into()))
}

/// Whether a record of a known type starts after the first `len` bytes.
#[inline]
pub fn is_followed_by_record(bytes: &[u8], len: usize, endian: Endian) -> bool {
    let next = bytes.get(len..).and_then(|after| header(after, endian));
    next.is_some_and(|(kind, len)| record::is_known(kind) && len >= HEADER)
}

/// An unknown type passes for a newer record only if another record follows it.
pub fn is_plausible(bytes: &[u8], kind: u32, len: usize, endian: Endian) -> bool {
    // In a stretch of one repeated byte, each "record" is followed by its like.
    let is_filler = || bytes.iter().take(HEADER).all(|&byte| byte == bytes[0]);
    let is_followed = || match bytes.get(len..) {
        Some([]) => true,
        Some(after) => header(after, endian).is_some_and(|(next, next_len)| {
            next_len >= HEADER && (next == kind || (1..1 << 16).contains(&next))
        }),
        None => false,
    };
    len >= HEADER && (record::is_known(kind) || kind != 0 && !is_filler() && is_followed())
}

/// Whether `bytes` starts with several records that make sense, or with one that does and ends it.
pub fn starts_valid_run(mut bytes: &[u8], events: &Events) -> bool {
    let endian = events.endian;
    let is_sample = |bytes: &[u8]| {
        let attr = &events.get(events.of_sample(bytes)?).attr;
        SampleRecord { bytes, attr, endian }.body().map(drop)
    };
    let starts_stream = |packed: &[u8], at: usize| packed.get(at..at + 4) == Some(ZSTD_MAGIC);
    for position in 0..RESYNC_RECORDS {
        let Some((kind, len)) = header(bytes, endian) else { return position > 0 && bytes.is_empty() };
        let is_valid = match (kind, bytes.get(..len)) {
            (_, None) => return position > 1 && record::is_known(kind),
            (record::SAMPLE, Some(sample)) => len % 8 == 0 && is_sample(sample).is_some(),
            // Unpacking can start only where the stream does.
            (record::COMPRESSED, Some(packed)) if position == 0 => starts_stream(packed, HEADER),
            (record::COMPRESSED2, Some(packed)) if position == 0 => starts_stream(packed, HEADER + 8),
            (record::FINISHED_ROUND, _) => len == HEADER,
            _ if record::is_from_kernel(kind) => len % 8 == 0 && len >= 16,
            _ => position > 0 && record::is_known(kind) && len >= HEADER,
        };
        if !is_valid {
            return false;
        }
        bytes = &bytes[len..];
    }
    true
}
