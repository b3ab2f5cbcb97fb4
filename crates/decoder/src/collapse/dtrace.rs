//! `stackcollapse.pl` and `inferno-collapse-dtrace`.

use bstr::ByteSlice;

use super::tidy::{count_folded, repair_rust};
use crate::text::builder::SampleBuilder;
use crate::text::lines::Parser;
use crate::text::pattern;

pub struct DTrace {
    includes_offsets: bool,
    /// All up to the first blank line is taken for the banner.
    is_past_banner: bool,
    has_counted: bool,
    /// Leaf first.
    frames: Vec<String>,
}

impl DTrace {
    pub fn new(includes_offsets: bool) -> Self {
        Self { includes_offsets, is_past_banner: false, has_counted: false, frames: Vec::new() }
    }

    fn tidy(&self, line: &str) -> String {
        let mut name = if self.includes_offsets { line } else { without_offset(line) };
        if let Some(scope) = name.find("::") {
            name = name[scope..].rfind(['(', '<']).map_or(name, |bracket| &name[..scope + bracket]);
        }
        if name.is_empty() {
            return "-".to_owned();
        }
        let name = match name.split_once('`') {
            Some((module, symbol)) => {
                let bare = if self.includes_offsets { without_offset(symbol) } else { symbol };
                format!("{module}`{}{}", repair_rust(bare.trim_end()), &symbol[bare.len()..])
            }
            None => name.to_owned(),
        };
        if !self.includes_offsets && !name.contains("->") {
            return name.replace(';', ":");
        }
        let part = |(depth, part): (usize, &str)| {
            part.trim_start_matches('L').replace(';', ":") + if depth > 0 { "_[i]" } else { "" }
        };
        name.split("->").enumerate().map(part).collect::<Vec<_>>().join(";")
    }
}

fn without_offset(name: &str) -> &str {
    name.rsplit_once('+').map_or(name, |(name, _)| name)
}

impl Parser for DTrace {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        let text = line.trim_ascii().to_str_lossy();
        let count = text.parse::<u64>().ok();
        // Another banner above DTrace's own can hold a blank line too.
        if !self.has_counted && pattern!(r"^CPU +ID +FUNCTION:NAME").is_match(line) {
            self.frames.clear();
            self.is_past_banner = false;
        }
        if text.is_empty() || !self.is_past_banner {
            builder.remark(
                "samples before the first blank line, left out as part of the banner",
                count.unwrap_or(0),
            );
            self.is_past_banner |= text.is_empty();
        } else if let Some(count) = count {
            self.has_counted = true;
            if let Some(leaf) = self.frames.first_mut().filter(|_| self.includes_offsets) {
                leaf.truncate(without_offset(leaf).len());
            }
            count_folded(&self.frames.drain(..).rev().collect::<Vec<_>>().join(";"), count, builder);
        } else {
            self.frames.push(self.tidy(&text));
        }
        true
    }

    fn depth(&self) -> usize {
        self.frames.len()
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        if !self.frames.is_empty() {
            builder.reject("the stack ends without its count");
        }
    }
}
