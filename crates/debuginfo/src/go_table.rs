//! Go's own function table, which stays in a stripped binary because the runtime needs it.
//!
//! Names are read from the layouts of Go 1.2 onwards; lines and inlined calls from 1.18 onwards.

use gimli::{EndianSlice, Reader, RunTimeEndian};
use object::Object;

use crate::binary::{Detail, SourceFrame};
use crate::elf::{Elf, LinkAddr};
use crate::symbols::Symbol;

const MAX_INLINE_DEPTH: usize = 256;
/// Which of a function's tables by address, and which of its data, describe inlined calls.
const INLINE_INDEX_TABLE: usize = 2;
const INLINE_TREE_DATA: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum GoVersion {
    Go1_2,
    Go1_16,
    Go1_18,
    Go1_20,
}

/// Where the parts of the table lie, counted from its header.
#[derive(Clone, Debug)]
pub(crate) struct GoTable {
    /// The address of its header.
    start: LinkAddr,
    version: GoVersion,
    word: usize,
    instruction_size: u64,
    count: usize,
    text: u64,
    names: usize,
    units: usize,
    files: usize,
    by_address: usize,
    functions: usize,
    /// The address from which the functions' data are counted.
    data_base: Option<u64>,
}

#[derive(Clone, Copy)]
struct TableBytes<'a>(&'a [u8], RunTimeEndian);

impl<'a> TableBytes<'a> {
    fn number(self, at: usize, size: usize) -> Option<u64> {
        EndianSlice::new(self.0.get(at..)?, self.1).read_uint(size).ok()
    }

    fn index(self, at: usize, size: usize) -> Option<usize> {
        self.number(at, size).and_then(|number| u32::try_from(number).ok()).map(|number| number as usize)
    }

    fn text(self, at: usize) -> Option<&'a [u8]> {
        Some(EndianSlice::new(self.0.get(at..)?, self.1).read_null_terminated_slice().ok()?.slice())
    }
}

impl GoTable {
    pub fn new(elf: &Elf) -> Option<Self> {
        let own = [".gopclntab", ".data.rel.ro.gopclntab"].into_iter().find_map(|name| elf.section(name));
        if let Some(section) = own {
            return Self::at(elf, LinkAddr(section.addresses.start), false);
        }
        // An external linker merges the table into other data.
        elf.section(".go.buildinfo")?;
        let start = elf.section(".data.rel.ro")?.addresses.start;
        let mut places = (0..elf.data(".data.rel.ro").len() as u64).step_by(4);
        places.find_map(|at| Self::at(elf, LinkAddr(start.checked_add(at)?), true))
    }

    /// A table that was only guessed at counts if the runtime points to it.
    fn at(elf: &Elf, start: LinkAddr, is_guess: bool) -> Option<Self> {
        let bytes = TableBytes(elf.bytes_at(start), elf.endian);
        let version = match bytes.number(0, 4)? {
            0xffff_fffb => GoVersion::Go1_2,
            0xffff_fffa => GoVersion::Go1_16,
            0xffff_fff0 => GoVersion::Go1_18,
            0xffff_fff1 => GoVersion::Go1_20,
            _ => return None,
        };
        let word = bytes.index(7, 1).filter(|word| matches!(word, 4 | 8))?;
        let first_part = if version >= GoVersion::Go1_18 { 3 } else { 2 };
        let part = |index: usize| match version {
            GoVersion::Go1_2 => Some(if index == 4 { 8 + word } else { 0 }),
            _ => bytes.index(8 + (first_part + index) * word, word),
        };
        let module = module_data(elf, start.0, word);
        if is_guess && module.is_none() {
            return None;
        }
        let field = |index: usize| module.as_ref()?.get(index).copied().filter(|&address| address != 0);
        let text = bytes.number(8 + 2 * word, word).filter(|&text| text != 0).or(field(22));
        Some(Self {
            start,
            version,
            word,
            instruction_size: bytes.number(6, 1)?,
            count: bytes.index(8, word)?,
            text: if version < GoVersion::Go1_18 { 0 } else { text? },
            names: part(0)?,
            units: part(1)?,
            files: part(2)?,
            by_address: part(3)?,
            functions: part(4)?,
            data_base: field(if version == GoVersion::Go1_20 { 40 } else { 38 }),
        })
    }

