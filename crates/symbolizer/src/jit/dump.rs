//! jitdump: a log of the code that a JIT loaded and moved, with times.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_debuginfo::Refusal;
use stackmill_model::{Frame, JitDump, Text};

use super::fields::Fields;
use super::lines::{self, LineRow};

const MAGIC: u32 = 0x4a69_5444;
/// perf writes version 1. Its specification once said 2, for the same layout.
const MAX_VERSION: u32 = 2;
const HEADER_BYTES: usize = 40;
const RECORD_HEADER_BYTES: usize = 16;
/// What V8, and no other writer, puts into the header's padding.
const V8_PADDING: u32 = 0xdead_beef;
/// The only flag: times are in cycles of the CPU's counter.
const FLAG_TSC: u64 = 1;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
const LINES: u32 = 2;
const PAGE_BITS: u32 = 12;
/// How much trace time passes between two looks for new records.
const RECHECK_NS: u64 = 1_000_000;

#[derive(Clone, Debug)]
struct JitFunction {
    time: u64,
    addresses: Range<u64>,
    name: Text,
    lines: Arc<[LineRow]>,
}

#[derive(Debug)]
pub(super) struct DumpReader {
    pub path: PathBuf,
    file: File,
    is_big_endian: bool,
    is_from_v8: bool,
    /// The shift, multiplier and zero that turn its cycles into nanoseconds.
    tsc: Option<(u64, u64, u64)>,
    /// Whether the dump's times and the samples' are on one clock.
    shares_clock: bool,
    reuses_addresses: bool,
    /// Whether a line record did not fit its function.
    pub has_unknown_lines: bool,
    /// Whether it goes on after a record that cannot be one.
    pub is_damaged: bool,
    /// Where the next record starts.
    offset: u64,
    checked_until: Option<u64>,
    functions: Vec<JitFunction>,
    /// For each page, the functions that touch it, in time order.
    by_page: HashMap<u64, Vec<u32>>,
    by_index: HashMap<u64, u32>,
    /// A line record comes before the function that it describes: the code's address, and the record's rest.
    pending_lines: Option<(u64, Vec<u8>)>,
}

struct Header {
    magic: u32,
    version: u32,
    size: u32,
    padding: u32,
    flags: u64,
}

impl Header {
    fn read(mut fields: Fields<'_>) -> Option<Self> {
        let magic = fields.u32()?;
        let version = fields.u32()?;
        let size = fields.u32()?;
        let _machine = fields.u32()?;
        let padding = fields.u32()?;
        let _pid = fields.u32()?;
        let _time = fields.u64()?;
        Some(Self { magic, version, size, padding, flags: fields.u64()? })
    }
}

impl DumpReader {
    pub fn new(file: File, path: &Path, announced: &JitDump) -> Result<Self, Refusal> {
        let bytes = super::read_from(&file, 0);
        let is_big_endian = bytes.starts_with(&MAGIC.to_be_bytes());
        let header = Header::read(Fields { rest: &bytes, is_big_endian }).ok_or(Refusal::ShortJitdump)?;
        if header.magic != MAGIC {
            return Err(Refusal::NotJitdump);
        }
        if header.version > MAX_VERSION
            || header.flags & !FLAG_TSC != 0
            || (header.size as usize) < HEADER_BYTES
        {
            return Err(Refusal::UnknownLayout);
        }
        let counts_cycles = header.flags & FLAG_TSC != 0;
        let tsc = announced.tsc.filter(|_| counts_cycles);
        Ok(Self {
            path: path.to_owned(),
            file,
            is_big_endian,
            is_from_v8: header.padding == V8_PADDING,
            tsc,
            shares_clock: if counts_cycles { tsc.is_some() } else { announced.monotonic },
            reuses_addresses: false,
            has_unknown_lines: false,
            is_damaged: false,
            offset: header.size.into(),
            checked_until: None,
            functions: Vec::new(),
            by_page: HashMap::default(),
            by_index: HashMap::default(),
            pending_lines: None,
        })
    }

    pub fn may_confuse_functions(&self) -> bool {
        self.reuses_addresses && !self.shares_clock
    }

    /// Whether the file may have gained records that matter at this time.
    pub fn is_behind(&self, time: Option<u64>) -> bool {
        self.checked_until.is_none_or(|checked| time.is_some_and(|time| time > checked))
    }

    pub fn catch_up(&mut self, time: Option<u64>) {
        let bytes = super::read_from(&self.file, self.offset);
        let mut fields = Fields { rest: &bytes, is_big_endian: self.is_big_endian };
        while self.read_record(&mut fields).is_some() {}
        let last = self.functions.last().filter(|_| self.shares_clock).map_or(0, |function| function.time);
        self.checked_until = Some(time.unwrap_or(0).saturating_add(RECHECK_NS).max(last));
    }

