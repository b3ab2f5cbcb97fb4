//! The DWARF of one binary, indexed lazily, one compilation unit at a time, for all threads.

mod extent;
mod functions;
mod lines;
mod mentions;
mod names;
mod nesting;
mod origin;
mod owners;
mod reading;
mod scan;
mod search;
mod sieve;
mod split;
mod survey;
mod unit;
mod walk;

use std::ops::AddAssign;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fmt, thread};

use gimli::{Dwarf, EndianSlice, RunTimeEndian, SectionId};
use stackmill_sys::threads;

use self::functions::Functions;
use self::split::SplitUnit;
use self::unit::{Slot, Units, View};
use crate::binary::{Detail, SourceFrame};
use crate::elf::{Elf, LinkAddr};
use crate::finder::Finder;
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
const WORTH_A_THREAD: u64 = 1 << 20;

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

/// The files that the index borrows from.
struct Files {
    debug: Arc<Elf>,
    supplement: Option<Elf>,
    /// The binary's path, beside which split DWARF lies.
    binary_path: PathBuf,
    finder: Arc<Finder>,
    package: OnceLock<Option<Arc<Elf>>>,
    missing: Mutex<Vec<PathBuf>>,
    /// The lowest offset into `.debug_info` that was found unreadable, or `usize::MAX`.
    damage: AtomicUsize,
}

impl Files {
    fn note_missing(&self, path: PathBuf) {
        self.missing.lock().unwrap_or_else(PoisonError::into_inner).push(path);
    }

    fn note_damage(&self, offset: usize) {
        self.damage.fetch_min(offset, Ordering::Relaxed);
    }

    fn note_damage_in(&self, slot: &Slot<'_>, within: usize) {
        self.note_damage(slot.header.offset().0.saturating_add(within));
    }
}

struct Index<'a> {
    files: &'a Files,
    units: Units<'a>,
    /// From `.debug_aranges`, and which units it lists.
    listed: (RangeMap, Vec<bool>),
    /// From the root entries of the other units.
    unlisted: OnceLock<RangeMap>,
}

self_cell::self_cell!(
    struct Cell {
        owner: Files,
        #[not_covariant]
        dependent: Index,
    }
);

pub(crate) struct DwarfIndex(Cell);

impl fmt::Debug for DwarfIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DwarfIndex").field(&self.0.borrow_owner().debug.path).finish()
    }
}

impl DwarfIndex {
    pub fn new(debug: Arc<Elf>, binary_path: &Path, finder: Arc<Finder>) -> Option<Self> {
        let (supplement, missing) = match finder.supplement(&debug) {
            Some(Err(path)) => (None, vec![path]),
            found => (found.and_then(Result::ok), Vec::new()),
        };
        let (package, missing, damage) = (OnceLock::new(), Mutex::new(missing), usize::MAX.into());
        let files = Files {
            debug,
            supplement,
            binary_path: binary_path.to_owned(),
            finder,
            package,
            missing,
            damage,
        };
        let cell = Cell::new(files, |files| Index::new(files));
        cell.with_dependent(|_, index| !index.units.slots.is_empty()).then_some(Self(cell))
    }

    /// The functions at an address, innermost first. The outermost may lack a name.
    pub fn frames(&self, address: LinkAddr, detail: Detail) -> Vec<SourceFrame<'_>> {
        self.0.with_dependent(|_, index| index.frames(address.0, detail).unwrap_or_default())
    }

    /// Whether the code at an address is of a language that mangles names.
    pub fn mangles(&self, address: LinkAddr) -> bool {
        self.0.with_dependent(|_, index| {
            index
                .slot_at(address.0)
                .and_then(|slot| index.units.view(slot))
                .is_some_and(|view| view.root.mangles)
        })
    }

    pub fn counts(&self) -> UnitCounts {
        self.0.with_dependent(|_, index| {
            let slots = &index.units.slots;
            UnitCounts {
                units: slots.len() as u64,
                indexed: slots.iter().filter(|slot| slot.is_indexed()).count() as u64,
            }
        })
    }

    pub fn damage(&self) -> Option<usize> {
        Some(self.0.borrow_owner().damage.load(Ordering::Relaxed)).filter(|&offset| offset != usize::MAX)
    }

    pub fn missing_parts(&self) -> Vec<PathBuf> {
        let mut missing =
            self.0.borrow_owner().missing.lock().unwrap_or_else(PoisonError::into_inner).clone();
        missing.sort();
        missing
    }
}

