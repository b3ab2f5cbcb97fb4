//! The line that names an error's type, above frames that start with `at`.

use super::log::{LOST_START, Line, Log};
use crate::text::search::LineSearch;

const SUFFIXES: [&[u8]; 3] = [b"Exception", b"Error", b"Throwable"];
pub const UNREADABLE_FRAME: &str = "the frame is cut off or spoiled";

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.$+`\\".contains(&byte) || byte >= 0x80
}

/// Whether a message, an error's code or nothing follows a name.
fn is_before_message(rest: &[u8]) -> bool {
    matches!(rest, [] | [b':'] | [b':', b' ', ..])
        || matches!(rest, [b' ', b'[' | b'(', ..]) && (rest.has("]:") || rest.has("):"))
}

/// The name that a line starts with, if it is all of the line or comes before a message.
pub fn leading_type(text: &[u8]) -> Option<&[u8]> {
    let len = text.iter().position(|&byte| !is_name_byte(byte)).unwrap_or(text.len());
    let (name, rest) = text.split_at(len);
    let class = name.around_last(".").map_or(name, |(_, class)| class);
    let is_class = class.first().is_some_and(|first| !first.is_ascii_lowercase() && !first.is_ascii_digit());
    // A word in capitals is a level.
    (is_class && is_before_message(rest) && name.iter().any(u8::is_ascii_lowercase)).then_some(name)
}

/// The first name in a line that can only be an error's type, such as `TypeError` or `shop.Refused`.
pub fn sure_type(text: &[u8]) -> Option<&[u8]> {
    let mut bare_error = None;
    let mut at = 0;
    while at < text.len() {
        let len = text[at..].iter().take_while(|&&byte| is_name_byte(byte)).count();
        let (name, rest) = text[at..].split_at(len);
        if len > 0 && is_before_message(rest) {
            let has_suffix = SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
            let leads = at == 0 || text[..at].ends_with(b"\" ");
            // A logger may put `Error:` before the error, and a message may quote one.
            if SUFFIXES.contains(&name) && at > 0 {
                bare_error = bare_error.or(Some(name));
            } else if has_suffix || leads && name.contains(&b'.') && leading_type(&text[at..]).is_some() {
                return Some(name);
            }
        }
        at += len + 1;
    }
    bare_error
}

/// The type of the error whose first frame is `first`, with its line. The record then starts there.
/// `is_type` passes over types that belong to other languages, which a message may quote.
pub fn find_heading<'a>(log: &mut Log<'a>, first: Line<'a>, is_type: fn(&[u8]) -> bool) -> &'a [u8] {
    let nearest = log.above(first).next();
    if nearest.is_some_and(|line| line.text.starts_with(b"at ") && line.indent == first.indent) {
        log.reject(nearest.unwrap_or(first), UNREADABLE_FRAME);
    } else if log.starts_with(first) {
        log.reject(first, LOST_START);
    }
    // In .NET, the lines of inner exceptions follow the heading.
    let mut lines = log.message_above(first).filter(|line| !line.text.starts_with(b"--->"));
    let sure = lines.find_map(|line| Some((line, sure_type(line.text).filter(|name| is_type(name))?)));
    let found = sure.or_else(|| Some((nearest?, leading_type(nearest?.text)?)));
    let (line, name) = found.unwrap_or((first, b""));
    log.record.start = line.start;
    name
}

/// Whether a line in the place of a frame that starts with `at` is what is left of one.
pub fn is_spoiled_frame<'a>(log: &Log<'a>, line: Line<'a>) -> bool {
    line.indent > 0 && (line.text.starts_with(b"at ") || log.is_cut(line) && b"at".starts_with(line.text))
}
