//! Python's tracebacks, which list the root first, and faulthandler's dumps, which list it last.

use super::log::{LOST_START, Line, Log, Start};
use super::reader::{Languages, Reader};
use super::record::{Ending, LoggedStack};
use crate::depth::{MAX_FRAMES, TOO_DEEP};
use crate::text::frame::FrameText;
use crate::text::search::LineSearch;
use crate::text::syntax::{LOST_INDENTATION, first_word, hex, number};

pub const READER: Reader = Reader { read, first_bytes: b"F>", last_bytes: b":", language: Languages::Python };

const ROOT_FIRST: &[u8] = b"(most recent call last):";
const LEAF_FIRST: &[u8] = b"(most recent call first):";
/// Python itself shows ten levels of groups.
const MAX_GROUP_DEPTH: usize = 32;
const NO_FUNCTION: &str = "the frame has no line number and function";

/// A line of an exception group without its bar, and the column of that. Other lines are in column 0.
fn without_bar(line: Line<'_>) -> (Line<'_>, usize) {
    match line.text {
        [b'|' | b'+', b' ', rest @ ..] => {
            let text = rest.trim_ascii_start();
            (Line { text, indent: rest.len() - text.len(), ..line }, line.indent.max(1))
        }
        [b'|'] => (Line { text: b"", indent: 0, ..line }, line.indent.max(1)),
        _ => (line, 0),
    }
}

fn is_outside(line: Line<'_>, column: usize) -> bool {
    !line.is_blank() && without_bar(line).1 != column
}

enum Place<'a> {
    /// With whether it is from a traceback, which has a comma where a dump has none.
    Call(FrameText<'a>, bool),
    /// A syntax error ends in a place that is no call.
    Source,
    Spoiled,
}

fn place(text: &[u8]) -> Option<Place<'_>> {
    // loguru marks the frame that caught the exception.
    let rest = text.strip_prefix(b"> ").unwrap_or(text).strip_prefix(b"File \"")?;
    let Some((file, rest)) = rest.around_first("\", line ") else { return Some(Place::Spoiled) };
    let (line, rest) = first_word(rest);
    let has_comma = line.ends_with(b",");
    let line = number(line.strip_suffix(b",").unwrap_or(line));
    Some(match rest.strip_prefix(b"in ") {
        Some(function) => Place::Call(
            FrameText { file, line: line.unwrap_or(0) as u32, ..FrameText::named(function) },
            has_comma,
        ),
        None if rest.is_empty() && !has_comma => Place::Source,
        None => Place::Spoiled,
    })
}

/// The type in a traceback's last line, `TYPE` or `TYPE: MESSAGE`.
fn exception_type(text: &[u8]) -> Option<&[u8]> {
    let is_name_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.<>".contains(byte) || *byte >= 0x80;
    let (name, rest) = text.split_at(text.iter().position(|byte| !is_name_byte(byte)).unwrap_or(text.len()));
    // A word in capitals is the level of the log's next line.
    let is_name = !name.first()?.is_ascii_digit() && !name.iter().all(u8::is_ascii_uppercase);
    (is_name && matches!(rest, [] | [b':'] | [b':', b' ', ..])).then_some(name)
}

fn is_link(line: Line<'_>) -> bool {
    let text = without_bar(line).0.text;
    text.starts_with(b"The above exception was the direct cause")
        || text.starts_with(b"During handling of the above")
}

fn is_heading(line: Line<'_>) -> bool {
    line.text.ends_with(ROOT_FIRST)
}

/// Reads frames in the order of the log. `column` is that of the bar before each line.
fn frames<'a>(log: &mut Log<'a>, column: usize) -> Vec<FrameText<'a>> {
    let mut frames = Vec::new();
    let mut indent = None;
    while let Some(whole) = log.peek() {
        // Quoted source can start like a bar.
        let (line, bar) = if column > 0 { without_bar(whole) } else { (whole, 0) };
        let repeats =
            line.text.strip_prefix(b"[Previous line repeated ").and_then(|rest| number(first_word(rest).0));
        let is_source = line.indent > indent.unwrap_or(usize::MAX) || line.is_blank();
        if let Some(count) = repeats {
            match frames.last() {
                Some(&last) if count.saturating_add(frames.len() as u64) <= MAX_FRAMES as u64 => {
                    frames.extend(std::iter::repeat_n(last, count as usize));
                }
                _ => log.reject(line, TOO_DEEP),
            }
        } else if let Some(place) = place(line.text).filter(|_| bar == column && !is_source) {
            if line.indent == 0 && !line.text.starts_with(b">") && !(log.is_field && line.start == 0) {
                log.reject(line, LOST_INDENTATION);
            }
            indent = Some(line.indent.max(2));
            match place {
                Place::Call(frame, _) => frames.push(frame),
                Place::Source => {}
                Place::Spoiled => log.reject(line, NO_FUNCTION),
            }
        } else if matches!(line.text, b"<no Python frame>" | b"Garbage-collecting" | b"...") {
            // faulthandler's remarks.
        } else if bar != column || !is_source {
            let is_frame =
                |line: Line<'_>| place(line.text).is_some() || line.indent > indent.unwrap_or(usize::MAX);
            if column == 0 && whole.starts_record() && !is_heading(line) && log.skip_foreign_lines(is_frame) {
                continue;
            }
            break;
        }
        log.take(whole);
    }
    frames
}

