//! Split DWARF: a unit whose entries lie in a `.dwo` file or a `.dwp` package.

use std::convert::Infallible;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use gimli::{Dwarf, DwarfPackage, SectionId};

use super::unit::{RootEntry, UnitRef, Units};
use super::{DwarfFiles, Slice, load};
use crate::elf::Elf;

/// The file with the entries, and the one with the skeleton, which keeps the addresses.
struct SplitFiles {
    split: Arc<Elf>,
    parent: Arc<Elf>,
}

self_cell::self_cell!(
    struct SplitCell {
        owner: SplitFiles,
        #[not_covariant]
        dependent: Units,
    }
);

pub(super) struct SplitUnit(SplitCell);

impl SplitUnit {
    pub fn open(files: &DwarfFiles, skeleton: UnitRef<'_, '_>) -> Option<Self> {
        let unit = &skeleton.root.unit;
        let path_of = |text: &[u8]| Path::new(OsStr::from_bytes(text)).to_owned();
        let name = path_of(skeleton.text(unit.dwo_name().ok()??)?);
        let built_at =
            unit.comp_dir.map_or_else(|| name.clone(), |folder| path_of(folder.slice()).join(&name));
        let mut candidates = files.finder.beside(&built_at, &files.binary_path);
        candidates.extend(files.finder.beside(&name, &files.binary_path));
        let own_files = candidates.iter().filter_map(|path| Elf::open(path).ok().map(Arc::new));
        let found = package(files).into_iter().chain(own_files).find_map(|split| {
            let pair = SplitFiles { split, parent: files.debug.clone() };
            SplitCell::try_new(pair, |pair| units_of(pair, skeleton).ok_or(())).ok()
        });
        if found.is_none() {
            files.note_missing(built_at);
        }
        found.map(Self)
    }

    pub fn with_unit<'s, T>(&'s self, read: impl for<'a> FnOnce(UnitRef<'s, 'a>) -> T) -> Option<T> {
        self.0.with_dependent(|_, units| Some(read(units.open(units.list.first()?)?)))
    }
}

fn package(files: &DwarfFiles) -> Option<Arc<Elf>> {
    let find = || {
        let beside = |path: &Path| {
            files
                .finder
                .beside(Path::new(path.with_added_extension("dwp").file_name().unwrap_or_default()), path)
        };
        let candidates = [beside(&files.binary_path), beside(&files.debug.path)].concat();
        candidates.iter().find_map(|path| Elf::open(path).ok()).map(Arc::new)
    };
    files.package.get_or_init(find).clone()
}

/// The one unit that bears the skeleton's ID. A file from another build has none.
fn units_of<'a>(pair: &'a SplitFiles, skeleton: UnitRef<'_, '_>) -> Option<Units<'a>> {
    let outer = &skeleton.root.unit;
    let endian = pair.split.endian;
    let id = outer.dwo_id?;
    let parent = load(&pair.parent);
    let section = |id: SectionId| Slice::new(id.dwo_name().map_or(&[], |name| pair.split.data(name)), endian);
    let dwarf = if pair.split.section(".debug_cu_index").is_some() {
        let package =
            DwarfPackage::load(|id| gimli::Result::Ok(section(id)), Slice::new(&[], endian)).ok()?;
        package.find_cu(id, &parent).ok()??
    } else {
        let Ok(mut dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(section(id)));
        dwarf.make_dwo(&parent);
        dwarf
    };
    let mut units = Units::new(dwarf, &pair.parent, None);
    let (position, mut root) = (units.list.iter().enumerate())
        .filter_map(|(position, lazy_unit)| {
            Some((position, RootEntry::read(&units.dwarf, lazy_unit.header).ok()?))
        })
        .find(|(_, root)| root.unit.dwo_id == Some(id))?;
    root.unit.low_pc = outer.low_pc;
    root.unit.addr_base = outer.addr_base;
    if root.unit.version() < 5 {
        root.unit.rnglists_base = outer.rnglists_base;
    }
    units.list = vec![units.list.swap_remove(position)];
    units.list[0].root = Some(Box::new(root)).into();
    Some(units)
}
