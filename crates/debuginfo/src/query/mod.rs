//! Questions that start from a name or a line: where is this function, and where was it inlined?

mod glob;
pub(crate) mod pattern;
pub(crate) mod spelling;
mod suggestions;
mod symbols;

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use foldhash::HashSet;
use stackmill_sys::threads;

use self::pattern::FilePattern;
pub use self::pattern::Pattern;
use crate::binary::Binary;
use crate::elf::LinkAddr;

/// A function as its source has it. All copies of its code share this.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFunction {
    /// The demangled name, or else the plain name with its scope.
    pub name: Vec<u8>,
    pub plain_name: Vec<u8>,
    pub linkage_name: Option<Vec<u8>>,
    pub declared: Option<SourceLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub file: Arc<[u8]>,
    pub line: u32,
}

/// An address in one copy of a function: its entry, unless a line was asked for.
#[derive(Clone, Debug)]
pub struct FunctionCopy {
    pub function: Arc<SourceFunction>,
    pub address: LinkAddr,
    /// The real function that this copy was inlined into.
    pub host: Option<Arc<SourceFunction>>,
    /// The call that was inlined.
    pub called: Option<SourceLine>,
    /// The symbol of a clone or a split-off part.
    pub symbol: Option<Vec<u8>>,
    pub(crate) extra: GoalDetail,
}

/// What only some goals find out.
#[derive(Clone, Debug, Default)]
pub(crate) enum GoalDetail {
    #[default]
    Nothing,
    Ranges(Vec<Range<u64>>),
    /// This copy has code at or after the pattern's line.
    ReachesLine,
    /// The address is not an entry, but that of this line.
    Statement(SourceLine),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Goal<'q> {
    Entries(Kinds),
    /// The entries with their ranges.
    Extents,
    /// The line so far after each function's declaration.
    LineAfter(u32),
    Line(&'q FilePattern, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kinds {
    All,
    Real,
    Inlined,
}

/// Optimisations of a search that change no answer. They are turned off only to measure and to test them.
#[derive(Clone, Copy, Debug)]
pub struct Shortcuts {
    /// Skip the units that cannot hold the name.
    pub skips_units: bool,
    /// Leave a unit at the real function, where no other can follow.
    pub exits_early: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct UnitQuery<'q> {
    pub pattern: &'q Pattern,
    pub goal: Goal<'q>,
    pub shortcuts: Shortcuts,
}

/// Puts questions to one binary.
#[derive(Clone, Copy, Debug)]
pub struct FunctionQuery<'b> {
    pub binary: &'b Binary,
    pub jobs: usize,
    pub shortcuts: Shortcuts,
}

impl Kinds {
    pub(crate) fn admits(self, is_inlined: bool) -> bool {
        match self {
            Self::All => true,
            Self::Real => !is_inlined,
            Self::Inlined => is_inlined,
        }
    }
}

impl FunctionCopy {
    pub(crate) fn real(function: Arc<SourceFunction>, address: LinkAddr) -> Self {
        Self { function, address, host: None, called: None, symbol: None, extra: GoalDetail::Nothing }
    }

    pub fn is_inlined(&self) -> bool {
        self.host.is_some()
    }

    /// Whether the copy is a function's split-off part, which is no entry of that function.
    pub fn is_split_part(&self) -> bool {
        self.symbol.as_deref().is_some_and(spelling::is_split_part)
    }
}

impl FunctionQuery<'_> {
    /// Finds the matching functions, in the order of the debug information and then that of the
    /// symbols without any. `prepare` gets them in batches and in parallel, `consume` in order.
    pub fn list<T: Send>(
        self,
        pattern: &Pattern,
        kinds: Kinds,
        prepare: impl Fn(Vec<FunctionCopy>) -> T + Sync,
        mut consume: impl FnMut(T) -> ControlFlow<()> + Send,
    ) {
        if pattern.line.is_none() {
            return self.search(pattern, Goal::Entries(kinds), prepare, consume);
        }
        // One copy may have lost the line's code, so all copies decide together.
        let mut copies = self.collect(pattern, Goal::Entries(Kinds::All));
        let source = |copy: &FunctionCopy| (copy.function.declared.clone(), copy.function.plain_name.clone());
        let reaching = copies.iter().filter(|copy| matches!(copy.extra, GoalDetail::ReachesLine));
        let spanning: HashSet<_> = reaching.map(source).collect();
        copies.retain(|copy| kinds.admits(copy.is_inlined()) && spanning.contains(&source(copy)));
        let _ = consume(prepare(copies));
    }

    pub(crate) fn collect(self, pattern: &Pattern, goal: Goal<'_>) -> Vec<FunctionCopy> {
        let mut all = Vec::new();
        self.search(
            pattern,
            goal,
            |copies| copies,
            |copies| {
                all.extend(copies);
                ControlFlow::Continue(())
            },
        );
        all
    }

    fn search<T: Send>(
        self,
        pattern: &Pattern,
        goal: Goal<'_>,
        prepare: impl Fn(Vec<FunctionCopy>) -> T + Sync,
        mut consume: impl FnMut(T) -> ControlFlow<()> + Send,
    ) {
        let query = UnitQuery { pattern, goal, shortcuts: self.shortcuts };
        let search = self.binary.dwarf().map(|dwarf| dwarf.search(query));
        let mut described = HashSet::default();
        let mut flow = ControlFlow::Continue(());
        // The first task reads the symbol table while the others start on the units.
        let work = |task: usize| {
            let mut copies = match task.checked_sub(1).zip(search.as_ref()) {
                Some((unit, search)) => search.unit(unit),
                None => {
                    self.binary.symbols();
                    Vec::new()
                }
            };
            let real = copies.iter_mut().filter(|copy| !copy.is_inlined());
            let addresses: Vec<_> = real.map(|copy| self.note_symbol(copy)).collect();
            (addresses, prepare(copies))
        };
        threads::for_each_in_order(
            self.jobs,
            1 + search.as_ref().map_or(0, |search| search.units()),
            work,
            |(addresses, batch)| {
                described.extend(addresses);
                flow = consume(batch);
                flow
            },
        );
        if flow.is_continue() && matches!(goal, Goal::Entries(Kinds::All | Kinds::Real) | Goal::Extents) {
            let _ = consume(prepare(self.among_symbols(pattern, &described)));
        }
    }

    fn note_symbol(self, copy: &mut FunctionCopy) -> LinkAddr {
        let symbol = self.binary.symbols().find(copy.address).filter(|symbol| symbol.address == copy.address);
        let is_changed = |name: &&[u8]| !spelling::split_suffix(name).1.is_empty();
        copy.symbol = symbol.map(|symbol| symbol.name).filter(is_changed).map(<[u8]>::to_vec);
        copy.address
    }
}
