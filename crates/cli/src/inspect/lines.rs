//! Builds lines of text or JSON. A large binary has millions, so nothing here allocates for a
//! name that is plain ASCII.

use stackmill_debuginfo::SourceLine;
use stackmill_model::text::printable;

#[derive(Default)]
pub(super) struct Lines {
    pub bytes: Vec<u8>,
}

/// Whether the text needs no escaping. The loop has no early exit, so that it compiles to vector code.
fn is_plain(text: &[u8]) -> bool {
    text.iter().fold(true, |is_plain, &byte| {
        is_plain & matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\')
    })
}

impl Lines {
    pub fn raw(&mut self, text: &str) -> &mut Self {
        self.bytes.extend_from_slice(text.as_bytes());
        self
    }

    /// Adds text from a binary, made safe for a terminal.
    pub fn text(&mut self, text: &[u8]) -> &mut Self {
        if !is_plain(text) {
            return self.raw(&printable(text));
        }
        self.bytes.extend_from_slice(text);
        self
    }

    pub fn number(&mut self, number: u32) -> &mut Self {
        self.raw(itoa::Buffer::new().format(number))
    }

    pub fn hex(&mut self, number: u64) -> &mut Self {
        self.raw("0x");
        let digits = number.max(1).ilog2() / 4 + 1;
        for digit in (0..digits).rev() {
            self.bytes.push(b"0123456789abcdef"[(number >> (4 * digit)) as usize % 16]);
        }
        self
    }

    /// `FILE:LINE`, or nothing.
    pub fn position(&mut self, position: Option<&SourceLine>) -> &mut Self {
        match position {
            Some(position) => self.text(&position.file).raw(":").number(position.line),
            None => self,
        }
    }

    /// A JSON string, or `null`.
    pub fn string(&mut self, text: Option<&[u8]>) -> &mut Self {
        match text {
            None => self.raw("null"),
            Some(text) if is_plain(text) => {
                self.raw("\"").bytes.extend_from_slice(text);
                self.raw("\"")
            }
            Some(text) => self.raw(&serde_json::Value::from(printable(text)).to_string()),
        }
    }

    pub fn flag(&mut self, flag: bool) -> &mut Self {
        self.raw(if flag { "true" } else { "false" })
    }

    /// The JSON members `file` and `line`, after a comma and with a prefix.
    pub fn source(&mut self, prefix: &str, file: Option<&[u8]>, line: u32) -> &mut Self {
        self.raw(",\"").raw(prefix).raw("file\":").string(file).raw(",\"").raw(prefix).raw("line\":");
        if file.is_some() { self.number(line) } else { self.raw("null") }
    }

    pub fn source_at(&mut self, prefix: &str, position: Option<&SourceLine>) -> &mut Self {
        self.source(prefix, position.map(|at| &*at.file), position.map_or(0, |at| at.line))
    }
}
