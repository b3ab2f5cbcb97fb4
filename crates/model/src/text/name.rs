//! Names from a trace, which are bytes and not UTF-8, and their forms for outputs.

use std::borrow::Cow;
use std::sync::Arc;

use bstr::ByteSlice;

/// A shared name or path.
pub type Text = Arc<[u8]>;

/// The name of a frame outside any module, and of a stack without frames.
pub const UNKNOWN: &[u8] = b"[unknown]";

/// The part of a path after its last slash.
pub fn base_name(path: &[u8]) -> &[u8] {
    path.rfind_byte(b'/').map_or(path, |slash| &path[slash + 1..])
}

/// A name as one frame of folded text, which has no escapes.
pub fn foldable(name: &[u8]) -> Cow<'_, [u8]> {
    if name.find_byteset(b";\n\r").is_none() {
        return Cow::Borrowed(name);
    }
    let replace = |&byte: &u8| match byte {
        b';' => b':',
        b'\n' | b'\r' => b' ',
        other => other,
    };
    Cow::Owned(name.iter().map(replace).collect())
}

/// Text that can neither steer a terminal nor break an XML document.
pub fn printable(name: &[u8]) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let unfit = |c: char| c.is_control() || reorders(c) || matches!(c, '\u{fffe}' | '\u{ffff}');
    name.chars().map(|c| if unfit(c) { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_one_folded_frame() {
        assert_eq!(&*foldable(b"[u8; 4]\r\nx"), b"[u8: 4]  x");
    }

    #[test]
    fn control_characters_never_reach_the_terminal() {
        assert_eq!(printable(b"a\x1b[2J\xff\xc2\x9b"), "a\u{fffd}[2J\u{fffd}\u{fffd}");
    }
}
