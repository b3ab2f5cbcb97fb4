//! The DWARF of one binary, indexed lazily, one compilation unit at a time, for all threads.

mod abbrev_scan;
mod extent;
mod functions;
mod lines;
mod name_refs;
mod names;
mod origin;
mod owners;
mod scan;
mod scopes;
mod search;
mod select;
mod split;
mod unit;
mod unit_prefilter;
mod walk;

use std::ops::AddAssign;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fmt, thread};

use gimli::{Dwarf, EndianSlice, RunTimeEndian, SectionId};
use stackmill_sys::threads::{self, lock};

use self::functions::FunctionIndex;
use self::split::SplitUnit;
use self::unit::{LazyUnit, UnitRef, Units};
use crate::binary::{Detail, SourceFrame};
use crate::elf::{Elf, LinkAddr};
use crate::finder::Finder;
use crate::frame_table::Found;
use crate::range_map::RangeMap;

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

/// The sections that names need. Line tables are loaded apart, since most runs never read them.
const SECTIONS: [SectionId; 9] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugStr,
    SectionId::DebugLineStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugAddr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugAranges,
];
/// From this compressed size on, `.debug_info` is unpacked beside the other sections.
const MIN_PARALLEL_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UnitCounts {
    pub units: u64,
    pub indexed: u64,
}

impl AddAssign for UnitCounts {
    fn add_assign(&mut self, other: Self) {
        self.units += other.units;
        self.indexed += other.indexed;
    }
}

/// The file that dwz has split off, or else the path it should have. `None` if none is needed.
pub(crate) type Supplement = Option<Result<Arc<Elf>, PathBuf>>;

/// The files that the index borrows from.
struct DwarfFiles {
    debug: Arc<Elf>,
    supplement: Option<Arc<Elf>>,
    /// The binary's path, beside which split DWARF lies.
    binary_path: PathBuf,
    finder: Arc<Finder>,
    package: OnceLock<Option<Arc<Elf>>>,
    missing: Mutex<Vec<PathBuf>>,
    /// The lowest offset into `.debug_info` that was found unreadable, or `usize::MAX`.
    damage: AtomicUsize,
}

impl DwarfFiles {
    fn note_missing(&self, path: PathBuf) {
        lock(&self.missing).push(path);
    }

    fn note_damage(&self, offset: usize) {
        self.damage.fetch_min(offset, Ordering::Relaxed);
    }

    fn note_damage_in(&self, lazy_unit: &LazyUnit<'_>, within: usize) {
        self.note_damage(lazy_unit.header.offset().0.saturating_add(within));
    }
}

struct UnitIndex<'a> {
    files: &'a DwarfFiles,
    units: Units<'a>,
    /// The units by address, as `.debug_aranges` lists them.
    listed: RangeMap,
    /// For each unit, whether `.debug_aranges` lists it.
    is_listed: Vec<bool>,
    /// The other units by address, from their root entries.
    unlisted: OnceLock<RangeMap>,
}

self_cell::self_cell!(
    struct IndexCell {
        owner: DwarfFiles,
        #[not_covariant]
        dependent: UnitIndex,
    }
);

pub(crate) struct DwarfIndex(IndexCell);

impl fmt::Debug for DwarfIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DwarfIndex").field(&self.0.borrow_owner().debug.path).finish()
    }
}

impl DwarfIndex {
    pub fn new(
        debug: Arc<Elf>,
        supplement: Supplement,
        binary_path: &Path,
        finder: Arc<Finder>,
    ) -> Option<Self> {
        let (supplement, missing) = match supplement {
            Some(Err(path)) => (None, vec![path]),
            found => (found.and_then(Result::ok), Vec::new()),
        };
        let files = DwarfFiles {
            debug,
            supplement,
            binary_path: binary_path.to_owned(),
            finder,
            package: OnceLock::new(),
            missing: Mutex::new(missing),
            damage: usize::MAX.into(),
        };
        let cell = IndexCell::new(files, |files| UnitIndex::new(files));
        cell.with_dependent(|_, index| !index.units.list.is_empty()).then_some(Self(cell))
    }

