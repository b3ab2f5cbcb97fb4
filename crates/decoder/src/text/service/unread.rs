//! Lines that look like frames, in any language and behind any prefix.

use bstr::ByteSlice;

use crate::text::chunks::after_last_line;
use crate::text::pattern;

/// How much of an unread line a warning quotes.
const QUOTED_BYTES: usize = 120;

pub fn quoted(line: &[u8]) -> Vec<u8> {
    let end = line.char_indices().map(|(start, ..)| start).find(|&start| start >= QUOTED_BYTES);
    line[..end.unwrap_or(line.len())].trim_ascii().replace("\t", " ")
}

/// The start of the first such line in `text`.
pub fn find_frame(text: &[u8]) -> Option<usize> {
    frames_in(text).next().map(|start| after_last_line(&text[..start]))
}

/// An offset in each frame, of which a line can have several.
pub fn frames_in(text: &[u8]) -> impl Iterator<Item = usize> {
    let frame = pattern!(
        r#"(?x)
        \.(?:java|kt|scala|groovy|clj):\d+\)
        | \.[cm]?[jt]sx?:\d+:\d+\)
        | \.(?:cs|vb|fs):line\ \d
        | \)\ \[0x[0-9a-f]{5}\]\ in\ 
        | \.py\\?",\ line\ \d+,?\ in\ 
        | \.py:\d+\ in\ \S+\ +\xe2\x94\x82
        | \.go:\d+\ \+0x
        | \.rb:\d+:in\ [`']
        | \.php\(\d+\):\ 
        | \ at\ \S+\.rs:\d+:\d+$
        | \ \#\d+\ 0x[0-9a-f]+\ in\ 
        | \.rs\\?",\ line:\ \d
        | \.exs?:\d+:\ \S+/\d
        "#
    );
    frame.find_iter(text).map(|found| found.start())
}
