//! A trend as a table for a terminal, and as a chart.

use std::fmt;

use stackmill_model::DateRange;
use stackmill_model::names::display_names;
use stackmill_model::text::{counted, printable};
use stackmill_sink::chart::{Chart, Panel};
use stackmill_sink::table::{columns, function_column, sparkline};

use super::answer::{Change, Row, Trend};
use super::round_step;

const MIN_SPARKLINE: usize = 12;
const MAX_SPARKLINE: usize = 100;
const TICKS: u64 = 8;

/// A date in UTC, as exactly as steps of this length need.
fn format_date(unix_ns: i64, step_ns: u64) -> String {
    let format = match step_ns {
        86_400_000_000_000.. => "%F",
        60_000_000_000.. => "%F %H:%M",
        1_000_000_000.. => "%F %T",
        _ => "%T%.3f",
    };
    jiff::Timestamp::from_nanosecond(unix_ns.into()).unwrap_or_default().strftime(format).to_string()
}

impl Trend {
    fn date(&self, step: usize) -> String {
        format_date(self.steps[step].start_unix_ns, self.step_ns)
    }

    fn describe_steps(&self) -> String {
        let Some(last) = self.steps.len().checked_sub(1) else { return "No samples".to_owned() };
        let length = jiff::SignedDuration::from_nanos(self.step_ns as i64);
        let (steps, event) = (counted(self.steps.len() as u64, "step"), printable(self.event.as_bytes()));
        let end =
            format_date(self.steps[last].start_unix_ns.saturating_add_unsigned(self.step_ns), self.step_ns);
        format!("{steps} of {length:#} from {} to {end} UTC, by {event}", self.date(0))
    }

    /// The share of all that was asked for, in each step.
    fn matched_shares(&self) -> Vec<f64> {
        self.steps.iter().map(|step| 100.0 * step.matched.as_f64() / step.total.as_f64()).collect()
    }

    fn has_many_matches(&self) -> bool {
        self.has_pattern && self.rows.iter().any(|row| row.frame != self.rows[0].frame)
    }

    /// The step at which a change was undone.
    fn end_of(&self, change: &Change) -> Option<usize> {
        self.steps.iter().position(|step| Some(&step.start) == change.end.as_ref())
    }

    /// When a change started and how it went on.
    fn course(&self, row: &Row, change: &Change) -> String {
        let manner = if change.gradual { ", gradually" } else { "" };
        let end = self.end_of(change).map_or(String::new(), |end| format!(", until {}", self.date(end)));
        format!("{}{manner}{end}", self.date(row.change.unwrap_or(0)))
    }

    /// One function's panel, with all its changes.
    fn panel(&self, row: &Row, name: String) -> Panel {
        let own =
            Vec::from_iter(self.rows.iter().zip(&self.changes).filter(|(other, _)| other.frame == row.frame));
        let mut remark = match own.first() {
            Some((row, change)) => {
                format!("{:.2}% → {:.2}% from {}", change.before, change.after, self.course(row, change))
            }
            None => format!("{:.2}%", row.share),
        };
        if own.len() > 1 {
            remark += &format!("; {} more", own.len() - 1);
        }
        let steps = own.iter().flat_map(|(row, change)| [row.change, self.end_of(change)]).flatten();
        Panel {
            heading: None,
            name,
            whole_name: printable(&row.frame.text),
            remark,
            shares: row.shares.clone(),
            changes: steps.map(|step| self.steps[step].start_unix_ns).collect(),
        }
    }

