//! The part of a report that is no stacks: the tables of Mono and Sysprof.

use std::fmt;

use serde::{Serialize, Serializer};
use stackmill_model::{Cell, TableRow};

use super::figures::{cut, is_blank, title, write};
use super::{Query, Sort};
use crate::Error;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Extras {
    reports: TableRow,
    top: usize,
    /// Whether they were asked for by name, and so are shown even if they are empty.
    are_named: bool,
}

impl Extras {
    pub fn choose(mut reports: TableRow, query: &Query) -> Result<Self, Error> {
        let known = Vec::from_iter(reports.0.iter().map(|&(name, _)| name));
        match query.reports.iter().find(|name| !known.iter().any(|known| name.eq_ignore_ascii_case(known))) {
            Some(_) if known.is_empty() => {
                return Err(Error::usage("--reports needs one Mono log or Sysprof capture"));
            }
            Some(name) => {
                return Err(Error::usage(format_args!(
                    "there is no report `{name}`; this trace has {}",
                    known.join(", ")
                )));
            }
            None => {}
        }
        let are_named = !query.reports.is_empty();
        reports.0.retain(|(name, _)| {
            !are_named || query.reports.iter().any(|wanted| wanted.eq_ignore_ascii_case(name))
        });
        for (_, calls) in
            reports.0.iter_mut().filter(|(name, _)| *name == "call" && query.sort == Some(Sort::Own))
        {
            *calls = calls.clone().sorted_by("self_ns");
        }
        Ok(Self { reports, top: query.top.filter(|&top| top > 0).unwrap_or(usize::MAX), are_named })
    }

    /// Whether the table of functions would add nothing that was asked for.
    pub fn replace_functions(&self, event: &str) -> bool {
        self.are_named || self.reports.get("call").is_some() && event != "samples"
    }

    /// Mono has hundreds, most of them 0 or about its own insides. So the text has only a choice of them.
    fn runtime_counters(&self, f: &mut fmt::Formatter<'_>, rows: &[TableRow]) -> fmt::Result {
        let is_shown = |row: &&TableRow| {
            let is_set = row.get("value").is_some_and(|value| !is_blank(value));
            self.top == usize::MAX
                || is_set && (self.are_named || row.get("section") == Some(&Cell::text("System")))
        };
        let shown = Vec::from_iter(rows.iter().filter(is_shown).take(self.top).map(with_unit));
        let more = rows.len() - shown.len();
        write(f, &Cell::Rows(shown), self.top)?;
        if more > 0 { writeln!(f, "  and {more} more; --top 0 shows all") } else { Ok(()) }
    }
}

impl Serialize for Extras {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut reports = self.reports.clone();
        reports.0.iter_mut().for_each(|(_, figure)| cut(figure, self.top));
        reports.serialize(serializer)
    }
}

impl fmt::Display for Extras {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = self.reports.0.iter().filter(|(_, figure)| self.are_named || !is_blank(figure));
        shown.try_for_each(|(name, figure)| {
            writeln!(f, "\n{}", title(name))?;
            match figure {
                Cell::Rows(rows) if rows.first().is_some_and(|row| row.get("unit").is_some()) => {
                    self.runtime_counters(f, rows)
                }
                _ => write(f, figure, self.top),
            }
        })
    }
}

/// A counter's row, with the unit in its value.
fn with_unit(row: &TableRow) -> TableRow {
    let natural = match row.get("value") {
        Some(&Cell::Count(value)) => Some(value),
        Some(&Cell::Signed(value)) => u64::try_from(value).ok(),
        _ => None,
    };
    let value = match (row.get("unit"), natural) {
        (Some(Cell::Text(unit)), Some(value)) if unit == "bytes" => Some(Cell::Bytes(value)),
        (Some(Cell::Text(unit)), Some(value)) if unit == "100 ns" => {
            Some(Cell::Nanoseconds(value.saturating_mul(100)))
        }
        _ => row.get("value").cloned(),
    };
    let others = row.0.iter().filter(|(key, _)| !matches!(*key, "value" | "unit")).cloned();
    value.map(|value| ("value", value)).into_iter().chain(others).collect()
}
