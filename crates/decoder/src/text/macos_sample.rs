//! macOS's `sample`: a tree for each thread, whose counts include the children's.

use stackmill_model::EventKind;

use super::builder::{FrameRef, SampleBuilder, SampleContext};
use super::frame::FrameText;
use super::lines::Parser;
use super::syntax::{group, hex, number};
use super::{line_format, pattern};
use crate::date::date_with_offset;
use crate::{Dialect, Format};

pub const FORMAT: Format = Format {
    dialect: Some(Dialect::Sample),
    ..line_format!("sample", r"^Call graph:\s*$|^Analysis of sampling ", MacSample)
};

/// The depth, the count and the rest of a line of the call graph.
pub fn row(line: &[u8]) -> Option<(usize, u64, &[u8])> {
    let found = pattern!(r"^    ([ +|:!]*)(\d+) (.*)").captures(line)?;
    Some((group(&found, 1).len() / 2, number(group(&found, 2))?, group(&found, 3)))
}

#[derive(Default)]
struct MacSample {
    is_in_graph: bool,
    has_graph: bool,
    /// A report that has its title is no excerpt, so a blank line follows its graph.
    has_title: bool,
    follows_blank: bool,
    /// Whether the last line of the input is only the start of a node.
    is_cut: bool,
    context: SampleContext,
    /// Under the thread, root first.
    path: Vec<FrameRef>,
    /// For the thread and each frame of the path, the count that no child has claimed.
    unclaimed: Vec<u64>,
}

impl MacSample {
    fn close_to(&mut self, depth: usize, builder: &mut SampleBuilder) {
        while self.unclaimed.len() > depth {
            if let Some(count @ 1..) = self.unclaimed.pop() {
                builder.count(&self.context, count, &mut self.path.iter().rev().cloned().collect());
            }
            self.path.pop();
        }
    }
}

impl Parser for MacSample {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let followed_blank = std::mem::replace(&mut self.follows_blank, line.is_empty());
        if line == b"Call graph:" || line.starts_with(b"Total number in stack") {
            self.close_to(0, builder);
            self.is_in_graph = line == b"Call graph:";
            self.has_graph |= self.is_in_graph;
            // Every thread is sampled, running or not.
            builder.set_kind(EventKind::Wall);
        } else if let Some(date) = line.strip_prefix(b"Date/Time:").and_then(date_with_offset) {
            self.context.unix_ns = Some(date);
            builder.note_date(0, date);
        } else if let Some(title) = pattern!(r"^Analysis of sampling .* \(pid (\d+)\)").captures(line) {
            self.context.pid = number(group(&title, 1)).map(u64::cast_signed);
            self.has_title = true;
        } else if self.is_in_graph && builder.ends_abruptly && !pattern!(r"\](  \S.*:\d+)?$").is_match(line) {
            if let Some((depth, ..)) = row(line) {
                self.close_to(depth, builder);
            }
            self.follows_blank = followed_blank;
            self.is_cut = !followed_blank;
        } else if self.is_in_graph && !line.is_empty() {
            let Some((depth, count, text)) = row(line).filter(|&(depth, ..)| depth <= self.unclaimed.len())
            else {
                builder.reject("the line is no node of the call graph");
                return true;
            };
            self.close_to(depth, builder);
            if let Some(parent) = self.unclaimed.last_mut() {
                *parent = parent.saturating_sub(count);
                let found =
                    pattern!(r"^(.*?)  \(in (.+?)\)(?: .*?\[(0x[0-9a-f]+)[^\]]*\](?:  (\S.*:\d+))?)?")
                        .captures(text);
                self.path.push(builder.frame(found.map_or(FrameText::named(text), |found| {
                    FrameText {
                        module: group(&found, 2),
                        address: hex(group(&found, 3)),
                        ..FrameText::named(group(&found, 1))
                    }
                    .at(group(&found, 4))
                })));
            } else {
                let thread = pattern!(r"^Thread_(\d+)(?:: (.+))?").captures(text);
                let name = thread
                    .as_ref()
                    .and_then(|thread| thread.get(2).or(thread.get(0)))
                    .map_or(text, |name| name.as_bytes());
                self.context.tid = thread.and_then(|thread| number(group(&thread, 1))).map(u64::cast_signed);
                self.context.comm = Some(name.into());
            }
            self.unclaimed.push(count);
        }
        true
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        self.path.clear();
        self.unclaimed.clear();
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        // The children that are missing would pass for their parents' own samples.
        let lacks_children = self.unclaimed.iter().rev().skip(1).any(|&count| count > 0);
        if self.is_in_graph && (self.is_cut || lacks_children || self.unclaimed.len() == 1) {
            builder.reject("the call graph is cut off");
        } else if !self.has_graph {
            builder.reject("the report ends without its call graph");
        } else {
            self.close_to(0, builder);
            if self.is_in_graph && self.has_title && !self.follows_blank {
                builder.reject("the call graph is cut off");
            }
        }
    }
}
