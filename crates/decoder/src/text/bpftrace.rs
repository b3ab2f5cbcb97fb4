//! bpftrace's maps, as text or as JSON. Each map is an event.
//!
//! Keys that are not stacks become the roots. Stacks are taken to be listed as in
//! `@[kstack, ustack]`, the callee's first.

use std::sync::Arc;

use bstr::ByteSlice;
use serde_json::Value;
use stackmill_model::{Event, Unit};

use super::builder::{FrameRef, SampleBuilder, SampleContext};
use super::frame::FrameText;
use super::lines::Parser;
use super::records::RecordParser;
use super::syntax::{
    LOST_INDENTATION, first_word, group, hex, is_digits, name_and_group, number, without_offset,
};
use super::{line_format, pattern};
use crate::Format;

pub const FORMAT: Format = line_format!(
    "bpftrace",
    r"^Attach(ing|ed) \d+ probes?|^@\w*\[(.*, ?)?$|^@\w*\[.*\]: \d+$",
    TextParser,
    records
);
pub const JSON_FORMAT: Format =
    line_format!("bpftrace-json", r#"^\{"type": ?"\w+", ?"data":"#, JsonParser, records);

const NEGATIVE: &str = "the value is negative, and a weight cannot be";

/// One entry of a map.
#[derive(Clone)]
struct MapEntry {
    map: Arc<Event>,
    scalars: Vec<FrameRef>,
    /// Leaf first.
    frames: Vec<FrameRef>,
}

impl MapEntry {
    /// `last_map` is that of the entry before, which is mostly the same.
    fn new(name: &[u8], last_map: &mut Option<Arc<Event>>) -> Self {
        last_map.take_if(|map| map.name.as_bytes() != name);
        let map = last_map.get_or_insert_with(|| Arc::new(Event::new(name.to_str_lossy(), Unit::Samples)));
        Self { map: map.clone(), scalars: Vec::new(), frames: Vec::with_capacity(32) }
    }

    /// Frames are indented, and the other keys are not.
    fn add_line(&mut self, line: &[u8], separator: &str, builder: &mut SampleBuilder) {
        let is_indented = line.first().is_some_and(u8::is_ascii_whitespace);
        let line = line.trim_ascii();
        if is_indented && !line.is_empty() {
            self.frames.push(frame(line, builder));
            return;
        }
        let scalars = line.strip_suffix(b",").unwrap_or(line).split_str(separator).map(<[u8]>::trim_ascii);
        self.scalars
            .extend(scalars.filter(|scalar| !scalar.is_empty()).map(|scalar| builder.literal(scalar)));
    }

    fn close(mut self, weight: u64, builder: &mut SampleBuilder) {
        self.frames.extend(self.scalars.drain(..).rev());
        builder.add_weighted(&self.map, &SampleContext::default(), weight, &mut self.frames);
    }
}

/// The function of `name+12`, which is how nearly all frames look.
#[inline]
fn plain_function(text: &[u8]) -> Option<&[u8]> {
    let digits = text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let name = text[..text.len() - digits].strip_suffix(b"+")?;
    (digits > 0 && *name.first()? != b'[').then_some(name)
}

fn frame(line: &[u8], builder: &mut SampleBuilder) -> FrameRef {
    let mut text = FrameText::named(line.trim_ascii());
    if let Some(function) = plain_function(text.function) {
        return builder.frame(FrameText::named(function));
    }
    if line.ends_with(b")")
        && let (address, rest) = first_word(line)
        && let (Some(address), (symbol, Some(module))) = (hex(address), name_and_group(rest))
    {
        let inlined = module == b"inlined";
        text = FrameText {
            address: Some(address),
            module: if inlined { b"" } else { module },
            inlined,
            ..FrameText::named(symbol)
        };
    }
    if let Some(name) = text.function.strip_prefix(b"[inlined] ") {
        text.function = name;
        text.inlined = true;
    }
    if let Some(at) = memchr::memrchr(b'@', text.function).filter(|&at| at > 0)
        && let position = &text.function[at + 1..]
        && position.rsplit_once_str(":").is_some_and(|(file, line)| !file.is_empty() && is_digits(line))
    {
        text = FrameText { function: &text.function[..at], ..text.at(position) };
    }
    builder.frame(FrameText { function: without_offset(text.function), ..text })
}

#[derive(Clone, Default)]
struct TextParser {
    open: Option<MapEntry>,
    /// A closed key, and the sum of the histogram rows under it.
    histogram: Option<(MapEntry, u64)>,
    /// A stack that `printf` printed, or that is the value of the key in `histogram`.
    printed: Vec<FrameRef>,
    last_map: Option<Arc<Event>>,
}

/// The name in `@name[`.
fn opened_map(line: &[u8]) -> Option<&[u8]> {
    let name = line.strip_prefix(b"@")?;
    let len = name.iter().position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')?;
    (name[len] == b'[').then_some(&line[..=len])
}

impl TextParser {
    fn flush(&mut self, builder: &mut SampleBuilder) {
        match self.histogram.take() {
            // The key of a stack is mostly an address or a thread, and the map holds one stack for it.
            Some((entry, _)) if !self.printed.is_empty() => {
                builder.add_weighted(&entry.map, &SampleContext::default(), 1, &mut self.printed);
            }
            Some((entry, count)) => entry.close(count, builder),
            None if !self.printed.is_empty() => builder.count_unseparated(&mut self.printed),
            None => {}
        }
    }

    fn close(&mut self, entry: MapEntry, value: &[u8], builder: &mut SampleBuilder) {
        if let Some(weight) = number(value) {
            return entry.close(weight, builder);
        }
        let total = value.rsplit_once_str("total ").map_or(value, |(_, total)| total);
        match number(total.strip_suffix(b" }").unwrap_or(total)) {
            Some(weight) => entry.close(weight, builder),
            None if value.is_empty() && !builder.ends_abruptly => self.histogram = Some((entry, 0)),
            None if total.starts_with(b"-") => builder.reject_from(&entry.map, NEGATIVE),
            None => builder.reject_from(&entry.map, "the value is not a number"),
        }
    }
}

impl RecordParser for TextParser {}

impl Parser for TextParser {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        if let (Some(entry), [b' ' | b'\t', ..]) = (&mut self.open, line) {
            entry.frames.push(frame(line, builder));
            return true;
        }
        if let Some((_, count)) = &mut self.histogram
            && let Some(row) = pattern!(r"^[\[(].*?[\])]\s+(\d+) \|").captures(line)
        {
            *count = count.saturating_add(number(group(&row, 1)).unwrap_or(0));
            return true;
        }
        let is_indented = line.first().is_some_and(u8::is_ascii_whitespace);
        if self.open.is_none()
            && is_indented
            && pattern!(r"\+\d+(@.*| \(.*\))?$|^\s+0x[0-9a-f]+$|^\s+\[inlined\] |^\t[0-9a-f]+ ")
                .is_match(line)
        {
            self.printed.push(frame(line, builder));
            return true;
        }
        self.flush(builder);
        let mut rest = line;
        if let Some(name) = opened_map(line) {
            self.end(builder);
            self.open = Some(MapEntry::new(name, &mut self.last_map));
            rest = line[name.len() + 1..].trim_ascii_start();
        } else if self.open.is_some() && !is_indented && !line.starts_with(b",") && !line.starts_with(b"]") {
            let Some(entry) = self.open.take_if(|_| pattern!(r"^\S+\+\d+$").is_match(line)) else {
                return false;
            };
            builder.reject_from(&entry.map, LOST_INDENTATION);
        }
        let Some(entry) = &mut self.open else { return line.starts_with(b"Attach") };
        let closing = if is_indented { None } else { rest.rsplit_once_str("]:") };
        entry.add_line(closing.map_or(rest, |(keys, _)| keys), ", ", builder);
        if let Some((_, value)) = closing
            && let Some(entry) = self.open.take()
        {
            self.close(entry, value.trim_ascii(), builder);
        }
        true
    }

    fn depth(&self) -> usize {
        self.open.as_ref().map_or(self.printed.len(), |entry| entry.frames.len() + entry.scalars.len())
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        self.flush(builder);
        if self.open.take().is_some() {
            builder.reject("the map's entry ends without its value");
        }
    }
}

