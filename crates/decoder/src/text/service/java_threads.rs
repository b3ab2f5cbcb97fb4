//! The JVM's thread dumps: jstack, SIGQUIT, `jhsdb jstack`, `ThreadInfo` and `jcmd Thread.dump_to_file`.
//! Each thread of each dump is one sample, whatever its state.

use bstr::ByteSlice;

use super::java;
use super::log::{CUT_OFF, Line, Log};
use super::reader::{Languages, Reader};
use super::record::{Ending, LoggedStack};
use crate::text::frame::FrameText;
use crate::text::search::LineSearch;
use crate::text::syntax::{first_word, hex, is_digits, number, thread_id};

pub const READER: Reader =
    Reader { read, first_bytes: b"\"#", last_bytes: b"", language: Languages::JavaThreads };

const STATES: [&[u8]; 6] = [b"NEW", b"RUNNABLE", b"BLOCKED", b"WAITING", b"TIMED_WAITING", b"TERMINATED"];
const NO_SOURCE: &str = "the frame does not end in its source in parentheses";

fn state_in(text: &[u8]) -> &[u8] {
    let mut words = text.split(|&byte| !byte.is_ascii_uppercase() && byte != b'_');
    words.find(|word| STATES.contains(word)).unwrap_or_default()
}

/// `"main" #1 prio=5 … nid=0x1f`, `"main" prio=5 Id=1 RUNNABLE` or `#1 "main" RUNNABLE`.
fn heading(text: &[u8]) -> Option<LoggedStack<'_>> {
    if let Some(rest) = text.strip_prefix(b"#") {
        let (id, rest) = first_word(rest);
        let (name, details) = rest.strip_prefix(b"\"").filter(|_| is_digits(id))?.around_last("\"")?;
        return Some(LoggedStack { state: state_in(details), ..LoggedStack::thread(Some(name)) });
    }
    let text = text.strip_prefix(b"\"")?;
    let has_details = |&quote: &usize| {
        let details = &text[quote + 2..];
        let details = details.strip_prefix(b"daemon ").unwrap_or(details);
        matches!(details, [b'#', b'0'..=b'9', ..])
            || ["prio=", "os_prio=", "tid=", "nid=", "Id=", "id=", "cpu=", "- Thread t@"]
                .iter()
                .any(|key| details.starts_with(key.as_bytes()))
    };
    let quote = text.find_iter("\" ").find(has_details)?;
    let details = &text[quote + 2..];
    // An access log can have a quoted text and an id too.
    if details.starts_with(b"id=") && state_in(details).is_empty() {
        return None;
    }
    Some(LoggedStack {
        tid: details.around_first("nid=").and_then(|(_, rest)| thread_id(first_word(rest).0)),
        state: state_in(details.around_first("\"").map_or(details, |(own, _)| own)),
        has_dump_time: true,
        ..LoggedStack::thread(Some(&text[..quote]))
    })
}

/// `- shop.Till.nap(long) @bci=1, line=3 (Interpreted frame)`.
fn debugger_frame(text: &[u8]) -> Option<FrameText<'_>> {
    let (call, details) = text.strip_prefix(b"- ")?.around_first(" @bci=")?;
    let line = details
        .around_first("line=")
        .and_then(|(_, rest)| number(rest.split(|byte| b" ,".contains(byte)).next()?));
    Some(FrameText { line: line.unwrap_or(0) as u32, ..FrameText::named(call.around_first("(")?.0) })
}

/// With `--mixed`, `0x7f3e  read + 0xc6` or `0x7f3e  * shop.Till.nap(long) bci:1 line:3 (Interpreted frame)`.
fn mixed_frame(text: &[u8]) -> Option<FrameText<'_>> {
    let (address, rest) = if text.starts_with(b"0x") { first_word(text) } else { (&[][..], text) };
    if let Some((call, details)) = rest.strip_prefix(b"* ").and_then(|rest| rest.around_first(" bci:")) {
        let line = details.around_first("line:").and_then(|(_, rest)| number(first_word(rest).0));
        return Some(FrameText {
            line: line.unwrap_or(0) as u32,
            ..FrameText::named(call.around_first("(")?.0)
        });
    }
    let function =
        if rest.starts_with(b"??") { b"" } else { rest.around_last(" + 0x").map_or(rest, |(name, _)| name) };
    Some(FrameText { address: Some(hex(address)?), ..FrameText::named(function) })
}

