//! The errors of Node and other users of V8, as `error.stack` holds them and as `console.log` prints them.

use bstr::ByteSlice;

use super::heading::{UNREADABLE_FRAME, find_heading, is_spoiled_frame, leading_type, sure_type};
use super::log::{Line, Log};
use super::reader::{Languages, Reader};
use super::record::{Ending, LoggedStack};
use crate::text::frame::FrameText;
use crate::text::search::LineSearch;
use crate::text::syntax::is_digits;

pub const READER: Reader = Reader { read, first_bytes: b"a", last_bytes: b"{", language: Languages::All };

/// V8 keeps this many frames, unless it is told otherwise.
const DEFAULT_LIMIT: usize = 10;
/// How much further frames are indented than the line with their error's type.
const FRAME_INDENT: usize = 4;
pub const ANONYMOUS: &[u8] = b"<anonymous>";

fn has_line_and_column(text: &[u8]) -> bool {
    let mut parts = text.rsplitn(3, |&byte| byte == b':');
    parts.next().is_some_and(is_digits) && parts.next().is_some_and(is_digits) && parts.next().is_some()
}

fn frame(line: Line<'_>) -> Option<FrameText<'_>> {
    let text = line.text.strip_prefix(b"at ")?;
    let text = text.strip_suffix(b" {").or(text.strip_suffix(b",")).unwrap_or(text);
    let text = text.strip_prefix(b"async ").unwrap_or(text);
    let Some(call) = text.strip_suffix(b")") else {
        // Rust's backtraces have such lines too.
        let frame = FrameText::named(ANONYMOUS).at(text);
        let is_native =
            [".rs", ".c", ".h", ".cc", ".cpp", ".S"].iter().any(|end| frame.file.ends_with_str(end));
        let is_path =
            frame.file.find_byteset(b"./:<[").is_some() && frame.file.iter().any(u8::is_ascii_alphabetic);
        let is_script = has_line_and_column(text) && is_path && !is_native || text.starts_with(b"wasm://");
        return if text == ANONYMOUS { Some(FrameText::named(text)) } else { is_script.then_some(frame) };
    };
    let (function, position) = call.around_first(" (")?;
    let frame = FrameText::named(function);
    if has_line_and_column(position) {
        return Some(frame.at(position));
    }
    let is_special = matches!(position, ANONYMOUS | b"native" | b"unknown location")
        || position.starts_with(b"index ")
        || position.starts_with(b"wasm://")
        || position.starts_with(b"node:");
    is_special.then_some(frame)
}

/// Reads one run of frames. Returns them, and whether the error's properties follow.
fn frames<'a>(log: &mut Log<'a>, exception: &'a [u8], indent: usize) -> (LoggedStack<'a>, bool) {
    let mut error = LoggedStack::error(exception, Vec::with_capacity(DEFAULT_LIMIT));
    let mut has_properties = false;
    while !has_properties && let Some(line) = log.peek() {
        if let Some(frame) = frame(line).filter(|_| line.indent == indent) {
            error.frames.push(frame);
            has_properties = line.text.ends_with(b" {");
        } else if line.text.starts_with(b"... ") && line.indent == indent {
            // These lines match those of the cause, which is printed whole.
        } else if line.indent == indent && is_spoiled_frame(log, line) {
            log.reject(line, UNREADABLE_FRAME);
        } else if indent <= FRAME_INDENT
            && log.skip_foreign_lines(|line| line.indent == indent && frame(line).is_some())
        {
            continue;
        } else {
            break;
        }
        log.take(line);
    }
    error.is_truncated = error.frames.len() == DEFAULT_LIMIT;
    (error, has_properties)
}

