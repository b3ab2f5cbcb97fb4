//! elfutils' `eu-stack`.

use bstr::ByteSlice;

use super::builder::{SampleBuilder, SampleContext};
use super::frame::FrameText;
use super::gdb::Backtrace;
use super::lines::Parser;
use super::records::RecordParser;
use super::syntax::{group, hex, number};
use super::{line_format, pattern};
use crate::Format;

pub const FORMAT: Format = line_format!("eu-stack", r"^TID \d+:\s*\n#0 ", EuStack, records);

#[derive(Clone, Default)]
struct EuStack {
    backtrace: Backtrace,
    /// The last frame's line, which the source position under it completes.
    last: Vec<u8>,
}

fn frame(line: &[u8]) -> Option<(u64, FrameText<'_>)> {
    let found = pattern!(r"^#(\d+) +(0x[0-9a-f]+)(?: - 1)?(.*)").captures(line)?;
    let rest = group(&found, 3);
    // A template's arguments can hold a minus as well.
    let is_module = |(_, text): &(&[u8], &[u8])| text.starts_with(b"/") || text.find_byteset(b">)").is_none();
    let (name, module) = rest.rsplit_once_str(" - ").filter(is_module).unwrap_or((rest, b""));
    let function = name.split_once_str("@").map_or(name, |(unversioned, _)| unversioned).trim_ascii();
    Some((
        number(group(&found, 1))?,
        FrameText { address: hex(group(&found, 2)), module, ..FrameText::named(function) },
    ))
}

impl RecordParser for EuStack {
    const HEADINGS: &[&str] = &["PID "];
}

impl Parser for EuStack {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let backtrace = &mut self.backtrace;
        if let Some((index, text)) = frame(line) {
            if backtrace.accepts(index, builder) {
                // Inlined frames repeat the address, and so does recursion, but with the same name.
                let callee = backtrace.stack.last_mut().filter(|callee| {
                    callee.text().address == text.address && callee.text().function != text.function
                });
                if let Some(callee) = callee {
                    *callee = builder.inlined(callee);
                }
                backtrace.stack.push(builder.frame(text));
                line.clone_into(&mut self.last);
            }
        } else if pattern!(r"^#\d+ ").is_match(line) {
            if backtrace.accepts(backtrace.stack.len().max(1) as u64, builder) {
                backtrace.reject("the frame has no address", builder);
            }
        } else if let Some(found) = pattern!(r"^(?:PID (\d+) - |TID (\d+):)").captures(line) {
            backtrace.close(builder);
            let [pid, tid] = [1, 2].map(|index| number(group(&found, index)).map(u64::cast_signed));
            backtrace.context =
                SampleContext { pid: pid.or(backtrace.context.pid), tid, ..SampleContext::default() };
        } else if let Some((last, (_, text))) =
            backtrace.stack.last_mut().zip(frame(&self.last)).filter(|_| line.starts_with(b"    "))
        {
            if !line.trim_ascii().starts_with(b"[") {
                *last = builder.frame(text.at(line.trim_ascii()));
            }
        } else {
            return false;
        }
        true
    }

    fn depth(&self) -> usize {
        self.backtrace.stack.len()
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        self.backtrace.discard();
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        self.backtrace.close(builder);
    }
}
