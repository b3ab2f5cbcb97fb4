//! jitdump: a log of the code that a JIT loaded and moved, with times.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::HashMap;
use stackmill_debuginfo::Refusal;
use stackmill_model::{Frame, JitDump, Text};

const MAGIC: u32 = 0x4a69_5444;
const FLAG_TSC: u64 = 1;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
const LINES: u32 = 2;
const PAGE_BITS: u32 = 12;
/// How much trace time passes between two looks for new records.
const RECHECK_NS: u64 = 1_000_000;

/// From an offset into a function on: the file and line.
type JitLines = Arc<[(u64, Text, u32)]>;

#[derive(Clone, Debug)]
struct JitFunction {
    time: u64,
    addresses: Range<u64>,
    name: Text,
    lines: JitLines,
}

#[derive(Debug)]
pub(super) struct DumpReader {
    pub source: String,
    file: File,
    is_big_endian: bool,
    tsc: Option<(u64, u64, u64)>,
    /// Whether its times and the samples' are on one clock.
    shares_clock: bool,
    reuses_addresses: bool,
    read: u64,
    checked_until: Option<u64>,
    functions: Vec<JitFunction>,
    /// For each page, the functions that touch it, in time order.
    by_page: HashMap<u64, Vec<u32>>,
    by_index: HashMap<u64, u32>,
    /// Lines come before the function that they describe.
    next_lines: Option<(u64, JitLines)>,
}

struct DumpFields<'a>(&'a [u8], bool);

impl<'a> DumpFields<'a> {
    fn number(&mut self, len: usize) -> Option<u64> {
        let bytes = self.0.split_off(..len)?.iter();
        let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        Some(if self.1 { bytes.fold(0, append) } else { bytes.rfold(0, append) })
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let text;
        (text, self.0) = self.0.split_once_str("\0")?;
        Some(text)
    }
}

impl DumpReader {
    pub fn new(file: File, path: &Path, announced: &JitDump) -> Result<Self, Refusal> {
        let bytes = super::read_from(&file, 0);
        let is_big_endian = bytes.starts_with(&MAGIC.to_be_bytes());
        let mut fields = DumpFields(&bytes, is_big_endian);
        let header = [4, 4, 4, 4, 4, 4, 8, 8].map(|len| fields.number(len));
        let [Some(magic), _, Some(header_size), .., Some(flags)] = header else {
            return Err(Refusal::ShortJitdump);
        };
        if magic != u64::from(MAGIC) {
            return Err(Refusal::NotJitdump);
        }
        let tsc = announced.tsc.filter(|_| flags & FLAG_TSC != 0);
        Ok(Self {
            source: path.display().to_string(),
            file,
            is_big_endian,
            tsc,
            shares_clock: if flags & FLAG_TSC == 0 { announced.monotonic } else { tsc.is_some() },
            reuses_addresses: false,
            read: header_size,
            checked_until: None,
            functions: Vec::new(),
            by_page: HashMap::default(),
            by_index: HashMap::default(),
            next_lines: None,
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
        let bytes = super::read_from(&self.file, self.read);
        let mut rest = &*bytes;
        loop {
            let mut header = DumpFields(rest, self.is_big_endian);
            let (Some(kind), Some(size @ 16..), Some(stamp)) =
                (header.number(4), header.number(4), header.number(8))
            else {
                break;
            };
            let Some(record) = rest.split_off(..size as usize) else { break };
            self.read += size;
            self.add(kind as u32, self.nanoseconds(stamp), DumpFields(&record[16..], self.is_big_endian));
        }
        let last = self.functions.last().filter(|_| self.shares_clock).map_or(0, |function| function.time);
        self.checked_until = Some(time.unwrap_or(0).saturating_add(RECHECK_NS).max(last));
    }

    fn nanoseconds(&self, stamp: u64) -> u64 {
        self.tsc.map_or(stamp, |(shift, mult, zero)| {
            zero.wrapping_add(((u128::from(stamp) * u128::from(mult)) >> shift.min(127)) as u64)
        })
    }

    fn add(&mut self, kind: u32, time: u64, mut fields: DumpFields<'_>) -> Option<()> {
        match kind {
            LOAD => {
                let [_ids, _vma, start, size, index] = [8; 5].map(|len| fields.number(len));
                let (start, name) = (start?, fields.text()?.into());
                // The code follows, which bounds its size.
                let addresses = start..start.checked_add(size?.min(fields.0.len() as u64))?;
                let lines = self.next_lines.take().filter(|&(code, _)| code == start).map(|(_, lines)| lines);
                self.place(index?, JitFunction { time, addresses, name, lines: lines.unwrap_or_default() });
            }
            MOVE => {
                let [_ids, _vma, _old, start, _size, index] = [8; 6].map(|len| fields.number(len));
                let moved = self.functions[*self.by_index.get(&index?)? as usize].clone();
                let addresses = start?..start?.checked_add(moved.addresses.end - moved.addresses.start)?;
                self.place(index?, JitFunction { time, addresses, ..moved });
            }
            LINES => {
                let (code, count) = (fields.number(8)?, fields.number(8)?);
                let mut lines: Vec<(u64, Text, u32)> = Vec::new();
                for _ in 0..count {
                    let (address, line, _discriminator) =
                        (fields.number(8)?, fields.number(4)?, fields.number(4)?);
                    let (file, previous) = (fields.text()?, lines.last().map(|(_, file, _)| file));
                    let same = previous.filter(|previous| file == b"\xff" || ***previous == *file).cloned();
                    lines.push((
                        address.wrapping_sub(code),
                        same.unwrap_or_else(|| file.into()),
                        line as u32,
                    ));
                }
                self.next_lines = Some((code, lines.into()));
            }
            _ => {}
        }
        Some(())
    }

    fn place(&mut self, index: u64, function: JitFunction) {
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
        let within = address.wrapping_sub(function.addresses.start);
        let row = function.lines.iter().rfind(|&&(offset, ..)| with_line && offset <= within);
        let (file, line) = row.map(|(_, file, line)| (file.clone(), *line)).unzip();
        Some(Frame { file, line: line.unwrap_or(0), ..Frame::named(function.name.clone()) })
    }
}