fn is_remark(text: &[u8]) -> bool {
    [
        "- ",
        "Locked ",
        "Number of locked",
        "No compile",
        "Compiling",
        "JavaThread state",
        "Carrying ",
        "Mounted ",
        "<virtual ",
    ]
    .iter()
    .any(|start| text.starts_with(start.as_bytes()))
}

fn read_thread<'a>(log: &mut Log<'a>, first: Line<'a>, mut thread: LoggedStack<'a>) {
    let has_bare_frames = first.text.starts_with(b"#");
    let mut last = first;
    while let Some(line) = log.peek() {
        let text = line.text;
        let bare_frame = || java::call(text).filter(|_| has_bare_frames && line.indent > 0);
        if let Some(frame) = java::frame(line)
            .or_else(|| debugger_frame(text))
            .or_else(|| mixed_frame(text))
            .or_else(bare_frame)
        {
            thread.frames.push(frame);
        } else if let Some(state) = text.strip_prefix(b"java.lang.Thread.State:") {
            thread.state = first_word(state).0;
        } else if text == b"..." {
            // `ThreadInfo` prints eight frames.
            thread.is_truncated = true;
        } else if text.starts_with(b"at ") {
            log.reject(line, NO_SOURCE);
        } else if !(is_remark(text) || line.indent > 0 && log.is_cut(line)) {
            let is_adjacent = line.start == log.at;
            if is_adjacent
                && heading(text).is_none()
                && log.skip_foreign_lines(|line| java::frame(line).is_some())
            {
                continue;
            }
            break;
        }
        log.take(line);
        last = line;
    }
    if log.is_cut(last) && !last.text.ends_with(b")") && (last.indent > 0 || !last.text.ends_with(b"]")) {
        log.reject(last, CUT_OFF);
    }
    let has_blank_line = log.line_at(log.at).is_some_and(|line| line.is_blank());
    log.record.ending = if has_blank_line { Ending::Marked } else { Ending::Missing };
    log.add(thread);
}

/// The text of `"key": "text",` or of `"text",`.
fn json_text<'a>(line: Line<'a>, key: &str) -> Option<&'a [u8]> {
    let text = line.text.strip_suffix(b",").unwrap_or(line.text);
    text.strip_prefix(key.as_bytes())?.trim_ascii_start().strip_prefix(b"\"")?.strip_suffix(b"\"")
}

/// A thread of `-format=json`, which has a line for each field and frame.
fn read_json_thread<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    let fields = Vec::from_iter(log.above(first).take_while(|line| line.indent >= first.indent));
    let own =
        |key| fields.iter().filter(|line| line.indent == first.indent).find_map(|&line| json_text(line, key));
    let Some(name) = own("\"tid\":").and(own("\"name\":")) else { return false };
    let mut thread =
        LoggedStack { state: own("\"state\":").unwrap_or_default(), ..LoggedStack::thread(Some(name)) };
    while first.text.ends_with(b"[") {
        log.reject_if_ended();
        let Some(line) = log.take_if(Some).filter(|line| !line.text.starts_with(b"]")) else { break };
        // JSON's escapes leave a backslash after the module.
        match json_text(line, "").and_then(java::call) {
            Some(frame) => thread
                .frames
                .push(FrameText { module: frame.module.trim_end_with(|c| matches!(c, '\\' | '/')), ..frame }),
            None => log.reject(line, NO_SOURCE),
        }
        if !line.text.starts_with(b"\"") {
            break;
        }
    }
    log.add(thread);
    true
}

fn read<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    if !matches!(first.text, [b'"' | b'#', ..]) {
        return false;
    }
    if let Some(thread) = heading(first.text) {
        // A number and a quoted text say little without frames, or other threads around them.
        let is_in_dump = |line: Line<'_>| {
            heading(line.text).is_some() || java::frame(line).or(java::call(line.text)).is_some()
        };
        let is_after_record = log.above(first).next().is_none() && !log.starts_with(first);
        if first.text.starts_with(b"#") && !is_after_record && !log.peek().is_some_and(is_in_dump) {
            return false;
        }
        read_thread(log, first, thread);
        return true;
    }
    if first.text.starts_with(b"\"stack\": [") {
        return read_json_thread(log, first);
    }
    // The report of a deadlock repeats the stacks of its threads.
    if !first.text.ends_with(b"\":") {
        return false;
    }
    let is_of_stack =
        |line: &Line<'_>| line.indent > 0 && (java::frame(*line).is_some() || is_remark(line.text));
    while let Some(line) = log.peek().filter(is_of_stack) {
        log.take(line);
    }
    log.at > first.end
}
