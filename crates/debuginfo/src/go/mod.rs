//! Go's own function table, which stays in a stripped binary because the runtime needs it.
//!
//! Names are read from the layouts of Go 1.2 onwards; lines and inlined calls from 1.18 onwards. The layout is
//! private to the runtime, so a sample of the table is checked first, and what fails is not used.

mod fields;
mod function;
mod layout;
mod module_data;

use self::fields::Fields;
use self::function::GoFunction;
use self::layout::GoVersion;
use crate::elf::{Elf, LinkAddr};
use crate::symbols::Symbol;

const SECTIONS: [&str; 2] = [".gopclntab", ".data.rel.ro.gopclntab"];
/// How many functions are checked, spread over the table.
const CHECKED_FUNCTIONS: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct GoTable {
    /// The address of the header.
    start: u64,
    version: GoVersion,
    word_size: usize,
    instruction_size: u64,
    count: usize,
    /// The address from which the functions' entries are counted.
    text: u64,
    // Where `funcnametab`, `cutab`, `filetab`, `pctab` and `functab` lie, counted from the header.
    names: usize,
    units: usize,
    files: usize,
    pc_tables: usize,
    functions: usize,
    /// The address from which funcdata, and so the inline trees, are counted: the runtime's `gofunc`.
    funcdata_base: Option<u64>,
    /// Whether functions have inlined calls whose trees were not found.
    pub lacks_inline_trees: bool,
}

/// Whether Go's linker has written to the file, whether or not its table can be read.
pub(crate) fn is_go(elf: &Elf) -> bool {
    SECTIONS.iter().chain(&[".go.buildinfo"]).any(|name| elf.section(name).is_some())
}

impl GoTable {
    /// `None` unless the file has a table of a known layout.
    pub fn new(elf: &Elf) -> Option<Self> {
        if let Some(section) = SECTIONS.into_iter().find_map(|name| elf.section(name)) {
            return Self::read_header(elf, section.addresses.start)?.checked(elf);
        }
        if !is_go(elf) {
            return None;
        }
        // An external linker merges the table into other data.
        let start = elf.section(".data.rel.ro")?.addresses.start;
        let mut offsets = (0..elf.data(".data.rel.ro").len() as u64).step_by(4);
        offsets.find_map(|offset| Self::read_header(elf, start.checked_add(offset)?)?.checked(elf))
    }

    fn read_header(elf: &Elf, start: u64) -> Option<Self> {
        let fields = Fields::at(elf, start);
        let version = GoVersion::of_magic(fields.number(0, 4)?)?;
        let word_size = fields.index(7, 1).filter(|size| matches!(size, 4 | 8))?;
        let word = |index: usize| fields.index(8 + index * word_size, word_size);
        let [names, units, files, pc_tables, functions] = match version {
            GoVersion::Go1_2 => [0, 0, 0, 0, 8 + word_size],
            GoVersion::Go1_16 => [word(2)?, word(3)?, word(4)?, word(5)?, word(6)?],
            GoVersion::Go1_18 | GoVersion::Go1_20 => [word(3)?, word(4)?, word(5)?, word(6)?, word(7)?],
        };
        Some(Self {
            start,
            version,
            word_size,
            instruction_size: fields.number(6, 1)?,
            count: word(0)?,
            text: 0,
            names,
            units,
            files,
            pc_tables,
            functions,
            funcdata_base: None,
            lacks_inline_trees: false,
        })
    }

    /// Finds the bases that the header lacks, and refuses a table whose records do not fit its version.
    fn checked(mut self, elf: &Elf) -> Option<Self> {
        let mut module_data = Vec::new();
        if self.version >= GoVersion::Go1_18 {
            module_data = module_data::words(elf, self.start, self.word_size).unwrap_or_default();
            self.text = self.find_text(elf, &module_data)?;
        }
        if self.count == 0 || !self.checked_indexes().all(|index| self.is_sound(elf, index) == Some(true)) {
            return None;
        }
        let calls = self.checked_calls(elf);
        if !calls.is_empty() {
            self.funcdata_base =
                module_data.into_iter().find(|&base| self.is_funcdata_base(elf, base, &calls));
            self.lacks_inline_trees = self.funcdata_base.is_none();
        }
        Some(self)
    }

    /// Up to Go 1.25 the header has the address of the code. Otherwise it follows from `minpc` and `maxpc` of
    /// `moduledata`, which are the two words that lie as far apart as the table's first and last address.
    fn find_text(&self, elf: &Elf, module_data: &[u64]) -> Option<u64> {
        let fields = Fields::at(elf, self.start);
        let stated = fields.number(8 + 2 * self.word_size, self.word_size)?;
        if stated != 0 {
            return Some(stated);
        }
        let first = self.stored_entry(fields, 0)?;
        let size = self.stored_entry(fields, self.count)?.checked_sub(first)?;
        let is_span = |&&[low, high]: &&[u64; 2]| high.wrapping_sub(low) == size && elf.is_code(low);
        let [min_pc, _] = module_data.array_windows().find(is_span)?;
        min_pc.checked_sub(first)
    }

