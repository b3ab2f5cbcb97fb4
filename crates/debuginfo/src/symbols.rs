//! Function names from symbol tables.

use std::cmp::Reverse;
use std::io::Read;
use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolFlags, SymbolKind};

use crate::elf::{Elf, ElfMachine, LinkAddr};
use crate::plt;
use crate::range_map::RangeMap;

const MAX_MINI_DEBUG_INFO: u32 = 256 << 20;

#[derive(Clone, Debug)]
struct StoredSymbol {
    addresses: Range<u64>,
    name: Range<usize>,
    /// Without a size of its own, a symbol reaches to the next one.
    has_size: bool,
    is_indirect: bool,
    rank: AliasRank,
}

/// Among the names of one address, the greatest rank has the name that callers use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct AliasRank {
    is_function: bool,
    underscores: Reverse<usize>,
    is_global: bool,
    len: Reverse<usize>,
}

impl AliasRank {
    fn new(name: &[u8], is_function: bool, is_global: bool) -> Self {
        let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
        Self { is_function, underscores: Reverse(underscores), is_global, len: Reverse(name.len()) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub address: LinkAddr,
    pub end: u64,
    /// False for a mere label.
    pub is_function: bool,
    /// Whether the symbol is an ifunc, whose code only chooses the implementation when the program is loaded.
    pub is_indirect: bool,
}

#[derive(Debug, Default)]
pub struct SymbolTable {
    entries: Vec<StoredSymbol>,
    names: Vec<u8>,
    map: RangeMap,
    /// Whether there was more than the exported symbols.
    pub is_full: bool,
}

impl SymbolTable {
    /// Gathers the symbols of a binary and its debug file, its MiniDebugInfo and its PLT stubs.
    pub fn new(binary: &Elf, debug: Option<&Elf>) -> Self {
        let mut table = Self::default();
        let with_symbols = |elf: &&Elf| elf.section(".symtab").is_some();
        match debug.filter(with_symbols).or(Some(binary).filter(with_symbols)) {
            Some(elf) => table.add(elf, false),
            None => {
                table.add(binary, true);
                if let Some(embedded) = mini_debug_info(binary) {
                    table.add(&embedded, false);
                }
            }
        }
        table.index();
        let stubs = plt::stubs(binary, |address| table.find(address).map(|symbol| symbol.name.to_vec()));
        if !stubs.is_empty() {
            for (addresses, name) in stubs {
                let rank = AliasRank::new(&name, true, true);
                let name = table.store_name(&name);
                table.entries.push(StoredSymbol {
                    addresses,
                    name,
                    has_size: true,
                    is_indirect: false,
                    rank,
                });
            }
            table.index();
        }
        table
    }

    fn add(&mut self, elf: &Elf, dynamic: bool) {
        let Some(file) = elf.object() else { return };
        self.is_full |= !dynamic;
        // Only then does `@` start a version; in Go it can be part of a name.
        let has_versions = elf.sections.iter().any(|section| &*section.name == b".gnu.version");
        for symbol in if dynamic { file.dynamic_symbols() } else { file.symbols() } {
            let section = symbol.section_index().and_then(|index| elf.section_at(index));
            let (Some(section), Ok(name)) = (section.filter(|section| section.is_code), symbol.name_bytes())
            else {
                continue;
            };
            let is_function = symbol.kind() == SymbolKind::Text;
            if name.is_empty()
                || is_local_label(name)
                || !(is_function || symbol.kind() == SymbolKind::Unknown)
            {
                continue;
            }
            // The lowest bit of an Arm function's address selects Thumb.
            let value = symbol.address() & !u64::from(elf.machine == ElfMachine::Arm);
            let start = value.wrapping_add(if elf.is_relocatable { section.addresses.start } else { 0 });
            let end =
                if symbol.size() == 0 { section.addresses.end } else { start.saturating_add(symbol.size()) };
            let unversioned = &name[..memchr::memchr(b'@', name).unwrap_or(name.len())];
            let name = if has_versions { unversioned } else { name };
            let is_indirect = matches!(
                symbol.flags(),
                SymbolFlags::Elf { st_info, .. } if st_info.st_type() == object::elf::STT_GNU_IFUNC
            );
            let entry = StoredSymbol {
                addresses: start..end,
                name: self.store_name(name),
                has_size: symbol.size() > 0,
                is_indirect,
                rank: AliasRank::new(name, is_function, symbol.is_global()),
            };
            self.entries.push(entry);
        }
    }

    fn store_name(&mut self, name: &[u8]) -> Range<usize> {
        let start = self.names.len();
        self.names.extend_from_slice(name);
        start..self.names.len()
    }

    fn index(&mut self) {
        self.entries.sort_by_key(|entry| (entry.addresses.start, entry.rank));
        let mut this_start = u64::MAX;
        let mut next_start = u64::MAX;
        for entry in self.entries.iter_mut().rev() {
            if entry.addresses.start < this_start {
                next_start = this_start;
                this_start = entry.addresses.start;
            }
            if !entry.has_size {
                entry.addresses.end = entry.addresses.end.min(next_start);
            }
        }
        // The map takes the last entry: a function before a label in it, and an inner before an outer.
        self.entries.sort_by_key(|entry| entry.has_size);
        self.map = RangeMap::new(self.entries.iter().map(|entry| entry.addresses.clone()).zip(0..).collect());
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn find(&self, address: LinkAddr) -> Option<Symbol<'_>> {
        Some(self.symbol(&self.entries[self.map.get(address.0)? as usize]))
    }

    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.entries.iter().map(|entry| self.symbol(entry))
    }

    fn symbol(&self, entry: &StoredSymbol) -> Symbol<'_> {
        Symbol {
            name: &self.names[entry.name.clone()],
            address: LinkAddr(entry.addresses.start),
            end: entry.addresses.end,
            is_function: entry.rank.is_function,
            is_indirect: entry.is_indirect,
        }
    }
}

/// Whether a symbol is an assembler's own: a label such as `.L12`, or a mark of an instruction set such as `$x`.
pub fn is_local_label(name: &[u8]) -> bool {
    matches!(name, [b'$', ..] | [b'.', b'L', ..] | [b'L', b'0', 1, ..])
}

/// The compressed symbol table that Fedora and Android leave in stripped binaries.
fn mini_debug_info(binary: &Elf) -> Option<Elf> {
    let packed = Some(binary.data(".gnu_debugdata")).filter(|packed| !packed.is_empty())?;
    let reader = lzma_rust2::XzReader::new_mem_limit(packed, true, MAX_MINI_DEBUG_INFO >> 10);
    let mut bytes = Vec::new();
    reader.take(MAX_MINI_DEBUG_INFO.into()).read_to_end(&mut bytes).ok()?;
    Elf::parse(bytes.into(), &binary.path).ok()
}
