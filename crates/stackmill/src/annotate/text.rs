//! An annotation as text for a terminal.

use std::fmt;

use foldhash::HashSet;
use stackmill_model::names::display_names;
use stackmill_model::text::{Grouped, base_name, printable};
use stackmill_sink::table::{columns, fit, format_weight};

use super::answer::{AnnotatedFunction, AnnotatedLine, Annotation};
use crate::amount::Amount;
use crate::report::tables::total_line;

/// The columns of the two shares.
const FIGURES: usize = 17;
/// An inlined line is shown if it has at least one part in this many of its function's total.
const INLINED_DETAIL: f64 = 100.0;
const TAB: &str = "    ";

impl Annotation {
    /// Each weight is a share of the whole profile, and blank if there is none.
    fn write_row(&self, f: &mut fmt::Formatter<'_>, [own, total]: [Amount; 2], text: &str) -> fmt::Result {
        let [own, total] = [own, total].map(|weight| match weight == Amount::default() {
            true => String::new(),
            false => format!("{:.2}%", 100.0 * weight.as_f64() / self.total.as_f64()),
        });
        let text = printable(text.replace('\t', TAB).trim_end().as_bytes());
        let room = columns(f).saturating_sub(FIGURES).max(1);
        let cut = if text.chars().count() > room {
            text.chars().take(room - 1).chain(['…']).collect()
        } else {
            text
        };
        writeln!(f, "{}", format!("{own:>7} {total:>7}  {cut}").trim_end())
    }

    fn write_lines(&self, f: &mut fmt::Formatter<'_>, function: &AnnotatedFunction) -> fmt::Result {
        let mut previous: Option<&AnnotatedLine> = None;
        for line in &function.lines {
            match previous.replace(line) {
                Some(before)
                    if before.file == line.file && (before.line + 1 == line.line || line.text.is_none()) => {}
                Some(before) if before.file == line.file => self.write_row(f, Default::default(), "    ⋮")?,
                _ => writeln!(
                    f,
                    "\n{:>7} {:>7}  {}",
                    "Self",
                    "Total",
                    fit(&line.file, columns(f).saturating_sub(FIGURES))
                )?,
            }
            let text = line.text.as_deref().unwrap_or(if line.line == 0 { "(no line)" } else { "" });
            self.write_row(f, [line.own, line.total], &format!("{:>5}  {text}", line.line))?;
            self.write_inlined(f, line, function.total.as_f64() / INLINED_DETAIL, 1)?;
        }
        Ok(())
    }

    fn write_inlined(
        &self,
        f: &mut fmt::Formatter<'_>,
        caller: &AnnotatedLine,
        least: f64,
        depth: usize,
    ) -> fmt::Result {
        for call in &caller.inlined {
            for line in call.lines.iter().filter(|line| line.total.as_f64() >= least) {
                let (file, text) =
                    (printable(base_name(line.file.as_bytes())), line.text.as_deref().unwrap_or_default());
                let text = format!(
                    "{:5}  {} {} {file}:{}  {}",
                    "",
                    "│".repeat(depth),
                    call.name,
                    line.line,
                    text.trim()
                );
                self.write_row(f, [line.own, line.total], &text)?;
                self.write_inlined(f, line, least, depth + 1)?;
            }
        }
        Ok(())
    }

    fn write_instructions(&self, f: &mut fmt::Formatter<'_>, function: &AnnotatedFunction) -> fmt::Result {
        let instructions = &function.instructions;
        let targets = HashSet::from_iter(instructions.iter().filter_map(|instruction| instruction.target));
        let addresses = HashSet::from_iter(instructions.iter().map(|instruction| instruction.address));
        writeln!(f, "\n{:>7} {:>7}  Instructions; > is the target of a jump", "Self", "Total")?;
        let mut position = None;
        for instruction in instructions {
            let own = instruction.file.as_ref().map(|file| (file, instruction.line));
            if let Some((file, number)) = own.filter(|_| std::mem::replace(&mut position, own) != own) {
                let text = text_of(&function.lines, file, number).unwrap_or_default().trim();
                self.write_row(
                    f,
                    Default::default(),
                    &format!("{}:{number}  {text}", printable(base_name(file.as_bytes()))),
                )?;
            }
            let mark = if targets.contains(&instruction.address) { '>' } else { ' ' };
            let direction = match instruction.target.filter(|target| addresses.contains(target)) {
                Some(target) if target <= instruction.address => '↑',
                Some(_) => '↓',
                None => ' ',
            };
            let text = format!("{mark} {:>8x}  {direction} {}", instruction.address, instruction.text);
            self.write_row(f, [instruction.own, instruction.total], &text)?;
        }
        Ok(())
    }
}

fn text_of<'a>(lines: &'a [AnnotatedLine], file: &str, number: u32) -> Option<&'a str> {
    lines.iter().find_map(|line| match line.line == number && line.file == file {
        true => line.text.as_deref(),
        false => line.inlined.iter().find_map(|call| text_of(&call.lines, file, number)),
    })
}

impl fmt::Display for Annotation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", fit(&total_line(self.total, &self.unit, &self.event), columns(f)))?;
        let names = display_names(self.functions.iter().map(|function| &function.frame));
        for (function, name) in self.functions.iter().zip(names) {
            let module = function.module.as_ref().map(|module| format!(" in {module}")).unwrap_or_default();
            let [own, total] = [function.own, function.total].map(|weight| {
                let share = 100.0 * weight.as_f64() / self.total.as_f64().max(f64::MIN_POSITIVE);
                format!("{} ({share:.2}%)", format_weight(weight.as_f64(), &self.unit))
            });
            writeln!(f, "\n{}\nself {own}, total {total}", fit(&format!("{name}{module}"), columns(f)))?;
            self.write_lines(f, function)?;
            if !function.instructions.is_empty() {
                self.write_instructions(f, function)?;
            } else if function.lines.is_empty() {
                writeln!(f, "The profile has no lines for it, and its code was not found.")?;
            }
        }
        if self.omitted > 0 {
            writeln!(f, "\nand {} more; --top 0 shows all", Grouped(self.omitted as u64))?;
        }
        Ok(())
    }
}
