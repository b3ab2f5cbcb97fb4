//! SystemTap's `print_stack` and `print_backtrace`, with or without a count after each stack.

use super::builder::{FrameRef, SampleBuilder, SampleContext};
use super::frame::FrameText;
use super::lines::Parser;
use super::records::RecordParser;
use super::syntax::{first_word, group, hex, is_bad_count, number};
use super::{line_format, pattern};
use crate::Format;

pub const FORMAT: Format =
    line_format!("systemtap", r"^ ?0x[0-9a-f]+ : .+\+0x[0-9a-f]+/0x[0-9a-f]+", SystemTap, records);

#[derive(Clone, Default)]
struct SystemTap {
    stack: Vec<FrameRef>,
    /// Once a count has been seen, a stack without one is cut off, not a single sample.
    has_counts: bool,
}

impl RecordParser for SystemTap {}

impl Parser for SystemTap {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let text = line.trim_ascii();
        let frame = pattern!(
            r"^(?:Returning (?:from|to) *: +)?(?:(0x[0-9a-f]+)(?: : (.+?)(?:\+0x[0-9a-f]+(?:/0x[0-9a-f]+)?)?)?|(\S.*?)\+0x[0-9a-f]+)(?: at (\S+:\d+))?(?: \[([^\]]*?)(?:\+0x[0-9a-f/x]+)?\])?(?: \(inexact\))?$"
        );
        if let Some(found) = frame.captures(text) {
            // Only one of the two groups has matched.
            let function = group(&found, 2).max(group(&found, 3));
            let module = group(&found, 5);
            let frame = FrameText {
                address: hex(group(&found, 1)),
                module,
                is_kernel: module == b"kernel",
                ..FrameText::named(function)
            };
            self.stack.push(builder.frame(frame.at(group(&found, 4))));
        } else if text.starts_with(b"<no ") {
            self.stack.push(builder.frame(FrameText::default()));
        } else if let Some(count) = number(text).filter(|_| !self.stack.is_empty()) {
            self.has_counts = true;
            builder.count(&SampleContext::default(), count, &mut self.stack);
        } else if is_bad_count(text) && !self.stack.is_empty() {
            builder.reject_miscounted(&mut self.stack);
        } else if pattern!(r"^0x[0-9a-f]* ").is_match(text) {
            // A frame in a form that is not known here still holds its place in the stack.
            self.stack.push(builder.frame(FrameText::named(first_word(text).0)));
        } else {
            if !self.has_counts {
                self.end(builder);
            }
            return false;
        }
        true
    }

    fn depth(&self) -> usize {
        self.stack.len()
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        if self.has_counts {
            builder.reject_uncounted(&mut self.stack);
        } else if !self.stack.is_empty() {
            builder.count_unseparated(&mut self.stack);
        }
    }
}
