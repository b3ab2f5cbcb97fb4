//! The namespaces, types and functions around an entry. They qualify the functions that have no
//! mangled name, such as those to which GCC gives internal linkage.

use std::iter;

use super::scan::{Entry, Kind, Plans, Scanner};
use super::unit::View;
use crate::demangle::{Form, demangle_as};

const MAX_SCOPES: usize = 64;

#[derive(Default)]
pub(super) struct Nesting {
    /// By offset.
    list: Vec<Nest>,
    /// While it is built, the depth and index of each nest around the current entry.
    open: Vec<(isize, u32)>,
}

struct Nest {
    start: usize,
    end: usize,
    parent: Option<u32>,
    kind: Kind,
}

impl Nesting {
    /// Takes each entry of the unit in turn.
    #[inline]
    pub fn note(&mut self, entry: Entry) {
        while let Some((_, index)) = self.open.pop_if(|&mut (depth, _)| entry.depth <= depth) {
            self.list[index as usize].end = entry.offset;
        }
        if !matches!(entry.kind, Kind::Other | Kind::Inlined) {
            let parent = self.open.last().map(|&(_, index)| index);
            self.open.push((entry.depth, self.list.len() as u32));
            self.list.push(Nest { start: entry.offset, end: usize::MAX, parent, kind: entry.kind });
        }
    }

    /// Innermost first.
    fn around(&self, offset: usize) -> impl Iterator<Item = &Nest> {
        let before = self.list[..self.list.partition_point(|nest| nest.start < offset)].last();
        iter::successors(before, |nest| self.list.get(nest.parent? as usize))
            .filter(move |nest| offset < nest.end)
    }
}

impl<'s> View<'s, '_> {
    fn nesting(self) -> &'s Nesting {
        self.slot.nesting.get_or_init(|| {
            let (plans, mut nesting) = (Plans::of(self), Nesting::default());
            Scanner::new(self, &plans, self.root.unit.root_offset().0).for_each(|entry| nesting.note(entry));
            nesting
        })
    }

    /// The entry of the type whose member an entry is.
    pub fn class_of(self, entry: usize) -> Option<usize> {
        self.nesting().around(entry).next().filter(|nest| nest.kind == Kind::Type).map(|nest| nest.start)
    }

    /// `plain` after the names of the scopes around an entry.
    pub fn qualify(self, entry: usize, plain: &[u8]) -> Vec<u8> {
        let mut parts = vec![plain.to_vec()];
        for nest in self.nesting().around(entry).take(MAX_SCOPES) {
            let name = self.name_of(nest.start);
            if let Some(qualified) = name.and_then(|name| demangle_as(name, Form::Qualified)) {
                parts.push(qualified.into_bytes());
                break;
            }
            let unnamed: &[u8] =
                if nest.kind == Kind::Namespace { b"(anonymous namespace)" } else { b"{unnamed}" };
            parts.push(name.unwrap_or(unnamed).to_vec());
        }
        bstr::join("::", parts.iter().rev())
    }
}