    fn checked_indexes(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.count).step_by(self.count / CHECKED_FUNCTIONS + 1)
    }

    /// A sample of the inlined calls, each as the index of its function and its own in that function's tree.
    fn checked_calls(&self, elf: &Elf) -> Vec<(usize, usize)> {
        let mut calls = Vec::new();
        for index in self.checked_indexes() {
            if let Some(function) = self.function(elf, index) {
                calls.extend(function.first_inline_indexes().map(|call| (index, call)));
            }
        }
        calls
    }

    /// Whether all these calls have plausible entries under `base`. So do zeros, but they all name one function.
    fn is_funcdata_base(&self, elf: &Elf, base: u64, calls: &[(usize, usize)]) -> bool {
        let name_of =
            |&(index, call): &(usize, usize)| Some(self.function(elf, index)?.inlined_call(base, call)?.name);
        let names: Option<Vec<_>> = calls.iter().map(name_of).collect();
        names.is_some_and(|names| names.iter().any(|name| *name != names[0]))
    }

    /// Whether a record repeats its entry address, has a name, and ends where the next one starts.
    fn is_sound(&self, elf: &Elf, index: usize) -> Option<bool> {
        let function = self.function(elf, index)?;
        let fields = function.fields;
        let size = self.entry_size();
        function.name()?;
        if fields.number(function.record - size, size)? != self.stored_entry(fields, index)?
            || !elf.is_code(function.addresses.start)
        {
            return Some(false);
        }
        if self.version < GoVersion::Go1_18 || index + 1 == self.count {
            return Some(true);
        }
        let padding = self.record_start(fields, index + 1)?.checked_sub(function.record_end()?)?;
        Some(padding < self.word_size)
    }

    pub fn function_at<'a>(&self, elf: &'a Elf, address: LinkAddr) -> Option<GoFunction<'_, 'a>> {
        let fields = Fields::at(elf, self.start);
        let wanted = address.0.checked_sub(self.text)?;
        let mut low = 0;
        let mut high = self.count;
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.stored_entry(fields, middle)? <= wanted {
                low = middle;
            } else {
                high = middle;
            }
        }
        self.function(elf, low).filter(|function| function.addresses.contains(&address.0))
    }

    pub fn symbols<'a>(&'a self, elf: &'a Elf) -> impl Iterator<Item = Symbol<'a>> {
        let functions = (0..self.count).map_while(|index| self.function(elf, index));
        functions.filter_map(|function| {
            Some(Symbol {
                name: function.name()?,
                address: LinkAddr(function.addresses.start),
                end: function.addresses.end,
                is_function: true,
                is_indirect: false,
            })
        })
    }

    fn function<'a>(&self, elf: &'a Elf, index: usize) -> Option<GoFunction<'_, 'a>> {
        let fields = Fields::at(elf, self.start);
        let start = self.text.checked_add(self.stored_entry(fields, index)?)?;
        let end = self.text.checked_add(self.stored_entry(fields, index + 1)?)?;
        let record = self.record_start(fields, index)? + self.entry_size();
        Some(GoFunction { table: self, elf, fields, addresses: start..end, record })
    }

    /// The name at an offset into `funcnametab`, if one starts there.
    fn name_at<'a>(&self, fields: Fields<'a>, offset: usize) -> Option<&'a [u8]> {
        let at = self.names + offset;
        // Before Go 1.16 the names lie among the records.
        if self.version >= GoVersion::Go1_16 {
            let follows_name = offset == 0 || fields.number(at - 1, 1)? == 0;
            if at >= self.units || !follows_name {
                return None;
            }
        }
        fields.text(at)
    }

    /// The size of an entry address, and of a record's offset, in `functab`.
    fn entry_size(&self) -> usize {
        if self.version >= GoVersion::Go1_18 { 4 } else { self.word_size }
    }

    /// A function's entry, counted from `text`. The index after the last has the end of the code.
    fn stored_entry(&self, fields: Fields<'_>, index: usize) -> Option<u64> {
        let size = self.entry_size();
        fields.number(self.functions + 2 * index * size, size)
    }

    fn record_start(&self, fields: Fields<'_>, index: usize) -> Option<usize> {
        let size = self.entry_size();
        let base = if self.version == GoVersion::Go1_2 { 0 } else { self.functions };
        Some(base + fields.index(self.functions + (2 * index + 1) * size, size)?)
    }
}
