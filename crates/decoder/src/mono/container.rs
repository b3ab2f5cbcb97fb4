//! A log's header, and the buffers after it.

use bstr::ByteSlice;
use bytes::Bytes;
use stackmill_model::{Clock, Diagnostic, Place};

use crate::cursor::{Availability, Cursor};
use crate::date::recorded_clock;
use crate::fields::{Endian, Fields, until_nul};

pub const MAGIC: &[u8] = b"\x01ZPM";
const BUFFER_MAGIC: &[u8] = b"\x01LPM";
const BUFFER_HEADER: usize = 48;
/// Mono's buffers are 64 KiB, unless a single event is larger.
const MAX_BUFFER: usize = 256 << 20;
const MAX_HEADER: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct LogHeader {
    pub len: u64,
    pub version: u8,
    pub started_ms: u64,
    /// The log's start on the events' clock. Old logs lack it.
    pub start_time: Option<u64>,
    pub timer_cost: u32,
    pub pid: u32,
    /// The profiler's arguments.
    pub arguments: Vec<u8>,
    pub architecture: Vec<u8>,
    pub system: Vec<u8>,
}

impl LogHeader {
    /// `None` while the header has yet to arrive.
    pub fn read(cursor: &mut Cursor) -> Result<Option<Self>, String> {
        loop {
            match *cursor.rest() {
                [a, b, c, d, ..] if [a, b, c, d] != MAGIC => {
                    return Err("byte 0: this is not the start of a Mono profiler log".to_owned());
                }
                [_, _, _, _, _, _, version @ (..13 | 18..), ..] => {
                    return Err(format!(
                        "it is a Mono log of data version {version}; versions 13 to 17 can be read"
                    ));
                }
                _ => {}
            }
            if let Some(header) = Self::parse(cursor.rest()) {
                cursor.skip(header.len);
                return Ok(Some(header));
            }
            let len = cursor.rest().len();
            let availability = if len < MAX_HEADER { cursor.need(len + 1) } else { Availability::End };
            match availability {
                Availability::Ready => {}
                Availability::Waiting => return Ok(None),
                Availability::End => {
                    return Err(cursor
                        .failure()
                        .unwrap_or("the Mono log's header is cut off or damaged".to_owned()));
                }
            }
        }
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields::new(bytes, Endian::Little);
        let [.., major, _, version, _] = *fields.take(8)? else { return None };
        let started_ms = fields.u64()?;
        let start_time = if major >= 3 { Some(fields.u64()?) } else { None };
        let timer_cost = fields.u32()?;
        let _flags = fields.u32()?;
        let pid = fields.u32()?;
        let _port = fields.u16()?;
        let mut text =
            || fields.u32().and_then(|len| fields.take(len.into())).map(|text| until_nul(text).to_vec());
        let arguments = text()?;
        let architecture = text()?;
        let system = text()?;
        Some(Self {
            len: (bytes.len() - fields.rest.len()) as u64,
            version,
            started_ms,
            start_time,
            timer_cost,
            pid,
            arguments,
            architecture,
            system,
        })
    }

    /// `time_zero` stands in for a start time that the header lacks.
    pub fn clock(&self, time_zero: Option<u64>) -> Option<Clock> {
        let unix_ns = i64::try_from(self.started_ms).ok()?.checked_mul(1_000_000).filter(|&date| date > 0)?;
        Some(recorded_clock(self.start_time.or(time_zero)?, unix_ns))
    }

    /// Whether the profiler was given one of these options, with or without a value.
    pub fn has_option(&self, names: &[&str]) -> bool {
        let mut options = self.arguments.split(|byte| b",:".contains(byte));
        options.any(|option| names.iter().any(|name| option.split_str("=").next() == Some(name.as_bytes())))
    }
}

/// The events that one thread wrote in one go.
pub struct Buffer {
    /// Where the events start in the file.
    pub offset: u64,
    pub events: Bytes,
    pub thread: u64,
    pub time_base: u64,
    pub pointer_base: u64,
    pub object_base: u64,
    pub method_base: u64,
}

/// The time that the next buffer counts from, once its header has arrived.
pub fn next_time_base(cursor: &mut Cursor) -> Result<Option<u64>, Availability> {
    match cursor.need(BUFFER_HEADER) {
        Availability::Waiting => Err(Availability::Waiting),
        _ => Ok(Endian::Little.u64(cursor.rest(), 8)),
    }
}

/// Steps over damage to the next buffer, if there is one.
pub fn next_buffer(cursor: &mut Cursor, damage: &mut impl FnMut(Diagnostic)) -> Result<Buffer, Availability> {
    loop {
        let start = cursor.offset();
        let availability = cursor.need(BUFFER_HEADER);
        let len = Endian::Little.u32(cursor.rest(), 4).map_or(0, |len| len as usize);
        let is_valid = cursor.rest().starts_with(BUFFER_MAGIC) && len <= MAX_BUFFER;
        match if is_valid { cursor.need(BUFFER_HEADER + len) } else { availability } {
            Availability::Waiting => return Err(Availability::Waiting),
            Availability::Ready if is_valid => {
                let (chunk, at) = cursor.place();
                let word = |index: usize| Endian::Little.u64(&chunk.bytes, at + 8 * index).unwrap_or(0);
                let buffer = Buffer {
                    offset: start + BUFFER_HEADER as u64,
                    events: chunk.bytes.slice(at + BUFFER_HEADER..).slice(..len),
                    time_base: word(1),
                    pointer_base: word(2),
                    object_base: word(3),
                    thread: word(4),
                    method_base: word(5),
                };
                cursor.skip((BUFFER_HEADER + len) as u64);
                return Ok(buffer);
            }
            _ if cursor.rest().is_empty() => return Err(Availability::End),
            availability => {
                let rest = cursor.rest();
                let has_ended = availability == Availability::End;
                let next = rest[1..].find(BUFFER_MAGIC).map(|at| at + 1);
                let cause = match next {
                    None if has_ended => "the log is cut off; its last whole buffer ends here",
                    _ => "no sound buffer starts here; reading goes on at the next",
                };
                damage(Diagnostic::damage_at(Place::Byte(start), cause));
                // The end of what has arrived may be the start of the magic number.
                let kept = if has_ended { 0 } else { BUFFER_MAGIC.len() - 1 };
                cursor.skip(next.unwrap_or(rest.len() - kept) as u64);
            }
        }
    }
}
