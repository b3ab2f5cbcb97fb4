//! What the tables for a terminal share.

use std::fmt;

use foldhash::HashMap;
use stackmill_model::FrameName;
use stackmill_model::names::display_names;
use stackmill_model::text::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const COLUMNS: usize = 80;
/// A module's name gets at most one part in this many of the room that it shares with a function's.
const MODULE_PARTS: usize = 4;

/// The width of a table is that of its format, as in `{report:120}`.
pub fn columns(f: &fmt::Formatter<'_>) -> usize {
    f.width().unwrap_or(COLUMNS)
}

/// The last column of a table of functions: each one's module and its short name, after its indentation, in `room`
/// columns. The heading comes first. Different functions never look the same.
pub fn function_column(heading: &str, rows: &[(&FrameName, String)], room: usize) -> Vec<String> {
    let module_of = |name: &FrameName| printable(name.module_name().unwrap_or_default());
    let widest = rows.iter().map(|(name, _)| module_of(name).width()).max().unwrap_or(0);
    let module_room = if widest == 0 { 0 } else { widest.min(room / MODULE_PARTS).max("Module".len()) + 1 };
    let padded = |module: &str| {
        let module = fit(module, module_room.saturating_sub(1));
        if module_room == 0 {
            String::new()
        } else {
            format!("{module}{}", " ".repeat(module_room - module.width()))
        }
    };
    let mut lines = vec![padded("Module") + heading];
    let mut owners = HashMap::<String, Vec<&[u8]>>::default();
    for ((name, indent), shown) in rows.iter().zip(display_names(rows.iter().map(|(name, _)| *name))) {
        let name_room = room.saturating_sub(module_room + indent.width());
        let mut fitted = fit_name(&shown, name_room);
        let namesakes = owners.entry(fitted.clone()).or_default();
        let number = namesakes.iter().position(|own| **own == *name.text).unwrap_or(namesakes.len());
        if number == namesakes.len() {
            namesakes.push(&name.text);
        }
        if number > 0 {
            let mark = format!(" #{}", number + 1);
            fitted = fit_name(&shown, name_room.saturating_sub(mark.len())) + &mark;
        }
        lines.push(format!("{}{indent}{fitted}", padded(&module_of(name))));
    }
    lines
}

/// A short name in at most `columns`. The function's own name, which ends its path, is the last to go.
pub fn fit_name(name: &str, columns: usize) -> String {
    if name.width() <= columns {
        return name.to_owned();
    }
    let end =
        name.match_indices(' ').map(|(index, _)| index).find(|&index| !name[..index].contains("operator"));
    let (path, rest) = name.split_at(end.or_else(|| name.find(" ‹")).unwrap_or(name.len()));
    let own = path.rsplit([':', '.']).find(|segment| !segment.starts_with(['{', '('])).unwrap_or(path);
    let needed = path.len() - path.rfind(own).unwrap_or(0) + 1;
    let rest_room =
        columns.saturating_sub(path.width()).max((columns / 3).min(columns.saturating_sub(needed)));
    let rest = if rest_room < 4 { String::new() } else { fit(rest, rest_room) };
    let room = columns.saturating_sub(rest.width());
    if path.width() <= room {
        return format!("{path}{rest}");
    }
    let kept = take_columns(path.chars().rev(), room.saturating_sub(1));
    ['…'].into_iter().chain(kept.into_iter().rev()).chain(rest.chars()).collect()
}

/// Values of 0 or more as a line of at most `columns` bars, from 0 to the largest.
pub fn sparkline(values: &[f64], columns: usize) -> String {
    let means = values.chunks(values.len().div_ceil(columns.max(1)).max(1));
    let means = Vec::from_iter(means.map(|chunk| chunk.iter().sum::<f64>() / chunk.len() as f64));
    let largest = means.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let bars = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    means.iter().map(|mean| bars[((mean / largest * 7.0).round() as usize).min(7)]).collect()
}

/// A name in at most `columns`. It loses its middle, since both ends tell the most.
pub fn fit(name: &str, columns: usize) -> String {
    let name = printable(name.as_bytes());
    if name.width() <= columns {
        return name;
    }
    let room = columns.saturating_sub(1);
    let head_room = room * 2 / 5;
    let head = take_columns(name.chars(), head_room);
    let tail = take_columns(name.chars().rev(), room - head_room);
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// The first characters that together fit into `columns`.
pub(crate) fn take_columns(characters: impl Iterator<Item = char>, columns: usize) -> Vec<char> {
    let mut taken = Vec::new();
    let mut width = 0;
    for character in characters {
        width += character.width().unwrap_or(0);
        if width > columns {
            break;
        }
        taken.push(character);
    }
    taken
}

/// A bar of `fraction` of `columns`, padded to them.
pub fn bar(fraction: f64, columns: usize) -> String {
    let eighths = (fraction.clamp(0.0, 1.0) * 8.0 * columns as f64).round() as usize;
    let part = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    format!("{:<columns$}", "█".repeat(eighths / 8) + part)
}

/// A weight in at most nine columns, such as `1.25 s` or `48.0 MB`.
pub fn format_weight(weight: f64, unit: &str) -> String {
    let steps: &[&str] = match unit {
        "nanoseconds" => &[" ns", " µs", " ms", " s"],
        "bytes" => &[" B", " kB", " MB", " GB", " TB", " PB", " EB"],
        _ if weight.abs() < 1e5 => return format!("{}", (weight * 100.0).round() / 100.0),
        _ => &["", "k", "M", "G", "T", "P", "E"],
    };
    let step = ((weight.abs().max(1.0).log10() / 3.0) as usize).min(steps.len() - 1);
    let scaled = weight / 1000f64.powi(step as i32);
    let places = if step == 0 || scaled.abs() >= 100.0 {
        0
    } else if scaled.abs() >= 10.0 {
        1
    } else {
        2
    };
    format!("{scaled:.places$}{}", steps[step])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_fit_by_the_columns_that_they_take() {
        assert_eq!(fit("abcdefghijklmnop", 11), "abcd…klmnop");
        assert_eq!(fit("你好世界你好世界", 11), "你好…好世界");
        assert_eq!(fit("a\x1bb", 11), "a\u{fffd}b");
    }

    #[test]
    fn weights_are_brief() {
        assert_eq!(
            [
                format_weight(1.25e9, "nanoseconds"),
                format_weight(48e6, "bytes"),
                format_weight(1.5, "samples")
            ],
            ["1.25 s", "48.0 MB", "1.5"]
        );
    }
}