    /// The functions at an address, innermost first. The outermost may lack a name.
    pub fn frames(&self, address: LinkAddr, detail: Detail) -> Found<'_> {
        self.0.with_dependent(|_, index| index.frames(address.0, detail).unwrap_or_default())
    }

    /// Whether the code at an address is of a language that mangles names.
    pub fn mangles(&self, address: LinkAddr) -> bool {
        self.0.with_dependent(|_, index| {
            index
                .unit_at(address.0)
                .and_then(|lazy_unit| index.units.open(lazy_unit))
                .is_some_and(|unit_ref| unit_ref.root.mangles)
        })
    }

    pub fn source_checksum(&self, address: LinkAddr, path: &[u8]) -> Option<[u8; 16]> {
        self.0.with_dependent(|_, index| index.units.open(index.unit_at(address.0)?)?.checksum_of(path))
    }

    pub fn unit_count(&self) -> u32 {
        self.0.with_dependent(|_, index| index.units.list.len() as u32)
    }

    /// The positions of the units that have been read.
    pub fn indexed_units(&self) -> Vec<u32> {
        self.0.with_dependent(|_, index| {
            let units = (0..).zip(&index.units.list);
            units.filter(|(_, lazy_unit)| lazy_unit.is_indexed()).map(|(position, _)| position).collect()
        })
    }

    /// Whether a split unit has been sought, in files that may come and go.
    pub fn uses_split_units(&self) -> bool {
        self.0.with_dependent(|_, index| {
            index.units.list.iter().any(|lazy_unit| lazy_unit.split.get().is_some())
        })
    }

    pub fn damage(&self) -> Option<usize> {
        Some(self.0.borrow_owner().damage.load(Ordering::Relaxed)).filter(|&offset| offset != usize::MAX)
    }

    pub fn missing_parts(&self) -> Vec<PathBuf> {
        let mut missing = lock(&self.0.borrow_owner().missing).clone();
        missing.sort();
        missing
    }
}

fn load(elf: &Elf) -> Dwarf<Slice<'_>> {
    if elf.pending_size(".debug_info").is_some_and(|size| size >= MIN_PARALLEL_BYTES) {
        thread::scope(|scope| {
            // If no thread can be had, the sections are simply unpacked in turn below.
            let unpack = || {
                for id in &SECTIONS[1..] {
                    elf.data(id.name());
                }
            };
            let _ = threads::spawn_in(scope, "decompress", unpack);
            elf.data(".debug_info");
        });
    }
    let section = |id: SectionId| if SECTIONS.contains(&id) { elf.data(id.name()) } else { &[] };
    let Ok(dwarf) = Dwarf::load(|id| Ok::<_, std::convert::Infallible>(Slice::new(section(id), elf.endian)));
    dwarf
}

