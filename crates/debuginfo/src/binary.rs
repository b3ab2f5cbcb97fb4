//! A program or library together with its debug information. Each part is read when first needed,
//! once, and shared by all threads.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crate::attempt::{Attempt, Refusal, SearchPlace};
use crate::cfi::{self, Cfi, RuleContext, RuleRange};
use crate::dwarf::{DwarfIndex, Supplement, UnitCounts};
use crate::elf::{Elf, LinkAddr};
use crate::finder::Finder;
use crate::frame_cache::FrameCache;
use crate::frame_table::{Found, FrameTable, Lookup};
use crate::go::{self, GoTable};
use crate::symbols::SymbolTable;

/// How much to find out about an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Detail {
    pub inlines: bool,
    pub lines: bool,
    /// False only to measure what the index buys: each look-up then walks its unit again.
    pub indexed: bool,
}

/// One function at an address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFrame<'a> {
    /// Mangled, where the language mangles.
    pub name: &'a [u8],
    pub file: Option<Vec<u8>>,
    pub line: u32,
    pub inlined: bool,
}

/// The best that a binary has for names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameSource {
    Dwarf,
    GoTable,
    Symbols,
    ExportedSymbols,
    Nothing,
}

#[derive(Debug)]
pub struct Binary {
    pub elf: Arc<Elf>,
    /// The path that the binary was installed at, from which its debug link counts.
    installed_at: PathBuf,
    finder: Arc<Finder>,
    debug: OnceLock<Result<Arc<Elf>, Vec<Attempt>>>,
    supplement: OnceLock<Supplement>,
    frame_cache: OnceLock<Option<FrameCache>>,
    dwarf: OnceLock<Option<DwarfIndex>>,
    symbols: OnceLock<SymbolTable>,
    go_table: OnceLock<Option<GoTable>>,
    cfi: Cfi,
}

impl Binary {
    pub fn new(elf: Elf, installed_at: PathBuf, finder: Arc<Finder>) -> Self {
        Self {
            elf: Arc::new(elf.cached_in(finder.cache.clone())),
            installed_at,
            finder,
            debug: OnceLock::new(),
            supplement: OnceLock::new(),
            frame_cache: OnceLock::new(),
            dwarf: OnceLock::new(),
            symbols: OnceLock::new(),
            go_table: OnceLock::new(),
            cfi: Cfi::default(),
        }
    }

    /// The file that holds the DWARF, which may be the binary itself; or else the places that were tried.
    pub fn debug_file(&self) -> Result<&Arc<Elf>, &[Attempt]> {
        let find = || {
            if self.elf.has_dwarf() {
                return Ok(self.elf.clone());
            }
            self.finder.debug_file(&self.elf, &self.installed_at).map(|elf| self.adopt(elf))
        };
        self.debug.get_or_init(find).as_ref().map_err(Vec::as_slice)
    }

    fn adopt(&self, elf: Elf) -> Arc<Elf> {
        Arc::new(elf.cached_in(self.finder.cache.clone()))
    }

    fn supplement(&self) -> &Supplement {
        let find = || Some(self.finder.supplement(self.debug_file().ok()?)?.map(|elf| self.adopt(elf)));
        self.supplement.get_or_init(find)
    }

    /// Files are sought as without a cache, since which of them are found decides the frames.
    fn frame_cache(&self) -> Option<&FrameCache> {
        let open = || {
            let supplement = self.supplement().as_ref().map(Result::as_ref).transpose().ok()?;
            FrameCache::open(&self.elf, self.debug_file().into_iter().chain(supplement).map(|elf| &**elf))
        };
        self.frame_cache.get_or_init(open).as_ref()
    }

    fn stored_frames(&self) -> Option<&FrameTable> {
        self.frame_cache()?.stored.as_ref()
    }

    /// Hands the frames that were found to the cache on disk. If any lacked something, none are kept, since only
    /// looking them up again gives the warning.
    pub fn save(&self) {
        let Some(Some(frame_cache)) = self.frame_cache.get() else { return };
        frame_cache.save(|| {
            let dwarf = self.dwarf();
            let is_complete = self.damage().is_none() && !dwarf.is_some_and(DwarfIndex::uses_split_units);
            is_complete.then(|| (self.name_source(), dwarf.map_or(0, DwarfIndex::unit_count)))
        });
    }

    pub(crate) fn dwarf(&self) -> Option<&DwarfIndex> {
        let load = || {
            let debug = self.debug_file().ok()?.clone();
            DwarfIndex::new(debug, self.supplement().clone(), &self.elf.path, self.finder.clone())
        };
        self.dwarf.get_or_init(load).as_ref()
    }

