//! Python's tracebacks, which list the root first, and faulthandler's dumps, which list it last.

use stackmill_model::EventKind;

use super::builder::{FrameRef, SampleBuilder, SampleContext};
use super::frame::FrameText;
use super::lines::Parser;
use super::syntax::{LOST_INDENTATION, group, hex, indent, number};
use super::{line_format, pattern};
use crate::depth::{MAX_FRAMES, TOO_DEEP};
use crate::{Format, labels};

pub const FORMAT: Format = line_format!("python", r"\(most recent call (first|last)\):\s*$", Python);

#[derive(Default)]
struct Python {
    /// The open stack's thread, and whether its root comes first.
    open: Option<(SampleContext, bool)>,
    /// The width of the bar before the open stack's header.
    margin: usize,
    /// Whether the lines belong to a stack that was rejected.
    is_rejected: bool,
    stack: Vec<FrameRef>,
}

/// The type in a traceback's last line, `TYPE` or `TYPE: MESSAGE`. Empty for any other line.
fn exception_type(line: &[u8]) -> &[u8] {
    let found = pattern!(r"^([A-Za-z_\x80-\xff][\w.<>\x80-\xff]*)(?:: |:?$)").captures(line);
    let name = found.map_or(&[][..], |found| group(&found, 1));
    // A word in capitals is the level of the log's next line.
    if name.iter().all(u8::is_ascii_uppercase) { b"" } else { name }
}

impl Parser for Python {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        // An exception group draws a bar before its members' lines. Quoted source can start the same way.
        let bar = pattern!(r"^ *[|+] ").find(line).map_or(0, |bar| bar.end());
        let line = if bar == self.margin { &line[bar..] } else { line };
        let header = pattern!(
            r"(?:[Tt]hread (0x[0-9a-f]+)(?: \[(.*)\])?|Stack|Traceback) \(most recent call (first|last)\):$"
        );
        let frame =
            pattern!(r#"^\s+File "(.*)", line (\d+|\?\?\?|-1|None)(?:(,)? in (.+))?$"#).captures(line);
        // `print_stack` writes no header, and a log can lose one. Only a traceback has the comma.
        if let Some(found) = frame.as_ref().filter(|found| found.get(4).is_some() && !self.is_rejected) {
            self.open.get_or_insert_with(|| (SampleContext::default(), found.get(3).is_some()));
        }
        self.is_rejected &= indent(line) > 0;
        if let Some(header) = header.captures(line) {
            self.end(builder);
            let comm = header.get(2).map(|name| name.as_bytes().into());
            let context = SampleContext {
                tid: hex(group(&header, 1)).map(u64::cast_signed),
                comm,
                ..SampleContext::default()
            };
            self.margin = bar;
            self.is_rejected = false;
            self.open = Some((context, group(&header, 3) == b"last"));
        } else if self.open.is_none() {
            return line.starts_with(b"Timeout (");
        } else if let Some(found) = frame {
            // A syntax error ends in a place that is no call.
            if let Some(function) = found.get(4) {
                let line = number(group(&found, 2)).unwrap_or(0) as u32;
                self.stack.push(builder.frame(FrameText {
                    file: group(&found, 1),
                    line,
                    ..FrameText::named(function.as_bytes())
                }));
            }
        } else if let Some(repeat) = pattern!(r"^\s*\[Previous line repeated (\d+) more time").captures(line)
        {
            match number(group(&repeat, 1))
                .filter(|count| count.saturating_add(self.stack.len() as u64) <= MAX_FRAMES as u64)
            {
                Some(count) => {
                    if let Some(last) = self.stack.last().cloned() {
                        self.stack.extend(std::iter::repeat_n(last, count as usize));
                    }
                }
                None => self.reject(TOO_DEEP, builder),
            }
        } else if line.starts_with(b"  File \"") {
            self.reject("the frame has no line number and function", builder);
        } else if pattern!(r#"^File ".*", line "#).is_match(line) {
            self.reject(LOST_INDENTATION, builder);
        } else if indent(line) == 0 && !line.is_empty() {
            if let Some((context, true)) = &mut self.open {
                context.add_label(labels::EXCEPTION, exception_type(line));
            }
            self.end(builder);
        }
        true
    }

    fn depth(&self) -> usize {
        self.stack.len()
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        *self = Self { margin: self.margin, is_rejected: true, ..Self::default() };
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        if let Some((context, is_root_first)) = self.open.take() {
            if is_root_first {
                self.stack.reverse();
            }
            builder.set_kind(if is_root_first { EventKind::Errors } else { EventKind::Threads });
            builder.count(&context, 1, &mut self.stack);
        }
    }
}

impl Python {
    fn reject(&mut self, cause: &'static str, builder: &mut SampleBuilder) {
        *self = Self { margin: self.margin, is_rejected: true, ..Self::default() };
        builder.reject(cause);
    }
}