    /// The functions at an address, innermost first.
    pub fn frames<'a>(
        &self,
        elf: &'a Elf,
        address: LinkAddr,
        detail: Detail,
    ) -> Option<Vec<SourceFrame<'a>>> {
        let bytes = TableBytes(elf.bytes_at(self.start), elf.endian);
        let (entry, function) = self.function_at(bytes, address.0)?;
        let name = bytes.text(self.names + bytes.index(function, 4)?)?;
        let mut frames = Vec::new();
        let mut within = address.0 - entry;
        while frames.len() < MAX_INLINE_DEPTH
            && let Some((name, call)) = self.inlined_at(elf, bytes, function, within)
        {
            frames.push(self.frame(bytes, function, name, within, detail));
            within = call;
        }
        frames.push(SourceFrame { inlined: false, ..self.frame(bytes, function, name, within, detail) });
        Some(frames)
    }

    pub fn symbols<'a>(&'a self, elf: &'a Elf) -> impl Iterator<Item = Symbol<'a>> {
        let bytes = TableBytes(elf.bytes_at(self.start), elf.endian);
        (0..self.count).map_while(move |index| {
            let (start, end) = (self.entry(bytes, index)?, self.entry(bytes, index + 1)?);
            let name = bytes.text(self.names + bytes.index(self.record(bytes, index)?, 4)?)?;
            Some(Symbol { name, address: LinkAddr(start), end, is_function: true, is_indirect: false })
        })
    }

    /// How far the function at an address has moved the stack pointer by then.
    pub fn frame_size(&self, elf: &Elf, address: LinkAddr) -> Option<usize> {
        let bytes = TableBytes(elf.bytes_at(self.start), elf.endian);
        let (entry, function) = self.function_at(bytes, address.0)?;
        self.value_at(bytes, bytes.index(function + 12, 4)?, address.0 - entry)
    }

    /// The function's first address, and where its record goes on after that.
    fn function_at(&self, bytes: TableBytes<'_>, address: u64) -> Option<(u64, usize)> {
        let entry = |index| self.entry(bytes, index);
        let (mut low, mut high) = (0, self.count);
        if address < entry(low)? || entry(high)? <= address {
            return None;
        }
        while high - low > 1 {
            let middle = low.midpoint(high);
            *(if entry(middle)? <= address { &mut low } else { &mut high }) = middle;
        }
        Some((entry(low)?, self.record(bytes, low)?))
    }

    fn field_size(&self) -> usize {
        if self.version >= GoVersion::Go1_18 { 4 } else { self.word }
    }

    fn entry(&self, bytes: TableBytes<'_>, index: usize) -> Option<u64> {
        let size = self.field_size();
        self.text.checked_add(bytes.number(self.functions + 2 * size * index, size)?)
    }

    fn record(&self, bytes: TableBytes<'_>, index: usize) -> Option<usize> {
        let (size, base) =
            (self.field_size(), if self.version == GoVersion::Go1_2 { 0 } else { self.functions });
        Some(base + bytes.index(self.functions + (2 * index + 1) * size, size)? + size)
    }

    fn frame<'a>(
        &self,
        bytes: TableBytes<'a>,
        function: usize,
        name: &'a [u8],
        within: u64,
        detail: Detail,
    ) -> SourceFrame<'a> {
        let value = |field| self.value_at(bytes, bytes.index(function + field, 4)?, within);
        let position = || {
            let unit = bytes.index(function + 28, 4)?;
            let file = bytes.text(self.files + bytes.index(self.units + 4 * (unit + value(16)?), 4)?)?;
            Some((file.to_vec(), value(20)? as u32))
        };
        let (file, line) =
            (detail.lines && self.version >= GoVersion::Go1_18).then(position).flatten().unzip();
        SourceFrame { name, file, line: line.unwrap_or(0), inlined: true }
    }

    /// The name of the innermost call inlined at a place, and a place that belongs to its caller.
    fn inlined_at<'a>(
        &self,
        elf: &Elf,
        bytes: TableBytes<'a>,
        function: usize,
        within: u64,
    ) -> Option<(&'a [u8], u64)> {
        let (tables, call_size, name_at, caller_at) = match self.version {
            GoVersion::Go1_18 => (function + 36, 20, 12, 16),
            GoVersion::Go1_20 => (function + 40, 16, 4, 8),
            _ => return None,
        };
        let table_count = bytes.index(function + 24, 4).filter(|&count| count > INLINE_INDEX_TABLE)?;
        bytes.index(tables - 1, 1).filter(|&data_count| data_count > INLINE_TREE_DATA)?;
        let call =
            call_size * self.value_at(bytes, bytes.index(tables + 4 * INLINE_INDEX_TABLE, 4)?, within)?;
        let tree = bytes.number(tables + 4 * (table_count + INLINE_TREE_DATA), 4)?;
        let tree = TableBytes(elf.bytes_at(LinkAddr(self.data_base?.checked_add(tree)?)), elf.endian);
        Some((bytes.text(self.names + tree.index(call + name_at, 4)?)?, tree.number(call + caller_at, 4)?))
    }

    /// Looks a place up in a table of value and address deltas. A negative value means none.
    fn value_at(&self, bytes: TableBytes<'_>, table: usize, within: u64) -> Option<usize> {
        let mut deltas =
            EndianSlice::new(bytes.0.get(self.by_address + table..).filter(|_| table != 0)?, bytes.1);
        let (mut value, mut end) = (-1i32, 0u64);
        while end <= within {
            let zigzag = deltas.read_uleb128().ok().filter(|&zigzag| zigzag != 0 || end == 0)? as u32;
            value = value.wrapping_add((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32));
            end = end.saturating_add(deltas.read_uleb128().ok()?.saturating_mul(self.instruction_size));
        }
        value.try_into().ok()
    }
}

/// The words of the runtime's `moduledata`, which has no symbol here, but starts with the table's address.
fn module_data(elf: &Elf, table: u64, word: usize) -> Option<Vec<u64>> {
    [".go.module", ".noptrdata"].into_iter().find_map(|name| {
        let (start, data) = (elf.section(name)?.addresses.start, TableBytes(elf.data(name), elf.endian));
        let mut words: Vec<_> =
            (0..data.0.len()).step_by(word).map_while(|at| data.number(at, word)).collect();
        // In a position-independent program, a linker may leave pointers for the loader to fill in.
        for (address, relocation) in elf.object()?.dynamic_relocations().into_iter().flatten() {
            if let Some(slot) = words.get_mut((address.wrapping_sub(start) / word as u64) as usize)
                && *slot == 0
            {
                *slot = relocation.addend() as u64;
            }
        }
        Some(words.split_off(words.iter().position(|&pointer| pointer == table)?))
    })
}
