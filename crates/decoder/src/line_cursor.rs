//! The lines of a text that a program wrote for another, and that is read once and in order.

use stackmill_model::{Diagnostic, Place};

use crate::cursor::{Availability, Cursor};

const MAX_LINE: usize = 32 << 20;

pub(crate) struct LineCursor {
    cursor: Cursor,
    /// The length of the last line with its end, which is skipped at the next call.
    taken: usize,
    /// The number of the last line, from 1.
    pub number: u64,
    /// Why the text ended early.
    pub damage: Option<Diagnostic>,
    /// Whether the last line had no end, and so may be cut.
    pub ends_abruptly: bool,
}

impl LineCursor {
    pub fn new(cursor: Cursor) -> Self {
        Self { cursor, taken: 0, number: 0, damage: None, ends_abruptly: false }
    }

    /// The next line without its end, and whether it had one.
    #[inline]
    pub fn next(&mut self) -> Option<(&[u8], bool)> {
        self.cursor.skip(std::mem::take(&mut self.taken) as u64);
        let len = match memchr::memchr(b'\n', self.cursor.rest()) {
            Some(len) => len,
            None => self.read_on()?,
        };
        self.number += 1;
        self.taken = len + usize::from(!self.ends_abruptly);
        let line = &self.cursor.rest()[..len];
        Some((line.strip_suffix(b"\r").unwrap_or(line), !self.ends_abruptly))
    }

    /// Returns the length of a line whose end has not been read yet.
    #[cold]
    fn read_on(&mut self) -> Option<usize> {
        loop {
            let searched = self.cursor.rest().len();
            if searched > MAX_LINE {
                let cause = "the line is longer than the limit of 32 MiB; reading stopped";
                self.damage = Some(Diagnostic::damage_at(Place::Line(self.number + 1), cause));
                return None;
            }
            if self.cursor.need(searched + 1) != Availability::Ready {
                self.damage = self.cursor.failure().map(Diagnostic::damage);
                self.ends_abruptly |= searched > 0;
                return (searched > 0).then_some(searched);
            }
            let rest = self.cursor.rest();
            if let Some(len) = memchr::memchr(b'\n', &rest[searched..rest.len().min(MAX_LINE + 1)]) {
                return Some(searched + len);
            }
        }
    }

    pub fn damage_here(&self, cause: &str) -> Diagnostic {
        Diagnostic::damage_at(Place::Line(self.number), cause)
    }
}
