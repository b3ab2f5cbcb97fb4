//! The namespaces, types and functions around an entry. They qualify the functions that have no
//! mangled name, such as those to which GCC gives internal linkage.

use std::iter;

use stackmill_model::names::{NameForm, demangle_as};

use super::scan::{Die, DieKind, DieScanner, SkipPlans};
use super::unit::UnitRef;

const MAX_SCOPES: usize = 64;

#[derive(Default)]
pub(super) struct ScopeTree {
    /// The scopes, sorted by offset.
    list: Vec<ScopeNode>,
    /// While the tree is built, the depth and index of each scope around the current entry.
    open: Vec<(isize, u32)>,
}

struct ScopeNode {
    start: usize,
    end: usize,
    parent: Option<u32>,
    kind: DieKind,
}

impl ScopeTree {
    /// Takes each entry of the unit in turn.
    #[inline]
    pub fn note(&mut self, entry: Die) {
        while let Some((_, index)) = self.open.pop_if(|&mut (depth, _)| entry.depth <= depth) {
            self.list[index as usize].end = entry.offset;
        }
        if !matches!(entry.kind, DieKind::Other | DieKind::Inlined) {
            let parent = self.open.last().map(|&(_, index)| index);
            self.open.push((entry.depth, self.list.len() as u32));
            self.list.push(ScopeNode { start: entry.offset, end: usize::MAX, parent, kind: entry.kind });
        }
    }

    /// The scopes that enclose an offset, innermost first.
    fn around(&self, offset: usize) -> impl Iterator<Item = &ScopeNode> {
        let before = self.list[..self.list.partition_point(|scope| scope.start < offset)].last();
        iter::successors(before, |scope| self.list.get(scope.parent? as usize))
            .filter(move |scope| offset < scope.end)
    }
}

impl<'s> UnitRef<'s, '_> {
    fn scopes(self) -> &'s ScopeTree {
        self.lazy_unit.scopes.get_or_init(|| {
            let plans = SkipPlans::of(self);
            let mut scopes = ScopeTree::default();
            for entry in DieScanner::new(self, &plans, self.root.unit.root_offset().0) {
                scopes.note(entry);
            }
            scopes
        })
    }

    /// The entry of the type whose member an entry is.
    pub fn class_of(self, entry: usize) -> Option<usize> {
        self.scopes()
            .around(entry)
            .next()
            .filter(|scope| scope.kind == DieKind::Type)
            .map(|scope| scope.start)
    }

    /// `plain` after the names of the scopes around an entry.
    pub fn qualify(self, entry: usize, plain: &[u8]) -> Vec<u8> {
        let mut parts = vec![plain.to_vec()];
        for scope in self.scopes().around(entry).take(MAX_SCOPES) {
            let name = self.name_of(scope.start);
            if let Some(qualified) = name.and_then(|name| demangle_as(name, NameForm::Qualified)) {
                parts.push(qualified.into_bytes());
                break;
            }
            let unnamed: &[u8] =
                if scope.kind == DieKind::Namespace { b"(anonymous namespace)" } else { b"{unnamed}" };
            parts.push(name.unwrap_or(unnamed).to_vec());
        }
        bstr::join("::", parts.iter().rev())
    }
}
