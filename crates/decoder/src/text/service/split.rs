//! Where a service's log can be cut, so that its parts give what the whole would.
//!
//! Only the readers know where a record ends, so they are run on the last lines of a chunk.

use super::log::{MESSAGE_LINES, Start, lines_before};
use super::reader::{Languages, read_log};
use super::record::Ending;
use super::unread::find_frame;
use crate::text::chunks::{EarlySplit, after_last_line};
use crate::text::plain::plain;

/// How much of a chunk's end is read at first.
const FIRST_REACH: usize = 16 << 10;

/// The last split point in some whole lines.
struct Split {
    point: usize,
    /// Whether it holds even if the text starts inside a record.
    is_sure: bool,
}

fn find_split(text: &[u8], languages: Languages, early: Option<EarlySplit>) -> Split {
    let (mut last_end, mut open, mut is_sure) = (0, None, false);
    let undecided = read_log(text, Start::Boundary, languages, &mut |found| {
        let is_last = text[found.end..].trim_ascii_start().is_empty();
        let is_whole = match (early, found.record.ending) {
            _ if !found.has_reached_end => true,
            (None, _) | (_, Ending::Missing) => false,
            (Some(EarlySplit::Gap), Ending::Unmarked) => !is_last,
            _ => true,
        };
        if open.is_none() && is_whole {
            last_end = found.end;
            // The rest of a larger record would be indented.
            let next =
                text[found.end..].split(|&byte| byte == b'\n').find(|line| !line.trim_ascii().is_empty());
            is_sure |= next.is_some_and(|line| !line[0].is_ascii_whitespace());
        } else {
            open = open.or(Some(found.first.start));
        }
    });
    // A later record may start in the lines that are kept.
    let first_kept = [open, undecided].into_iter().flatten().min().unwrap_or(text.len());
    let context =
        lines_before(text, first_kept).take(MESSAGE_LINES).last().map_or(first_kept, |line| line.start);
    let point = if undecided.is_some_and(|line| line < last_end) && early.is_none() {
        context
    } else {
        context.max(last_end)
    };
    let has_long_gap =
        || lines_before(text, point).nth(MESSAGE_LINES).is_some() && find_frame(&text[..point]).is_none();
    Split { point, is_sure: is_sure || last_end == 0 && has_long_gap() }
}

/// Finds a split in text that may have colours, whose offsets differ from those of its plain form.
fn find_split_in_raw(text: &[u8], languages: Languages, early: Option<EarlySplit>) -> Split {
    let plain = plain(text);
    let mut split = find_split(&plain, languages, early);
    if plain.len() != text.len() {
        let kept = memchr::memchr_iter(b'\n', &plain[split.point..]).count();
        split.point = lines_before(text, text.len()).take(kept).last().map_or(text.len(), |line| line.start);
    }
    split
}

pub fn split_point(text: &[u8], languages: Languages, early: Option<EarlySplit>) -> usize {
    // A writer that stops inside a line has only filled its buffer.
    let early = early.map(|reason| if text.ends_with(b"\n") { reason } else { EarlySplit::Gap });
    let text = &text[..after_last_line(text)];
    let mut reach = FIRST_REACH;
    loop {
        let start = after_last_line(&text[..text.len().saturating_sub(reach)]);
        let split = find_split_in_raw(&text[start..], languages, early);
        if start == 0 || split.is_sure {
            return start + split.point;
        }
        reach = reach.saturating_mul(4);
    }
}

/// Whether the log could end after `text` without having been cut.
pub fn is_whole(text: &[u8], languages: Languages) -> bool {
    let mut is_whole = text.last().is_none_or(|&last| last == b'\n');
    read_log(&plain(text), Start::Boundary, languages, &mut |found| is_whole &= found.record.fault.is_none());
    is_whole
}