/// Reads the properties of an error up to their closing brace, and takes the deepest cause among them.
fn read_properties<'a>(log: &mut Log<'a>, error: &mut LoggedStack<'a>, indent: usize) {
    let margin = indent.saturating_sub(FRAME_INDENT);
    // The indentation of the heading of the cause that was taken last, until its own properties end.
    let mut open_cause = Some(margin);
    let mut heading: Option<(Line<'a>, &'a [u8])> = None;
    let mut list_indent = None;
    loop {
        log.reject_if_ended();
        let Some(line) = log.peek() else { break };
        if line.indent <= margin {
            if line.text.starts_with(b"}") {
                log.take(line);
                log.record.ending = Ending::Marked;
            }
            break;
        }
        if frame(line).is_some() {
            let found = heading.take();
            let (cause, _) = frames(log, found.map_or(&[][..], |(_, name)| name), line.indent);
            if let Some((heading, _)) = found {
                error.replace_by_cause(cause);
                open_cause = Some(heading.indent);
            }
            continue;
        }
        log.take(line);
        open_cause = open_cause.filter(|&open| line.indent > open);
        let is_member = list_indent.take().is_some_and(|list| line.indent > list);
        let (key, value) = line.text.around_first(": ").unwrap_or_default();
        let is_own = open_cause.is_some_and(|open| line.indent == open + 2);
        if is_member {
            heading = Some((line, leading_type(line.text).unwrap_or_default()));
        } else if is_own && matches!(key, b"[cause]" | b"cause") {
            heading = Some((line, sure_type(value).or(leading_type(value)).unwrap_or_default()));
        } else if is_own && matches!(key, b"[errors]" | b"errors") && value == b"[" {
            list_indent = Some(line.indent);
        } else if is_property(line) && heading.is_some_and(|(heading, _)| line.indent <= heading.indent) {
            // The cause was no error.
            heading = None;
        }
    }
}

/// Whether a line starts a property, and is not more of a message.
fn is_property(line: Line<'_>) -> bool {
    let Some((key, value)) = line.text.around_first(": ") else { return false };
    !key.contains(&b' ') && (value.ends_with(b",") || sure_type(value).is_some())
}

/// An error without frames is printed in brackets, and may still have causes: `[AggregateError: message] {`.
fn read_frameless<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    let mut brackets = first.text.find_iter("[");
    let Some(exception) =
        brackets.find_map(|at| leading_type(&first.text[at + 1..]).filter(|name| name.ends_with(b"Error")))
    else {
        return false;
    };
    let mut error = LoggedStack::error(exception, Vec::new());
    read_properties(log, &mut error, first.indent + FRAME_INDENT);
    let has_frames = !error.frames.is_empty();
    if has_frames {
        log.add(error);
    }
    has_frames
}

fn read<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    if first.text.ends_with(b"] {") {
        return read_frameless(log, first);
    }
    if frame(first).is_none() {
        return false;
    }
    let exception = find_heading(log, first, |_| true);
    log.at = first.start;
    let (mut error, mut has_properties) = frames(log, exception, first.indent);
    // pino, VError and others append the stacks of causes.
    while !has_properties && let Some(line) = log.peek() {
        let heading = line.text.strip_prefix(b"caused by: ").or(line.text.strip_prefix(b"Caused by: "));
        let is_async = matches!(line.text, b"From previous event:" | b"-----");
        // Node adds where an error was passed to an event's listeners.
        let is_emitter = line.text.starts_with(b"Emitted 'error' event");
        if heading.is_none() && !is_async && !is_emitter {
            break;
        }
        log.take(line);
        let Some(next) =
            log.after_message(|line| frame(line).is_some(), |line| sure_type(line.text).is_some())
        else {
            break;
        };
        log.at = next.start;
        let (cause, cause_has_properties) =
            frames(log, heading.and_then(leading_type).unwrap_or_default(), next.indent);
        has_properties = cause_has_properties;
        if is_async {
            error.frames.extend(cause.frames);
        } else if !is_emitter {
            error.replace_by_cause(cause);
        }
    }
    if has_properties {
        read_properties(log, &mut error, first.indent);
    }
    log.add(error);
    true
}