    pub(crate) fn symbols(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| SymbolTable::new(&self.elf, self.debug_file().ok().map(|debug| &**debug)))
    }

    pub(crate) fn go_table(&self) -> Option<&GoTable> {
        self.go_table.get_or_init(|| GoTable::new(&self.elf)).as_ref()
    }

    /// Does ahead of time what the first look-up would have to wait for.
    pub fn prepare(&self) {
        if self.stored_frames().is_none() {
            self.dwarf();
        }
    }

    pub fn name_source(&self) -> NameSource {
        if let Some(stored) = self.stored_frames() {
            stored.name_source
        } else if self.dwarf().is_some() {
            NameSource::Dwarf
        } else if self.go_table().is_some() {
            NameSource::GoTable
        } else if self.symbols().is_empty() {
            NameSource::Nothing
        } else if self.symbols().is_full {
            NameSource::Symbols
        } else {
            NameSource::ExportedSymbols
        }
    }

    /// The functions at an address, innermost first; none if it has no name.
    pub fn frames(&self, address: LinkAddr, detail: Detail) -> Vec<SourceFrame<'_>> {
        let find = || self.find_frames(address, detail);
        match self.frame_cache().filter(|_| detail.indexed) {
            Some(frame_cache) => frame_cache.frames(Lookup::new(address, detail), find),
            None => find().frames,
        }
    }

    fn find_frames(&self, address: LinkAddr, detail: Detail) -> Found<'_> {
        let Found { mut frames, unit } =
            self.dwarf().map(|dwarf| dwarf.frames(address, detail)).unwrap_or_default();
        if frames.is_empty() {
            let from_go = self
                .go_table()
                .and_then(|table| table.function_at(&self.elf, address)?.frames(address, detail));
            frames = from_go.unwrap_or_else(|| vec![SourceFrame::default()]);
        }
        if let Some(outermost) = frames.last_mut() {
            self.improve_from_symbols(outermost, address);
        }
        if frames.last().is_some_and(|outermost| outermost.name.is_empty()) {
            frames.clear();
        }
        frames.retain(|frame| !frame.name.is_empty() && (detail.inlines || !frame.inlined));
        Found { frames, unit }
    }

    /// GCC gives C++ functions with internal linkage no qualified name in DWARF, and glibc's DWARF
    /// has the hidden aliases of its public functions. The symbol table knows better in both cases.
    fn improve_from_symbols<'a>(&'a self, frame: &mut SourceFrame<'a>, address: LinkAddr) {
        let is_mangled = |name: &[u8]| name.starts_with(b"_Z") || name.starts_with(b"_R");
        let is_poor = frame.name.is_empty() || frame.name.starts_with(b"__GI_");
        let may_be_mangled =
            || !is_mangled(frame.name) && self.dwarf().is_some_and(|dwarf| dwarf.mangles(address));
        if (is_poor || may_be_mangled())
            && let Some(symbol) = self.symbols().find(address)
            && (is_poor || is_mangled(symbol.name))
        {
            // The suffix marks a clone or a cold part of the same function.
            let suffix = memchr::memchr(b'.', symbol.name).filter(|_| !frame.name.is_empty());
            let is_legacy_rust = symbol.name.contains(&b'$');
            frame.name = &symbol.name[..suffix.filter(|_| !is_legacy_rust).unwrap_or(symbol.name.len())];
        }
    }

    /// The address of a symbol in the binary's code.
    pub fn address_of_symbol(&self, name: &[u8]) -> Option<LinkAddr> {
        self.symbols().iter().find(|symbol| symbol.name == name).map(|symbol| symbol.address)
    }

    pub fn rule(&self, address: LinkAddr, context: &mut RuleContext) -> Option<RuleRange> {
        let with_debug_frame = || match self.elf.section(".debug_frame") {
            Some(_) => Some(&self.elf),
            None => self.debug_file().ok(),
        };
        let for_one_address =
            |rule| RuleRange { addresses: address.0..address.0.saturating_add(1), rule, function: None };
        // Go's table comes first, since its `.debug_frame` does not say where a stack ends.
        (self.go_table().and_then(|table| table.function_at(&self.elf, address)?.rule(address)))
            .map(for_one_address)
            .or_else(|| self.cfi.in_eh_frame(&self.elf, address, context))
            .or_else(|| cfi::known_code(&self.elf, address).map(for_one_address))
            .or_else(|| self.cfi.in_debug_frame(with_debug_frame()?, address, context))
    }

    /// The addresses of the function that holds an address, or of the part of it that does. It needs no names.
    pub fn function_range(&self, address: LinkAddr) -> Option<Range<u64>> {
        let of_go = || Some(self.go_table()?.function_at(&self.elf, address)?.addresses.clone());
        let of_symbol = || self.symbols().find(address).map(|symbol| symbol.address.0..symbol.end);
        of_go().or_else(of_symbol).or_else(|| self.rule(address, &mut RuleContext::default())?.function)
    }

    /// The MD5 that DWARF 5 has for a source file of the unit at an address.
    pub fn source_checksum(&self, address: LinkAddr, path: &[u8]) -> Option<[u8; 16]> {
        self.dwarf()?.source_checksum(address, path)
    }

    /// A source file from debuginfod: where it lies in the cache.
    pub fn download_source(&self, path: &[u8]) -> Option<PathBuf> {
        self.finder.debuginfod.as_ref()?.fetch_source(self.elf.build_id.as_ref()?, path)
    }

    /// Whether the code at an address may run on a goroutine's stack.
    pub(crate) fn is_go_code(&self, address: LinkAddr) -> bool {
        match self.go_table() {
            Some(table) => table.function_at(&self.elf, address).is_some(),
            None => go::is_go(&self.elf),
        }
    }

    /// What was tried in vain for names: the parts of Go's table that are needed and failed their checks, and
    /// then the places for a debug file.
    pub fn attempts(&self) -> Vec<Attempt> {
        let mut attempts = Vec::new();
        if self.name_source() != NameSource::Dwarf && go::is_go(&self.elf) {
            let unread = match self.go_table() {
                None => Some(SearchPlace::GoTable),
                Some(table) if table.lacks_inline_trees => Some(SearchPlace::GoInlineTrees),
                Some(_) => None,
            };
            if let Some(place) = unread {
                attempts.push(Attempt::refused(place, Refusal::UnknownLayout));
            }
        }
        attempts.extend_from_slice(self.debug_file().err().unwrap_or_default());
        attempts
    }

    /// Whether this binary gives the same names as `other`, a copy of the same build found for another trace.
    pub fn serves_as(&self, other: &Self) -> bool {
        let is_same_copy = self.elf.bytes.len() == other.elf.bytes.len();
        let finds_the_same =
            || self.debug_file().is_ok() == other.debug_file().is_ok() && self.missing_parts().is_empty();
        is_same_copy && (self.finder.folders == other.finder.folders || finds_the_same())
    }

    /// The counts of DWARF units, which are 0 until the DWARF or its stored frames have been loaded.
    pub fn unit_counts(&self) -> UnitCounts {
        let dwarf = self.dwarf.get().and_then(Option::as_ref);
        let frame_cache = self.frame_cache.get().and_then(Option::as_ref);
        let stored_units = || Some(frame_cache?.stored.as_ref()?.units);
        let units = dwarf.map(DwarfIndex::unit_count).or_else(stored_units).unwrap_or(0);
        let mut indexed = frame_cache.map(FrameCache::used_units).unwrap_or_default();
        indexed.extend(dwarf.into_iter().flat_map(DwarfIndex::indexed_units));
        UnitCounts { units: units.into(), indexed: indexed.len() as u64 }
    }

    /// The first offset into `.debug_info` that was needed and could not be read.
    pub fn damage(&self) -> Option<usize> {
        match self.dwarf.get()? {
            Some(dwarf) => dwarf.damage(),
            None => self.debug_file().is_ok_and(|debug| debug.has_dwarf()).then_some(0),
        }
    }

    /// The split DWARF or dwz files that were needed and not found.
    pub fn missing_parts(&self) -> Vec<PathBuf> {
        self.dwarf.get().and_then(Option::as_ref).map(DwarfIndex::missing_parts).unwrap_or_default()
    }

    /// An upper estimate of the memory that the binary holds.
    pub fn footprint(&self) -> u64 {
        let debug = self.debug.get().and_then(|debug| debug.as_ref().ok());
        self.elf.footprint()
            + self.frame_cache.get().and_then(Option::as_ref).map_or(0, FrameCache::footprint)
            + debug.filter(|debug| !Arc::ptr_eq(debug, &self.elf)).map_or(0, |debug| debug.footprint())
    }
}

impl Drop for Binary {
    fn drop(&mut self) {
        self.save();
    }
}
