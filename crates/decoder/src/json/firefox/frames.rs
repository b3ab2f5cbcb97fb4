//! From a profile's tables to our frames and stacks.

use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::HashMap;
use stackmill_model::{
    CodeSite, FileOffset, Frame, Host, Location, Module, ModuleKind, ModuleName, Origin, Site, Text,
};

use super::table::{Cells, Table};
use super::{Library, Meta, Tables};
use crate::json::stack_table::{Link, MISSING, NO_LABELS, StackTable, text_labels};
use crate::text::syntax::prefixed_hex;

/// From version 71 for frames, and 75 for functions, a bit says whether a column holds a value.
mod flag {
    pub const IS_INLINED: usize = 1;
    pub const HAS_ADDRESS: usize = 2;
    pub const HAS_CATEGORY: usize = 4;
    pub const HAS_LINE: usize = 16;
    pub const HAS_RESOURCE: usize = 4;
    pub const HAS_SOURCE: usize = 8;
}

/// A library as frames refer to it.
pub struct KnownLibrary {
    name: Arc<ModuleName>,
    /// Set if its binary can name the addresses that the profile leaves bare.
    module: Option<Arc<Module>>,
    start: u64,
    end: u64,
    offset: u64,
}

impl KnownLibrary {
    pub fn all_of(libraries: &[Library]) -> Vec<Self> {
        let host = Arc::new(Host { is_unstated: true, ..Host::default() });
        let known = |library: &Library| {
            let path = [&library.path, &library.name].into_iter().flatten().find(|path| !path.is_empty());
            let (path, build_id) = (path.cloned().unwrap_or_default(), library.build_id.clone());
            // Only a build ID tells that a file here is the one that ran.
            let is_nameable =
                build_id.is_some() && path.starts_with(b"/") && Origin::of(&path, None) == Origin::User;
            let module = Module {
                build_id: build_id.clone(),
                ..Module::new(path.clone(), ModuleKind::Image, host.clone())
            };
            let Library { start, end, offset, .. } = *library;
            Self {
                name: Arc::new(ModuleName { path, build_id }),
                module: is_nameable.then(|| module.into()),
                start,
                end,
                offset,
            }
        };
        libraries.iter().map(known).collect()
    }
}

/// A column of which a flag may say that a row has no value.
#[derive(Clone, Copy)]
struct Flagged<'a> {
    cells: Cells<'a>,
    flags: Cells<'a>,
    flag: usize,
}

impl<'a> Flagged<'a> {
    fn of(table: &'a Table, name: &str, flag: usize) -> Self {
        Self { cells: table.column(name), flags: table.column("flags"), flag }
    }

    fn index(self, row: usize) -> Option<usize> {
        self.cells.index(row).filter(|_| self.flags.index(row).is_none_or(|flags| flags & self.flag != 0))
    }
}

/// The tables that the stacks of one thread, or of all, refer to.
pub struct Context<'a> {
    pub meta: &'a Meta,
    pub tables: &'a Tables,
    pub strings: &'a [Text],
    pub sources: &'a Table,
    pub libraries: &'a [KnownLibrary],
    /// By category, the labels of the samples that end in it.
    pub category_labels: &'a [u32],
}

pub fn category_labels(meta: &Meta, table: &mut StackTable) -> Vec<u32> {
    // Our own categories only colour the kinds of code.
    let categories = if meta.is_from("stackmill") { &[] } else { &meta.categories[..] };
    categories.iter().map(|name| table.label_set(text_labels([("category", name.clone())]))).collect()
}