#[derive(Clone, Default)]
struct JsonParser {
    last_map: Option<Arc<Event>>,
}

impl RecordParser for JsonParser {}

impl Parser for JsonParser {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        if !line.starts_with(b"{") {
            return false;
        }
        let Ok(message) = serde_json::from_str::<Value>(&line.to_str_lossy()) else {
            builder.reject("the line is not valid JSON");
            return true;
        };
        if message["type"] == "lost_events" {
            builder.remark("events that bpftrace lost", message["data"]["events"].as_u64().unwrap_or(0));
        }
        let maps = message["data"]
            .as_object()
            .filter(|_| matches!(message["type"].as_str(), Some("map" | "hist" | "stats")));
        for (map, entries) in maps.into_iter().flatten() {
            let is_keyless = entries.get("total").is_some() && entries.get("average").is_some();
            for (text, value) in entries.as_object().filter(|_| !is_keyless).into_iter().flatten() {
                let mut entry = MapEntry::new(map.as_bytes(), &mut self.last_map);
                let stack_value = value.as_str().filter(|value| value.starts_with('\n'));
                for line in stack_value.unwrap_or(text).lines() {
                    entry.add_line(line.as_bytes(), ",", builder);
                }
                let rows = value.as_array().map(|rows| {
                    rows.iter().filter_map(|row| row["count"].as_u64()).fold(0, u64::saturating_add)
                });
                match value.as_u64().or(value["total"].as_u64()).or(rows).or(stack_value.map(|_| 1)) {
                    Some(weight) => entry.close(weight, builder),
                    None => builder.reject_from(
                        &entry.map,
                        if value.is_i64() { NEGATIVE } else { "the value is not a number" },
                    ),
                }
            }
        }
        true
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {}

    fn end(&mut self, _: &mut SampleBuilder) {}
}