/// Reads one traceback after its heading, with the first member if it is a group's.
fn traceback<'a>(log: &mut Log<'a>, column: usize, has_last_line: bool, depth: usize) -> LoggedStack<'a> {
    let mut error = LoggedStack::error(b"", frames(log, column));
    error.frames.reverse();
    if !has_last_line {
        return error;
    }
    log.reject_if_ended();
    let unbarred = |line| if column > 0 { without_bar(line).0 } else { line };
    // Another thread's line can come before the last one.
    if let Some(line) = log.peek().filter(|line| line.starts_record() && !is_heading(*line))
        && log
            .text_at(line.end)
            .is_some_and(|next| next.text.has("Error") && exception_type(next.text).is_some())
    {
        log.take(line);
    }
    if let Some(name) = log.take_if(|line| exception_type(unbarred(line).text)) {
        error.exception = name;
        log.record.ending = Ending::Marked;
    }
    if column > 0 && depth < MAX_GROUP_DEPTH {
        read_members(log, &mut error, column, depth);
    }
    error
}

/// Reads the members of a group, if the traceback is one's. The first stands for them all.
fn read_members<'a>(log: &mut Log<'a>, group: &mut LoggedStack<'a>, column: usize, depth: usize) {
    let is_first = |line: Line<'_>| line.text.starts_with(b"+-+-") && line.indent.max(1) == column;
    let Some(rule) = log.after_message(is_first, |line| is_outside(line, column) || is_link(line)) else {
        return;
    };
    log.take(rule);
    if let Some(line) = log.peek() {
        let (member, column) = without_bar(line);
        log.take(line);
        if is_heading(member) {
            group.join_cause(chain(log, column, true, depth + 1));
        } else {
            group.cause = exception_type(member.text).unwrap_or_default();
        }
    }
    let is_inside = |line: Line<'_>| {
        (line.indent > column || rule.indent == 0) && matches!(line.text, [b'|' | b'+', ..])
            || line.text.starts_with(b"[Previous line")
    };
    while let Some(line) = log.take_if(|line| is_inside(line).then_some(line)) {
        let is_last = line.text.starts_with(b"+------------------");
        log.record.ending = if is_last { Ending::Marked } else { Ending::Missing };
        // Without margins, nothing else tells the next group from a member.
        if is_last && rule.indent == 0 {
            break;
        }
    }
}

/// Reads tracebacks that are linked as cause and effect. The root cause comes first.
fn chain<'a>(log: &mut Log<'a>, column: usize, has_last_line: bool, depth: usize) -> LoggedStack<'a> {
    let mut error = traceback(log, column, has_last_line, depth);
    let is_outside = |line: Line<'_>| depth > 0 && is_outside(line, column);
    let is_other = |line: Line<'_>| is_heading(line) || line.text.starts_with(b"File \"") || is_outside(line);
    while has_last_line
        && let Some(link) = log.after_message(|line| is_link(line) && !is_outside(line), is_other)
    {
        log.take(link);
        log.reject_if_ended();
        let Some(heading) = log.take_if(|line| is_heading(line).then_some(line)) else { break };
        let mut outer = traceback(log, without_bar(heading).1, true, depth);
        outer.join_cause(error);
        error = outer;
        if error.frames.len() > MAX_FRAMES {
            log.reject(heading, TOO_DEEP);
            error.frames.clear();
        }
    }
    error
}

fn read_thread<'a>(log: &mut Log<'a>, heading: &'a [u8]) {
    let details = heading.around_first("hread 0x").map_or(&[][..], |(_, details)| details);
    let (id, rest) = first_word(details);
    let name = rest.strip_prefix(b"[").and_then(|rest| rest.around_last("] (")).map(|(name, _)| name);
    log.record.ending = Ending::Missing;
    let frames = frames(log, 0);
    if log.line_at(log.at).is_some() {
        log.record.ending = Ending::Marked;
    }
    log.add(LoggedStack { frames, tid: hex(id).map(u64::cast_signed), ..LoggedStack::thread(name) });
}

fn read<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    if first.text.ends_with(b"):") && !first.text.starts_with(b"{") {
        if first.text.ends_with(LEAF_FIRST) && !first.text.starts_with(b"Current thread's C stack") {
            read_thread(log, first.text);
            return true;
        }
        let Some(before) = first.text.strip_suffix(ROOT_FIRST) else { return false };
        // A group's heading can follow a logger's prefix on its line.
        let column = match log.peek() {
            Some(next) if place(without_bar(next).0.text).is_some() => without_bar(next).1,
            Some(_) => return false,
            None => 0,
        };
        let mut error = chain(log, column, !before.ends_with(b"Stack "), 0);
        // A cause that was never raised has no traceback.
        let mut above = log.above(first);
        if error.cause.is_empty() && above.next().is_some_and(is_link) {
            error.cause = above.next().and_then(|line| exception_type(line.text)).unwrap_or_default();
        }
        // `stack_info` adds the stack of the call that logged the error.
        if !before.ends_with(b"Stack ")
            && log.take_if(|line| line.text.strip_prefix(b"Stack (most recent call last)")).is_some()
        {
            frames(log, 0);
        }
        log.add(error);
        return true;
    }
    // `print_stack` writes no heading, and a log can lose one.
    let Some(Place::Call(_, is_traceback)) = place(first.text).filter(|_| first.indent > 0 || log.is_field)
    else {
        return false;
    };
    log.at = first.start;
    if log.starts_with(first) && log.start == Start::Gap {
        log.reject(first, LOST_START);
    }
    if !is_traceback {
        read_thread(log, b"");
        return true;
    }
    let mut error = traceback(log, 0, false, 0);
    let last_line = |line: Line<'a>| {
        exception_type(line.text).filter(|name| name.ends_with(b"Error") || name.ends_with(b"Exception"))
    };
    if let Some(name) = log.take_if(last_line) {
        error.exception = name;
        error.is_truncated = log.starts_with(first);
    }
    log.add(error);
    true
}
