//! bpftrace's maps, as text or as JSON. Each map is an event.
//!
//! Keys that are not stacks become the roots. Stacks are taken to be listed as in
//! `@[kstack, ustack]`, the callee's first.

use std::sync::Arc;

use bstr::ByteSlice;
use serde_json::Value;
use stackmill_model::{Event, Unit};

use super::frame::FrameText;
use super::lines::Parser;
use super::log::{FrameRef, Log, Owner};
use super::syntax::{LOST_INDENTATION, first_word, group, hex, name_and_group, number, without_offset};
use super::{line_format, pattern};
use crate::Format;

pub const FORMAT: Format =
    line_format!("bpftrace", r"^Attach(ing|ed) \d+ probes?|^@\w*\[(.*, ?)?$|^@\w*\[.*\]: \d+$", Text);
pub const JSON_FORMAT: Format = line_format!("bpftrace-json", r#"^\{"type": ?"\w+", ?"data":"#, Json);

const NEGATIVE: &str = "the value is negative, and a weight cannot be";

/// One entry of a map.
struct Key {
    map: Arc<Event>,
    scalars: Vec<FrameRef>,
    /// Leaf first.
    frames: Vec<FrameRef>,
}

impl Key {
    fn new(map: &[u8]) -> Self {
        Self {
            map: Arc::new(Event::new(map.to_str_lossy(), Unit::Samples)),
            scalars: Vec::new(),
            frames: Vec::new(),
        }
    }

    /// Frames are indented, and the other keys are not.
    fn add_line(&mut self, line: &[u8], separator: &str, log: &mut Log) {
        if line.first().is_some_and(u8::is_ascii_whitespace) && !line.trim_ascii().is_empty() {
            self.frames.push(frame(line, log));
            return;
        }
        let line = line.trim_ascii();
        let scalars = line.strip_suffix(b",").unwrap_or(line).split_str(separator).map(<[u8]>::trim_ascii);
        self.scalars.extend(scalars.filter(|scalar| !scalar.is_empty()).map(|scalar| log.literal(scalar)));
    }

    fn close(mut self, weight: u64, log: &mut Log) {
        self.frames.extend(self.scalars.drain(..).rev());
        log.weigh(&self.map, &Owner::default(), weight, &mut self.frames);
    }
}

fn frame(line: &[u8], log: &mut Log) -> FrameRef {
    let mut text = FrameText::named(line.trim_ascii());
    let (address, rest) = first_word(line);
    if let (Some(address), (symbol, Some(module))) = (hex(address), name_and_group(rest)) {
        let inlined = module == b"inlined";
        text = FrameText {
            address: Some(address),
            module: if inlined { b"" } else { module },
            inlined,
            ..FrameText::named(symbol)
        };
    }
    if let Some(name) = text.function.strip_prefix(b"[inlined] ") {
        (text.function, text.inlined) = (name, true);
    }
    if let Some(found) = pattern!(r"^(.+?)@([^@]+:\d+)$").captures(text.function) {
        text = FrameText { function: group(&found, 1), ..text.at(group(&found, 2)) };
    }
    log.frame(FrameText { function: without_offset(text.function), ..text })
}

#[derive(Default)]
struct Text {
    open: Option<Key>,
    /// A closed key, and the sum of the histogram rows under it.
    histogram: Option<(Key, u64)>,
    /// A stack that `printf` printed.
    printed: Vec<FrameRef>,
}

impl Text {
    fn flush(&mut self, log: &mut Log) {
        if let Some((key, count)) = self.histogram.take() {
            key.close(count, log);
        }
        if !self.printed.is_empty() {
            log.count(&Owner::default(), 1, &mut self.printed);
        }
    }

    fn close(&mut self, key: Key, value: &[u8], log: &mut Log) {
        let total = value.rsplit_once_str("total ").map_or(value, |(_, total)| total);
        match number(total.strip_suffix(b" }").unwrap_or(total)) {
            Some(weight) => key.close(weight, log),
            None if value.is_empty() && !log.ends_abruptly => self.histogram = Some((key, 0)),
            None if total.starts_with(b"-") => log.reject_from(&key.map, NEGATIVE),
            None => log.reject_from(&key.map, "the value is not a number"),
        }
    }
}

impl Parser for Text {
    fn line(&mut self, line: &[u8], log: &mut Log) -> bool {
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
            self.printed.push(frame(line, log));
            return true;
        }
        self.flush(log);
        let mut rest = line;
        if let Some(opening) = pattern!(r"^(@\w*)\[").captures(line) {
            self.end(log);
            self.open = Some(Key::new(group(&opening, 1)));
            rest = line[group(&opening, 0).len()..].trim_ascii_start();
        } else if self.open.is_some() && !is_indented && !line.starts_with(b",") && !line.starts_with(b"]") {
            let Some(key) = self.open.take_if(|_| pattern!(r"^\S+\+\d+$").is_match(line)) else {
                return false;
            };
            log.reject_from(&key.map, LOST_INDENTATION);
        }
        let Some(key) = &mut self.open else { return line.starts_with(b"Attach") };
        let closing = rest.rsplit_once_str("]:").filter(|_| !is_indented);
        key.add_line(closing.map_or(rest, |(keys, _)| keys), ", ", log);
        if let Some(((_, value), key)) = closing.and_then(|closing| Some((closing, self.open.take()?))) {
            self.close(key, value.trim_ascii(), log);
        }
        true
    }

    fn depth(&self) -> usize {
        self.open.as_ref().map_or(self.printed.len(), |key| key.frames.len() + key.scalars.len())
    }

    fn end(&mut self, log: &mut Log) {
        self.flush(log);
        if self.open.take().is_some() {
            log.reject("the map's entry ends without its value");
        }
    }
}

#[derive(Default)]
struct Json;

impl Parser for Json {
    fn line(&mut self, line: &[u8], log: &mut Log) -> bool {
        if !line.starts_with(b"{") {
            return false;
        }
        let Ok(message) = serde_json::from_str::<Value>(&line.to_str_lossy()) else {
            log.reject("the line is not valid JSON");
            return true;
        };
        if message["type"] == "lost_events" {
            log.remark("events that bpftrace lost", message["data"]["events"].as_u64().unwrap_or(0));
        }
        let maps = message["data"]
            .as_object()
            .filter(|_| matches!(message["type"].as_str(), Some("map" | "hist" | "stats")));
        for (map, entries) in maps.into_iter().flatten() {
            let is_keyless = entries.get("total").is_some() && entries.get("average").is_some();
            for (text, value) in entries.as_object().filter(|_| !is_keyless).into_iter().flatten() {
                let mut key = Key::new(map.as_bytes());
                text.lines().for_each(|line| key.add_line(line.as_bytes(), ",", log));
                let rows = value.as_array().map(|rows| {
                    rows.iter().filter_map(|row| row["count"].as_u64()).fold(0, u64::saturating_add)
                });
                match value.as_u64().or(value["total"].as_u64()).or(rows) {
                    Some(weight) => key.close(weight, log),
                    None => log.reject_from(
                        &key.map,
                        if value.is_i64() { NEGATIVE } else { "the value is not a number" },
                    ),
                }
            }
        }
        true
    }

    fn end(&mut self, _: &mut Log) {}
}
