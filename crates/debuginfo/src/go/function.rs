//! One function's record in Go's table: its name, lines, inlined calls and frame.

use std::iter;
use std::ops::Range;

use gimli::Reader;

use super::GoTable;
use super::fields::Fields;
use super::layout::{
    FLAG_SP_WRITE, FLAG_TOP_FRAME, GoVersion, INLINE_INDEX_PCDATA, INLINE_TREE_FUNCDATA, record,
};
use crate::binary::{Detail, SourceFrame};
use crate::elf::{Elf, ElfMachine, LinkAddr};
use crate::rule::{SimpleRule, UnwindRule};

const MAX_INLINE_DEPTH: usize = 256;
/// How many of a function's inlined ranges are looked at to check a base of the inline trees.
const MAX_CHECKED_RANGES: usize = 16;
/// The functions that a signal handler makes a goroutine call, from wherever it was stopped.
const INJECTED_CALLS: [&[u8]; 3] = [b"runtime.asyncPreempt", b"runtime.sigpanic", b"runtime.debugCallV2"];

pub(crate) struct GoFunction<'t, 'a> {
    pub(super) table: &'t GoTable,
    pub(super) elf: &'a Elf,
    /// The whole table.
    pub(super) fields: Fields<'a>,
    pub addresses: Range<u64>,
    /// The offset in the table at which the record goes on after its entry address.
    pub(super) record: usize,
}

pub(super) struct InlinedCall<'a> {
    pub name: &'a [u8],
    /// An offset into the function whose position is that of the call.
    parent_pc: u64,
}

