//! A log as the reader of one language sees it: lines to look at in both directions, and a place for what it finds.

use super::record::{Ending, LoggedStack, Record};
use crate::text::chunks::after_last_line;
use crate::text::pattern;
use crate::text::stamp::starts_record;

/// How many lines a message may have, and so how far a reader looks for the rest of its record.
pub const MESSAGE_LINES: usize = 64;
/// How many lines of other threads may lie between two frames.
const FOREIGN_LINES: usize = 2;

/// A frame takes more memory than its line, so this bounds what one record holds.
const MAX_RECORD_LINES: usize = 2_000_000;

pub const TOO_LONG: &str = "the stack is longer than the limit of 2,000,000 lines";
pub const CUT_OFF: &str = "the log is cut off inside a stack";
pub const LOST_START: &str = "the stack has lost its start";

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// Without the spaces at both ends.
    pub text: &'a [u8],
    pub indent: usize,
    pub start: usize,
    /// Where the next line starts.
    pub end: usize,
}

/// What comes before a text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// Nothing, though the log may have been rotated inside a record.
    #[default]
    Top,
    /// Text that is missing.
    Gap,
    /// Lines that no record of the text reaches back to.
    Boundary,
}

pub struct Log<'a> {
    pub text: &'a [u8],
    /// Where the next line that no record has taken starts.
    pub at: usize,
    /// Where the last record ended.
    pub floor: usize,
    /// Whether a reader has asked for a line after the last, and so might have read on.
    pub has_reached_end: bool,
    /// Whether the text is a field of a structured record, which is whole however it starts and ends.
    pub is_field: bool,
    pub start: Start,
    /// How many lines the record has taken.
    pub record_lines: usize,
    pub record: Record<'a>,
}

impl<'a> Line<'a> {
    #[inline]
    fn new(text: &'a [u8], start: usize, end: usize) -> Self {
        let whole = text[start..end].trim_ascii_end();
        let trimmed = whole.trim_ascii_start();
        Self { text: trimmed, indent: whole.len() - trimmed.len(), start, end }
    }

    pub fn is_blank(&self) -> bool {
        self.text.is_empty()
    }

    pub fn starts_record(&self) -> bool {
        self.indent == 0 && starts_record(self.text)
    }
}

/// The lines that end at or before `end`, the last first.
pub fn lines_before(text: &[u8], mut end: usize) -> impl Iterator<Item = Line<'_>> {
    std::iter::from_fn(move || {
        let start = after_last_line(&text[..end.checked_sub(1)?]);
        Some(Line::new(text, start, std::mem::replace(&mut end, start)))
    })
}

impl<'a> Log<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self {
            text,
            at: 0,
            floor: 0,
            has_reached_end: false,
            is_field: false,
            start: Start::Boundary,
            record_lines: 0,
            record: Record::default(),
        }
    }

    #[inline]
    pub fn line_at(&mut self, start: usize) -> Option<Line<'a>> {
        if start >= self.text.len() {
            self.has_reached_end = true;
            return None;
        }
        let len = memchr::memchr(b'\n', &self.text[start..]).map_or(self.text.len() - start, |at| at + 1);
        Some(Line::new(self.text, start, start + len))
    }

    /// The first line from `start` on that is not blank. Blank lines say little, as journald drops them.
    #[inline]
    pub fn text_at(&mut self, mut start: usize) -> Option<Line<'a>> {
        for _ in 0..MESSAGE_LINES {
            let line = self.line_at(start)?;
            if !line.is_blank() {
                return Some(line);
            }
            start = line.end;
        }
        None
    }

    #[inline]
    pub fn peek(&mut self) -> Option<Line<'a>> {
        if self.is_too_long() { None } else { self.text_at(self.at) }
    }

    #[inline]
    pub fn is_too_long(&self) -> bool {
        self.record_lines > MAX_RECORD_LINES
    }

    #[inline]
    pub fn take(&mut self, line: Line<'a>) {
        self.at = line.end;
        self.record_lines += 1;
    }

    /// Takes the next line, if `parse` makes something of it.
    #[inline]
    pub fn take_if<T>(&mut self, parse: impl FnOnce(Line<'a>) -> Option<T>) -> Option<T> {
        let line = self.peek()?;
        let parsed = parse(line)?;
        self.take(line);
        Some(parsed)
    }

    /// The first wanted line after the rest of a message, unless a record or an `is_other` line comes first.
    pub fn after_message(
        &mut self,
        is_wanted: impl Fn(Line<'a>) -> bool,
        is_other: impl Fn(Line<'a>) -> bool,
    ) -> Option<Line<'a>> {
        let mut at = self.at;
        for _ in 0..MESSAGE_LINES {
            let line = self.line_at(at)?;
            if is_wanted(line) {
                return Some(line);
            }
            if !line.text.starts_with(b"{") && line.starts_record() || is_other(line) {
                break;
            }
            at = line.end;
        }
        None
    }

    /// Passes over lines that another thread wrote into the middle of a stack. Returns whether there were any.
    pub fn skip_foreign_lines(&mut self, is_frame: impl Fn(Line<'a>) -> bool) -> bool {
        let mut at = self.at;
        for _ in 0..=FOREIGN_LINES {
            let Some(line) = self.text_at(at) else { break };
            if is_frame(line) {
                let heading = pattern!(
                    r"(?i)err|exception|warn|fatal|fail|trace|crit|severe|panic|^\s*[\w.$]+(: |:?$)"
                );
                let is_foreign = at > self.at && !heading.is_match(&self.text[self.at..at]);
                if is_foreign {
                    self.at = at;
                }
                return is_foreign;
            }
            at = line.end;
        }
        false
    }

    /// The lines with text between the last record and `line`, the nearest first.
    pub fn above(&self, line: Line<'a>) -> impl Iterator<Item = Line<'a>> + use<'a> {
        let floor = self.floor;
        let near = lines_before(self.text, line.start).take(MESSAGE_LINES);
        near.take_while(move |line| line.start >= floor).filter(|line| !line.is_blank())
    }

    /// The lines above, up to and with the first line of the logger's record.
    pub fn message_above(&self, line: Line<'a>) -> impl Iterator<Item = Line<'a>> + use<'a> {
        let mut is_done = false;
        self.above(line).take_while(move |line| !std::mem::replace(&mut is_done, line.starts_record()))
    }

    /// Whether nothing is known of what came before this line.
    pub fn starts_with(&self, line: Line<'a>) -> bool {
        self.start != Start::Boundary && self.text[..line.start].trim_ascii_start().is_empty()
    }

    /// Whether the log ends inside this line.
    pub fn is_cut(&self, line: Line<'a>) -> bool {
        !self.is_field && self.text[line.end - 1] != b'\n'
    }

    /// Spoils the record. Its reader goes on to its end, so that the rest is not taken for another.
    pub fn reject(&mut self, line: Line<'a>, cause: &'static str) {
        self.record.fault.get_or_insert((line.start, cause));
    }

    /// Spoils a record whose end is due, if the log has no more.
    pub fn reject_if_ended(&mut self) {
        if !self.is_field && self.peek().is_none() {
            self.record.ending = Ending::Missing;
            self.record.fault.get_or_insert((after_last_line(&self.text[..self.at - 1]), CUT_OFF));
        }
    }

    pub fn add(&mut self, stack: LoggedStack<'a>) {
        self.record.stacks.push(stack);
    }
}
