//! GHC's time and allocation report. Each of its columns of own cost is an event.

use std::sync::Arc;

use bstr::ByteSlice;
use jiff::civil::DateTime;
use stackmill_model::text::Decimal;
use stackmill_model::{Event, EventKind, Unit};

use super::builder::{SampleBuilder, SampleContext};
use super::lines::Parser;
use super::syntax::{LOST_INDENTATION, decimal, group, indent, words};
use super::tree_path::TreePath;
use super::{line_format, pattern};
use crate::date::local_date;
use crate::{Dialect, Format};

pub const FORMAT: Format = Format {
    dialect: Some(Dialect::Ghcprof),
    ..line_format!("ghcprof", r"Time and Allocation Profiling Report", GhcProf)
};

pub struct GhcRow {
    pub depth: usize,
    /// `Module.costCentre`.
    pub name: Vec<u8>,
    /// The row's own `%time`, `%alloc`, and with `+RTS -P` ticks and bytes.
    pub costs: Vec<Decimal>,
}

/// Finds the tree, and reads its rows.
#[derive(Default)]
pub struct Rows {
    /// The column at which modules start, in characters, and the number of numeric columns.
    layout: Option<(usize, usize)>,
    has_rows: bool,
    /// After a blank line, the tree goes on only if a row follows.
    may_have_ended: bool,
}

impl Rows {
    /// `None` outside the tree; an error for a row with too few or too many numbers.
    pub fn read(&mut self, line: &[u8]) -> Option<Result<GhcRow, usize>> {
        if pattern!(r"^COST CENTRE +MODULE .*no\. +entries").is_match(line) {
            let numbers = if pattern!(r" ticks +bytes").is_match(line) { 8 } else { 6 };
            *self = Self { layout: Some((line.find("MODULE")?, numbers)), ..Self::default() };
            return None;
        }
        let may_have_ended = std::mem::replace(&mut self.may_have_ended, line.is_empty() && self.has_rows);
        let (module_column, numbers) = self.layout.filter(|_| !line.is_empty())?;
        self.has_rows = true;
        let module_start = line.char_indices().nth(module_column).map_or(line.len(), |(start, ..)| start);
        let (centre, rest) = line.split_at(module_start);
        let words = Vec::from_iter(words(rest));
        let row = || {
            let (texts, numbers) = words.split_at(words.len().checked_sub(numbers)?);
            texts.last().filter(|text| decimal(text).is_none())?;
            let numbers = numbers.iter().map(|word| decimal(word)).collect::<Option<Vec<_>>>()?;
            let costs = [&numbers[2..4], &numbers[6..]].concat();
            Some(GhcRow { depth: indent(line), name: [words[0], b".", centre.trim_ascii()].concat(), costs })
        };
        let row = row();
        if may_have_ended && row.is_none() {
            self.layout = None;
            return None;
        }
        Some(row.ok_or(indent(line)))
    }
}

struct GhcProf {
    rows: Rows,
    path: TreePath,
    /// In the order of a row's costs.
    events: [Arc<Event>; 4],
    context: SampleContext,
}

impl Default for GhcProf {
    fn default() -> Self {
        let share = |name| Event {
            foreign_unit: Some("percent".to_owned()),
            is_sampled: false,
            ..Event::new(name, Unit::Events)
        };
        let events = [
            Event { rank: 1, ..share("time").of_kind(EventKind::Cpu) },
            Event { rank: 3, ..share("alloc").of_kind(EventKind::Alloc) },
            Event::new("ticks", Unit::Samples).of_kind(EventKind::Cpu),
            Event {
                rank: 2,
                is_sampled: false,
                ..Event::new("bytes", Unit::Bytes).of_kind(EventKind::Alloc)
            },
        ];
        Self {
            rows: Rows::default(),
            path: TreePath::default(),
            events: events.map(Arc::new),
            context: SampleContext::default(),
        }
    }
}

/// The date in the report's title.
fn title_date(line: &[u8]) -> Option<i64> {
    let title = pattern!(r"^\s*\w{3} (\w{3} +\d+ \d\d:\d\d \d{4}) Time and Allocation").captures(line)?;
    local_date(DateTime::strptime("%b %e %H:%M %Y", group(&title, 1)).ok()?)
}

impl Parser for GhcProf {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let has_root = self.rows.has_rows;
        match self.rows.read(line) {
            Some(Ok(row)) if has_root && row.depth == 0 => self.path.reject(0, LOST_INDENTATION, builder),
            Some(Ok(row)) => {
                let frame = builder.literal(&row.name);
                let Some(stack) = self.path.enter(row.depth, frame, builder) else { return true };
                for (event, &cost) in self.events.iter().zip(&row.costs).filter(|(_, cost)| cost.units > 0) {
                    builder.add(event, &self.context, cost, stack.to_vec());
                }
            }
            Some(Err(depth)) => {
                self.path.reject(depth, "the row's numbers do not match the header's columns", builder)
            }
            None => {
                if let Some(date) = title_date(line) {
                    self.context.unix_ns = Some(date);
                    builder.note_date(0, date);
                }
            }
        }
        true
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        self.path.clear();
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        if !self.rows.has_rows {
            builder.reject("the report ends without its tree of cost centres");
        }
    }
}
