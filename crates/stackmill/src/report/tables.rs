//! A report as tables for a terminal.

use std::fmt;

use stackmill_model::text::Grouped;

use super::answer::{Entry, Group, Report};
use super::query::Sort;
use crate::amount::Amount;
use stackmill_sink::table::{bar, columns, fit, format_weight, function_column};

const NAME_COLUMN: usize = 27 + BAR;
const BAR: usize = 8;
/// The tree's indentation stops at this depth; the depth itself is printed too.
const MAX_INDENT: usize = 16;

/// The line above a table, such as `Total: 250 nanoseconds of cpu-clock`.
pub(crate) fn total_line(total: impl std::fmt::Display, unit: &str, event: &str) -> String {
    if event == unit || event.is_empty() {
        return format!("Total: {total} {unit}");
    }
    format!("Total: {total} {unit} of {event}")
}

impl Report {
    fn write_table(
        &self,
        f: &mut fmt::Formatter<'_>,
        heading: &str,
        entries: &[Entry],
        omitted: usize,
        sort: Sort,
    ) -> fmt::Result {
        let share = |amount: Amount| {
            if self.total == Amount::default() { 0.0 } else { amount.as_f64() / self.total.as_f64() }
        };
        // The bar shows what the rows are ordered by.
        let is_by_own = sort == Sort::Own;
        let shown = |entry: &Entry| if is_by_own { entry.own } else { entry.total };
        let longest = entries.iter().map(|entry| share(shown(entry))).fold(f64::MIN_POSITIVE, f64::max);
        let indent_of = |depth: usize| format!("{depth:>2} {}", " ".repeat(depth.min(MAX_INDENT)));
        let rows = Vec::from_iter(
            entries.iter().map(|entry| (&entry.frame, entry.depth.map(indent_of).unwrap_or_default())),
        );
        let names = function_column(heading, &rows, columns(f).saturating_sub(NAME_COLUMN));
        let sorted_by = if is_by_own { "Self" } else { "Total" };
        writeln!(f, "\n{:>7} {:>7} {sorted_by:>9} {:BAR$} {}", "Self", "Total", "", names[0])?;
        for (entry, name) in entries.iter().zip(&names[1..]) {
            let [own, total] = [entry.own, entry.total].map(|amount| 100.0 * share(amount));
            let weight = format_weight(shown(entry).as_f64(), &self.unit);
            writeln!(
                f,
                "{own:>6.2}% {total:>6.2}% {weight:>9} {} {name}",
                bar(share(shown(entry)) / longest, BAR)
            )?;
        }
        if omitted > 0 {
            writeln!(f, "{:NAME_COLUMN$}and {} more; --top 0 shows all", "", Grouped(omitted as u64))?;
        }
        Ok(())
    }

    /// The columns "Matched" and "Of total" are shown only if some samples did not match.
    fn write_group_table(&self, f: &mut fmt::Formatter<'_>, groups: &[Group]) -> fmt::Result {
        let ratio = |part: Amount, whole: Amount| part.as_f64() / whole.as_f64().max(f64::MIN_POSITIVE);
        let width = columns(f);
        let is_narrowed = groups.iter().any(|group| group.matched != group.total);
        let row =
            |f: &mut fmt::Formatter<'_>, [share, matched, total, part]: [&str; 4], bar: &str, value: &str| {
                let figures = if is_narrowed {
                    format!("{share:>7} {matched:>9} {total:>9} {part:>8} {bar:BAR$} ")
                } else {
                    format!("{share:>7} {total:>9} {bar:BAR$} ")
                };
                writeln!(f, "{figures}{}", fit(value, width.saturating_sub(figures.chars().count())))
            };
        writeln!(f)?;
        row(f, ["Share", "Matched", "Total", "Of total"], "", &self.layout.group_key)?;
        let most = groups.first().map(|group| group.matched).unwrap_or_default();
        for group in groups {
            let share = format!("{:.2}%", 100.0 * ratio(group.matched, self.total));
            let part = format!("{:.2}%", 100.0 * ratio(group.matched, group.total));
            let [matched, total] =
                [group.matched, group.total].map(|weight| format_weight(weight.as_f64(), &self.unit));
            row(f, [&share, &matched, &total, &part], &bar(ratio(group.matched, most), BAR), &group.value)?;
        }
        match self.layout.omitted.groups {
            0 => Ok(()),
            omitted => writeln!(f, "and {} more; --top 0 shows all", Grouped(omitted as u64)),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", fit(&total_line(self.total, &self.unit, &self.event), columns(f)))?;
        if !self.layout.states.is_empty() {
            let describe = |state: &Group| {
                format!("{} {}", format_weight(state.total.as_f64(), &self.unit), state.value)
            };
            writeln!(
                f,
                "{}",
                fit(&Vec::from_iter(self.layout.states.iter().map(describe)).join(", "), columns(f))
            )?;
        }
        let (omitted, tree) = (self.layout.omitted, self.tree.as_ref().map(|_| self.layout.tree.clone()));
        let sort = self.layout.sort;
        if let Some(groups) = &self.groups {
            self.write_group_table(f, groups)?;
        }
        let parts = [
            ("Match", &self.matches, omitted.matches, sort),
            ("Caller", &self.callers, omitted.callers, sort),
            ("Callee", &self.callees, omitted.callees, sort),
            ("Depth and function", &tree, omitted.tree, None),
        ];
        if parts.iter().all(|(_, entries, ..)| entries.is_none())
            && self.groups.is_none()
            && !self.trace_tables.replaces_functions(&self.event)
        {
            self.write_table(f, "Function", &self.functions, omitted.functions, sort.unwrap_or(Sort::Own))?;
        }
        for (heading, entries, omitted, sort) in parts {
            if let Some(entries) = entries {
                self.write_table(f, heading, entries, omitted, sort.unwrap_or(Sort::Total))?;
            }
        }
        self.trace_tables.fmt(f)
    }
}
