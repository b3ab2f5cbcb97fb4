//! What the source says about a function, gathered from the entries that its code refers to.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::names::demangle;

use super::names::MAX_HOPS;
use super::unit::UnitRef;
use crate::query::{Pattern, SourceFunction, SourceLine};

/// Identifies an entry in any unit and file: the unit's id, and the offset there.
pub(super) type EntryKey = (usize, usize);
type Path = Arc<[u8]>;

pub(super) struct FunctionOrigin<'s, 'a> {
    pub plain: &'a [u8],
    pub linkage: Option<&'a [u8]>,
    /// The declaring file: a unit, and an index into its table of files.
    file: Option<(UnitRef<'s, 'a>, u64)>,
    pub line: u32,
    pub column: u32,
    /// The entry at the end of the references, which lies in the function's scope.
    last: (UnitRef<'s, 'a>, usize),
    /// The entry refers to no other, and says nothing of inlining: it is the function's only copy.
    pub is_only_copy: bool,
    function: OnceCell<Arc<SourceFunction>>,
}

/// The source files that one unit's entries name.
pub(super) struct SourcePaths<'p> {
    unit: usize,
    /// Looks into the unit's own table, which for a split unit lies with its skeleton.
    own: &'p dyn Fn(u64) -> Option<Vec<u8>>,
    folder: Option<&'p [u8]>,
    known: RefCell<HashMap<(usize, u64), Option<Path>>>,
}

impl UnitRef<'_, '_> {
    /// Tells the unit from all others, in any file.
    pub fn id(self) -> usize {
        std::ptr::from_ref(self.lazy_unit).addr()
    }

    pub fn key(self, entry: usize) -> EntryKey {
        (self.id(), entry)
    }
}

impl<'p> SourcePaths<'p> {
    pub fn new(
        unit_ref: UnitRef<'_, '_>,
        own: &'p dyn Fn(u64) -> Option<Vec<u8>>,
        folder: Option<&'p [u8]>,
    ) -> Self {
        Self { unit: unit_ref.id(), own, folder, known: RefCell::default() }
    }

    pub fn get(&self, unit_ref: UnitRef<'_, '_>, index: u64) -> Option<Arc<[u8]>> {
        let unit = unit_ref.id();
        let read = || {
            if unit == self.unit {
                return (self.own)(index);
            }
            // The units that dwz makes do not say where they were compiled.
            let path = unit_ref.file_path(index)?;
            match self.folder.filter(|_| unit_ref.root.unit.comp_dir.is_none() && !path.starts_with(b"/")) {
                Some(folder) => Some([folder, b"/", &path].concat()),
                None => Some(path),
            }
        };
        self.known.borrow_mut().entry((unit, index)).or_insert_with(|| read().map(Arc::from)).clone()
    }
}

impl<'s, 'a> FunctionOrigin<'s, 'a> {
    /// Follows an entry's references. Each attribute comes from the first entry that has it.
    pub fn of(unit_ref: UnitRef<'s, 'a>, entry: usize) -> Self {
        let mut plain = None;
        let mut linkage = None;
        let mut file = None;
        let mut line = None;
        let mut column = None;
        let mut is_only_copy = true;
        let mut last = (unit_ref, entry);
        for _ in 0..MAX_HOPS {
            let (unit_ref, entry) = last;
            let mut reference = None;
            unit_ref.attributes(entry, |attribute| match attribute.name() {
                gimli::DW_AT_name => plain = plain.or_else(|| unit_ref.text(attribute.raw_value())),
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                    linkage = linkage.or_else(|| unit_ref.text(attribute.raw_value()))
                }
                gimli::DW_AT_decl_file => {
                    file = file.or(attribute.udata_value().map(|index| (unit_ref, index)))
                }
                gimli::DW_AT_decl_line => line = line.or(attribute.udata_value()),
                gimli::DW_AT_decl_column => column = column.or(attribute.udata_value()),
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                    reference = Some(attribute.raw_value())
                }
                gimli::DW_AT_inline => is_only_copy = false,
                _ => {}
            });
            is_only_copy &= reference.is_none();
            let Some(next) = reference.and_then(|reference| unit_ref.follow(reference)) else { break };
            last = next;
        }
        let line = line.unwrap_or(0) as u32;
        let column = column.unwrap_or(0) as u32;
        let plain = plain.or(linkage).unwrap_or_default();
        Self { plain, linkage, file, line, column, last, is_only_copy, function: OnceCell::new() }
    }

    /// GCC states no position for a lambda's function, but does for its class.
    pub fn take_position_of_class(&mut self) {
        let (unit_ref, entry) = self.last;
        if let Some(class) = unit_ref.class_of(entry).map(|class| Self::of(unit_ref, class)) {
            self.file = class.file;
            self.line = class.line;
        }
    }

    pub fn is_same_function(&self, other: &Self) -> bool {
        self.last_key() == other.last_key()
    }

    fn last_key(&self) -> EntryKey {
        let (unit_ref, entry) = self.last;
        unit_ref.key(entry)
    }

    pub fn file(&self, paths: &SourcePaths<'_>) -> Option<Arc<[u8]>> {
        self.file.and_then(|(unit_ref, index)| paths.get(unit_ref, index))
    }

    pub fn declared(&self, paths: &SourcePaths<'_>) -> Option<SourceLine> {
        self.file(paths).map(|file| SourceLine { file, line: self.line })
    }

    fn scoped_name(&self) -> Option<Vec<u8>> {
        let (unit_ref, entry) = self.last;
        unit_ref.root.mangles.then(|| unit_ref.qualify(entry, self.plain))
    }

    pub fn matches(&self, pattern: &Pattern, paths: &SourcePaths<'_>) -> bool {
        !self.plain.is_empty()
            && (pattern.file.is_none() || pattern.admits_file(self.file(paths).as_deref()))
            && pattern.admits_name(self.plain, self.linkage, || self.scoped_name())
    }

    pub fn function(&self, paths: &SourcePaths<'_>) -> Arc<SourceFunction> {
        let describe = || {
            let name = self.linkage.and_then(demangle).map(String::into_bytes).or_else(|| self.scoped_name());
            Arc::new(SourceFunction {
                name: name.unwrap_or_else(|| self.plain.to_vec()),
                plain_name: self.plain.to_vec(),
                linkage_name: self.linkage.map(<[u8]>::to_vec),
                declared: self.declared(paths),
            })
        };
        self.function.get_or_init(describe).clone()
    }
}
