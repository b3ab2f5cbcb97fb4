//! A report as tables for an 80-column terminal.

use std::cmp::Reverse;
use std::fmt;

use stackmill_model::text::Grouped;

use super::{Entry, Report};
use crate::Amount;
use crate::table::{COLUMNS, bar, brief, fit};

const NAME_COLUMN: usize = 27 + BAR;
const BAR: usize = 8;
/// The tree's indentation stops at this depth; the depth itself is printed too.
const MAX_INDENT: usize = 16;

impl Report {
    fn table(
        &self,
        f: &mut fmt::Formatter<'_>,
        heading: &str,
        entries: &[Entry],
        omitted: usize,
    ) -> fmt::Result {
        let share = |amount: Amount| {
            if self.total == Amount::default() { 0.0 } else { amount.as_f64() / self.total.as_f64() }
        };
        // The bar shows what the rows are ordered by.
        let is_by_own = heading == "Function" && entries.is_sorted_by_key(|entry| Reverse(entry.own));
        let shown = |entry: &Entry| if is_by_own { entry.own } else { entry.total };
        let longest = entries.iter().map(|entry| share(shown(entry))).fold(f64::MIN_POSITIVE, f64::max);
        writeln!(
            f,
            "\n{:>7} {:>7} {:>9} {:BAR$} {heading}",
            "Self",
            "Total",
            if is_by_own { "Self" } else { "Total" },
            ""
        )?;
        for entry in entries {
            let (own, total, weight) = (
                100.0 * share(entry.own),
                100.0 * share(entry.total),
                brief(shown(entry).as_f64(), &self.unit),
            );
            let indent = entry
                .depth
                .map(|depth| format!("{depth:>2} {}", " ".repeat(depth.min(MAX_INDENT))))
                .unwrap_or_default();
            let figures = format!(
                "{own:>6.2}% {total:>6.2}% {weight:>9} {} {indent}",
                bar(share(shown(entry)) / longest, BAR)
            );
            writeln!(f, "{figures}{}", fit(&entry.name, COLUMNS.saturating_sub(figures.chars().count())))?;
        }
        if omitted > 0 {
            writeln!(f, "{:NAME_COLUMN$}and {} more; --top 0 shows all", "", Grouped(omitted as u64))?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let event = if self.event == self.unit || self.event.is_empty() {
            String::new()
        } else {
            format!(" of {}", self.event)
        };
        writeln!(f, "{}", fit(&format!("Total: {} {}{event}", self.total, self.unit), COLUMNS))?;
        let parts = [
            ("Match", &self.matches, self.omitted.matches),
            ("Caller", &self.callers, self.omitted.callers),
            ("Callee", &self.callees, self.omitted.callees),
            ("Depth and function", &self.tree, self.omitted.tree),
        ];
        if parts.iter().all(|(_, entries, _)| entries.is_none())
            && !self.extras.replace_functions(&self.event)
        {
            self.table(f, "Function", &self.functions, self.omitted.functions)?;
        }
        for (heading, entries, omitted) in parts {
            entries.as_ref().map_or(Ok(()), |entries| self.table(f, heading, entries, omitted))?;
        }
        self.extras.fmt(f)
    }
}
