//! The reports of Mono and Sysprof as text for an 80-column terminal.

use std::fmt;

use stackmill_model::text::Grouped;
use stackmill_model::{Cell, TableRow};
use unicode_width::UnicodeWidthStr;

use stackmill_sink::table::{COLUMNS, fit, format_weight};

/// The most that a column of text takes, unless it is the last.
const TEXT_COLUMN: usize = 22;

/// Whether there is nothing to see.
pub(super) fn is_blank(figure: &Cell) -> bool {
    match figure {
        Cell::Count(0) | Cell::Signed(0) | Cell::Real(0.0) | Cell::Nanoseconds(0) | Cell::Bytes(0) => true,
        Cell::Row(record) => record.0.iter().all(|(_, figure)| is_blank(figure)),
        Cell::Rows(rows) => rows.is_empty(),
        _ => false,
    }
}

/// Leaves at most `top` rows in each table.
pub(super) fn cut(figure: &mut Cell, top: usize) {
    let records = match figure {
        Cell::Row(record) => std::slice::from_mut(record),
        Cell::Rows(rows) => {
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
    let words = match key {
        "id" | "pid" | "tid" => key.to_uppercase(),
        "gen0" => "minor".to_owned(),
        "gen1" => "major".to_owned(),
        "pause_ns" => "paused".to_owned(),
        "origin_ns" => "time 0, in ns".to_owned(),
        "helper_bytes" => "helper code".to_owned(),
        "bytes_change" | "count_change" => "change".to_owned(),
        _ => key.trim_end_matches("_ns").trim_end_matches("_bytes").replace('_', " "),
    };
    let mut letters = words.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

fn cell(figure: &Cell) -> Option<String> {
    let sign = |change: i64| ["-", "", "+"][(change.signum() + 1) as usize];
    Some(match *figure {
        Cell::Count(count) => Grouped(count).to_string(),
        Cell::Signed(number) => format!("{}{}", sign(number.min(0)), Grouped(number.unsigned_abs())),
        Cell::Change(change) => format!("{}{}", sign(change), Grouped(change.unsigned_abs())),
        Cell::BytesChange(change) => {
            format!("{}{}", sign(change), format_weight(change.unsigned_abs() as f64, "bytes"))
        }
        Cell::Id(id) => id.to_string(),
        Cell::Real(real) => format_weight(real, ""),
        Cell::Nanoseconds(time) => format_weight(time as f64, "nanoseconds"),
        Cell::Bytes(bytes) => format_weight(bytes as f64, "bytes"),
        Cell::Text(ref text) => text.clone(),
        Cell::Row(_) | Cell::Rows(_) => return None,
    })
}

pub(super) fn write(f: &mut fmt::Formatter<'_>, figure: &Cell, top: usize) -> fmt::Result {
    match figure {
        Cell::Rows(all) if all.is_empty() => writeln!(f, "  none"),
        Cell::Rows(all) => rows(f, None, all, top),
        Cell::Row(fields) => record(f, fields, top),
        _ => Ok(()),
    }
}

/// `name` is the key of a table that lies within a record.
fn rows(f: &mut fmt::Formatter<'_>, name: Option<&str>, all: &[TableRow], top: usize) -> fmt::Result {
    let shown = &all[..all.len().min(top)];
    let Some(TableRow(first)) = shown.first() else { return Ok(()) };
    if first.len() == 1 {
        let mut heading = name.map(label);
        let mut cells = shown.iter().filter_map(|row| cell(&row.0.first()?.1));
        cells.try_for_each(|text| field(f, &heading.take().unwrap_or_default(), &text))?;
    } else if first.iter().all(|(_, figure)| cell(figure).is_some()) {
        name.map_or(Ok(()), |_| writeln!(f))?;
        table(f, name, shown)?;
    } else {
        for (index, row) in shown.iter().enumerate() {
            f.write_str(if index > 0 { "\n" } else { "" })?;
            record(f, row, top)?;
        }
    }
    match all.len() - shown.len() {
        0 => Ok(()),
        more => writeln!(f, "  and {} more; --top 0 shows all", Grouped(more as u64)),
    }
}

fn field(f: &mut fmt::Formatter<'_>, label: &str, text: &str) -> fmt::Result {
    writeln!(f, "  {label:<16}{}", fit(text, COLUMNS - 18))
}

fn record(f: &mut fmt::Formatter<'_>, record: &TableRow, top: usize) -> fmt::Result {
    record.0.iter().try_for_each(|(key, figure)| match figure {
        Cell::Rows(all) => rows(f, Some(key), all, top),
        _ => cell(figure).map_or(Ok(()), |text| field(f, &label(key), &text)),
    })
}

fn table(f: &mut fmt::Formatter<'_>, name: Option<&str>, rows: &[TableRow]) -> fmt::Result {
    let keys = &rows[0].0;
    let mut heading = Vec::from_iter(keys.iter().map(|(key, _)| label(key)));
    if let (Some(name), Some((_, Cell::Text(_)))) = (name, keys.last()) {
        heading[keys.len() - 1] = label(name);
    }
    let body = rows.iter().map(|row| Vec::from_iter(row.0.iter().filter_map(|(_, figure)| cell(figure))));
    let lines = Vec::from_iter([heading].into_iter().chain(body));
    let widths = (0..keys.len())
        .map(|column| lines.iter().map(|line| line[column].width()).max().unwrap_or(0).min(TEXT_COLUMN));
    let columns = Vec::from_iter(
        keys.iter().map(|(key, figure)| matches!(figure, Cell::Text(_)) && *key != "value").zip(widths),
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
