//! Keeps text from a trace from steering the terminal that it is written to.

use std::io::{self, Write};

use stackmill_model::text::printable;

/// A line is held back until it is whole or this long, so that no character is cut in two.
const MAX_HELD: usize = 1 << 20;

/// Replaces all control characters but line feeds and tabs. What is held back is written by `flush`.
pub struct TerminalWriter<W> {
    inner: W,
    held: Vec<u8>,
}

impl<W: Write> TerminalWriter<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, held: Vec::new() }
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.flush()?;
        Ok(self.inner)
    }

    fn release(&mut self, len: usize) -> io::Result<()> {
        let mut text = Vec::new();
        for part in self.held[..len].split_inclusive(|byte| matches!(byte, b'\n' | b'\t')) {
            let end = part.len() - usize::from(matches!(part.last(), Some(b'\n' | b'\t')));
            text.extend_from_slice(printable(&part[..end]).as_bytes());
            text.extend_from_slice(&part[end..]);
        }
        self.held.drain(..len);
        self.inner.write_all(&text)
    }
}

impl<W: Write> Write for TerminalWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let start = self.held.len();
        self.held.extend_from_slice(bytes);
        match bytes.iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => self.release(start + newline + 1)?,
            None if self.held.len() >= MAX_HELD => self.release(self.held.len())?,
            None => {}
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.release(self.held.len())?;
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_go_and_characters_stay_whole_however_the_bytes_are_cut() {
        let text = "é\x1b[2J\tb\u{9b}\r 1\nü";
        for size in 1..text.len() {
            let mut writer = TerminalWriter::new(Vec::new());
            text.as_bytes().chunks(size).for_each(|piece| writer.write_all(piece).unwrap());
            assert_eq!(
                String::from_utf8(writer.finish().unwrap()).unwrap(),
                "é\u{fffd}[2J\tb\u{fffd}\u{fffd} 1\nü"
            );
        }
    }
}
