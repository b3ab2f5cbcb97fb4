//! What the source says about a function, gathered from the entries that its code refers to.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use foldhash::HashMap;

use super::names::MAX_HOPS;
use super::unit::View;
use crate::demangle::demangle;
use crate::query::{Function, Pattern, Position};

/// An entry, among those of all units and files.
pub(super) type EntryKey = (usize, usize);
type Path = Arc<[u8]>;

pub(super) struct Origin<'s, 'a> {
    pub plain: &'a [u8],
    pub linkage: Option<&'a [u8]>,
    /// The index counts in the table of the unit that holds the attribute.
    file: Option<(View<'s, 'a>, u64)>,
    pub line: u32,
    pub column: u32,
    /// The entry at the end of the references, which lies in the function's scope.
    last: (View<'s, 'a>, usize),
    /// The entry refers to no other, and says nothing of inlining: it is the function's only copy.
    pub stands_alone: bool,
    function: OnceCell<Arc<Function>>,
}

/// The source files that one unit's entries name.
pub(super) struct Paths<'p> {
    unit: usize,
    /// Looks into the unit's own table, which for a split unit lies with its skeleton.
    own: &'p dyn Fn(u64) -> Option<Vec<u8>>,
    folder: Option<&'p [u8]>,
    known: RefCell<HashMap<(usize, u64), Option<Path>>>,
}

impl View<'_, '_> {
    pub fn key(self, entry: usize) -> EntryKey {
        (std::ptr::from_ref(self.slot).addr(), entry)
    }
}

impl<'p> Paths<'p> {
    pub fn new(
        view: View<'_, '_>,
        own: &'p dyn Fn(u64) -> Option<Vec<u8>>,
        folder: Option<&'p [u8]>,
    ) -> Self {
        Self { unit: view.key(0).0, own, folder, known: RefCell::default() }
    }

    pub fn get(&self, view: View<'_, '_>, index: u64) -> Option<Arc<[u8]>> {
        let unit = view.key(0).0;
        let read = || {
            if unit == self.unit {
                return (self.own)(index);
            }
            // The units that dwz makes do not say where they were compiled.
            let path = view.file_path(index)?;
            match self.folder.filter(|_| view.root.unit.comp_dir.is_none() && !path.starts_with(b"/")) {
                Some(folder) => Some([folder, b"/", &path].concat()),
                None => Some(path),
            }
        };
        self.known.borrow_mut().entry((unit, index)).or_insert_with(|| read().map(Arc::from)).clone()
    }
}

impl<'s, 'a> Origin<'s, 'a> {
    /// Each attribute comes from the first entry that has it.
    pub fn of(view: View<'s, 'a>, entry: usize) -> Self {
        let (mut plain, mut linkage, mut file, mut line, mut column) = (None, None, None, None, None);
        let (mut last, mut stands_alone) = ((view, entry), true);
        for _ in 0..MAX_HOPS {
            let (view, mut reference) = (last.0, None);
            view.attributes(last.1, |attribute| match attribute.name() {
                gimli::DW_AT_name => plain = plain.or_else(|| view.text(attribute.raw_value())),
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                    linkage = linkage.or_else(|| view.text(attribute.raw_value()))
                }
                gimli::DW_AT_decl_file => file = file.or(attribute.udata_value().map(|index| (view, index))),
                gimli::DW_AT_decl_line => line = line.or(attribute.udata_value()),
                gimli::DW_AT_decl_column => column = column.or(attribute.udata_value()),
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                    reference = Some(attribute.raw_value())
                }
                gimli::DW_AT_inline => stands_alone = false,
                _ => {}
            });
            stands_alone &= reference.is_none();
            let Some(next) = reference.and_then(|reference| view.follow(reference)) else { break };
            last = next;
        }
        let (line, column) = (line.unwrap_or(0) as u32, column.unwrap_or(0) as u32);
        let plain = plain.or(linkage).unwrap_or_default();
        Self { plain, linkage, file, line, column, last, stands_alone, function: OnceCell::new() }
    }

    /// GCC states no position for a lambda's function, but does for its class.
    pub fn borrow_position_of_class(&mut self) {
        let (view, entry) = self.last;
        if let Some(class) = view.class_of(entry).map(|class| Self::of(view, class)) {
            (self.file, self.line) = (class.file, class.line);
        }
    }

    pub fn is_same_function(&self, other: &Self) -> bool {
        self.last.0.key(self.last.1) == other.last.0.key(other.last.1)
    }

    pub fn file(&self, paths: &Paths<'_>) -> Option<Arc<[u8]>> {
        self.file.and_then(|(view, index)| paths.get(view, index))
    }

    pub fn declared(&self, paths: &Paths<'_>) -> Option<Position> {
        self.file(paths).map(|file| Position { file, line: self.line })
    }

    fn scoped_name(&self) -> Option<Vec<u8>> {
        let (view, entry) = self.last;
        view.root.mangles.then(|| view.qualify(entry, self.plain))
    }

    pub fn matches(&self, pattern: &Pattern, paths: &Paths<'_>) -> bool {
        !self.plain.is_empty()
            && (pattern.file.is_none() || pattern.admits_file(self.file(paths).as_deref()))
            && pattern.admits_name(self.plain, self.linkage, || self.scoped_name())
    }

    pub fn function(&self, paths: &Paths<'_>) -> Arc<Function> {
        let describe = || {
            let name = self.linkage.and_then(demangle).map(String::into_bytes).or_else(|| self.scoped_name());
            Arc::new(Function {
                name: name.unwrap_or_else(|| self.plain.to_vec()),
                plain_name: self.plain.to_vec(),
                linkage_name: self.linkage.map(<[u8]>::to_vec),
                declared: self.declared(paths),
            })
        };
        self.function.get_or_init(describe).clone()
    }
}
