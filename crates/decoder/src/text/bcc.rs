//! bcc's `profile`, `offcputime`, `offwaketime` and `stackcount`: frames, the thread, then a count.

use std::sync::Arc;

use stackmill_model::{Event, EventKind, Unit};

use super::builder::{FrameRef, SampleBuilder, SampleContext};
use super::frame::FrameText;
use super::lines::Parser;
use super::records::RecordParser;
use super::syntax::{group, hex, indent, number, without_offset};
use super::{line_format, pattern};
use crate::Format;

pub const FORMAT: Format = line_format!(
    "bcc",
    r#"^ +(- +.* \(\d+\)|target: +.*|\S.* \[\d+\])\s*\n +\d+\s*$|^Tracing \d+ functions for ""#,
    Bcc,
    records
);

#[derive(Clone, Default)]
struct Bcc {
    /// Set where the banner says that the counts are microseconds.
    waits: Option<Arc<Event>>,
    context: Option<SampleContext>,
    stack: Vec<FrameRef>,
}

impl RecordParser for Bcc {
    const HEADINGS: &[&str] = &["Tracing ", "Sampling at "];
}

impl Parser for Bcc {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let text = line.trim_ascii();
        if indent(line) == 0 {
            if line.is_empty() {
                self.end(builder);
            } else if pattern!(r"^Tracing .*\(us\)").is_match(line) {
                self.waits = Some(Arc::new(Event {
                    foreign_unit: Some("microseconds".to_owned()),
                    is_sampled: false,
                    ..Event::new("off-cpu-microseconds", Unit::Events)
                }));
            } else if pattern!(r"^Sampling at \d+ Hertz").is_match(line) {
                builder.set_kind(EventKind::Cpu);
            }
            return pattern!(r"^(Tracing|Sampling) ").is_match(line);
        }
        if let Some(context) = self.context.take() {
            match (number(text), &self.waits) {
                (Some(weight), Some(waits)) => builder.add_weighted(waits, &context, weight, &mut self.stack),
                (Some(count), None) => builder.count(&context, count, &mut self.stack),
                (None, _) => {
                    self.stack.clear();
                    builder.reject("a count should follow the thread's line");
                }
            }
        } else if let Some(found) =
            pattern!(r"^(?:- +(.*) \((\d+)\)|target: +(.*?)(?: (\d+))?)$").captures(text)
        {
            let [comm, pid] = [1, 2].map(|index| [group(&found, index), group(&found, index + 2)].concat());
            self.context = Some(SampleContext {
                comm: Some(comm.into()),
                pid: number(&pid).map(u64::cast_signed),
                ..SampleContext::default()
            });
        } else if let Some(found) = pattern!(r"^(.*) \[(\d+)\]$").captures(text) {
            let comm = Some(group(&found, 1).into());
            let pid = number(group(&found, 2)).map(u64::cast_signed);
            self.context = Some(SampleContext { comm, pid, ..SampleContext::default() });
        } else if let Some(count) = number(text).filter(|_| self.waits.is_none()) {
            // `stackcount` names no thread for kernel stacks, or for a single process.
            builder.count(&SampleContext::default(), count, &mut self.stack);
        } else if let Some(waker) = pattern!(r"^waker: +(.*?)(?: \d+)?$").captures(text) {
            self.stack.push(builder.literal(group(&waker, 1)));
        } else if pattern!(r"^--? +--?$").is_match(text) {
            self.stack.push(builder.literal(b"--"));
        } else if let Some(found) = pattern!(r"^(?:(?:0x)?([0-9a-f]{8,16}) +)?(.+?)(?: \[([^\[\]]+)\])?$")
            .captures(text)
            .filter(|_| text != b"--")
        {
            let frame = FrameText::named(without_offset(group(&found, 2)));
            self.stack.push(builder.frame(FrameText {
                address: hex(group(&found, 1)),
                module: group(&found, 3),
                ..frame
            }));
        }
        true
    }

    fn depth(&self) -> usize {
        self.stack.len()
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        // A thread's line without frames is a record too, and lacks its count as well.
        if self.context.take().is_some() {
            self.stack.push(builder.literal(b""));
        }
        builder.reject_uncounted(&mut self.stack);
    }
}
