//! Go's panics and goroutine dumps, its goroutine profile with `debug=1`, and the stacks of zap and pkg/errors.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::log::{LOST_START, Line, Log};
use super::reader::{Languages, Reader};
use super::record::{Ending, LoggedStack, StackKind};
use crate::text::frame::FrameText;
use crate::text::pattern;
use crate::text::search::LineSearch;
use crate::text::syntax::{first_word, group, hex, is_digits, last_group, number};

pub const READER: Reader =
    Reader { read, first_bytes: b"0123456789", last_bytes: b":0123456789", language: Languages::Go };

const CUT_OFF: &str = "the log is cut off inside a frame";

/// `/src/shop/main.go:13 +0x1e`, without the offset.
pub fn position(line: Line<'_>) -> Option<&[u8]> {
    let mut text = line.text;
    for detail in [" fp=", " pc=", " +0x"] {
        if let Some(space) = memchr::memchr(b' ', text)
            && let Some(at) = text[space..].offset_of(detail)
        {
            text = &text[..space + at];
        }
    }
    let colon = memchr::memrchr(b':', text).filter(|&colon| colon > 0 && is_digits(&text[colon + 1..]))?;
    (line.indent > 0 && colon > 0).then_some(text)
}

/// A service's own lines can land among the frames, and end in a parenthesis too.
fn call(text: &[u8]) -> Option<(&[u8], &[u8])> {
    last_group(text).filter(|(name, _)| {
        !name.is_empty() && (!name.contains(&b' ') || name.contains(&b'[')) && !name.ends_with(b" ")
    })
}

/// The state in `goroutine 7 [chan receive, 3 minutes]:`, which may follow a logger's prefix.
fn goroutine_state(text: &[u8]) -> Option<&[u8]> {
    let text = text.strip_suffix(b"]:")?;
    let (id, rest) = first_word(&text[text.offset_of("goroutine ")? + "goroutine ".len()..]);
    let state = rest.around_first("[").filter(|_| is_digits(id))?.1;
    let state = state.around_first(" labels:").map_or(state, |(state, _)| state);
    state.split(|&byte| byte == b',').next()
}

/// Reads a goroutine's frames, and passes over those that started it, which are not its callers.
fn goroutine_frames<'a>(log: &mut Log<'a>) -> Vec<FrameText<'a>> {
    let mut frames = Vec::with_capacity(8);
    let mut is_own = true;
    while let Some(line) = log.peek() {
        let text = line.text;
        if text.starts_with(b"created by ") || text.starts_with(b"[originating from goroutine ") {
            is_own = false;
            log.take(line);
            log.take_if(position);
        } else if text.starts_with(b"...") && text.ends_with(b"elided...") {
            if is_own {
                frames.push(FrameText::literal(b"[frames elided]"));
            }
            log.take(line);
        } else if text.starts_with(b"goroutine running on other thread") {
            log.take(line);
        } else if let Some((name, arguments)) = call(text).filter(|_| goroutine_state(text).is_none()) {
            let start = log.at;
            log.take(line);
            if log.peek().is_some_and(|next| call(next.text).is_none()) {
                log.skip_foreign_lines(|line| position(line).is_some());
            }
            match (log.peek(), log.take_if(position)) {
                (_, Some(position)) if is_own => {
                    frames.push(
                        FrameText { inlined: arguments == b"...", ..FrameText::named(name) }.at(position),
                    );
                }
                (_, Some(_)) => {}
                (Some(next), None) if call(next.text).is_some() => {
                    log.reject(next, "the call before this one has no position")
                }
                (Some(next), None) if log.is_cut(next) && next.indent > 0 => log.reject(next, CUT_OFF),
                (Some(next), None) if next.text.has(".go:") && !next.starts_record() => {
                    log.reject(next, crate::text::syntax::LOST_INDENTATION);
                    log.take(next);
                }
                (Some(_), None) => {
                    log.at = start;
                    break;
                }
                (None, _) => log.reject_if_ended(),
            }
        } else if log.is_cut(line) && line.start == log.at && pattern!(r"^\S+\.\S*$|^\S+\(").is_match(text) {
            log.reject(line, CUT_OFF);
            log.take(line);
        } else if line.start > log.at
            || goroutine_state(text).is_some()
            || !log.skip_foreign_lines(|line| line.indent == 0 && call(line.text).is_some())
        {
            break;
        }
    }
    frames
}

fn is_panic(frame: &FrameText<'_>) -> bool {
    matches!(frame.function, b"panic" | b"runtime.gopanic")
}

/// Removes the frames that ran after the first panic, such as the deferred function that logged it.
fn trim_to_panic(frames: &mut Vec<FrameText<'_>>) {
    let is_machinery = |frame: &&FrameText<'_>| {
        is_panic(frame)
            || ["runtime.panic", "runtime.goPanic", "runtime.sigpanic", "runtime/debug."]
                .iter()
                .any(|start| frame.function.starts_with_str(start))
    };
    let from = match frames.iter().rposition(is_panic) {
        // A crash's stack is kept as the runtime printed it.
        Some(0) => return,
        found => found.unwrap_or(0),
    };
    let count = from + frames[from..].iter().take_while(is_machinery).count();
    if count < frames.len() {
        frames.drain(..count);
    }
}

/// The kind of crash that the lines above a goroutine announce.
fn crash_above<'a>(log: &mut Log<'a>, first: Line<'a>) -> Option<&'static [u8]> {
    for line in std::iter::once(first).chain(log.message_above(first)) {
        if line.text.starts_with(b"SIGQUIT") {
            return None;
        }
        let is_fatal =
            line.text.starts_with(b"fatal error: ") || line.text.starts_with(b"SIG") && line.text.has(": ");
        if is_fatal || pattern!(r"(?i)\bpanic(?:: | serving | recovered)").is_match(line.text) {
            log.record.start = line.start;
            return Some(if is_fatal { b"fatal error" } else { b"panic" });
        }
    }
    None
}

