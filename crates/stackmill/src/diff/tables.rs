//! A difference as tables for a terminal.

use std::fmt;

use stackmill_model::FrameName;
use stackmill_model::text::{counted, printable};
use stackmill_sink::table::{columns, fit, format_weight, function_column};

use super::answer::{Basis, Diff, FunctionChange, Whole};
use super::verdict::{Cause, Verdict};

const DEFAULT_ROWS: usize = 15;
/// Noise up to this part of the whole gets no row.
const NEGLIGIBLE: f64 = 0.0005;
const NAME_COLUMN: usize = 38;

/// A table before it is laid out.
pub(super) struct Table<'a> {
    pub headings: [&'static str; 5],
    pub rows: Vec<([String; 4], &'a FrameName)>,
    /// How many significant rows are left out.
    pub omitted: usize,
}

fn signed(size: String, is_fall: bool, is_significant: bool) -> String {
    format!("{}{size}{}", if is_fall { "-" } else { "+" }, if is_significant { "*" } else { " " })
}

fn format_percent(percent: f64) -> String {
    if percent.is_finite() { format!("{percent:+.1}%") } else { "a rise from nothing".to_owned() }
}

impl Diff {
    fn row_limit(&self) -> usize {
        crate::report::answer::row_limit(self.layout.top.or(Some(DEFAULT_ROWS)))
    }

    /// The verdict with the change and its interval, in one line.
    pub fn headline(&self) -> String {
        let word = match self.verdict {
            Verdict::Slower => "Slower",
            Verdict::Faster => "Faster",
            Verdict::Same => "Same",
            Verdict::Unsure => "Unsure",
        };
        let total = &self.total;
        let mut line = format!("{word}: {}", format_percent(total.change));
        if let Some((low, high)) = total.low.zip(total.high).filter(|_| total.change.is_finite()) {
            line += &format!(" (95% interval {low:+.1}% to {high:+.1}%)");
        }
        if let Some(function) = &self.layout.function {
            line += &format!(" under /{}/", printable(function.as_bytes()));
        }
        line
    }

    /// The sentences between the headline and the tables.
    pub(super) fn explanation(&self) -> Vec<String> {
        let side = |whole: &Whole, mean: f64| {
            format!("{} in {}", format_weight(mean, &whole.unit), counted(whole.runs as u64, "run"))
        };
        let (before, after) = (side(&self.before, self.total.before), side(&self.after, self.total.after));
        let mut lines =
            vec![format!("Mean {}: {before} before, {after} after.", printable(self.after.event.as_bytes()))];
        match self.total.runs_needed {
            Some(runs) if self.total.low.is_none() => lines
                .push(format!("One run does not show how much runs vary; {runs} runs a side usually do.")),
            Some(runs) => {
                lines.push(format!("The runs vary too much to tell; about {runs} runs a side would do."))
            }
            None => {}
        }
        lines
    }

    /// With runs, the functions that explain the change; and otherwise those that grew and those that shrank.
    pub(super) fn tables(&self) -> Vec<Table<'_>> {
        let mut tables = if self.layout.has_runs {
            vec![self.table_of_causes()]
        } else {
            vec![self.table_of_changes("Grew", 1.0), self.table_of_changes("Shrank", -1.0)]
        };
        tables.retain(|table| !table.rows.is_empty());
        tables
    }

    fn table_of_causes(&self) -> Table<'_> {
        let weight = |value: f64| format_weight(value, &self.after.unit);
        let cells = |cause: &Cause| {
            let change = cause.after - cause.before;
            let part = format!("{:+.1}% ", 100.0 * change / self.before.mean());
            [
                weight(cause.before),
                weight(cause.after),
                signed(weight(change.abs()), change < 0.0, cause.significant),
                part,
            ]
        };
        Table {
            headings: ["Before", "After", "Change ", "Of total ", "Own function"],
            rows: self
                .causes
                .iter()
                .take(self.row_limit())
                .map(|cause| (cells(cause), &cause.frame))
                .collect(),
            omitted: self.causes.iter().skip(self.row_limit()).filter(|cause| cause.significant).count(),
        }
    }

    fn table_of_changes(&self, heading: &'static str, direction: f64) -> Table<'_> {
        let is_share = self.basis == Basis::Shares;
        let whole = if is_share { 100.0 } else { self.before.mean() };
        let min_change = |is_significant| if is_significant { 0.0 } else { whole * NEGLIGIBLE };
        let is_shown = |function: &&FunctionChange| {
            function.main_change() * direction > min_change(function.significant)
        };
        let mut rows = Vec::from_iter(self.functions.iter().filter(is_shown));
        // The functions whose own cost changed say where to look, so they are never crowded out.
        rows.sort_by_key(|function| !function.self_significant);
        let value = |value: f64| {
            if is_share { format!("{value:.2}%") } else { format_weight(value, &self.after.unit) }
        };
        let change = |(before, after, is_significant): (f64, f64, bool)| {
            let size = (after - before).abs();
            signed(if is_share { format!("{size:.2}") } else { value(size) }, after < before, is_significant)
        };
        let cells = |function: &FunctionChange| {
            let [total, own] = function.figures().map(change);
            [value(function.before), value(function.after), total, own]
        };
        Table {
            headings: ["Before", "After", "Total ", "Self ", heading],
            rows: rows
                .iter()
                .take(self.row_limit())
                .map(|function| (cells(function), &function.frame))
                .collect(),
            omitted: rows.iter().skip(self.row_limit()).filter(|function| function.significant).count(),
        }
    }

    /// The line below the tables.
    pub(super) fn footnote(&self) -> Option<String> {
        if self.layout.has_runs {
            let has_mark = self.causes.iter().take(self.row_limit()).any(|cause| cause.significant);
            return has_mark.then(|| "* More than the variation between runs.".to_owned());
        }
        Some(match self.functions.iter().filter(|function| function.significant).count() {
            0 => "Sampling noise explains every change.".to_owned(),
            count => format!(
                "* More than sampling noise: {count} of {}.",
                counted(self.functions.len() as u64, "function")
            ),
        })
    }

    pub(super) fn describe_sides(&self) -> [String; 2] {
        [("Before:", &self.before), ("After: ", &self.after)].map(|(label, whole)| {
            let mut line = format!("{label} {}", counted(whole.samples, "sample"));
            if whole.unit != "samples" {
                line += &format!(", {} of {}", format_weight(whole.total.as_f64(), &whole.unit), whole.event);
            }
            line
        })
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = columns(f);
        if self.layout.has_runs {
            if let Some(caveat) = &self.layout.caveat {
                writeln!(f, "Caution: {caveat}.\n")?;
            }
            writeln!(f, "{}", self.headline())?;
            self.explanation().iter().try_for_each(|line| writeln!(f, "{line}"))?;
        } else {
            self.describe_sides().iter().try_for_each(|line| writeln!(f, "{}", fit(line, width)))?;
        }
        for Table { headings: [before, after, first, second, heading], rows, omitted } in self.tables() {
            let frames = Vec::from_iter(rows.iter().map(|(_, frame)| (*frame, String::new())));
            let names = function_column(heading, &frames, width.saturating_sub(NAME_COLUMN));
            writeln!(f, "\n{before:>8} {after:>8} {first:>9} {second:>9} {}", names[0])?;
            for (([before, after, first, second], _), name) in rows.iter().zip(&names[1..]) {
                writeln!(f, "{before:>8} {after:>8} {first:>9} {second:>9} {name}")?;
            }
            if omitted > 0 {
                writeln!(f, "{:NAME_COLUMN$}and {omitted} more significantly; see --json", "")?;
            }
        }
        self.footnote().map_or(Ok(()), |footnote| writeln!(f, "\n{footnote}"))
    }
}
