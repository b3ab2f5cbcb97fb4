//! Cuts a stream into records, unpacks compressed ones, and resynchronises after damage.

use std::rc::Rc;

use stackmill_model::text::Grouped;
use stackmill_model::{Diagnostic, Place};
use stackmill_sys::prefetch;

use super::abi::record;
use super::compressed::Decompressor;
use super::events::Events;
use super::framing::{HEADER, RESYNC_BYTES, header, is_followed_by_record, is_plausible, starts_valid_run};
use crate::cursor::{Availability, Chunk, Cursor};
use crate::fields::Endian;

const LOOKAHEAD: usize = 2048;
const LARGE_AHEAD: usize = 8;
const MAX_TRACING_DATA: usize = 64 << 20;
const MAX_REPORTS: usize = 8;

/// A whole record inside a chunk.
#[derive(Clone, Debug)]
pub struct RawRecord {
    pub chunk: Rc<Chunk>,
    pub at: u32,
    pub len: u32,
}

impl RawRecord {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.chunk.bytes[self.at as usize..][..self.len as usize]
    }

    /// The record's offset in the file; inside compressed data, a little after its payload's start.
    pub fn offset(&self) -> u64 {
        self.chunk.offset + u64::from(self.at)
    }
}

pub enum NextRecord {
    Record(u32, RawRecord),
    Waiting,
    End,
}

enum Compression {
    Unseen,
    Active(Box<Decompressor>),
    /// Each payload depends on those before it, so nothing after damage can be unpacked.
    Broken,
}

pub struct RecordReader {
    pub cursor: Cursor,
    endian: Endian,
    /// Where the records end, if the header says.
    limit: Option<u64>,
    compression: Compression,
    /// Unpacked records that are still to be handed out.
    inner: (Rc<Chunk>, usize),
    /// Where the damaged stretch that is being searched began.
    damaged_from: Option<u64>,
    has_ended: bool,
    pub diagnostics: Vec<Diagnostic>,
}

impl RecordReader {
    pub fn new(cursor: Cursor, endian: Endian, limit: Option<u64>) -> Self {
        Self {
            cursor,
            endian,
            limit,
            compression: Compression::Unseen,
            inner: Default::default(),
            damaged_from: None,
            has_ended: false,
            diagnostics: Vec::new(),
        }
    }

    #[inline]
    pub fn next(&mut self, events: &Events) -> NextRecord {
        if let Compression::Unseen = self.compression
            && let Some((kind @ record::SAMPLE, len @ HEADER..)) = header(self.available(), self.endian)
            && is_followed_by_record(self.available(), len, self.endian)
            && self.damaged_from.is_none()
        {
            // Small samples are fetched whole. Large ones are of one size, so their headers can be found.
            let ahead = if len < LOOKAHEAD {
                LOOKAHEAD..LOOKAHEAD + len
            } else {
                LARGE_AHEAD * len..LARGE_AHEAD * len + 1
            };
            prefetch(self.cursor.rest().get(ahead).unwrap_or_default());
            return NextRecord::Record(kind, self.take(len));
        }
        self.next_of_any_kind(events)
    }

    fn next_of_any_kind(&mut self, events: &Events) -> NextRecord {
        loop {
            if let Some(next) = self.next_unpacked() {
                return next;
            }
            if self.has_ended {
                self.check_unpacked_end();
                return NextRecord::End;
            }
            let step = match self.damaged_from {
                Some(from) => self.resync(from, events).map(|()| None),
                None => self.read_record(events),
            };
            match step {
                Ok(Some(next)) => return next,
                Ok(None) => {}
                Err(Availability::Waiting) => return NextRecord::Waiting,
                Err(_) => self.end(),
            }
        }
    }

    /// Looks whether perf has finished the file since its header was read, and if all its records
    /// have arrived, ends there. What follows them is no damage.
    pub fn find_end(&mut self) -> bool {
        let section = self.cursor.source().read_at(40, 16).unwrap_or_default();
        let size = self.endian.u64(&section, 8).filter(|&size| size > 0);
        let end = size.and_then(|size| size.checked_add(self.endian.u64(&section, 0)?));
        self.limit = end.filter(|&end| end <= self.cursor.received());
        self.has_ended |= self.damaged_from.zip(self.limit).is_some_and(|(from, end)| from >= end);
        self.limit.is_some()
    }

