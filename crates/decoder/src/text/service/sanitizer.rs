//! The reports of the sanitizers, and of Go's race detector. The first stack of a report is the error, and the others
//! explain it. Each leak is also weighed in bytes.

use bstr::ByteSlice;

use super::go;
use super::heading::UNREADABLE_FRAME;
use super::log::{Line, Log, MESSAGE_LINES};
use super::reader::{Languages, Reader};
use super::record::{Ending, LoggedStack, StackKind};
use crate::text::frame::FrameText;
use crate::text::pattern;
use crate::text::search::LineSearch;
use crate::text::syntax::{first_word, group, hex, name_and_group, number};

pub const READER: Reader = Reader { read, first_bytes: b"W#", last_bytes: b"", language: Languages::All };

const RUNTIME: [&str; 8] =
    ["__asan", "__sanitizer", "__tsan", "__msan", "__ubsan", "__lsan", "__hwasan", "___interceptor_"];
const ALLOCATORS: [&str; 5] = ["__interceptor_", "malloc", "calloc", "realloc", "operator new"];

/// `#0 0x55f1 in parse shop.c:2:7`, `#0 0x55f1 (shop+0x21b0)`, or ThreadSanitizer's `#0 parse shop.c:2 (shop+0x15)`.
fn numbered(line: Line<'_>) -> Option<(u64, FrameText<'_>)> {
    let (index, mut text) = first_word(line.text.strip_prefix(b"#")?);
    let index = number(index)?;
    let mut frame = FrameText::default();
    if text.starts_with(b"0x") {
        let (address, rest) = first_word(text);
        frame.address = hex(address);
        text = rest.strip_prefix(b"in ").unwrap_or(rest);
    }
    text = text.around_last(" (BuildId: ").map_or(text, |(text, _)| text);
    if let (rest, Some(place)) = name_and_group(text)
        && let Some(module) =
            place.around_last("+0x").map(|(module, _)| module).or(place.strip_prefix(b"<").map(|_| &[][..]))
    {
        frame.module = module;
        text = rest;
    }
    let is_position = |(_, last): &(&[u8], &[u8])| {
        *last == b"<null>" || last.find_byteset(b"./").is_some() && last.find_byteset(b"()>").is_none()
    };
    let (function, position) = text.around_last(" ").filter(is_position).unwrap_or((text, b""));
    let known = |text| if text == b"<null>" { &[][..] } else { text };
    Some((index, FrameText { function: known(function), ..frame.at(known(position)) }))
}

/// The kind of bug that the first line of a report names, and its process.
fn title(text: &[u8]) -> Option<(&[u8], Option<i64>)> {
    if text.has(": runtime error: ") {
        return Some((b"undefined-behavior", None));
    }
    let pattern = pattern!(
        r"(?:==(\d+)== ?)?(?:ERROR|WARNING): (?:\w+Sanitizer|libFuzzer): (?:detected |attempting )?(.+?)(?: on | \(pid=(\d+)\)| \(|:| 0x|$)"
    );
    let found = pattern.captures(text)?;
    Some((group(&found, 2), number(group(&found, 1).max(group(&found, 3))).map(u64::cast_signed)))
}

fn frames<'a>(log: &mut Log<'a>, is_leak: bool) -> Vec<FrameText<'a>> {
    let mut frames = Vec::new();
    while let Some(line) = log.peek()
        && let Some((index, frame)) = numbered(line).filter(|(index, _)| *index > 0 || frames.is_empty())
    {
        if index != frames.len() as u64 || log.is_cut(line) {
            log.reject(line, UNREADABLE_FRAME);
        }
        frames.push(frame);
        log.take(line);
    }
    let starts =
        |frame: &FrameText<'_>, names: &[&str]| names.iter().any(|name| frame.function.starts_with_str(name));
    let own =
        frames.iter().position(|frame| !(starts(frame, &RUNTIME) || is_leak && starts(frame, &ALLOCATORS)));
    frames.drain(..own.unwrap_or(0));
    frames
}

/// The bytes of `Direct leak of 512 byte(s) in 1 object(s) allocated from:`.
fn leaked_bytes(line: Line<'_>) -> Option<u64> {
    let rest = line.text.strip_prefix(b"Direct leak of ").or(line.text.strip_prefix(b"Indirect leak of "))?;
    number(first_word(rest).0)
}

/// Passes over the stacks that explain an error, and adds those of leaks.
fn read_to_summary(log: &mut Log<'_>, pid: Option<i64>) {
    let (mut at, mut lines_without_frame) = (log.at, 0);
    while lines_without_frame < MESSAGE_LINES {
        let Some(line) = log.line_at(at) else {
            log.record.ending = Ending::Missing;
            return;
        };
        if title(line.text).is_some() || line.text.starts_with(b"=====") {
            return;
        }
        lines_without_frame += 1;
        if let Some(bytes) = leaked_bytes(line) {
            log.take(line);
            let frames = frames(log, true);
            log.add(LoggedStack {
                kind: StackKind::Leak,
                weight: Some(bytes),
                frames,
                pid,
                ..LoggedStack::default()
            });
        } else if numbered(line).is_some() {
            log.take(line);
        } else if line.text.starts_with(b"SUMMARY: ") {
            log.take(line);
            log.record.ending = Ending::Marked;
            return;
        }
        if log.at > at {
            lines_without_frame = 0;
        }
        at = line.end.max(log.at);
    }
}

/// Go's report has a function and its position on two lines.
fn read_go_race(log: &mut Log<'_>) {
    let mut error = LoggedStack::error(b"data race", Vec::new());
    let mut is_first = true;
    let mut function = None;
    loop {
        log.reject_if_ended();
        let Some(line) = log.peek().filter(|line| !line.starts_record()) else { break };
        let is_title = line.indent == 0;
        if is_title && !line.text.ends_with(b":") && !line.text.starts_with(b"=====") {
            break;
        }
        log.take(line);
        if line.text.starts_with(b"=====") {
            log.record.ending = Ending::Marked;
            break;
        }
        is_first &= !is_title || error.frames.is_empty();
        match (function.take(), go::position(line)) {
            (Some(function), Some(position)) if is_first => {
                error.frames.push(FrameText::named(function).at(position))
            }
            _ => function = line.text.strip_suffix(b"()"),
        }
    }
    log.add(error);
}

fn read<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    if first.text == b"WARNING: DATA RACE" {
        read_go_race(log);
        return true;
    }
    if !first.text.starts_with(b"#0 ") || numbered(first).is_none() {
        return false;
    }
    let Some((line, (exception, pid))) = log.above(first).find_map(|line| Some((line, title(line.text)?)))
    else {
        return false;
    };
    let leak = log.above(first).next().filter(|&line| leaked_bytes(line).is_some());
    log.record.start = line.start;
    log.at = first.start;
    let frames = frames(log, leak.is_some());
    log.add(LoggedStack { pid, ..LoggedStack::error(exception, frames) });
    if let Some(leak) = leak {
        log.at = leak.start;
    }
    // A report of undefined behaviour may have no summary, as its program goes on.
    if !line.text.has(": runtime error: ") {
        read_to_summary(log, pid);
    }
    true
}
