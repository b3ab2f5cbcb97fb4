//! Lines that look like frames, in any language and behind any prefix.

use bstr::ByteSlice;
use stackmill_model::{Place, Visitor};

use crate::text::chunks::after_last_line;
use crate::text::pattern;

/// How much of an unread line a warning quotes.
const QUOTED_BYTES: usize = 120;

/// The lines of a batch that look like frames, and belong to no stack that was read.
#[derive(Clone, Debug)]
pub struct UnreadFrames {
    pub lines: u64,
    first_line: u64,
    first_text: Vec<u8>,
}

impl UnreadFrames {
    /// The first line has yet to be counted in `lines`.
    pub fn starting_at(first_line: u64, text: &[u8]) -> Self {
        let end = text.char_indices().map(|(start, ..)| start).find(|&start| start >= QUOTED_BYTES);
        let first_text = text[..end.unwrap_or(text.len())].trim_ascii().replace("\t", " ");
        Self { lines: 0, first_line, first_text }
    }

    pub fn report(&self, visitor: &mut dyn Visitor) {
        visitor.note_unread_frames(self.lines, Place::Line(self.first_line), &self.first_text);
    }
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
