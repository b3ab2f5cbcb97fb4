//! Go's goroutine dumps: panics, SIGQUIT, and the goroutine profile with `debug=1` or `debug=2`.

use std::collections::BTreeMap;

use stackmill_model::EventKind;

use super::builder::{FrameRef, SampleBuilder, SampleContext};
use super::frame::FrameText;
use super::lines::Parser;
use super::syntax::{BLANK_AFTER_HEADER, group, hex, last_group, number};
use super::{line_format, pattern};
use crate::{Format, labels};

pub const FORMAT: Format = line_format!("go", r"^goroutine (\d+ .*\[.*\]:|profile: total \d+)", Go);

#[derive(Default)]
struct Go {
    /// How many goroutines the open record stands for.
    count: Option<u64>,
    context: SampleContext,
    /// Whether a crash has been announced.
    has_crashed: bool,
    is_after_header: bool,
    /// A call is a frame only once its position has come, on the next line.
    call: Vec<u8>,
    stack: Vec<FrameRef>,
}

/// A service's own lines can land among the frames, and end in a parenthesis too.
fn is_call(line: &[u8]) -> bool {
    last_group(line).is_some_and(|(name, _)| !name.is_empty() && !name.contains(&b' '))
}

impl Parser for Go {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let is_after_header = std::mem::take(&mut self.is_after_header);
        if let Some(header) =
            pattern!(r"^(?:goroutine \d+ .*\[.*\]:$|(\d+) @( 0x[0-9a-f]+)*$)").captures(line)
        {
            self.end(builder);
            self.count = Some(number(group(&header, 1)).unwrap_or(1));
            self.context = SampleContext::default();
            if let Some(state) = pattern!(r"^goroutine [^\[]*\[([^,\]]*?)(?:[,\]]| labels:)").captures(line) {
                self.context.add_label(labels::STATE, group(&state, 1));
            }
            builder.set_kind(if self.has_crashed { EventKind::Errors } else { EventKind::Threads });
            // A profile can count goroutines that have no frames.
            self.is_after_header = !line.ends_with(b"@");
        } else if is_after_header && line.is_empty() {
            *self = Self { has_crashed: self.has_crashed, ..Self::default() };
            builder.reject(BLANK_AFTER_HEADER);
        } else if self.count.is_none() || line.is_empty() {
            self.end(builder);
            self.has_crashed |= pattern!(r"^fatal error: |\bpanic(?:: | serving | recovered)").is_match(line);
            return line.starts_with(b"goroutine profile:");
        } else if let Some(labels) = line.strip_prefix(b"# labels:") {
            // Go's quoting is JSON's, but for odd bytes.
            let labels: BTreeMap<String, String> = serde_json::from_slice(labels).unwrap_or_default();
            self.context.labels =
                labels.iter().map(|(key, value)| (key.as_bytes().into(), value.as_bytes().into())).collect();
        } else if let Some(found) =
            pattern!(r"^#\s+(0x[0-9a-f]+)(?:\s+(\S.*?)\+0x[0-9a-f]+\s+(.+))?$").captures(line)
        {
            let frame = FrameText { address: hex(group(&found, 1)), ..FrameText::named(group(&found, 2)) };
            self.stack.push(builder.frame(frame.at(group(&found, 3))));
        } else if let Some(position) =
            pattern!(r"^\s+(.+:\d+)( \+0x[0-9a-f]+)?( fp=.*| pc=.*)?$").captures(line)
        {
            if let Some((name, arguments)) = last_group(&self.call) {
                let frame = FrameText { inlined: arguments == b"...", ..FrameText::named(name) };
                self.stack.push(builder.frame(frame.at(group(&position, 1))));
            }
            self.call.clear();
        } else if line.starts_with(b"...") && line.ends_with(b"elided...") {
            self.stack.push(builder.literal(b"[frames elided]"));
        } else if is_call(line) && is_call(&self.call) {
            *self = Self { has_crashed: self.has_crashed, ..Self::default() };
            builder.reject("the call before this one has no position");
        } else if is_call(line)
            || self.call.is_empty() && line.ends_with(b")") && !line.starts_with(b"created by ")
            || builder.ends_abruptly && pattern!(r"^\S+\.\S*$|^\S+\(|^#\s+0x").is_match(line)
        {
            line.clone_into(&mut self.call);
        } else {
            // The goroutine that started this one is not its caller.
            return line.starts_with(b"created by ");
        }
        true
    }

    fn depth(&self) -> usize {
        self.stack.len()
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        *self = Self { has_crashed: self.has_crashed, ..Self::default() };
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        let is_cut = !std::mem::take(&mut self.call).is_empty() && builder.ends_abruptly;
        match self.count.take() {
            Some(_) if is_cut => builder.reject("the log is cut off inside a frame"),
            Some(count) => builder.count(&self.context, count, &mut self.stack),
            None => {}
        }
        self.stack.clear();
    }
}