    /// The unread bytes of the current chunk that lie before the limit.
    #[inline]
    fn available(&self) -> &[u8] {
        let rest = self.cursor.rest();
        let allowed = self.limit.map_or(u64::MAX, |limit| limit.saturating_sub(self.cursor.offset()));
        &rest[..allowed.min(rest.len() as u64) as usize]
    }

    fn need(&mut self, len: usize) -> Result<(), Availability> {
        let allowed = self.limit.map_or(u64::MAX, |limit| limit.saturating_sub(self.cursor.offset()));
        match self.cursor.need(allowed.min(len as u64) as usize) {
            Availability::Ready if allowed >= len as u64 => Ok(()),
            Availability::Waiting => Err(Availability::Waiting),
            _ => Err(Availability::End),
        }
    }

    /// Reads ahead as far as `len`, or as far as the input goes.
    fn look_ahead(&mut self, len: usize) -> Result<(), Availability> {
        match self.need(len) {
            Err(Availability::End) => Ok(()),
            other => other,
        }
    }

    #[inline]
    fn take(&mut self, len: usize) -> RawRecord {
        let (chunk, at) = self.cursor.place();
        let record = RawRecord { chunk: chunk.clone(), at: at as u32, len: len as u32 };
        self.cursor.skip(len as u64);
        record
    }

    fn read_record(&mut self, events: &Events) -> Result<Option<NextRecord>, Availability> {
        self.need(HEADER)?;
        let (kind, mut len) = header(self.available(), self.endian).ok_or(Availability::End)?;
        if !record::is_known(kind) && len >= HEADER {
            self.look_ahead(len + HEADER)?;
        }
        if !is_plausible(self.available(), kind, len, self.endian)
            || record::is_from_kernel(kind) && self.covers_later_records(len, events)?
        {
            self.damaged_from = Some(self.cursor.offset());
            return Ok(None);
        }
        let is_whole = self.need(len);
        if matches!(kind, record::COMPRESSED | record::COMPRESSED2) && is_whole != Err(Availability::Waiting)
        {
            // Even a payload that is cut off holds whole records.
            self.unpack(kind, len.min(self.available().len()));
            is_whole?;
            self.cursor.skip(len as u64);
            return Ok(None);
        }
        is_whole?;
        let mut payload = 0;
        if kind == record::AUXTRACE {
            payload = self.endian.u64(&self.available()[..len], HEADER).unwrap_or(0);
        } else if kind == record::HEADER_TRACING_DATA && len <= 16 {
            let size = self.endian.u32(&self.available()[..len], HEADER).unwrap_or(0) as usize;
            len += size.min(MAX_TRACING_DATA);
            payload = size.saturating_sub(MAX_TRACING_DATA) as u64;
            self.need(len)?;
        }
        let record = self.take(len);
        self.cursor.skip(payload);
        Ok(Some(NextRecord::Record(kind, record)))
    }

    /// Whether the record's length is so wrong that it covers the records after it.
    fn covers_later_records(&mut self, len: usize, events: &Events) -> Result<bool, Availability> {
        self.look_ahead(len)?;
        // A record that has arrived whole is not held back for one that has not.
        self.look_ahead(len + HEADER).ok();
        let is_last = (len..len + HEADER).contains(&self.available().len());
        if is_last || is_followed_by_record(self.available(), len, self.endian) {
            return Ok(false);
        }
        self.look_ahead(len + RESYNC_BYTES).ok();
        let bytes = self.available();
        Ok((HEADER..len.min(bytes.len())).step_by(8).any(|at| starts_valid_run(&bytes[at..], events)))
    }

