//! PHP's exceptions, as it prints them itself and as Monolog does, and Xdebug's stacks.

use bstr::ByteSlice;

use super::heading::UNREADABLE_FRAME;
use super::log::{LOST_START, Line, Log, Start};
use super::reader::{Languages, Reader};
use super::record::{Ending, LoggedStack};
use crate::text::frame::FrameText;
use crate::text::pattern;
use crate::text::search::LineSearch;
use crate::text::syntax::{first_word, group, last_group, number};

pub const READER: Reader = Reader { read, first_bytes: b"#", last_bytes: b":", language: Languages::All };

const MAIN: &[u8] = b"{main}";

/// `#1 /shop.php(4): parse('12')`: a function, with the position in its caller.
fn entry(line: Line<'_>) -> Option<(u64, FrameText<'_>)> {
    let (index, rest) = first_word(line.text.strip_prefix(b"#")?);
    let index = number(index)?;
    if rest.starts_with(MAIN) {
        return Some((index, FrameText::named(MAIN)));
    }
    let (position, call) = match rest.strip_prefix(b"[internal function]: ") {
        Some(call) => (None, call),
        None => {
            let end = rest.offset_of("): ")?;
            (Some(last_group(&rest[..=end])?), &rest[end + 3..])
        }
    };
    // A closure's name can hold its own position, in braces.
    let name_start = if call.has("{closure:") { call.offset_of("}(")? } else { 0 };
    let frame = FrameText::named(&call[..name_start + call[name_start..].find_byte(b'(')?]);
    match position {
        Some((file, line)) => Some((index, FrameText { file, line: number(line)? as u32, ..frame })),
        None => Some((index, frame)),
    }
}

/// The class that a line announces: `Uncaught Shop\Refused: …`, or Monolog's `[object] (Shop\Refused(code: 0): …`.
fn class(text: &[u8]) -> Option<&[u8]> {
    let pattern = pattern!(
        r"\[object\] \(([\w\\@]+)\(code|(?:Uncaught|Next|^exception) (?:exception )?'?([A-Z][\w\\]*)[:' ]|((?:[A-Z][\w\\]*)?(?:Exception|Error)|[A-Z]\w*\\[\w\\]+)(?:: | in /)"
    );
    let mut names =
        pattern.captures_iter(text).map(|found| group(&found, 1).max(group(&found, 2)).max(group(&found, 3)));
    let first = names.next()?;
    Some(if first == b"Error" { names.next().unwrap_or(first) } else { first })
}

/// Reads the entries from `first` on. The lines above them give the class, and where it was thrown.
fn exception<'a>(log: &mut Log<'a>, first: Line<'a>) -> (LoggedStack<'a>, usize) {
    let mut above = log.message_above(first).take_while(|&line| entry(line).is_none()).peekable();
    let has_title =
        above.next_if(|line| line.text.ends_with(b"Stack trace:") || line.text == b"[stacktrace]").is_some();
    let last = above.peek().map_or(&[][..], |line| line.text);
    let (start, name) =
        above.find_map(|line| Some((line.start, class(line.text)?))).unwrap_or((first.start, b""));
    let thrown_at =
        pattern!(r".* (?:in|at) (.+:\d+)\)?$").captures(last).map_or(&[][..], |found| group(&found, 1));

    let mut error = LoggedStack::error(name, Vec::new());
    let mut position = FrameText::default().at(thrown_at);
    log.at = first.start;
    while let Some(line) = log.take_if(|line| {
        matches!(line.text, [b'#', b'0'..=b'9', ..])
            .then_some(line)
            .filter(|line| line.start == first.start || !line.text.starts_with(b"#0 "))
    }) {
        let Some((_, frame)) = entry(line).filter(|(index, _)| *index == error.frames.len() as u64) else {
            log.reject(line, UNREADABLE_FRAME);
            continue;
        };
        error.frames.push(FrameText { function: frame.function, ..position });
        position = frame;
        // Undoing a server's escapes can put a line break into an argument.
        if frame.function != MAIN && !line.text.ends_with(b")") {
            log.take_if(|rest| (!rest.text.starts_with(b"#") && rest.text.ends_with(b")")).then_some(()));
        }
        if frame.function == MAIN {
            log.record.ending = Ending::Marked;
            return (error, start);
        }
    }
    // `debug_print_backtrace` has no title and no last entry.
    if has_title {
        log.reject_if_ended();
        error.is_truncated = true;
    }
    (error, start)
}

/// `[date] PHP   2. parse($text = '12') /shop.php:4`. The root comes first.
fn xdebug_entry(line: Line<'_>) -> Option<FrameText<'_>> {
    let found = pattern!(r"(?:^|\] )PHP +\d+\. ([^(]+)\(.*\) (.+:\d+)$").captures(line.text)?;
    Some(FrameText::named(group(&found, 1)).at(group(&found, 2)))
}

fn read_xdebug(log: &mut Log<'_>) -> bool {
    let entries = Vec::from_iter(std::iter::from_fn(|| log.take_if(xdebug_entry)));
    let mut position = FrameText::default();
    let frames = entries
        .iter()
        .rev()
        .map(|entry| FrameText { function: entry.function, ..std::mem::replace(&mut position, *entry) });
    let error = LoggedStack::error(b"", frames.collect());
    if !entries.is_empty() {
        log.add(error);
    }
    !entries.is_empty()
}

fn is_first(line: Line<'_>) -> bool {
    line.text.starts_with(b"#0 ") && entry(line).is_some()
}

/// PHP prints the root cause first, and Monolog last.
fn chain<'a>(log: &mut Log<'a>, first: Line<'a>) -> (LoggedStack<'a>, usize) {
    let (mut error, start) = exception(log, first);
    while let Some(line) = log.peek() {
        let is_wrapper = line.text.starts_with(b"Next ") && class(line.text).is_some();
        if !is_wrapper && !line.text.starts_with(b"[previous exception] ") {
            break;
        }
        log.take(line);
        log.reject_if_ended();
        let Some(next) = log.after_message(is_first, |_| false) else { break };
        let mut other = exception(log, next).0;
        if is_wrapper {
            std::mem::swap(&mut error, &mut other);
        }
        error.replace_by_cause(other);
    }
    (error, start)
}

fn read<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    if first.text.ends_with(b"PHP Stack trace:") {
        return read_xdebug(log);
    }
    if !is_first(first) {
        return false;
    }
    let (error, start) = chain(log, first);
    log.record.start = start;
    if log.starts_with(first) && log.start == Start::Gap {
        log.reject(first, LOST_START);
    }
    log.take_if(|line| line.text.strip_prefix(b"thrown in "));
    // With both `log_errors` and `display_errors`, an uncaught exception is printed twice.
    if log.text[start..first.start].has("PHP Fatal error:")
        && log.take_if(|line| line.text.strip_prefix(b"Fatal error: Uncaught")).is_some()
        && let Some(next) = log.after_message(is_first, |_| false)
    {
        chain(log, next);
    }
    log.add(error);
    true
}