    /// `figures` has the start of each line, with the heading first.
    fn write_rows(&self, f: &mut fmt::Formatter<'_>, figures: &[String], rows: &[Row]) -> fmt::Result {
        let width = figures.iter().map(|line| line.chars().count()).max().unwrap_or(0);
        let room = columns(f).saturating_sub(width + 2);
        let bars = (room / 3).clamp(MIN_SPARKLINE, MAX_SPARKLINE);
        let bars = self.steps.len().div_ceil(self.steps.len().div_ceil(bars));
        let (heading, padded) = ("Over time", bars.max("Over time".len()));
        let names = Vec::from_iter(rows.iter().map(|row| (&row.frame, String::new())));
        let names = function_column("Function", &names, room.saturating_sub(padded));
        writeln!(f, "\n{:width$} {heading:padded$} {}", figures[0], names[0])?;
        for ((figures, row), name) in figures[1..].iter().zip(rows).zip(&names[1..]) {
            writeln!(f, "{figures:width$} {:padded$} {name}", sparkline(&row.shares, bars))?;
        }
        Ok(())
    }

    pub(super) fn chart(&self, title: String) -> Chart {
        let mut panels = Vec::new();
        if self.has_many_matches() {
            let (name, shares) = ("All that match".to_owned(), self.matched_shares());
            panels.push(Panel {
                heading: None,
                whole_name: name.clone(),
                name,
                remark: String::new(),
                shares,
                changes: Vec::new(),
            });
        }
        let names = display_names(self.rows.iter().map(|row| &row.frame));
        for (index, (row, name)) in self.rows.iter().zip(names).enumerate() {
            if self.rows[..index].iter().any(|earlier| earlier.frame == row.frame) {
                continue;
            }
            let heading = match index {
                _ if index == self.changes.len() => Some("No change stands out"),
                0 => Some("Changed"),
                _ => None,
            };
            panels.push(Panel { heading, ..self.panel(row, name) });
        }
        let dates_of = |step: &super::answer::Step| {
            step.start_unix_ns..step.start_unix_ns.saturating_add_unsigned(self.step_ns)
        };
        let steps = Vec::from_iter(self.steps.iter().map(dates_of));
        let mut ticks = Vec::new();
        if let Some((first, last)) = steps.first().zip(steps.last()) {
            let span = DateRange { start: first.start, end: last.end, is_estimated: false };
            let mut length = round_step(span, TICKS).as_nanos() as i64;
            length *= (span.end.abs_diff(span.start) / length as u64).div_ceil(TICKS).max(1) as i64;
            // The last tenth has no room for a label.
            let end = span.end - (span.end.abs_diff(span.start) / 10) as i64;
            let dates =
                (span.start.saturating_add((-span.start).rem_euclid(length))..end).step_by(length as usize);
            ticks.extend(dates.map(|date| (date, format_date(date, length as u64))));
        }
        Chart { title, subtitle: self.describe_steps(), steps, ticks, panels }
    }
}

impl fmt::Display for Trend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.describe_steps())?;
        if self.steps.is_empty() || self.rows.is_empty() {
            return Ok(());
        }
        if self.has_many_matches() {
            let bars = columns(f).saturating_sub(20).clamp(MIN_SPARKLINE, MAX_SPARKLINE);
            writeln!(f, "All that match: {}", sparkline(&self.matched_shares(), bars))?;
        }
        let (changed, steady) = self.rows.split_at(self.changes.len());
        if !changed.is_empty() {
            let mut figures = vec![format!("{:>7} {:>7}  From", "Before", "After")];
            for (row, change) in changed.iter().zip(&self.changes) {
                figures.push(format!(
                    "{:>6.2}% {:>6.2}%  {}",
                    change.before,
                    change.after,
                    self.course(row, change)
                ));
            }
            self.write_rows(f, &figures, changed)?;
        } else if self.steps.len() < 3 {
            writeln!(f, "\nThese are too few steps to tell a change from ordinary variation.")?;
        } else {
            writeln!(f, "\nNothing stands out: sampling noise and ordinary variation explain every change.")?;
        }
        if !steady.is_empty() && (changed.is_empty() || self.has_pattern) {
            let figures = steady.iter().map(|row| format!("{:>6.2}% ", row.share));
            self.write_rows(
                f,
                &Vec::from_iter([format!("{:>7} ", "Share")].into_iter().chain(figures)),
                steady,
            )?;
        }
        Ok(())
    }
}