    /// `None` unless a whole record is there. One that is too short for its kind is skipped.
    fn read_record(&mut self, fields: &mut Fields<'_>) -> Option<()> {
        let kind = fields.u32()?;
        let size = fields.u32()?;
        let time = self.nanoseconds(fields.u64()?);
        // A writer may have made room for records that are yet to come, but then nothing follows.
        if (size as usize) < RECORD_HEADER_BYTES {
            self.is_damaged = fields.rest.iter().any(|&byte| byte != 0);
        }
        let body =
            Fields { rest: fields.take((size as usize).checked_sub(RECORD_HEADER_BYTES)?)?, ..*fields };
        self.offset += u64::from(size);
        match kind {
            LOAD => self.load(time, body),
            MOVE => self.move_code(time, body),
            LINES => self.keep_lines(body),
            _ => None,
        };
        Some(())
    }

    fn nanoseconds(&self, stamp: u64) -> u64 {
        self.tsc.map_or(stamp, |(shift, mult, zero)| {
            zero.wrapping_add(((u128::from(stamp) * u128::from(mult)) >> shift.min(127)) as u64)
        })
    }

    fn load(&mut self, time: u64, mut fields: Fields<'_>) -> Option<()> {
        let _pid_tid_and_vma = fields.take(16)?;
        let start = fields.u64()?;
        let size = fields.u64()?;
        let index = fields.u64()?;
        let name = fields.text()?;
        // The code follows, which bounds its size.
        let addresses = start..start.checked_add(size.min(fields.rest.len() as u64))?;
        let lines = self.take_lines(&addresses, name).into();
        self.insert(index, JitFunction { time, addresses, name: name.into(), lines });
        Some(())
    }

    fn move_code(&mut self, time: u64, mut fields: Fields<'_>) -> Option<()> {
        let _pid_tid_vma_and_old_start = fields.take(24)?;
        let start = fields.u64()?;
        let _size = fields.u64()?;
        let index = fields.u64()?;
        let moved = self.functions[*self.by_index.get(&index)? as usize].clone();
        let addresses = start..start.checked_add(moved.addresses.end - moved.addresses.start)?;
        self.insert(index, JitFunction { time, addresses, ..moved });
        Some(())
    }

    fn keep_lines(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let start = fields.u64()?;
        self.pending_lines = Some((start, fields.rest.to_vec()));
        Some(())
    }

    fn take_lines(&mut self, code: &Range<u64>, name: &[u8]) -> Vec<LineRow> {
        let Some((_, record)) = self.pending_lines.take().filter(|&(start, _)| start == code.start) else {
            return Vec::new();
        };
        let fields = Fields { rest: &record, is_big_endian: self.is_big_endian };
        let rows =
            if self.is_from_v8 { lines::read_v8(fields, code, name) } else { lines::read(fields, code) };
        self.has_unknown_lines |= rows.is_none();
        rows.unwrap_or_default()
    }

    fn insert(&mut self, index: u64, function: JitFunction) {
        let Range { start, end } = function.addresses;
        self.reuses_addresses = self.reuses_addresses || self.generation(start, None) != 0;
        let number = self.functions.len() as u32;
        for page in start >> PAGE_BITS..=end >> PAGE_BITS {
            let touching = self.by_page.entry(page).or_default();
            let position =
                touching.partition_point(|&other| self.functions[other as usize].time <= function.time);
            touching.insert(position, number);
        }
        self.by_index.insert(index, number);
        self.functions.push(function);
    }

    pub fn generation(&self, address: u64, time: Option<u64>) -> u32 {
        let touching = self.by_page.get(&(address >> PAGE_BITS)).map_or(&[][..], Vec::as_slice);
        let loaded = touching
            .partition_point(|&number| time.is_none_or(|time| self.functions[number as usize].time <= time));
        let holds = |&&number: &&u32| self.functions[number as usize].addresses.contains(&address);
        let (before, after) = touching.split_at(loaded);
        // perf's own clock runs near the monotonic one, but not with it.
        let found =
            before.iter().rfind(holds).or_else(|| after.iter().find(holds).filter(|_| !self.shares_clock));
        found.map_or(0, |number| number + 1)
    }

    pub fn frame(&self, address: u64, generation: u32, with_line: bool) -> Option<Frame> {
        let function = self.functions.get(generation as usize - 1)?;
        let mut frame = Frame::named(function.name.clone());
        // If V8 no longer adds what is taken off its addresses, even the records that seem to fit are wrong.
        let are_lines_sound = !(self.is_from_v8 && self.has_unknown_lines);
        let within = address.wrapping_sub(function.addresses.start);
        if with_line
            && are_lines_sound
            && let Some(row) = function.lines.iter().rfind(|row| row.offset <= within)
            && row.file.is_some()
        {
            frame.file = row.file.clone();
            frame.line = row.line;
        }
        Some(frame)
    }
}
