//! A capture's header and frames. Bytes after a text's NUL, and padding, can be leftovers of earlier frames.

use stackmill_model::{BuildId, Diagnostic, Place, Word};

use crate::cursor::{Availability, Cursor};
use crate::date::date_with_offset;
use crate::fields::{Endian, Fields, until_nul};

pub const MAGIC: [&[u8]; 2] = [b"\x5e\x97\xca\xfd", b"\xfd\xca\x97\x5e"];
pub const HEADER: usize = 256;
const FRAME_HEADER: usize = 24;

/// The types of frame that are read.
mod kind {
    pub const SAMPLE: u8 = 2;
    pub const MAP: u8 = 3;
    pub const PROCESS: u8 = 4;
    pub const FORK: u8 = 5;
    pub const JIT_MAP: u8 = 7;
    pub const COUNTER_DEFINITIONS: u8 = 8;
    pub const COUNTER_VALUES: u8 = 9;
    pub const MARK: u8 = 10;
    pub const FILE_CHUNK: u8 = 13;
    pub const ALLOCATION: u8 = 14;
}

pub struct CaptureHeader {
    pub start: u64,
    /// The date at `start`, in whole seconds.
    pub unix_ns: Option<i64>,
    /// 0 until the recorder first flushes.
    pub end: u64,
    /// The offset of the last frame index, which only versions after 50 write.
    pub last_index: u64,
}

impl CaptureHeader {
    /// `None` while the header has yet to arrive.
    pub fn read(cursor: &mut Cursor) -> Result<Option<Self>, String> {
        let availability = cursor.need(HEADER);
        let word = |at| Endian::Little.u64(cursor.rest(), at).unwrap_or(0);
        let unix_ns = cursor.rest().get(8..72).map(until_nul).and_then(date_with_offset);
        let header = Self { start: word(72), unix_ns, end: word(80), last_index: word(88) };
        match *cursor.rest() {
            [_, _, _, _, ..] if !MAGIC.iter().any(|magic| cursor.rest().starts_with(magic)) => {
                Err("byte 0: this is not the start of a Sysprof capture".to_owned())
            }
            [_, _, _, _, version @ (0 | 2..), ..] => {
                Err(format!("it is a Sysprof capture of version {version}; version 1 can be read"))
            }
            [first, _, _, _, _, order, ..] if first != MAGIC[0][0] || order & 1 == 0 => {
                Err("it is a big-endian Sysprof capture, which cannot be read".to_owned())
            }
            _ if availability == Availability::End => {
                Err(cursor.failure().unwrap_or("the Sysprof capture's header is cut off".to_owned()))
            }
            _ if availability == Availability::Waiting => Ok(None),
            _ => {
                cursor.skip(HEADER as u64);
                Ok(Some(header))
            }
        }
    }
}

/// The length of the whole frame at the cursor. Nothing marks a frame's start, so damage ends the reading.
pub fn next_len(cursor: &mut Cursor) -> Result<usize, (Availability, Option<Diagnostic>)> {
    let offset = cursor.offset();
    let availability = cursor.need(2);
    let len = Endian::Little.u16(cursor.rest(), 0).map_or(FRAME_HEADER, usize::from);
    if len < FRAME_HEADER || !len.is_multiple_of(8) {
        let cause = format!("a frame cannot be {len} bytes long; reading stopped");
        return Err((Availability::End, Some(Diagnostic::damage_at(Place::Byte(offset), cause))));
    }
    match if availability == Availability::Ready { cursor.need(len) } else { availability } {
        Availability::Ready => Ok(len),
        Availability::End if !cursor.rest().is_empty() => Err((
            Availability::End,
            Some(Diagnostic::damage_at(
                Place::Byte(offset),
                "the capture is cut off; its last whole frame ends here",
            )),
        )),
        availability => Err((availability, None)),
    }
}

pub struct CaptureFrame<'a> {
    pub cpu: Option<u32>,
    pub pid: i32,
    pub time: u64,
    pub body: FrameBody<'a>,
}

pub struct MapFrame<'a> {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub inode: u64,
    pub path: &'a [u8],
    pub build_id: Option<BuildId>,
}

