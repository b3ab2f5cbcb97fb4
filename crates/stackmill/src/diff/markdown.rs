//! A difference as Markdown, for a pull request.

use std::io::{self, Write};

use stackmill_model::names::display_names;
use stackmill_model::text::printable;
use stackmill_sink::table::fit_name;

use super::answer::Diff;
use super::tables::Table;
use crate::run_log::RunLog;

const MAX_NAME: usize = 100;

/// Text that can be no markup, no link and no mention.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for letter in printable(text.as_bytes()).chars() {
        match letter {
            '<' | '>' | '&' | '@' | '#' => escaped += &format!("&#{};", u32::from(letter)),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', letter]),
            _ => escaped.push(letter),
        }
    }
    escaped
}

/// A name as code in a table's cell. There only a backtick, a bar and a backslash before a bar have any meaning.
fn code(name: &str) -> String {
    format!("`{}`", fit_name(name, MAX_NAME).replace('`', "'").replace("\\|", "/|").replace('|', "\\|"))
}

impl Diff {
    pub(super) fn write_markdown(&self, log: &RunLog, out: &mut dyn Write) -> io::Result<()> {
        if let Some(caveat) = &self.layout.caveat {
            writeln!(out, "> **Caution:** {}.\n", escaped(caveat))?;
        }
        let lines = if self.layout.has_runs {
            writeln!(out, "### {}\n", escaped(&self.headline()))?;
            self.explanation()
        } else {
            self.describe_sides().to_vec()
        };
        writeln!(out, "{}", Vec::from_iter(lines.iter().map(|line| escaped(line))).join("  \n"))?;
        for Table { headings: [headings @ .., heading], rows, omitted } in self.tables() {
            writeln!(
                out,
                "\n| {heading} | {} |\n|---|--:|--:|--:|--:|",
                headings.map(str::trim).join(" | ")
            )?;
            for ((cells, _), name) in rows.iter().zip(display_names(rows.iter().map(|(_, frame)| *frame))) {
                writeln!(
                    out,
                    "| {} | {} |",
                    code(&name),
                    cells.each_ref().map(|cell| escaped(cell.trim())).join(" | ")
                )?;
            }
            if omitted > 0 {
                writeln!(out, "| and {omitted} more | | | | |")?;
            }
        }
        if let Some(footnote) = self.footnote() {
            writeln!(out, "\n{}", escaped(&footnote))?;
        }
        let warnings = log.stored_diagnostics();
        let mut warnings = warnings.iter().map(|warning| warning.notice().message).peekable();
        if warnings.peek().is_some() {
            writeln!(out, "\n<details><summary>Warnings</summary>\n")?;
            warnings.try_for_each(|warning| writeln!(out, "- {}", escaped(&warning)))?;
            writeln!(out, "\n</details>")?;
        }
        Ok(())
    }
}
