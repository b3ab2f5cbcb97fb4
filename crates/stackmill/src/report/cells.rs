//! The reports of Mono and Sysprof as text for a terminal.

use std::fmt;

use stackmill_model::text::Grouped;
use stackmill_model::{Cell, TableRow};
use unicode_width::UnicodeWidthStr;

use stackmill_sink::table::{columns, fit, format_weight};

/// The most that a column of text takes, unless it is the last.
const TEXT_COLUMN: usize = 22;

/// Whether a cell holds only zeros and empty tables.
pub(super) fn is_blank(cell: &Cell) -> bool {
    match cell {
        Cell::Count(0) | Cell::Signed(0) | Cell::Real(0.0) | Cell::Nanoseconds(0) | Cell::Bytes(0) => true,
        Cell::Row(record) => record.0.iter().all(|(_, cell)| is_blank(cell)),
        Cell::Rows(rows) => rows.is_empty(),
        _ => false,
    }
}

/// Leaves at most `top` rows in each table.
pub(super) fn truncate_rows(cell: &mut Cell, top: usize) {
    let records = match cell {
        Cell::Row(record) => std::slice::from_mut(record),
        Cell::Rows(rows) => {
            rows.truncate(top);
            rows
        }
        _ => return,
    };
    for record in records {
        for (_, cell) in &mut record.0 {
            truncate_rows(cell, top);
        }
    }
}

pub(super) fn title(report: &str) -> String {
    match report {
        "call" => "Calls".to_owned(),
        "alloc" => "Allocations".to_owned(),
        "gc" => "Garbage collection".to_owned(),
        "jit" => "Compiled code".to_owned(),
        "heapshot" => "Heap shots".to_owned(),
        "monitor" | "exception" | "sample" | "thread" => heading_of(report) + "s",
        _ => heading_of(report),
    }
}

/// A JSON key as a heading. The cell shows its own unit.
fn heading_of(key: &str) -> String {
    let mut words = match key {
        "id" | "pid" | "tid" => key.to_uppercase(),
        "gen0" => "minor".to_owned(),
        "gen1" => "major".to_owned(),
        "pause_ns" => "paused".to_owned(),
        "origin_ns" => "time 0, in ns".to_owned(),
        "helper_bytes" => "helper code".to_owned(),
        "bytes_change" | "count_change" => "change".to_owned(),
        _ => key.trim_end_matches("_ns").trim_end_matches("_bytes").replace('_', " "),
    };
    if let Some(first) = words.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    words
}

fn format_cell(cell: &Cell) -> Option<String> {
    let sign = |change: i64| match change {
        ..0 => "-",
        0 => "",
        1.. => "+",
    };
    Some(match *cell {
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

pub(super) fn write(f: &mut fmt::Formatter<'_>, cell: &Cell, top: usize) -> fmt::Result {
    match cell {
        Cell::Rows(all) if all.is_empty() => writeln!(f, "  none"),
        Cell::Rows(all) => write_rows(f, None, all, top),
        Cell::Row(fields) => write_record(f, fields, top),
        _ => Ok(()),
    }
}

/// `name` is the key of a table that lies within a record.
fn write_rows(f: &mut fmt::Formatter<'_>, name: Option<&str>, all: &[TableRow], top: usize) -> fmt::Result {
    let shown = &all[..all.len().min(top)];
    let Some(TableRow(first)) = shown.first() else { return Ok(()) };
    if first.len() == 1 {
        let mut heading = name.map(heading_of);
        for text in shown.iter().filter_map(|row| format_cell(&row.0.first()?.1)) {
            write_field(f, &heading.take().unwrap_or_default(), &text)?;
        }
    } else if first.iter().all(|(_, cell)| format_cell(cell).is_some()) {
        if name.is_some() {
            writeln!(f)?;
        }
        write_table(f, name, shown)?;
    } else {
        for (index, row) in shown.iter().enumerate() {
            if index > 0 {
                writeln!(f)?;
            }
            write_record(f, row, top)?;
        }
    }
    match all.len() - shown.len() {
        0 => Ok(()),
        more => writeln!(f, "  and {} more; --top 0 shows all", Grouped(more as u64)),
    }
}

fn write_field(f: &mut fmt::Formatter<'_>, heading: &str, text: &str) -> fmt::Result {
    let room = columns(f).saturating_sub(18);
    writeln!(f, "  {heading:<16}{}", fit(text, room))
}

fn write_record(f: &mut fmt::Formatter<'_>, record: &TableRow, top: usize) -> fmt::Result {
    for (key, cell) in &record.0 {
        if let Cell::Rows(all) = cell {
            write_rows(f, Some(key), all, top)?;
        } else if let Some(text) = format_cell(cell) {
            write_field(f, &heading_of(key), &text)?;
        }
    }
    Ok(())
}

fn write_table(f: &mut fmt::Formatter<'_>, name: Option<&str>, rows: &[TableRow]) -> fmt::Result {
    let keys = &rows[0].0;
    let mut heading = Vec::from_iter(keys.iter().map(|(key, _)| heading_of(key)));
    if let (Some(name), Some((_, Cell::Text(_)))) = (name, keys.last()) {
        heading[keys.len() - 1] = heading_of(name);
    }
    let body = rows.iter().map(|row| Vec::from_iter(row.0.iter().filter_map(|(_, cell)| format_cell(cell))));
    let lines = Vec::from_iter([heading].into_iter().chain(body));
    let widths = (0..keys.len())
        .map(|column| lines.iter().map(|line| line[column].width()).max().unwrap_or(0).min(TEXT_COLUMN));
    let layout = Vec::from_iter(
        keys.iter().map(|(key, cell)| matches!(cell, Cell::Text(_)) && *key != "value").zip(widths),
    );
    for cells in &lines {
        let mut line = String::new();
        for (index, (text, &(is_text, width))) in cells.iter().zip(&layout).enumerate() {
            let room = if is_text && index + 1 == cells.len() {
                columns(f).saturating_sub(line.width() + 2)
            } else {
                width
            };
            let text = fit(text, room);
            let padding = " ".repeat(room.min(width).saturating_sub(text.width()));
            line += &if is_text { format!("  {text}{padding}") } else { format!("  {padding}{text}") };
        }
        writeln!(f, "{}", line.trim_end())?;
    }
    Ok(())
}
