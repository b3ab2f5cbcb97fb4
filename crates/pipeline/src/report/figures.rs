//! The reports of Mono and Sysprof as text for an 80-column terminal.

use std::fmt;

use stackmill_model::text::Grouped;
use stackmill_model::{Figure, Record};
use unicode_width::UnicodeWidthStr;

use crate::table::{COLUMNS, brief, fit};

/// The most that a column of text takes, unless it is the last.
const TEXT_COLUMN: usize = 22;

/// Whether there is nothing to see.
pub(super) fn is_blank(figure: &Figure) -> bool {
    match figure {
        Figure::Count(0) | Figure::Nanoseconds(0) | Figure::Bytes(0) => true,
        Figure::Record(record) => record.0.iter().all(|(_, figure)| is_blank(figure)),
        Figure::Rows(rows) => rows.is_empty(),
        _ => false,
    }
}

/// Leaves at most `top` rows in each table.
pub(super) fn cut(figure: &mut Figure, top: usize) {
    let records = match figure {
        Figure::Record(record) => std::slice::from_mut(record),
        Figure::Rows(rows) => {
            rows.truncate(top);
            rows
        }
        _ => return,
    };
    records.iter_mut().flat_map(|record| &mut record.0).for_each(|(_, figure)| cut(figure, top));
}

pub(super) fn title(report: &str) -> String {
    match report {
        "call" => "Calls".to_owned(),
        "alloc" => "Allocations".to_owned(),
        "gc" => "Garbage collection".to_owned(),
        "jit" => "Compiled code".to_owned(),
        "heapshot" => "Heap shots".to_owned(),
        "monitor" | "exception" | "sample" | "thread" => label(report) + "s",
        _ => label(report),
    }
}

/// A key as words. The figure shows its own unit.
fn label(key: &str) -> String {
    let words = key.trim_end_matches("_ns").replace('_', " ");
    words
        .char_indices()
        .map(|(at, letter)| if at == 0 { letter.to_ascii_uppercase() } else { letter })
        .collect()
}

fn cell(figure: &Figure) -> Option<String> {
    Some(match *figure {
        Figure::Count(count) => Grouped(count).to_string(),
        Figure::Signed(number) => {
            format!("{}{}", if number < 0 { "-" } else { "" }, Grouped(number.unsigned_abs()))
        }
        Figure::Id(id) => id.to_string(),
        Figure::Real(real) => brief(real, ""),
        Figure::Nanoseconds(time) => brief(time as f64, "nanoseconds"),
        Figure::Bytes(bytes) => brief(bytes as f64, "bytes"),
        Figure::Text(ref text) => text.clone(),
        Figure::Record(_) | Figure::Rows(_) => return None,
    })
}

pub(super) fn write(f: &mut fmt::Formatter<'_>, figure: &Figure, top: usize) -> fmt::Result {
    match figure {
        Figure::Rows(rows) if rows.is_empty() => writeln!(f, "  none"),
        Figure::Rows(rows) => {
            let shown = &rows[..rows.len().min(top)];
            if rows[0].0.iter().all(|(_, figure)| cell(figure).is_some()) {
                table(f, shown)?;
            } else {
                shown.iter().try_for_each(|row| record(f, row, top).and_then(|()| writeln!(f)))?;
            }
            match rows.len() - shown.len() {
                0 => Ok(()),
                more => writeln!(f, "  and {} more; --top 0 shows all", Grouped(more as u64)),
            }
        }
        Figure::Record(fields) => record(f, fields, top),
        _ => Ok(()),
    }
}

fn record(f: &mut fmt::Formatter<'_>, record: &Record, top: usize) -> fmt::Result {
    record.0.iter().try_for_each(|(key, figure)| match cell(figure) {
        Some(text) => writeln!(f, "  {:<16}{}", label(key), fit(&text, COLUMNS - 18)),
        None if is_blank(figure) => Ok(()),
        None => writeln!(f, "  {}:", label(key)).and_then(|()| write(f, figure, top)),
    })
}

fn table(f: &mut fmt::Formatter<'_>, rows: &[Record]) -> fmt::Result {
    let keys = &rows[0].0;
    let heading = Vec::from_iter(keys.iter().map(|(key, _)| label(key)));
    let body = rows.iter().map(|row| Vec::from_iter(row.0.iter().filter_map(|(_, figure)| cell(figure))));
    let lines = Vec::from_iter([heading].into_iter().chain(body));
    let widths = (0..keys.len())
        .map(|column| lines.iter().map(|line| line[column].width()).max().unwrap_or(0).min(TEXT_COLUMN));
    let columns = Vec::from_iter(
        keys.iter().map(|(key, figure)| matches!(figure, Figure::Text(_)) && *key != "value").zip(widths),
    );
    lines.iter().try_for_each(|cells| {
        let mut line = String::new();
        for (index, (text, &(is_text, width))) in cells.iter().zip(&columns).enumerate() {
            let room = if is_text && index + 1 == cells.len() {
                COLUMNS.saturating_sub(line.width() + 2)
            } else {
                width
            };
            let text = fit(text, room);
            let padding = " ".repeat(room.saturating_sub(text.width()));
            line += &if is_text { format!("  {text}{padding}") } else { format!("  {padding}{text}") };
        }
        writeln!(f, "{}", line.trim_end())
    })
}
