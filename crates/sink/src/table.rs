//! What the tables for an 80-column terminal share.

use stackmill_model::text::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const COLUMNS: usize = 80;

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
fn take_columns(characters: impl Iterator<Item = char>, columns: usize) -> Vec<char> {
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