fn read_goroutine<'a>(log: &mut Log<'a>, first: Line<'a>, state: &'a [u8]) {
    let crash = crash_above(log, first);
    let mut stack = LoggedStack { state, frames: goroutine_frames(log), ..LoggedStack::thread(None) };
    // A dump that a program takes of itself starts with the goroutine that runs, too.
    let has_panic = state == b"running" && stack.frames.iter().any(is_panic);
    let is_logged = stack.frames.first().is_some_and(|leaf| leaf.function == b"runtime/debug.Stack");
    if crash.is_some() || has_panic || is_logged {
        trim_to_panic(&mut stack.frames);
        stack.kind = StackKind::Error;
        stack.exception = crash.unwrap_or(if has_panic { b"panic" } else { b"" });
    } else if log.line_at(log.at).is_none() {
        log.record.ending = Ending::Missing;
    }
    if stack.frames.is_empty() {
        log.reject_if_ended();
    }
    log.add(stack);
}

/// Reads the record after `3 @ 0x43a1 0x44b2`.
fn read_profile_record<'a>(log: &mut Log<'a>, count: u64) {
    let mut stack = LoggedStack { weight: Some(count), ..LoggedStack::thread(None) };
    while let Some(line) =
        log.take_if(|line| (line.text.starts_with(b"#") && line.indent == 0).then_some(line))
    {
        if let Some(labels) = line.text.strip_prefix(b"# labels:") {
            // Go's quoting is JSON's, but for odd bytes.
            let labels: BTreeMap<String, String> = serde_json::from_slice(labels).unwrap_or_default();
            stack.labels =
                labels.iter().map(|(key, value)| (key.as_bytes().into(), value.as_bytes().into())).collect();
        } else if let Some(found) =
            pattern!(r"^#\s+(0x[0-9a-f]+)(?:\s+(\S.*?)\+0x[0-9a-f]+\s+(.+))?$").captures(line.text)
        {
            let frame = FrameText { address: hex(group(&found, 1)), ..FrameText::named(group(&found, 2)) };
            stack.frames.push(frame.at(group(&found, 3)));
        } else {
            log.reject(line, CUT_OFF);
        }
    }
    log.record.ending = if log.line_at(log.at).is_some() { Ending::Marked } else { Ending::Missing };
    log.add(stack);
}

/// The count of a goroutine profile's record.
fn profile_count(text: &[u8]) -> Option<u64> {
    let digits = text.iter().position(|byte| !byte.is_ascii_digit())?;
    let addresses = text[digits..].strip_prefix(b" @")?;
    addresses
        .fields_with(|c| c == ' ')
        .all(|word| word.starts_with(b"0x"))
        .then(|| number(&text[..digits]))?
}

/// A position without an offset. Only the name of its file tells it from other indented text.
fn bare_position(line: Line<'_>) -> Option<&[u8]> {
    let text = position(line).filter(|text| text.len() == line.text.len())?;
    let file = FrameText::default().at(text).file;
    (file.ends_with(b".go") || file.ends_with(b".s") || file == b"<autogenerated>").then_some(text)
}

fn is_bare_function(line: Line<'_>) -> bool {
    line.text.contains(&b'.') && !line.text.contains(&b' ') && !line.text.ends_with(b")")
}

/// Reads frames that have no arguments: a function, and its position on the next line.
pub fn bare_frames<'a>(log: &mut Log<'a>) -> Vec<FrameText<'a>> {
    let mut frames = Vec::new();
    while let Some(function) = log.peek().filter(|&line| is_bare_function(line))
        && let Some(next) = log.text_at(function.end)
        && let Some(position) = bare_position(next)
    {
        frames.push(FrameText::named(function.text).at(position));
        log.take(next);
    }
    frames
}

/// pkg/errors prints where an error arose, and then for each wrapper its message and a stack with the same callers.
fn read_bare_stack(log: &mut Log<'_>) {
    let mut frames = bare_frames(log);
    while let Some(message) = log.peek().filter(|line| !line.starts_record()) {
        let end = std::mem::replace(&mut log.at, message.end);
        let wrapper = bare_frames(log);
        let same = |a: &FrameText<'_>, b: &FrameText<'_>| a.function == b.function && a.line == b.line;
        let is_wrapper = wrapper.split_first().zip(frames.len().checked_sub(wrapper.len())).is_some_and(
            |((own, callers), at)| {
                own.function == frames[at].function
                    && (at > 0 || own.line != frames[at].line)
                    && callers.iter().zip(&frames[at + 1..]).all(|(a, b)| same(a, b))
            },
        );
        // In a field there is one error, however it was passed between goroutines.
        if !is_wrapper && (!log.is_field || wrapper.is_empty()) {
            log.at = end;
            break;
        }
    }
    let has_panic = frames.iter().any(is_panic);
    trim_to_panic(&mut frames);
    log.add(LoggedStack::error(if has_panic { b"panic" } else { b"" }, frames));
}

fn read<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    if let Some(state) = goroutine_state(first.text) {
        read_goroutine(log, first, state);
    } else if let Some(count) = profile_count(first.text) {
        read_profile_record(log, count);
    } else if first.indent > 0
        && first.text.last().is_some_and(u8::is_ascii_digit)
        && bare_position(first).is_some()
        && let Some(function) =
            log.above(first).next().filter(|&line| is_bare_function(line) && line.indent < first.indent)
    {
        if log.starts_with(function) {
            log.reject(function, LOST_START);
        }
        log.record.start = function.start;
        log.at = function.start;
        read_bare_stack(log);
    } else {
        return false;
    }
    true
}
