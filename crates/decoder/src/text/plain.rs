//! Removes what terminals, mail and web pages add to a log: colours and no-break spaces.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::pattern;

const NO_BREAK_SPACE: &str = "\u{a0}";

/// A log that was copied from a mail or a web page has no-break spaces.
pub fn with_plain_spaces(text: &[u8]) -> Cow<'_, [u8]> {
    let has_any = memchr::memmem::find(text, NO_BREAK_SPACE.as_bytes()).is_some();
    if has_any { text.replace(NO_BREAK_SPACE, " ").into() } else { text.into() }
}

/// Programs colour their output on a terminal, and `script`, Docker or CI keeps the codes.
pub fn without_colours(text: &[u8]) -> Cow<'_, [u8]> {
    if text.contains(&0x1b) { pattern!(r"\x1b\[[0-9;]*[mK]").replace_all(text, b"") } else { text.into() }
}

/// Whether [`plain`] would surely change nothing.
#[inline]
pub fn is_plain(text: &[u8]) -> bool {
    memchr::memchr2(0x1b, 0xa0, text).is_none()
}

/// The text without colours and no-break spaces.
pub fn plain(text: &[u8]) -> Cow<'_, [u8]> {
    if is_plain(text) {
        return text.into();
    }
    match without_colours(text) {
        Cow::Borrowed(text) => with_plain_spaces(text),
        Cow::Owned(text) => with_plain_spaces(&text).into_owned().into(),
    }
}