fn load(elf: &Elf) -> Dwarf<Slice<'_>> {
    if elf.pending_size(".debug_info").is_some_and(|size| size >= WORTH_A_THREAD) {
        thread::scope(|scope| {
            // If no thread can be had, the sections are simply unpacked in turn below.
            let unpack = || SECTIONS[1..].iter().for_each(|id| _ = elf.data(id.name()));
            let _ = threads::spawn_in(scope, "inflate", unpack);
            elf.data(".debug_info");
        });
    }
    let section = |id: SectionId| if SECTIONS.contains(&id) { elf.data(id.name()) } else { &[] };
    let Ok(dwarf) = Dwarf::load(|id| Ok::<_, std::convert::Infallible>(Slice::new(section(id), elf.endian)));
    dwarf
}

impl<'a> Index<'a> {
    fn new(files: &'a Files) -> Self {
        let mut dwarf = load(&files.debug);
        let supplement = files.supplement.as_ref().map(|elf| {
            dwarf.set_sup(load(elf));
            Box::new(Units::new(load(elf), elf, None))
        });
        let units = Units::new(dwarf, &files.debug, supplement);
        units.damage.inspect(|&offset| files.note_damage(offset));
        let mut is_listed = vec![false; units.slots.len()];
        let mut ranges = Vec::new();
        let mut headers = units.dwarf.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let Some(position) = units.position_of(header.debug_info_offset().0) else { continue };
            is_listed[position] = true;
            let entries = header.entries().map_while(Result::ok).map(|entry| entry.range());
            let live = entries.filter(|range| files.debug.is_code(range.begin));
            ranges.extend(live.map(|range| (range.begin..range.end, priority(position))));
        }
        Self { files, units, listed: (RangeMap::new(ranges), is_listed), unlisted: OnceLock::new() }
    }

    fn slot_at(&self, address: u64) -> Option<&Slot<'a>> {
        let found = self
            .listed
            .0
            .get(address)
            .or_else(|| self.unlisted.get_or_init(|| self.map_unlisted()).get(address))?;
        self.units.slots.get(priority(found as usize) as usize)
    }

    fn map_unlisted(&self) -> RangeMap {
        let mut ranges = Vec::new();
        for (position, slot) in
            self.units.slots.iter().enumerate().filter(|&(position, _)| !self.listed.1[position])
        {
            if self.units.has_extent(slot) != Ok(false)
                && let Some(view) = self.units.view(slot)
            {
                view.root.extent.ranges(view, |range| ranges.push((range, priority(position))));
            }
        }
        RangeMap::new(ranges)
    }

    fn split_of<'s>(&self, view: View<'s, '_>) -> Option<&'s SplitUnit> {
        view.root
            .is_skeleton
            .then(|| view.slot.split.get_or_init(|| SplitUnit::open(self.files, view)))?
            .as_ref()
    }

    fn frames(&self, address: u64, detail: Detail) -> Option<Vec<SourceFrame<'_>>> {
        let slot = self.slot_at(address)?;
        let note_damage = |within| self.files.note_damage_in(slot, within);
        let view = self.units.view(slot).or_else(|| (note_damage(0), None).1)?;
        let mut frames = match self.split_of(view) {
            Some(split) => split.with_view(|inner| chain(inner, view, address, detail)).unwrap_or_default(),
            None => chain(view, view, address, detail),
        };
        slot.functions.get().and_then(|functions| functions.damage).into_iter().for_each(note_damage);
        if frames.is_empty() {
            frames.push(SourceFrame::default());
        }
        if detail.lines
            && let Some((file, line)) = view.lines().and_then(|lines| lines.position(address))
        {
            (frames[0].file, frames[0].line) = (view.file_path(file), line);
        }
        Some(frames)
    }
}

/// Where units claim the same code, the first wins. The function is its own inverse.
fn priority(position: usize) -> u32 {
    u32::MAX - position as u32
}

/// The inline chain at an address, each frame with the position of the call to the one before.
/// `skeleton` holds the line table, and is the unit itself unless that is split.
fn chain<'a>(
    view: View<'a, '_>,
    skeleton: View<'_, '_>,
    address: u64,
    detail: Detail,
) -> Vec<SourceFrame<'a>> {
    let unindexed = (!detail.indexed).then(|| Functions::of(view));
    let Some(function) = unindexed.as_ref().unwrap_or_else(|| view.functions()).at(address) else {
        return Vec::new();
    };
    let mut frames = Vec::new();
    let mut call: Option<(u64, u32)> = None;
    let mut push = |entry: usize, inlined: bool, call: Option<(u64, u32)>| {
        let file = call.filter(|_| detail.lines).and_then(|(file, _)| skeleton.file_path(file));
        let line = call.filter(|_| file.is_some()).map_or(0, |(_, line)| line);
        frames.push(SourceFrame { name: view.name_of(entry).unwrap_or_default(), file, line, inlined });
    };
    if detail.inlines || detail.lines {
        for instance in function.instances(view).chain_at(address) {
            push(instance.entry as usize, true, call);
            call = Some((instance.call_file.into(), instance.call_line));
        }
    }
    push(function.entry, false, call);
    frames
}
