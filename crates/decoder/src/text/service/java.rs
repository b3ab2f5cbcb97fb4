//! The exceptions of the JVM, as it prints them itself and as logback and log4j do.

use std::collections::VecDeque;

use super::heading::{UNREADABLE_FRAME, find_heading, is_spoiled_frame, leading_type, sure_type};
use super::log::{CUT_OFF, Line, Log};
use super::reader::{Languages, Reader};
use super::record::{Ending, LoggedStack};
use crate::depth::{MAX_FRAMES, TOO_DEEP};
use crate::text::frame::FrameText;
use crate::text::syntax::{first_word, number};

pub const READER: Reader = Reader { read, first_bytes: b"a", last_bytes: b"", language: Languages::All };

/// Each cause can repeat all frames of the one before in a few bytes.
const MAX_CAUSES: usize = 10_000;

/// `java.base/java.lang.Thread.run(Thread.java:840)`, after which a logger may name the jar.
pub fn call(text: &[u8]) -> Option<FrameText<'_>> {
    let open = memchr::memchr(b'(', text)?;
    let close = open + memchr::memchr(b')', &text[open..])?;
    let (name, source, jar) = (&text[..open], &text[open + 1..close], text[close + 1..].trim_ascii_start());
    if name.last().is_none_or(|&last| last == b' ')
        || jar.first().is_some_and(|first| !b"~[]\"',|}".contains(first))
    {
        return None;
    }
    // The name of a hidden class has a slash too, before its address.
    let is_module_end = |&slash: &usize| name.get(slash + 1).is_some_and(|next| !next.is_ascii_digit());
    let (mut module, function) = match memchr::memrchr_iter(b'/', name).find(is_module_end) {
        Some(slash) => (name[..slash].strip_suffix(b"/").unwrap_or(&name[..slash]), &name[slash + 1..]),
        None => (&[][..], name),
    };
    let mut position = source;
    if let Some(slash) = memchr::memrchr(b'/', source) {
        module = &source[..slash];
        position = &source[slash + 1..];
    }
    let frame = FrameText { module, ..FrameText::named(function) };
    if position.last().is_some_and(u8::is_ascii_digit) && position.contains(&b':') {
        return Some(frame.at(position));
    }
    let is_source = matches!(position, b"Native Method" | b"Unknown Source")
        || !position.is_empty() && !position.iter().any(|byte| b" ,".contains(byte));
    (is_source && function.contains(&b'.')).then_some(frame)
}

pub fn frame(line: Line<'_>) -> Option<FrameText<'_>> {
    call(line.text.strip_prefix(b"at ")?)
}

/// The count of `... 8 more` or `... 8 common frames omitted`.
fn shared_count(text: &[u8]) -> Option<usize> {
    let (count, words) = first_word(text.strip_prefix(b"...")?);
    let is_shared = words == b"more" || words == b"common frames omitted";
    number(count).filter(|_| is_shared)?.try_into().ok()
}

/// One exception of a chain.
#[derive(Default)]
struct Section<'a> {
    error: LoggedStack<'a>,
    /// How many frames it shares with the exception that wraps it.
    shared: usize,
}

fn continues(line: Line<'_>) -> bool {
    frame(line).is_some() || line.text.starts_with(b"Caused by: ") || shared_count(line.text).is_some()
}

