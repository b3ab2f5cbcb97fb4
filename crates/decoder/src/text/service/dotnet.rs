//! The exceptions of .NET and Mono. Inner exceptions come first, each with the frames up to where it was caught.

use bstr::ByteSlice;

use super::heading::{UNREADABLE_FRAME, find_heading, is_spoiled_frame, leading_type};
use super::log::{Line, Log};
use super::reader::{Languages, Reader};
use super::record::LoggedStack;
use crate::text::frame::FrameText;
use crate::text::search::LineSearch;
use crate::text::syntax::number;

pub const READER: Reader = Reader { read, first_bytes: b"a", last_bytes: b"", language: Languages::All };

const ARROW: &[u8] = b"---> ";

/// `Shop.Till.Sum(Int32 n) in Till.cs:line 5`, or Mono's `Shop.Till.Sum (System.Int32 n) [0x00010] in Till.cs:5`.
fn frame(line: Line<'_>) -> Option<FrameText<'_>> {
    let mut text = line.text.strip_prefix(b"at ")?;
    text = text.strip_suffix(b"<---").unwrap_or(text).trim_ascii_end();
    if let Some(wrapped) = text.strip_prefix(b"(wrapper ") {
        text = wrapped.around_first(") ")?.1;
    }
    let (name, rest) = text.around_first("(")?;
    let (call, position) = rest.around_last(" in ").filter(|_| !rest.ends_with(b")")).unwrap_or((rest, b""));
    let (_, after) = call.around_last(")")?;
    let is_mono = after.starts_with(b" [0x") || after.starts_with(b" <0x");
    let function = name.trim_ascii_end();
    // An async method can be shown as `Sum(Int32 n)+MoveNext()`, and an AOT frame ends in its offset.
    let is_call = is_mono || (after.is_empty() || after.starts_with(b" + 0x")) && !name.contains(&b' ');
    if function.is_empty() || !is_call {
        return None;
    }
    let frame = FrameText::named(function);
    match position.around_last(":line ") {
        Some((file, line)) => Some(FrameText { file, line: number(line)? as u32, ..frame }),
        None if position.is_empty() || position.starts_with(b"<") => Some(frame),
        None => is_mono.then(|| frame.at(position)),
    }
}

/// Reads the frames of one exception and of those inside it.
fn stack<'a>(log: &mut Log<'a>) -> LoggedStack<'a> {
    let mut inner: Option<LoggedStack<'a>> = None;
    let mut current = LoggedStack::default();
    let mut is_other_member = false;
    while let Some(line) = log.peek() {
        if let Some(frame) = frame(line) {
            if !is_other_member {
                current.frames.push(frame);
            }
            is_other_member &= !line.text.ends_with(b"<---");
        } else if line.text.starts_with(b"---> (Inner Exception #") {
            // An `AggregateException` lists its further members after its own frames.
            log.take(line);
            is_other_member = !line.text.ends_with(b"<---");
            if is_other_member
                && let Some(next) =
                    log.after_message(|line| frame(line).is_some(), |line| line.text.ends_with(b"<---"))
            {
                log.at = next.start;
            }
            continue;
        } else if line.text.starts_with(b"--- End of ") || line.text == b"<---" {
            if line.text.starts_with(b"--- End of inner") && !is_other_member {
                let mut outer = std::mem::take(&mut current);
                outer.join_cause(inner.take().unwrap_or_default());
                inner = Some(outer);
            }
            is_other_member &= !line.text.ends_with(b"<---");
        } else if line.text == b"--------------------------------" {
            // These rules enclose the frames that repeat in a stack overflow.
        } else if is_spoiled_frame(log, line) {
            log.reject(line, UNREADABLE_FRAME);
        } else if log.skip_foreign_lines(|line| frame(line).is_some()) {
            continue;
        } else {
            break;
        }
        log.take(line);
    }
    current.join_cause(inner.unwrap_or_default());
    current
}

fn read<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    if frame(first).is_none() {
        return false;
    }
    let exception = find_heading(log, first, |name| name.contains(&b'.'));
    let heading = &log.text[log.record.start..first.start];
    let innermost = heading.rfind(ARROW).and_then(|arrow| heading[arrow + ARROW.len()..].lines().next());
    log.at = first.start;
    let error = stack(log);
    // Mono prints an unhandled exception twice.
    if let Some(line) = log.peek().filter(|line| line.text.starts_with(b"[ERROR] FATAL UNHANDLED EXCEPTION"))
    {
        log.take(line);
        if let Some(next) = log.after_message(|line| frame(line).is_some(), |_| false) {
            log.at = next.start;
            stack(log);
        }
    }
    log.add(LoggedStack { exception, cause: innermost.and_then(leading_type).unwrap_or_default(), ..error });
    true
}
