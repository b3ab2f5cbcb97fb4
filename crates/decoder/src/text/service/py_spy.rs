//! `py-spy dump`.

use super::log::{CUT_OFF, Line, Log};
use super::reader::{Languages, Reader};
use super::record::LoggedStack;
use crate::text::frame::FrameText;
use crate::text::search::LineSearch;
use crate::text::syntax::{name_and_group, number, thread_id};

pub const READER: Reader = Reader { read, first_bytes: b"T", last_bytes: b"", language: Languages::All };

/// `Thread 4410 (idle): "MainThread"`. The id is Python's own, in hexadecimal, where the system's is unknown.
fn heading(line: Line<'_>) -> Option<LoggedStack<'_>> {
    let (id, rest) = line.text.strip_prefix(b"Thread ").filter(|_| line.indent == 0)?.around_first(" (")?;
    let (state, name) = rest.around_first(")")?;
    let name = name.strip_prefix(b": \"").and_then(|name| name.strip_suffix(b"\""));
    let thread = LoggedStack { state, tid: Some(thread_id(id)?), ..LoggedStack::thread(name) };
    matches!(state, b"idle" | b"active" | b"active+gil" | b"idle+gil").then_some(thread)
}

/// `serve (shop.py:12)`, or with `--native` also `read (libc.so.6)`.
fn frame(text: &[u8]) -> Option<FrameText<'_>> {
    let (function, place) = name_and_group(text);
    let frame = FrameText::named(function).at(place?);
    let is_module = frame.line == 0 && !frame.file.ends_with(b".py");
    Some(if is_module { FrameText { module: frame.file, file: b"", ..frame } } else { frame })
}

/// The first line's process, for the threads that follow it.
fn process_above<'a>(log: &Log<'a>, first: Line<'a>) -> Option<i64> {
    let mut ids =
        log.above(first).filter_map(|line| number(line.text.strip_prefix(b"Process ")?.around_first(":")?.0));
    ids.next().map(u64::cast_signed)
}

fn read<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    let Some(mut thread) = heading(first) else { return false };
    let pid = process_above(log, first);
    loop {
        let mut indent = None;
        while let Some(line) = log.take_if(|line| (line.indent > 0).then_some(line)) {
            // `--locals` adds lines that are indented further.
            if line.indent == *indent.get_or_insert(line.indent) {
                match frame(line.text) {
                    Some(frame) => thread.frames.push(frame),
                    None => log.reject(line, CUT_OFF),
                }
            }
        }
        log.add(LoggedStack { pid, ..thread });
        let Some(next) = log.take_if(heading) else { break };
        thread = next;
    }
    true
}
