//! Ruby's exceptions: `full_message`, an uncaught one, and a backtrace under a message as Logger and Rails write it.

use super::log::{CUT_OFF, LOST_START, Line, Log};
use super::reader::{Languages, Reader};
use super::record::LoggedStack;
use crate::text::frame::FrameText;
use crate::text::search::LineSearch;
use crate::text::syntax::{is_digits, last_group};

pub const READER: Reader = Reader { read, first_bytes: b"", last_bytes: b")'", language: Languages::All };

/// `shop.rb:2:in 'parse'`, and the text after it. Before Ruby 3.4 the quote opens with a backtick.
fn place(text: &[u8]) -> Option<(FrameText<'_>, &[u8])> {
    let is_quote = |&at: &usize| matches!(text[at..], [b':', b'i', b'n', b' ', b'`' | b'\'', ..]);
    let at = memchr::memchr_iter(b':', text).find(is_quote)?;
    let (function, rest) = text[at + 5..].around_first("'")?;
    Some((FrameText::named(function).at(&text[..at]), rest))
}

fn frame(line: Line<'_>) -> Option<FrameText<'_>> {
    if !line.text.ends_with(b"'") || line.starts_record() {
        return None;
    }
    // A terminal of Ruby 2.5 to 2.7 numbers the lines.
    let text = line
        .text
        .around_first(": from ")
        .filter(|(number, _)| is_digits(number))
        .map_or(line.text, |(_, text)| text);
    let text = text.strip_prefix(b"from ").unwrap_or(text);
    // Rails puts the gem and its version first.
    let text = text.around_first(") ").map_or(text, |(_, path)| path);
    place(text).filter(|(_, rest)| rest.is_empty()).map(|(frame, _)| frame)
}

fn is_class(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_uppercase)
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b":_".contains(byte))
        && (text.iter().any(u8::is_ascii_lowercase) || text.contains(&b':'))
}

/// The class in `message (KeyError)`.
fn final_class(text: &[u8]) -> Option<&[u8]> {
    last_group(text).map(|(_, class)| class).filter(|class| is_class(class))
}

/// The line that has both the innermost frame and the message.
fn heading(line: Line<'_>) -> Option<LoggedStack<'_>> {
    let (mut frame, message) = place(line.text)?;
    let message = message.strip_prefix(b": ")?;
    // A logger's prefix ends before the path.
    frame.file = frame.file.around_last(": ").map_or(frame.file, |(_, path)| path);
    let class = final_class(message).or(Some(message).filter(|class| is_class(class)));
    Some(LoggedStack::error(class.unwrap_or_default(), vec![frame]))
}

/// The first line of a backtrace that was logged as a message.
fn logged_frame(line: Line<'_>) -> Option<LoggedStack<'_>> {
    let (frame, _) = place(line.text).filter(|(_, rest)| rest.is_empty() && line.starts_record())?;
    let file = frame.file.around_last(" ").map_or(frame.file, |(_, path)| path);
    Some(LoggedStack::error(b"", vec![FrameText { file, ..frame }]))
}

fn read_callers<'a>(log: &mut Log<'a>, error: &mut LoggedStack<'a>) {
    while let Some(line) = log.peek() {
        if let Some(frame) = frame(line) {
            error.frames.push(frame);
        } else if line.text.starts_with(b"... ") && line.text.ends_with(b" levels...") {
            error.frames.push(FrameText::literal(b"[frames elided]"));
        } else if line.indent > 0 && line.text.starts_with(b"from ") {
            if log.is_cut(line) {
                log.reject(line, CUT_OFF);
            }
            error.frames.push(FrameText::default().at(&line.text["from ".len()..]));
        } else {
            break;
        }
        log.take(line);
    }
}

/// Reads what follows a heading: the rest of its message, and its callers.
fn after_heading<'a>(log: &mut Log<'a>, mut error: LoggedStack<'a>) -> LoggedStack<'a> {
    let is_caller = |line: Line<'_>| line.text.starts_with(b"from ") && frame(line).is_some();
    if let Some(next) = log.after_message(is_caller, |line| place(line.text).is_some()) {
        log.at = next.start;
        read_callers(log, &mut error);
    }
    error
}

fn method<'a>(frame: &FrameText<'a>) -> &'a [u8] {
    frame.function.strip_prefix(b"rescue in ").unwrap_or(frame.function)
}

