//! One pass over a unit that files every live function and inline instance under its origin.

use std::ops::Range;

use foldhash::HashMap;
use gimli::AttributeValue;

use super::extent::Extent;
use super::nesting::Nesting;
use super::origin::{EntryKey, Origin};
use super::scan::{Entry, Kind, Plans, Scanner};
use super::unit::View;

/// One copy of a function's code.
pub(super) struct Body {
    pub origin: usize,
    pub entry: u64,
    /// The real function that it lies in, which may be itself.
    pub host: usize,
    pub is_inlined: bool,
    pub call_file: Option<u64>,
    pub call_line: u32,
    /// The index after the last body inside it.
    pub end: usize,
    offset: usize,
}

pub(super) struct Walk<'s, 'a> {
    pub view: View<'s, 'a>,
    pub bodies: Vec<Body>,
    pub origins: Vec<Origin<'s, 'a>>,
    by_entry: HashMap<EntryKey, usize>,
    /// Where an entry could not be read, as an offset into the unit.
    pub damage: Option<usize>,
}

/// What encloses the entries below a function's or an instance's.
#[derive(Clone, Copy)]
enum Context {
    Body(usize),
    /// More code of a body, without an entry of its own.
    PartOf(usize),
    /// An abstract function, or one that the linker discarded.
    NoCode,
}

impl<'s, 'a> Walk<'s, 'a> {
    /// Ends after the first function that stands alone at the top level and satisfies `is_last`.
    pub fn of(view: View<'s, 'a>, is_last: impl Fn(&Origin<'_, '_>) -> bool) -> Self {
        let mut walk = Self {
            view,
            bodies: Vec::new(),
            origins: Vec::new(),
            by_entry: HashMap::default(),
            damage: None,
        };
        let plans = Plans::of(view);
        let mut scanner = Scanner::new(view, &plans, view.root.unit.root_offset().0);
        let mut nesting = (view.root.mangles && view.slot.nesting.get().is_none()).then(Nesting::default);
        let (mut open, mut is_done) = (Vec::<(isize, Context)>::new(), false);
        for entry in scanner.by_ref() {
            while let Some((_, context)) = open.pop_if(|&mut (depth, _)| entry.depth <= depth) {
                walk.close(context);
            }
            if is_done && open.is_empty() {
                return walk;
            }
            if let Some(nesting) = &mut nesting {
                nesting.note(entry);
            }
            let context = match (entry.kind, open.last()) {
                (Kind::Function, _) => walk.function(entry).map_or(Context::NoCode, Context::Body),
                (Kind::AbstractFunction, _) => Context::NoCode,
                (Kind::Inlined, Some(&(_, Context::Body(parent) | Context::PartOf(parent)))) => {
                    walk.instance(entry, parent).map_or(Context::PartOf(parent), Context::Body)
                }
                _ => continue,
            };
            if let (Context::Body(body), 1) = (context, entry.depth) {
                let origin = &walk.origins[walk.bodies[body].origin];
                is_done = origin.stands_alone && is_last(origin);
            }
            open.push((entry.depth, context));
        }
        open.into_iter().for_each(|(_, context)| walk.close(context));
        walk.damage = scanner.damage();
        if let Some(nesting) = nesting {
            let _ = view.slot.nesting.set(nesting);
        }
        if view.root.mangles && view.root.is_by_gcc {
            walk.origins
                .iter_mut()
                .filter(|origin| origin.line == 0)
                .for_each(Origin::borrow_position_of_class);
        }
        walk
    }

    fn close(&mut self, context: Context) {
        if let Context::Body(body) = context {
            self.bodies[body].end = self.bodies.len();
        }
    }

    fn function(&mut self, entry: Entry) -> Option<usize> {
        let mut extent = Extent::default();
        self.view.attributes(entry.offset, |attribute| extent.note(attribute));
        let address = extent.entry(self.view, None)?;
        let index = self.bodies.len();
        self.bodies.push(Body {
            origin: self.origins.len(),
            entry: address,
            host: index,
            is_inlined: false,
            call_file: None,
            call_line: 0,
            end: index + 1,
            offset: entry.offset,
        });
        let mut origin = Origin::of(self.view, entry.offset);
        // Older Go states no line, but starts each function's rows with it.
        if origin.line == 0 && !self.view.root.mangles && !self.view.root.is_c {
            origin.line =
                self.view.lines().and_then(|lines| lines.position(address)).map_or(0, |(_, line)| line);
        }
        self.origins.push(origin);
        Some(index)
    }

    fn instance(&mut self, entry: Entry, parent: usize) -> Option<usize> {
        let (mut extent, mut stated_entry, mut reference) = (Extent::default(), None, None);
        let (mut call_file, mut call_line, mut call_column) = (None, 0, 0);
        self.view.attributes(entry.offset, |attribute| match attribute.name() {
            gimli::DW_AT_abstract_origin => reference = Some(attribute.raw_value()),
            gimli::DW_AT_entry_pc => stated_entry = Some(attribute.raw_value()),
            gimli::DW_AT_call_file => call_file = attribute.udata_value(),
            gimli::DW_AT_call_line => call_line = attribute.udata_value().unwrap_or(0) as u32,
            gimli::DW_AT_call_column => call_column = attribute.udata_value().unwrap_or(0) as u32,
            _ => extent.note(attribute),
        });
        let address = extent.entry(self.view, stated_entry)?;
        let origin = self.origin(reference, entry.offset);
        // GCC splits a function into a head and a rest, and may inline the rest back. That shows
        // as a call from the function's own name, where no recursion can stand.
        let (own, around) = (&self.origins[origin], &self.origins[self.bodies[parent].origin]);
        let is_at_name = own.line == 0 || (call_line, call_column) == (own.line, own.column);
        if self.view.root.is_by_gcc && is_at_name && own.is_same_function(around) {
            return None;
        }
        let (index, host) = (self.bodies.len(), self.bodies[parent].host);
        self.bodies.push(Body {
            origin,
            entry: address,
            host,
            is_inlined: true,
            call_file,
            call_line,
            end: index + 1,
            offset: entry.offset,
        });
        Some(index)
    }

    fn origin(&mut self, reference: Option<AttributeValue<super::Slice<'a>>>, instance: usize) -> usize {
        let (view, entry) =
            reference.and_then(|reference| self.view.follow(reference)).unwrap_or((self.view, instance));
        *self.by_entry.entry(view.key(entry)).or_insert_with(|| {
            self.origins.push(Origin::of(view, entry));
            self.origins.len() - 1
        })
    }

    pub fn ranges(&self, body: usize) -> Vec<Range<u64>> {
        let (mut extent, mut ranges) = (Extent::default(), Vec::new());
        self.view.attributes(self.bodies[body].offset, |attribute| extent.note(attribute));
        extent.ranges(self.view, |range| ranges.push(range));
        ranges
    }
}
