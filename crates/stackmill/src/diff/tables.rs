//! A difference as tables for an 80-column terminal.

use std::fmt;

use stackmill_model::text::counted;

use super::answer::{Basis, Diff};
use stackmill_sink::table::{COLUMNS, fit, format_weight};

const ROWS_SHOWN: usize = 15;
/// Noise up to this part of the whole gets no row.
const NEGLIGIBLE: f64 = 0.0005;

impl Diff {
    fn write_table(&self, f: &mut fmt::Formatter<'_>, heading: &str, direction: f64) -> fmt::Result {
        let whole = if self.basis == Basis::Shares { 100.0 } else { self.before.total.as_f64() };
        let min_change = |is_significant| if is_significant { 0.0 } else { whole * NEGLIGIBLE };
        let mut rows: Vec<_> = self
            .functions
            .iter()
            .filter(|function| function.main_change() * direction > min_change(function.significant))
            .collect();
        // The functions whose own cost changed say where to look, so they are never crowded out.
        rows.sort_by_key(|function| !function.self_significant);
        let format_value = |value: f64| {
            if self.basis == Basis::Shares {
                format!("{value:.2}%")
            } else {
                format_weight(value, &self.after.unit)
            }
        };
        let format_change = |(before, after, is_significant): (f64, f64, bool)| {
            let size = if self.basis == Basis::Shares {
                format!("{:.2}", (after - before).abs())
            } else {
                format_value((after - before).abs())
            };
            format!(
                "{}{size}{}",
                if after < before { "-" } else { "+" },
                if is_significant { "*" } else { " " }
            )
        };
        if !rows.is_empty() {
            writeln!(f, "\n{:>8} {:>8} {:>9} {:>9} {heading}", "Before", "After", "Total ", "Self ")?;
        }
        for function in rows.iter().take(ROWS_SHOWN) {
            let [total, own] = function.figures().map(format_change);
            let figures = format!(
                "{:>8} {:>8} {total:>9} {own:>9} ",
                format_value(function.before),
                format_value(function.after)
            );
            writeln!(f, "{figures}{}", fit(&function.name, COLUMNS.saturating_sub(figures.chars().count())))?;
        }
        match rows.iter().skip(ROWS_SHOWN).filter(|function| function.significant).count() {
            0 => Ok(()),
            more => writeln!(f, "{:38}and {more} more significantly; see --json", ""),
        }
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, whole) in [("Before:", &self.before), ("After: ", &self.after)] {
            let weight = if whole.unit == "samples" {
                String::new()
            } else {
                format!(", {} of {}", format_weight(whole.total.as_f64(), &whole.unit), whole.event)
            };
            writeln!(
                f,
                "{}",
                fit(&format!("{label} {}{weight}", counted(whole.samples, "sample")), COLUMNS)
            )?;
        }
        self.write_table(f, "Grew", 1.0)?;
        self.write_table(f, "Shrank", -1.0)?;
        match self.functions.iter().filter(|function| function.significant).count() {
            0 => writeln!(f, "\nSampling noise explains every change."),
            count => writeln!(
                f,
                "\n* More than sampling noise: {count} of {}.",
                counted(self.functions.len() as u64, "function")
            ),
        }
    }
}
