//! The part of a report that is no stacks: the tables of Mono and Sysprof.

use std::fmt;

use serde::{Serialize, Serializer};
use stackmill_model::{Cell, TableRow};

use super::answer::row_limit;
use super::cells::{is_blank, title, truncate_rows, write};

use crate::error::Error;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct TraceTables {
    reports: TableRow,
    top: usize,
    /// Whether the reports were asked for by name, and so are shown even if they are empty.
    are_named: bool,
}

impl TraceTables {
    /// Keeps the reports that are `wanted`, or all if none is. With `sorts_by_self`, calls are sorted by self
    /// time.
    pub fn choose(
        mut reports: TableRow,
        wanted: &[String],
        top: Option<usize>,
        sorts_by_self: bool,
    ) -> Result<Self, Error> {
        let known = Vec::from_iter(reports.0.iter().map(|&(name, _)| name));
        let unknown = wanted.iter().find(|name| !known.iter().any(|known| name.eq_ignore_ascii_case(known)));
        if let Some(name) = unknown {
            if known.is_empty() {
                return Err(Error::usage("--reports needs one Mono log or Sysprof capture"));
            }
            let known = known.join(", ");
            return Err(Error::usage(format_args!("there is no report `{name}`; this trace has {known}")));
        }
        let are_named = !wanted.is_empty();
        if are_named {
            reports.0.retain(|(name, _)| wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(name)));
        }
        for (name, report) in &mut reports.0 {
            if sorts_by_self && *name == "call" {
                *report = report.clone().sorted_by("self_ns");
            }
        }
        Ok(Self { reports, top: row_limit(top), are_named })
    }

    /// Whether the table of functions would add nothing that was asked for.
    pub fn replaces_functions(&self, event: &str) -> bool {
        self.are_named || self.reports.get("call").is_some() && event != "samples"
    }

    /// Mono has hundreds of counters, most of them 0 or about its internals, so the text shows only some.
    fn write_counters(&self, f: &mut fmt::Formatter<'_>, rows: &[TableRow]) -> fmt::Result {
        let is_shown = |row: &&TableRow| {
            let is_set = row.get("value").is_some_and(|value| !is_blank(value));
            self.top == usize::MAX
                || is_set && (self.are_named || row.get("section") == Some(&Cell::text("System")))
        };
        let shown = Vec::from_iter(rows.iter().filter(is_shown).take(self.top).map(with_unit));
        let more = rows.len() - shown.len();
        write(f, &Cell::Rows(shown), self.top)?;
        if more > 0 {
            writeln!(f, "  and {more} more; --top 0 shows all")?;
        }
        Ok(())
    }
}

impl Serialize for TraceTables {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut reports = self.reports.clone();
        for (_, report) in &mut reports.0 {
            truncate_rows(report, self.top);
        }
        reports.serialize(serializer)
    }
}

impl fmt::Display for TraceTables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, report) in &self.reports.0 {
            if !self.are_named && is_blank(report) {
                continue;
            }
            writeln!(f, "\n{}", title(name))?;
            match report {
                Cell::Rows(rows) if rows.first().is_some_and(|row| row.get("unit").is_some()) => {
                    self.write_counters(f, rows)?
                }
                _ => write(f, report, self.top)?,
            }
        }
        Ok(())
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