/// Nothing marks a cause. But it was rescued by a method on the stack of the error that it led to, in another line.
fn is_cause(outer: &LoggedStack<'_>, cause: &LoggedStack<'_>) -> bool {
    let pairs = outer.frames.iter().rev().zip(cause.frames.iter().rev());
    let shared = pairs.take_while(|(a, b)| a.function == b.function && a.line == b.line).count();
    let (own, causes) =
        (&outer.frames[..outer.frames.len() - shared], &cause.frames[..cause.frames.len() - shared]);
    match (own, causes.last()) {
        (_, None) => false,
        // The call and the rescue are on one line.
        ([], Some(_)) => true,
        // Since Ruby 3.4 a rescue has no frame of its own, but it still lies below the call.
        ([raise], Some(call)) if raise.function == call.function => raise.line > call.line,
        ([.., rescuer], Some(call)) => {
            method(rescuer) == method(call)
                && own.iter().any(|frame| frame.function.starts_with(b"rescue in "))
        }
    }
}

fn class_above<'a>(log: &mut Log<'a>, first: Line<'a>) -> &'a [u8] {
    for line in log.message_above(first) {
        // Rails writes `KeyError (message):`, and others `KeyError: message`.
        let mut words =
            line.text.split(|&byte| byte == b' ').map(|word| word.strip_suffix(b":").unwrap_or(word));
        let is_sure = |word: &&[u8]| {
            is_class(word) && (word.ends_with(b"Error") && *word != b"Error" || word.has("::"))
        };
        if let Some(class) = final_class(line.text).or_else(|| words.find(is_sure)) {
            log.record.start = line.start;
            return class;
        }
    }
    b""
}

fn read<'a>(log: &mut Log<'a>, first: Line<'a>) -> bool {
    // The quick test comes first, since most lines of a log get here.
    let has_heading_end = || final_class(first.text).is_some() && heading(first).is_some();
    let mut error = match first.text.last() {
        Some(b')') if has_heading_end() => after_heading(log, heading(first).unwrap_or_default()),
        Some(b'\'') if frame(first).is_some() => {
            let logged = log.above(first).next().and_then(|line| Some((line, logged_frame(line)?)));
            let above =
                logged.or_else(|| log.message_above(first).find_map(|line| Some((line, heading(line)?))));
            let mut error = match above {
                Some((line, error)) => {
                    log.record.start = line.start;
                    error
                }
                None => LoggedStack::error(class_above(log, first), Vec::new()),
            };
            if log.starts_with(first) {
                log.reject(first, LOST_START);
            }
            log.at = first.start;
            read_callers(log, &mut error);
            // Rails names the line behind each query in this way.
            if error.exception.is_empty() && error.frames.len() == 1 && !first.text.has("from ") {
                return false;
            }
            if first.text.first().is_some_and(u8::is_ascii_digit) && first.text.has(": from ") {
                error.frames.reverse();
                let mut last = log.take_if(heading).unwrap_or_default();
                last.frames.append(&mut error.frames);
                error = last;
            }
            error
        }
        _ => return false,
    };
    while let Some(line) = log.peek().filter(|line| !line.starts_record()) {
        let end = std::mem::replace(&mut log.at, line.end);
        let cause = heading(line).map(|cause| after_heading(log, cause));
        let Some(cause) = cause.filter(|cause| log.is_field || is_cause(&error, cause)) else {
            log.at = end;
            break;
        };
        error.replace_by_cause(cause);
    }
    log.add(error);
    true
}
