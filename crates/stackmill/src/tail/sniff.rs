//! Finds the format of an input whose first bytes are still arriving.

use std::io;

use bstr::ByteSlice;
use stackmill_decoder::{Format, SERVICE_LOG, WINDOW};
use stackmill_reader::LiveContent;

/// How much of the text that showed no format is looked at again, since it may hold the start of a stack.
const OVERLAP: usize = 8 << 10;
/// The start of a file is kept for this long, since some formats are known by a title and what follows it.
const KEPT_START: usize = 64 << 10;
/// No binary format needs fewer bytes to be known.
const MIN_BINARY_BYTES: usize = 16;
/// Every binary format has a NUL in this many of its first bytes.
const BINARY_HEAD: usize = 256;

pub(super) struct Sniffed {
    pub format: Option<&'static Format>,
    /// What was looked at.
    pub head: Vec<u8>,
    /// How much of it has decided the format.
    pub used: usize,
    pub is_binary: bool,
    /// How much of it need not be looked at again.
    pub passed: usize,
}

impl Sniffed {
    /// Whether it is binary and of no known format.
    pub fn is_foreign(&self) -> bool {
        self.format.is_none() && self.is_binary && self.head.len() >= MIN_BINARY_BYTES
    }
}

pub(super) fn is_binary(head: &[u8]) -> bool {
    head[..head.len().min(BINARY_HEAD)].contains(&0)
}

/// Looks at the content from `offset`. With `has_ended`, a last line without its end counts too.
pub(super) fn sniff(
    content: &mut LiveContent,
    offset: u64,
    chosen: Option<&'static Format>,
    has_ended: bool,
    accepts_doubt: impl Fn(&Format) -> bool,
) -> io::Result<Sniffed> {
    let head = content.read(offset, WINDOW)?;
    let has_ended = has_ended || content.end_at(offset + head.len() as u64).is_some();
    let is_binary = offset == 0 && is_binary(&head);
    let lines = head.rfind_byte(b'\n').map_or(0, |newline| newline + 1);
    let whole = if is_binary || has_ended || head.len() == WINDOW && lines == 0 { head.len() } else { lines };
    let mut sniffed = Sniffed { format: None, used: whole, is_binary, passed: 0, head };
    let head = &sniffed.head;
    if chosen.is_some() {
        sniffed.format = chosen.filter(|_| whole > 0);
        return Ok(sniffed);
    }
    // A profile that is written at once may be one long line.
    if offset == 0
        && whole < head.len()
        && let Some(format) = Format::of(head).filter(|format| !format.can_grow)
    {
        return Ok(Sniffed { format: Some(format), used: head.len(), ..sniffed });
    }
    let candidate = Format::of(&head[..whole]);
    // A title that ends in a number looks like folded text until more has come.
    sniffed.format = candidate.filter(|format| !(format.is_doubtful)(head) || accepts_doubt(format));

    // A service's log can run for long before its first stack.
    let is_long = head.len() == WINDOW
        || candidate.is_none() && head.len() > if offset == 0 { KEPT_START } else { 2 * OVERLAP };
    if sniffed.format.is_none() && !is_binary && is_long {
        let end = head.len() - OVERLAP;
        sniffed.passed = head[..end].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
        if sniffed.passed == 0 && head.len() == WINDOW {
            // A stack can lie at the end of a line that is longer than the window.
            if offset > 0 && !head.contains(&0) {
                sniffed.format = Some(&SERVICE_LOG);
            } else {
                sniffed.passed = end;
            }
        }
    }
    Ok(sniffed)
}

/// The format that these bytes gave before. Several can share its name, and differ in their default event.
pub(super) fn sniff_again(
    content: &mut LiveContent,
    name: &str,
    offset: u64,
    len: usize,
) -> io::Result<Option<&'static Format>> {
    let found = Format::of(&content.read(offset, len.min(WINDOW))?);
    Ok(found.filter(|format| format.name == name).or_else(|| Format::named(name)))
}