impl<'a> UnitIndex<'a> {
    fn new(files: &'a DwarfFiles) -> Self {
        let mut dwarf = load(&files.debug);
        let supplement = files.supplement.as_ref().map(|elf| {
            dwarf.set_sup(load(elf));
            Box::new(Units::new(load(elf), elf, None))
        });
        let units = Units::new(dwarf, &files.debug, supplement);
        if let Some(offset) = units.damage {
            files.note_damage(offset);
        }
        let mut is_listed = vec![false; units.list.len()];
        let mut ranges = Vec::new();
        let mut headers = units.dwarf.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let Some(position) = units.position_of(header.debug_info_offset().0) else { continue };
            is_listed[position] = true;
            let entries = header.entries().map_while(Result::ok).map(|entry| entry.range());
            let live = entries.filter(|range| files.debug.is_code(range.begin));
            ranges.extend(live.map(|range| (range.begin..range.end, priority(position))));
        }
        Self { files, units, listed: RangeMap::new(ranges), is_listed, unlisted: OnceLock::new() }
    }

    fn position_at(&self, address: u64) -> Option<u32> {
        let found = self
            .listed
            .get(address)
            .or_else(|| self.unlisted.get_or_init(|| self.map_unlisted()).get(address))?;
        Some(priority(found as usize))
    }

    fn unit_at(&self, address: u64) -> Option<&LazyUnit<'a>> {
        self.units.list.get(self.position_at(address)? as usize)
    }

    fn map_unlisted(&self) -> RangeMap {
        let mut ranges = Vec::new();
        for (position, lazy_unit) in
            self.units.list.iter().enumerate().filter(|&(position, _)| !self.is_listed[position])
        {
            if self.units.has_extent(lazy_unit) != Ok(false)
                && let Some(unit_ref) = self.units.open(lazy_unit)
            {
                unit_ref.root.extent.ranges(unit_ref, |range| ranges.push((range, priority(position))));
            }
        }
        RangeMap::new(ranges)
    }

    fn split_of<'s>(&self, unit_ref: UnitRef<'s, '_>) -> Option<&'s SplitUnit> {
        if !unit_ref.root.is_skeleton {
            return None;
        }
        unit_ref.lazy_unit.split.get_or_init(|| SplitUnit::open(self.files, unit_ref)).as_ref()
    }

    /// Opens a unit that is needed, and notes it as damaged if that fails.
    fn open<'s>(&'s self, lazy_unit: &'s LazyUnit<'a>) -> Option<UnitRef<'s, 'a>> {
        let opened = self.units.open(lazy_unit);
        if opened.is_none() {
            self.files.note_damage_in(lazy_unit, 0);
        }
        opened
    }

    fn frames(&self, address: u64, detail: Detail) -> Option<Found<'_>> {
        let position = self.position_at(address)?;
        let lazy_unit = self.units.list.get(position as usize)?;
        let unit_ref = self.open(lazy_unit)?;
        let mut frames = match self.split_of(unit_ref) {
            Some(split) => {
                split.with_unit(|inner| chain(inner, unit_ref, address, detail)).unwrap_or_default()
            }
            None => chain(unit_ref, unit_ref, address, detail),
        };
        if let Some(within) = lazy_unit.functions.get().and_then(|functions| functions.damage) {
            self.files.note_damage_in(lazy_unit, within);
        }
        if frames.is_empty() {
            frames.push(SourceFrame::default());
        }
        if detail.lines
            && let Some((file, line)) = unit_ref.lines().and_then(|lines| lines.position(address))
        {
            frames[0].file = unit_ref.file_path(file);
            frames[0].line = line;
        }
        Some(Found { frames, unit: Some(position) })
    }
}

/// Where units claim the same code, the first wins. The function is its own inverse.
fn priority(position: usize) -> u32 {
    u32::MAX - position as u32
}

/// The inline chain at an address, each frame with the position of the call to the one before.
/// `skeleton` holds the line table, and is the unit itself unless that is split.
fn chain<'a>(
    unit_ref: UnitRef<'a, '_>,
    skeleton: UnitRef<'_, '_>,
    address: u64,
    detail: Detail,
) -> Vec<SourceFrame<'a>> {
    let unindexed = (!detail.indexed).then(|| FunctionIndex::of(unit_ref));
    let Some(function) = unindexed.as_ref().unwrap_or_else(|| unit_ref.functions()).at(address) else {
        return Vec::new();
    };
    let mut frames = Vec::new();
    let mut call: Option<(u64, u32)> = None;
    let mut push = |entry: usize, inlined: bool, call: Option<(u64, u32)>| {
        let file = call.filter(|_| detail.lines).and_then(|(file, _)| skeleton.file_path(file));
        let line = call.filter(|_| file.is_some()).map_or(0, |(_, line)| line);
        frames.push(SourceFrame { name: unit_ref.name_of(entry).unwrap_or_default(), file, line, inlined });
    };
    if detail.inlines || detail.lines {
        for instance in function.instances(unit_ref).chain_at(address) {
            push(instance.entry as usize, true, call);
            call = Some((instance.call_file.into(), instance.call_line));
        }
    }
    push(function.entry, false, call);
    frames
}
