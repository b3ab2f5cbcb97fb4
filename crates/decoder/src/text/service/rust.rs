//! The backtraces of Rust's panics, and of errors that carry one, as anyhow's do.

use bstr::ByteSlice;

use super::log::{CUT_OFF, Line, Log};
use super::reader::{Languages, Reader};
use super::record::LoggedStack;
use crate::text::frame::FrameText;
use crate::text::pattern;
use crate::text::search::LineSearch;
use crate::text::syntax::{hex, number};

pub const READER: Reader = Reader { read, first_bytes: b"n01", last_bytes: b"", language: Languages::All };

/// The starts of the functions that raise a panic or capture a backtrace.
const MACHINERY: [&str; 20] = [
    "std::backtrace",
    "std::sys::backtrace",
    "std::sys_common::backtrace",
    "std::panicking",
    "std::panic::panic_any",
    "std::io::Write::write_fmt",
    "std::io::default_write_fmt",
    "core::fmt::write",
    "core::fmt::rt::Argument",
    "core::panicking",
    "core::option::unwrap_failed",
    "core::option::expect_failed",
    "core::option::Option<T>::",
    "core::result::",
    "rust_begin_unwind",
    "__rustc",
    "backtrace::",
    "anyhow::",
    "eyre::",
    "alloc::boxed::Box<F,A> as core::ops::function::Fn<",
];

/// `12: shop::sum`, or with `RUST_BACKTRACE=full` `12: 0x55d0 - shop::sum::h0123456789abcdef`.
fn numbered(line: Line<'_>) -> Option<(u64, FrameText<'_>)> {
    let colon = line.text.iter().take(8).position(|&byte| byte == b':')?;
    let index = number(&line.text[..colon])?;
    let text = line.text[colon + 1..].strip_prefix(b" ")?.trim_ascii_start();
    let addressed = text.around_first(" - ").filter(|(address, _)| address.starts_with(b"0x"));
    let name = addressed.map_or(text, |(_, name)| name);
    let is_hash = |(_, hash): &(&[u8], &[u8])| hash.len() == 16 && hex(hash).is_some();
    let name = name.around_last("::h").filter(is_hash).map_or(name, |(name, _)| name);
    let function = if name == b"<unknown>" { b"" } else { name };
    Some((
        index,
        FrameText { address: addressed.and_then(|(address, _)| hex(address)), ..FrameText::named(function) },
    ))
}

fn position(line: Line<'_>) -> Option<&[u8]> {
    line.text.strip_prefix(b"at ").filter(|_| line.indent > 0)
}

fn is_machinery(frame: &FrameText<'_>) -> bool {
    // A full backtrace can have a hash after each crate's name.
    let name = pattern!(r"^[<&]+|\[[0-9a-f]{8,16}\]").replace_all(frame.function, b"");
    MACHINERY.iter().any(|start| name.starts_with_str(start))
        || name.has(" as anyhow::")
        || name.has("FromResidual")
        || name.has("core::convert::Into<")
}

/// The first frame, if it follows a logger's prefix, as the line that it would be by itself.
fn logged_start<'a>(log: &Log<'a>, second: Line<'a>) -> Option<Line<'a>> {
    let line = log.above(second).take(2).find(|&line| position(line).is_none())?;
    let text = &line.text[line.text.offset_of("   0: ")? + 3..];
    Some(Line { text, indent: second.indent, ..line })
}

fn read<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    if first.text.starts_with(b"note: run with `RUST_BACKTRACE=1`") {
        log.record.remark = Some("panics of Rust that have no stack, since RUST_BACKTRACE was not set");
        return true;
    }
    // A list of causes is numbered too, but has no positions.
    if first.text.starts_with(b"1: ")
        && let Some(first) = logged_start(log, first)
    {
        return read(log, first);
    }
    if !first.text.starts_with(b"0: ") {
        return false;
    }
    let title =
        log.above(first).next().filter(|line| line.text.to_ascii_lowercase().ends_with(b"backtrace:"));
    if title.is_none() && log.text_at(first.end).and_then(position).is_none() {
        return false;
    }
    let panic = log.message_above(first).find(|line| line.text.has(" panicked at "));
    log.record.start = panic.or(title).unwrap_or(first).start;
    log.at = first.end;
    let mut frames = Vec::from_iter(numbered(first).map(|(_, frame)| frame));
    let mut next_index = 1;
    while let Some(line) = log.peek() {
        match (numbered(line), position(line), frames.last_mut()) {
            (Some((index, frame)), ..) if index > 0 => {
                // A short backtrace says where it leaves frames out.
                if index < next_index || log.is_cut(line) {
                    log.reject(line, CUT_OFF);
                }
                next_index = index.saturating_add(1);
                frames.push(frame);
            }
            (None, Some(position), Some(last)) => *last = last.at(position),
            // The backtrace crate gives no number to the caller of an inlined function.
            (None, None, Some(last)) if line.indent > first.indent + 2 && line.text.has("::") => {
                last.inlined = true;
                frames.push(FrameText::named(line.text));
            }
            _ if line.text.starts_with(b"[... omitted ") => {}
            _ => break,
        }
        log.take(line);
    }
    let machinery = frames.iter().take_while(|frame| is_machinery(frame)).count();
    // A full backtrace starts with the functions that print it.
    let panic_end = frames.iter().position(|frame| frame.function.has("__rust_end_short_backtrace"));
    let from = panic_end.filter(|&end| end > machinery).unwrap_or(machinery);
    let count = from + frames[from..].iter().take_while(|frame| is_machinery(frame)).count();
    if count < frames.len() {
        frames.drain(..count);
    }
    log.add(LoggedStack::error(if panic.is_some() { b"panic" } else { b"" }, frames));
    true
}