/// Stacks are innermost first.
pub enum FrameBody<'a> {
    Sample {
        tid: i32,
        stack: &'a [Word],
    },
    /// A size of 0 is a free.
    Allocation {
        tid: i32,
        size: u64,
        stack: &'a [Word],
    },
    Map(MapFrame<'a>),
    Process(&'a [u8]),
    Fork(i32),
    JitMap(Vec<(u64, &'a [u8])>),
    CounterDefinitions(&'a [[u8; 128]]),
    CounterValues(&'a [[u8; 96]]),
    Mark {
        duration: u64,
        group: &'a [u8],
        name: &'a [u8],
    },
    FileChunk {
        is_last: bool,
        path: &'a [u8],
        data: &'a [u8],
    },
    Other,
}

impl<'a> CaptureFrame<'a> {
    /// `None` if its counts do not fit its length.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields::new(bytes, Endian::Little);
        let _len = fields.u16()?;
        let cpu = fields.u16()?;
        let pid = fields.i32()?;
        let time = fields.u64()?;
        let body = match fields.take(8)?[0] {
            kind::SAMPLE => {
                let count = fields.u16()?;
                let _flags = fields.u16()?;
                let tid = fields.i32()?;
                FrameBody::Sample { tid, stack: fields.words(count.into())? }
            }
            kind::MAP => {
                let start = fields.u64()?;
                let end = fields.u64()?;
                let offset = fields.u64()?;
                let inode = fields.u64()?;
                let path = until_nul(fields.rest);
                FrameBody::Map(MapFrame {
                    start,
                    end,
                    offset,
                    inode,
                    path,
                    build_id: build_id(&fields.rest[path.len()..]),
                })
            }
            kind::PROCESS => FrameBody::Process(until_nul(fields.rest)),
            kind::FORK => FrameBody::Fork(fields.i32()?),
            kind::JIT_MAP => {
                let mut names = Vec::new();
                for _ in 0..fields.u32()? {
                    let address = fields.u64()?;
                    let name = until_nul(fields.rest);
                    fields.take(name.len() as u64 + 1)?;
                    names.push((address, name));
                }
                FrameBody::JitMap(names)
            }
            kind::COUNTER_DEFINITIONS => FrameBody::CounterDefinitions(items(fields)?),
            kind::COUNTER_VALUES => FrameBody::CounterValues(items(fields)?),
            kind::MARK => FrameBody::Mark {
                duration: non_negative(fields.u64()?),
                group: until_nul(fields.take(24)?),
                name: until_nul(fields.take(40)?),
            },
            kind::FILE_CHUNK => {
                let is_last = fields.u16()? & 1 == 1;
                let len = fields.u16()?;
                FrameBody::FileChunk {
                    is_last,
                    path: until_nul(fields.take(256)?),
                    data: fields.take(len.into())?,
                }
            }
            kind::ALLOCATION => {
                let _address = fields.u64()?;
                let size = fields.u64()?;
                let tid = fields.i32()?;
                let count = fields.u16()?;
                let _padding = fields.u16()?;
                FrameBody::Allocation { tid, size: non_negative(size), stack: fields.words(count.into())? }
            }
            _ => FrameBody::Other,
        };
        Some(Self { cpu: cpu.cast_signed().try_into().ok(), pid, time: non_negative(time), body })
    }
}

/// A signed field that makes no sense below 0.
fn non_negative(number: u64) -> u64 {
    number.cast_signed().max(0).cast_unsigned()
}

fn items<const SIZE: usize>(mut fields: Fields<'_>) -> Option<&[[u8; SIZE]]> {
    let count = fields.u16()?;
    fields.rest.get(6..)?.as_chunks().0.get(..count.into())
}

/// Leftover bytes can look like the start of a build ID, so it has to be long, hexadecimal and ended.
fn build_id(after_path: &[u8]) -> Option<BuildId> {
    let rest = after_path.strip_prefix(b"\0@")?;
    BuildId::from_hex(&rest[..memchr::memchr(0, rest).filter(|&len| len >= 16)?])
}