impl Context<'_> {
    /// Our stack for each row of the table of stacks.
    pub fn stacks(&self, table: &mut StackTable) -> Vec<u32> {
        let stacks = &self.tables.stacks;
        let (prefixes, offsets, frame_of) =
            (stacks.column("prefix"), stacks.column("prefixOffset"), stacks.column("frame"));
        let link = |row: usize| {
            let caller = match offsets.index(row) {
                Some(offset) => (offset > 0).then(|| row.checked_sub(offset).unwrap_or(usize::MAX)),
                None => prefixes.index(row),
            };
            caller.map_or(Link::Root, |caller| Link::Under(caller.try_into().unwrap_or(MISSING)))
        };
        let rows = stacks.rows_with("frame").min(stacks.rows_with("prefix").max(offsets.len()));
        let links = Vec::from_iter((0..rows).map(link));

        let categories = Flagged::of(&self.tables.frames, "category", flag::HAS_CATEGORY);
        let mut frames =
            vec![None; self.tables.frames.rows_with("func").max(self.tables.frames.rows_with("location"))];
        let mut parsed = HashMap::default();
        table.link(&links, |table, row, parent| {
            let Some(index) = frame_of.index(row).filter(|&index| index < frames.len()) else {
                return MISSING;
            };
            let frame = *frames[index].get_or_insert_with(|| {
                let site = if table.budget.is_exceeded() {
                    None
                } else if self.tables.frames.is_by_row {
                    self.gecko_site(index, &mut parsed)
                } else {
                    self.processed_site(index)
                };
                site.map_or(MISSING, |site| table.add_site(site))
            });
            // A frame without a category has its caller's.
            let labels = match categories.index(index) {
                Some(category) => self.category_labels.get(category).copied().unwrap_or(NO_LABELS),
                None => table.nodes[parent as usize].labels,
            };
            table.add_stack(parent, frame, labels)
        })
    }

    fn string(&self, index: Option<usize>) -> Option<&Text> {
        self.strings.get(index?)
    }

    fn origin(&self, row: usize, module: Option<&Arc<ModuleName>>) -> Origin {
        let category = Flagged::of(&self.tables.frames, "category", flag::HAS_CATEGORY).index(row);
        match category.and_then(|category| self.meta.categories.get(category)?.as_deref()) {
            Some(b"Kernel") => Origin::Kernel,
            Some(b"JIT") if self.meta.is_from("stackmill") => Origin::Jit,
            _ if self.meta.is_from("stackmill") => Origin::User,
            _ => Origin::of(module.map_or(b"", |module| &module.path), None),
        }
    }

    fn processed_site(&self, row: usize) -> Option<Site> {
        let Tables { frames, functions, resources, .. } = self.tables;
        let function = frames.column("func").index(row)?;
        let name = self.string(functions.column("name").index(function))?;
        let of_resource = || {
            resources
                .column("lib")
                .index(Flagged::of(functions, "resource", flag::HAS_RESOURCE).index(function)?)
        };
        let library = Flagged::of(frames, "lib", flag::HAS_ADDRESS).index(row).or_else(of_resource);
        let library = library.and_then(|library| self.libraries.get(library));
        let offset =
            Flagged::of(frames, "address", flag::HAS_ADDRESS).index(row).map(|address| address as u64);

        let module = library.map(|library| library.name.clone());
        let origin = self.origin(row, module.as_ref());
        let location =
            Location { offset: offset.filter(|_| module.is_some()), module, origin, ..Location::default() };
        if let Some(address) = prefixed_hex(name) {
            return Some(match (library.and_then(|library| library.module.clone()), location.offset) {
                // The address of a caller already lies inside its call.
                (Some(module), Some(offset)) => Site::Code(CodeSite {
                    module,
                    offset: FileOffset(offset),
                    is_return: false,
                    generation: 0,
                }),
                _ if location.module.is_some() => Site::Named(Arc::new(location.into_unnamed(false))),
                _ => {
                    Site::Named(Arc::new(Location { address: Some(address), ..location }.into_unnamed(false)))
                }
            });
        }

        let source = Flagged::of(functions, "source", flag::HAS_SOURCE).index(function);
        let file = source.map_or(functions.column("fileName").index(function), |source| {
            self.sources.column("filename").index(source)
        });
        let line = Flagged::of(frames, "line", flag::HAS_LINE).index(row);
        let line = line.or_else(|| Flagged::of(functions, "lineNumber", flag::HAS_LINE).index(function));
        let is_flagged = frames.column("flags").index(row).is_some_and(|flags| flags & flag::IS_INLINED != 0);
        let frame = Frame {
            file: self.string(file).filter(|file| !file.is_empty()).cloned(),
            line: line.and_then(|line| line.try_into().ok()).unwrap_or(0),
            inlined: is_flagged || frames.column("inlineDepth").index(row).is_some_and(|depth| depth > 0),
            ..Frame::named(if name.is_empty() { b"(anonymous)"[..].into() } else { name.clone() })
        };
        Some(Site::Named(Arc::new(Location { frames: vec![frame], ..location }.recognising_stand_in())))
    }

    /// `parsed` remembers what each string has turned out to be.
    fn gecko_site(&self, row: usize, parsed: &mut HashMap<usize, Location>) -> Option<Site> {
        let string = self.tables.frames.column("location").index(row)?;
        let text = self.strings.get(string)?;
        let mut location = parsed.entry(string).or_insert_with(|| self.gecko_location(text)).clone();
        location.origin = self.origin(row, location.module.as_ref());
        if let [frame] = &mut location.frames[..]
            && frame.file.is_some()
            && let Some(line) = self.tables.frames.column("line").index(row)
        {
            frame.line = line.try_into().unwrap_or(0);
        }
        Some(Site::Named(Arc::new(location)))
    }

    /// Reads an address, `name (in library) + 12`, `name (url:line:column)` or a label.
    fn gecko_location(&self, text: &Text) -> Location {
        if let Some(address) = prefixed_hex(text) {
            // Gecko lists libraries in the order of their addresses.
            let before = self.libraries.partition_point(|library| library.start <= address);
            let library = self.libraries[..before]
                .last()
                .filter(|library| (library.start..library.end).contains(&address));
            let module = library.map(|library| library.name.clone());
            let offset = library.map(|library| (address - library.start).wrapping_add(library.offset));
            return Location { module, offset, address: Some(address), ..Location::default() }
                .into_unnamed(false);
        }
        if let Some((name, rest)) = text.rsplit_once_str(" (in ")
            && let Some((library, _)) = rest.split_once_str(")")
        {
            let module = Arc::new(ModuleName { path: library.into(), build_id: None });
            return Location { module: Some(module), ..Location::named(name) };
        }
        Location {
            frames: vec![script_frame(text).unwrap_or_else(|| Frame::named(text.clone()))],
            ..Location::default()
        }
    }
}

/// Reads `name (url:line:column)[source]`, of which the last two parts can be absent.
fn script_frame(text: &[u8]) -> Option<Frame> {
    fn split_number(text: &[u8]) -> Option<(&[u8], u32)> {
        let (rest, digits) = text.rsplit_once_str(":")?;
        Some((rest, digits.to_str().ok()?.parse().ok()?))
    }
    let text = if text.ends_with(b"]") { text.rsplit_once_str("[")?.0 } else { text };
    let (name, place) = text.strip_suffix(b")")?.split_once_str(" (")?;
    let last = split_number(place)?;
    let (url, line) = split_number(last.0).unwrap_or(last);
    // A script that another has loaded is `loader -> script`.
    let url = url.rsplit_once_str(" -> ").map_or(url, |(_, script)| script);
    Some(Frame { file: Some(url.strip_prefix(b"file://").unwrap_or(url).into()), line, ..Frame::named(name) })
}
