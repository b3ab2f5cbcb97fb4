//! The file header, the attr table and the feature table.

use std::ops::Range;

use super::abi::feature;
use super::attr::Attr;
use super::events::Events;
use super::metadata::Metadata;
use crate::cursor::{Availability, Cursor};
use crate::fields::{Endian, Fields};

const PIPE_HEADER: usize = 16;
const OLD_HEADER: usize = 72;
const FILE_HEADER: usize = 104;
/// How much may lie before the records: the attrs and their ids, 8 bytes for each CPU and thread.
const MAX_PREAMBLE: u64 = 256 << 20;

pub fn byte_order(head: &[u8]) -> Option<Endian> {
    match head.first_chunk()? {
        b"PERFILE2" => Some(Endian::Little),
        b"2ELIFREP" => Some(Endian::Big),
        // The old magic reads the same either way, but a header size is small.
        b"PERFFILE" if head.get(8) == Some(&0) => Some(Endian::Big),
        b"PERFFILE" => Some(Endian::Little),
        _ => None,
    }
}

/// Whether names and build IDs lie after the samples.
pub fn is_finished_file(head: &[u8]) -> bool {
    byte_order(head).is_some_and(|endian| {
        endian.u64(head, 8) != Some(PIPE_HEADER as u64) && endian.u64(head, 48).is_some_and(|size| size > 0)
    })
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Container {
    Pipe,
    /// perf is still writing the file, or was killed.
    Unfinished,
    /// The records end at this offset.
    Finished(u64),
}

pub struct FileHeader {
    pub container: Container,
    pub events: Events,
    features: Vec<u64>,
}

pub enum HeaderError {
    Waiting,
    Damaged(String),
}

impl FileHeader {
    /// Reads up to the first record.
    pub fn read(cursor: &mut Cursor) -> Result<Self, HeaderError> {
        let damaged = |cause: &str| HeaderError::Damaged(cause.to_owned());
        need(cursor, PIPE_HEADER as u64)?;
        let endian =
            byte_order(cursor.rest()).ok_or_else(|| damaged("byte 0: this is not a perf.data file"))?;
        let mut events = Events::new(endian);
        let size = endian.u64(cursor.rest(), 8).unwrap_or(0);
        if size == PIPE_HEADER as u64 {
            cursor.skip(size);
            return Ok(Self { container: Container::Pipe, events, features: Vec::new() });
        }
        if size < OLD_HEADER as u64 || size > 4096 {
            return Err(damaged(&format!("byte 8: no perf.data header is {size} bytes long")));
        }
        need(cursor, size)?;
        let word = |at| endian.u64(cursor.rest(), at).unwrap_or(0);
        let stride = word(16);
        let table = section(word(24), word(32));
        let data = section(word(40), word(48));
        let features = feature_bits(cursor.rest().get(OLD_HEADER..FILE_HEADER.min(size as usize)), endian);
        if data.start < size || data.start > MAX_PREAMBLE {
            return Err(damaged(&format!("byte 40: the records cannot start at byte {}", data.start)));
        }
        need(cursor, data.start)?;
        read_attrs(cursor, table, stride, &mut events)
            .ok_or_else(|| damaged("byte 24: the table of events is damaged"))?;
        cursor.skip(data.start);
        let container = if data.is_empty() { Container::Unfinished } else { Container::Finished(data.end) };
        Ok(Self { container, events, features })
    }

    pub fn is_folder(&self) -> bool {
        self.features.contains(&feature::DIR_FORMAT)
    }

    /// Reads the sections after the records. Returns the offset of the first that is unreadable.
    pub fn read_features(&mut self, cursor: &Cursor, metadata: &mut Metadata) -> Option<u64> {
        let Container::Finished(table) = self.container else { return None };
        let mut damaged = None;
        for (slot, &bit) in (0..).zip(&self.features) {
            let entry = table.saturating_add(16 * slot);
            let content = read_section(cursor, section(entry, 16)).and_then(|entry| {
                let mut entry = Fields::new(&entry, self.events.endian);
                // Zeros, or any one byte repeated, would otherwise pass for empty sections.
                let start = entry.u64().filter(|start| (table..u64::MAX).contains(start))?;
                read_section(cursor, section(start, entry.u64()?))
            });
            if content.and_then(|content| metadata.feature(bit, &content, &mut self.events)).is_none() {
                damaged.get_or_insert(entry);
            }
        }
        damaged
    }
}

fn need(cursor: &mut Cursor, len: u64) -> Result<(), HeaderError> {
    match cursor.need(len as usize) {
        Availability::Ready => Ok(()),
        Availability::Waiting => Err(HeaderError::Waiting),
        Availability::End => Err(HeaderError::Damaged(cursor.failure().unwrap_or_else(|| {
            format!("byte {}: the file ends inside its header, before any sample", cursor.received())
        }))),
    }
}

fn section(offset: u64, size: u64) -> Range<u64> {
    offset..offset.saturating_add(size)
}

/// The whole range, from the current chunk if that holds it.
fn read_section(cursor: &Cursor, range: Range<u64>) -> Option<bytes::Bytes> {
    let (chunk, _) = cursor.place();
    if range.is_empty() {
        return Some(bytes::Bytes::new());
    }
    if chunk.offset == 0 && range.end <= chunk.bytes.len() as u64 {
        return Some(chunk.bytes.slice(range.start as usize..range.end as usize));
    }
    let len = range.end - range.start;
    cursor.source().read_at(range.start, len).ok().filter(|bytes| bytes.len() as u64 == len)
}

fn read_attrs(cursor: &Cursor, table: Range<u64>, stride: u64, events: &mut Events) -> Option<()> {
    let endian = events.endian;
    let attr_size = usize::try_from(stride).ok()?.checked_sub(16)?;
    let mut id_bytes = 0;
    for entry in read_section(cursor, table)?.chunks_exact(attr_size + 16) {
        let (attr, _) = Attr::parse(&entry[..attr_size], endian)?;
        let ids = section(endian.u64(entry, attr_size)?, endian.u64(entry, attr_size + 8)?);
        let ids = read_section(cursor, ids)?;
        id_bytes += ids.len() as u64;
        events.add(attr, ids.as_chunks().0).filter(|()| id_bytes <= MAX_PREAMBLE)?;
    }
    (!events.all().is_empty()).then_some(())
}

fn feature_bits(bitmap: Option<&[u8]>, endian: Endian) -> Vec<u64> {
    let bitmap = bitmap.unwrap_or_default();
    let in_words_of = |width: usize| -> Vec<u64> {
        let is_set = |&bit: &usize| {
            let word = bit / 8 / width;
            let byte = bit / 8 % width;
            let at = word * width + if endian == Endian::Little { byte } else { width - 1 - byte };
            bitmap.get(at).is_some_and(|byte| byte >> (bit % 8) & 1 == 1)
        };
        (0..256).filter(is_set).map(|bit| bit as u64).collect()
    };
    // The words are the writer's `long`. Every writer records a host name, which tells the width.
    let narrow = in_words_of(4);
    if narrow.contains(&feature::HOSTNAME) { narrow } else { in_words_of(8) }
}