/// Reads frames, and passes over the suppressed exceptions after them, which are indented as far or further.
fn section<'a>(log: &mut Log<'a>, exception: &'a [u8], indent: usize) -> Section<'a> {
    let mut section = Section { error: LoggedStack::error(exception, Vec::with_capacity(32)), shared: 0 };
    let mut is_suppressed = false;
    while let Some(line) = log.peek() {
        if let Some(frame) = frame(line) {
            if !is_suppressed {
                section.error.frames.push(frame);
            }
        } else if let Some(count) = shared_count(line.text) {
            if !is_suppressed {
                section.shared = count;
            }
        } else if line.text.starts_with(b"...") && line.indent > 0 {
            if log.is_cut(line) {
                log.reject(line, CUT_OFF);
            }
            // A logger has left frames out.
            section.error.is_truncated |= !is_suppressed;
        } else if line.text.starts_with(b"Suppressed: ")
            || is_suppressed && line.indent >= indent.max(1) && line.text.starts_with(b"Caused by: ")
        {
            is_suppressed = true;
            log.take(line);
            // Reactor moves the frames after the first to the end of a suppressed exception of its own.
            let is_rest =
                |line: Line<'_>| line.text.ends_with(b"tack Trace:") || line.text == b"Stack trace:";
            if let Some(next) = log.after_message(|line| frame(line).is_some() || is_rest(line), ends_message)
            {
                is_suppressed = !is_rest(next);
                let repeated = log.text_at(next.end).and_then(frame).filter(|_| !is_suppressed);
                if repeated
                    .zip(section.error.frames.first())
                    .is_some_and(|(a, b)| a.function == b.function && a.line == b.line)
                {
                    section.error.frames.clear();
                }
                log.at = if is_suppressed { next.start } else { next.end };
            }
            continue;
        } else if is_spoiled_frame(log, line) {
            log.reject(line, UNREADABLE_FRAME);
        } else if is_suppressed && line.indent >= indent.max(1) {
            // The rest of a suppressed exception's message.
        } else if section.error.frames.is_empty() || !log.skip_foreign_lines(continues) {
            break;
        } else {
            continue;
        }
        log.take(line);
    }
    section
}

/// Whether a line cannot belong to the message of an exception that has no frames.
fn ends_message(line: Line<'_>) -> bool {
    line.text.starts_with(b"Caused by: ")
        || line.text.starts_with(b"Exception in thread ")
        || line.text.starts_with(b"at ")
        || shared_count(line.text).is_some()
        || line.indent == 0 && leading_type(line.text).is_some_and(|name| name.contains(&b'.'))
}

/// Completes a cause with the frames that it shares with `outer`.
pub fn fill_in<'a>(outer: &LoggedStack<'a>, cause: &mut LoggedStack<'a>, shared: usize) {
    match outer.frames.len().checked_sub(shared) {
        Some(from) if shared == 0 || !outer.is_truncated => {
            cause.frames.extend_from_slice(&outer.frames[from..])
        }
        _ => cause.is_truncated = true,
    }
}

fn read<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    if frame(first).is_none() {
        return false;
    }
    let exception = find_heading(log, first, |name| name.contains(&b'.'));
    log.at = first.start;
    let mut chain = VecDeque::from([section(log, exception, first.indent)]);
    // The exceptions that wrap this one may have no frames.
    if let Some(own) = log.line_at(log.record.start).filter(|line| line.text.starts_with(b"Caused by: "))
        && let Some((line, name)) = log
            .message_above(own)
            .filter(|line| !line.text.starts_with(b"Caused by: "))
            .find_map(|line| Some((line, sure_type(line.text).or(leading_type(line.text))?)))
    {
        log.record.start = line.start;
        chain.push_front(Section { error: LoggedStack::error(name, Vec::new()), shared: 0 });
    }
    while let Some(line) = log.peek() {
        // logback can print the root cause first.
        let wrapper = line.text.strip_prefix(b"Wrapped by: ");
        let Some(heading) = wrapper.or(line.text.strip_prefix(b"Caused by: ")) else {
            if log.is_cut(line) && b"Caused by:".starts_with(line.text) {
                log.reject(line, CUT_OFF);
            }
            break;
        };
        log.take(line);
        if log.is_cut(line) {
            log.reject(line, CUT_OFF);
        }
        if log.peek().is_none() {
            log.record.ending = Ending::Missing;
        }
        let is_frame = |line: Line<'_>| frame(line).is_some() || shared_count(line.text).is_some();
        if let Some(next) = log.after_message(is_frame, ends_message) {
            log.at = next.start;
        }
        let name = heading.split(|byte| b": ".contains(byte)).next().unwrap_or_default();
        let next = section(log, name, first.indent);
        match wrapper {
            Some(_) => chain.push_front(next),
            None if name.starts_with(b"[CIRCULAR") => {}
            None => chain.push_back(next),
        }
    }
    if chain.len() > MAX_CAUSES {
        log.reject(first, "the error has more than the limit of 10,000 causes");
        chain.clear();
    }
    let mut error = chain.pop_front().unwrap_or_default().error;
    for Section { error: mut cause, shared } in chain {
        fill_in(&error, &mut cause, shared);
        error.replace_by_cause(cause);
        if error.frames.len() > MAX_FRAMES {
            log.reject(first, TOO_DEEP);
            break;
        }
    }
    log.add(error);
    true
}
