//! DTrace aggregations: indented frames, then a count. Blank lines mean nothing.

use bstr::ByteSlice;

use super::builder::{FrameRef, SampleBuilder, SampleContext};
use super::frame::FrameText;
use super::lines::Parser;
use super::records::RecordParser;
use super::syntax::{indent, is_bad_count, number, without_offset};
use super::{line_format, pattern};
use crate::{Dialect, Format};

pub const FORMAT: Format = Format {
    dialect: Some(Dialect::Dtrace),
    ..line_format!(
        "dtrace",
        r"^[ \t]+(\S+`.+|0x[0-9a-f]+)\s*\n[ \t]+\d+\s*$|^CPU +ID +FUNCTION:NAME",
        DTrace,
        records
    )
};

#[derive(Clone, Default)]
struct DTrace {
    stack: Vec<FrameRef>,
}

impl RecordParser for DTrace {}

impl Parser for DTrace {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let text = line.trim_ascii();
        if indent(line) == 0 {
            return line.starts_with(b"CPU ");
        }
        if let Some(count) = number(text) {
            builder.count(&SampleContext::default(), count, &mut self.stack);
        } else if is_bad_count(text) && !self.stack.is_empty() {
            builder.reject_miscounted(&mut self.stack);
        } else if pattern!(r"^\d+ +\d+ +\S*:\S+").is_match(text) {
            // The line that names the probe.
            builder.reject_uncounted(&mut self.stack);
        } else if let Some((key, count)) =
            text.rsplit_once_str("  ").filter(|(_, count)| number(count).is_some() || is_bad_count(count))
        {
            // A key that is no stack shares its line with the count.
            self.stack.push(frame(key.trim_ascii(), builder));
            match number(count) {
                Some(count) => builder.count(&SampleContext::default(), count, &mut self.stack),
                None => builder.reject_miscounted(&mut self.stack),
            }
        } else {
            self.stack.push(frame(text, builder));
        }
        true
    }

    fn depth(&self) -> usize {
        self.stack.len()
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        builder.reject_uncounted(&mut self.stack);
    }
}

fn frame(text: &[u8], builder: &mut SampleBuilder) -> FrameRef {
    let (module, symbol) = text.split_once_str("`").unwrap_or((b"", text));
    let is_kernel = matches!(module, b"unix" | b"genunix" | b"kernel" | b"mach_kernel");
    builder.frame(FrameText { module, is_kernel, ..FrameText::named(without_offset(symbol)) })
}