    /// Skips to the next run of valid records.
    fn resync(&mut self, from: u64, events: &Events) -> Result<(), Availability> {
        if self.cursor.offset() == from {
            self.look_ahead(64)?;
        }
        let is_console_text = self.available().trim_ascii_start().starts_with(b"[ perf record:");
        let is_found = loop {
            self.cursor.skip(1);
            self.look_ahead(RESYNC_BYTES)?;
            if self.available().is_empty() || starts_valid_run(self.available(), events) {
                break !self.available().is_empty();
            }
        };
        self.damaged_from = None;
        let to = self.cursor.offset();
        let skipped = Grouped(to - from);
        if is_console_text {
            self.diagnostics.push(Diagnostic::ConsoleText { place: Place::Byte(from) });
            return Ok(());
        }
        let cause = if is_found {
            format!("no record starts here; skipped {skipped} bytes and went on at byte {to}")
        } else {
            format!("no record starts here, nor in the {skipped} bytes that follow")
        };
        self.report_at(from, cause);
        if let Compression::Active(_) = self.compression {
            self.break_compression("the damage hit it");
        }
        Ok(())
    }

    fn unpack(&mut self, kind: u32, len: usize) {
        if let Compression::Unseen = self.compression {
            match Decompressor::new(self.endian) {
                Ok(decompressor) => self.compression = Compression::Active(Box::new(decompressor)),
                Err(error) => self.break_compression(&error.to_string()),
            }
        }
        let Compression::Active(decompressor) = &mut self.compression else { return };
        let (chunk, at) = self.cursor.place();
        let mut payload = chunk.bytes.slice(at + HEADER..at + len);
        if kind == record::COMPRESSED2 {
            let size = self.endian.u64(&payload, 0).unwrap_or(0);
            payload = payload.split_off(payload.len().min(8));
            payload.truncate(size.try_into().unwrap_or(usize::MAX));
        }
        decompressor.feed(payload);
    }

    fn next_unpacked(&mut self) -> Option<NextRecord> {
        loop {
            let (chunk, at) = &mut self.inner;
            if let Some((kind, len)) = header(&chunk.bytes[*at..], self.endian) {
                let record = RawRecord { chunk: chunk.clone(), at: *at as u32, len: len as u32 };
                *at += len;
                return Some(NextRecord::Record(kind, record));
            }
            let Compression::Active(decompressor) = &mut self.compression else { return None };
            match decompressor.records() {
                Ok(bytes) => self.inner = (Rc::new(Chunk { bytes: bytes?, offset: self.cursor.offset() }), 0),
                Err(error) => self.break_compression(&error.to_string()),
            }
        }
    }

    fn break_compression(&mut self, cause: &str) {
        self.compression = Compression::Broken;
        self.report_at(
            self.cursor.offset(),
            format!("the compressed records cannot be unpacked from here on: {cause}"),
        );
    }

    fn check_unpacked_end(&mut self) {
        if let Compression::Active(decompressor) =
            std::mem::replace(&mut self.compression, Compression::Broken)
            && decompressor.fragment() > 0
            && self.diagnostics.is_empty()
        {
            self.report_at(self.cursor.offset(), "the last compressed record is cut off");
        }
    }

    fn end(&mut self) {
        self.has_ended = true;
        let offset = self.cursor.offset();
        let received = self.cursor.received();
        if let Some(failure) = self.cursor.failure() {
            self.report(Diagnostic::damage(failure));
        } else if let Some(limit) = self.limit.filter(|&limit| received < limit) {
            self.report_at(
                offset.min(received),
                format!("the file is cut off; it ends at byte {received}, but its records should run to byte {limit}"),
            );
        } else if offset != self.limit.unwrap_or(received) {
            self.report_at(offset.min(received), "the last record is cut off");
        }
    }

    fn report_at(&mut self, offset: u64, cause: impl ToString) {
        self.report(Diagnostic::damage_at(Place::Byte(offset), cause));
    }

    fn report(&mut self, damage: Diagnostic) {
        match self.diagnostics.len() {
            ..MAX_REPORTS => self.diagnostics.push(damage),
            MAX_REPORTS => self.diagnostics.push(Diagnostic::MoreDamage { places: None }),
            _ => {}
        }
    }
}