impl<'a> GoFunction<'_, 'a> {
    pub(super) fn name(&self) -> Option<&'a [u8]> {
        self.table.name_at(self.fields, self.field(record::NAME)?)
    }

    /// The functions at an address, innermost first.
    pub fn frames(&self, address: LinkAddr, detail: Detail) -> Option<Vec<SourceFrame<'a>>> {
        let name = self.name()?;
        let mut frames = Vec::new();
        let mut pc = address.0.checked_sub(self.addresses.start)?;
        if let Some(base) = self.table.funcdata_base {
            while frames.len() < MAX_INLINE_DEPTH
                && let Some(index) = self.inline_index(pc)
            {
                let call = self.inlined_call(base, index)?;
                frames.push(self.frame(call.name, pc, true, detail));
                pc = call.parent_pc;
            }
        }
        // Without the tree, the line of inlined code would be shown as one of this function.
        let lines = detail.lines && self.inline_index(pc).is_none();
        frames.push(self.frame(name, pc, false, Detail { lines, ..detail }));
        Some(frames)
    }

    /// How to leave the function at an address, as `runtime/traceback.go` does. `None` leaves that to the CFI.
    pub fn rule(&self, address: LinkAddr) -> Option<UnwindRule> {
        let name = self.name()?;
        let flags = self.table.version.record_flags().and_then(|at| self.fields.number(self.record + at, 1));
        let flags = flags.unwrap_or(0);
        // Only one stack is copied, and a function that switches stacks is at its base. `cgocallback`
        // switches too, but keeps a valid frame on both.
        let switches_stack = flags & FLAG_SP_WRITE != 0 && name != b"runtime.cgocallback";
        if flags & FLAG_TOP_FRAME != 0 || switches_stack {
            return Some(UnwindRule::Outermost);
        }
        if self.elf.machine != ElfMachine::X86_64 {
            return None;
        }
        let pc = address.0.checked_sub(self.addresses.start)?;
        let size = self.value_at(self.field(record::FRAME_SIZE_TABLE)?, pc)?;
        let size = i32::try_from(size).ok()?.checked_add(8)?;
        if INJECTED_CALLS.contains(&name) {
            return Some(UnwindRule::x86_64_interrupt(size));
        }
        Some(UnwindRule::Simple(SimpleRule::x86_64(size)))
    }

    /// The offset in the table at which the record ends, from Go 1.18 on.
    pub(super) fn record_end(&self) -> Option<usize> {
        let entries = self.field(record::PCDATA_COUNT)? + self.funcdata_count()?;
        Some(self.record + self.table.version.record_lists()? + 4 * entries)
    }

    /// The indexes into the inline tree that the first inlined ranges have.
    pub(super) fn first_inline_indexes(&self) -> impl Iterator<Item = usize> {
        let values = self.values(self.inline_index_table().unwrap_or(0));
        values.filter_map(|(_, index)| index).take(MAX_CHECKED_RANGES)
    }

    /// An entry of the inline tree, if it is plausible with the funcdata at `base`.
    pub(super) fn inlined_call(&self, base: u64, index: usize) -> Option<InlinedCall<'a>> {
        let layout = self.table.version.call_layout()?;
        if self.funcdata_count()? <= INLINE_TREE_FUNCDATA {
            return None;
        }
        let funcdata = self.table.version.record_lists()? + 4 * self.field(record::PCDATA_COUNT)?;
        let offset = self.field(funcdata + 4 * INLINE_TREE_FUNCDATA)?;
        let tree = Fields::at(self.elf, base.checked_add(offset as u64)?);
        let name = self.table.name_at(self.fields, tree.index(index * layout.size + layout.name, 4)?)?;
        let parent_pc = tree.number(index * layout.size + layout.parent_pc, 4)?;
        // A call lies within the function, and comes after its caller in the tree.
        let is_plausible = parent_pc < self.addresses.end.saturating_sub(self.addresses.start)
            && self.inline_index(parent_pc).is_none_or(|parent| parent < index);
        is_plausible.then_some(InlinedCall { name, parent_pc })
    }

    /// The innermost inlined call at an offset into the function, as an index into its inline tree.
    fn inline_index(&self, pc: u64) -> Option<usize> {
        self.value_at(self.inline_index_table()?, pc)
    }

    fn inline_index_table(&self) -> Option<usize> {
        let version = self.table.version;
        if version < GoVersion::Go1_18 || self.field(record::PCDATA_COUNT)? <= INLINE_INDEX_PCDATA {
            return None;
        }
        self.field(version.record_lists()? + 4 * INLINE_INDEX_PCDATA)
    }

    fn frame(&self, name: &'a [u8], pc: u64, inlined: bool, detail: Detail) -> SourceFrame<'a> {
        let mut frame = SourceFrame { name, file: None, line: 0, inlined };
        if detail.lines
            && let Some((file, line)) = self.position(pc)
        {
            frame.file = Some(file.to_vec());
            frame.line = line;
        }
        frame
    }

    /// The file and line at an offset into the function.
    fn position(&self, pc: u64) -> Option<(&'a [u8], u32)> {
        if self.table.version < GoVersion::Go1_18 {
            return None;
        }
        let file_index = self.field(record::UNIT)? + self.value_at(self.field(record::FILE_TABLE)?, pc)?;
        let file_offset = self.fields.index(self.table.units + 4 * file_index, 4)?;
        let line = self.value_at(self.field(record::LINE_TABLE)?, pc)?;
        Some((self.fields.text(self.table.files + file_offset)?, line as u32))
    }

    fn field(&self, offset: usize) -> Option<usize> {
        self.fields.index(self.record + offset, 4)
    }

    fn funcdata_count(&self) -> Option<usize> {
        self.fields.index(self.record + self.table.version.record_funcdata_count()?, 1)
    }

    fn value_at(&self, table: usize, pc: u64) -> Option<usize> {
        let (_, value) = self.values(table).find(|&(end, _)| pc < end)?;
        value
    }

    /// Decodes a table of values by address: the offset at which each value ends, and the value unless it is
    /// negative. The table at 0 is empty.
    fn values(&self, table: usize) -> impl Iterator<Item = (u64, Option<usize>)> {
        let mut deltas = self.fields.reader(self.table.pc_tables + table).filter(|_| table != 0);
        let mut value = -1i32;
        let mut end = 0u64;
        iter::from_fn(move || {
            let deltas = deltas.as_mut()?;
            let zigzag = deltas.read_uleb128().ok()? as u32;
            if zigzag == 0 && end != 0 {
                return None;
            }
            let instructions = deltas.read_uleb128().ok()?;
            value = value.wrapping_add((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32));
            end = end.saturating_add(instructions.saturating_mul(self.table.instruction_size));
            Some((end, usize::try_from(value).ok()))
        })
    }
}
