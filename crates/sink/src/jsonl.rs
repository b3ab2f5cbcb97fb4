//! JSON Lines: one sample a line, its frames from the leaf.

use std::io::{self, Write};
use std::sync::Arc;

use stackmill_model::stored::StoredEvent;
use stackmill_model::{Event, Frame, LabelSet, Location, Origin, RowBlock};

use crate::families::Families;
use crate::writer::RowWriter;

#[derive(Default)]
struct JsonLines {
    families: Families,
}

pub(crate) fn writer() -> Box<dyn RowWriter> {
    Box::new(JsonLines::default())
}

impl RowWriter for JsonLines {
    fn rows(&mut self, block: &RowBlock, out: &mut dyn Write) -> io::Result<()> {
        let frames_of = |index: usize| {
            let location = block.shown_location(index);
            location.frames.iter().map(|frame| around_address(&location, frame)).collect()
        };
        let encoded = (0..block.locations.len()).map(frames_of).collect::<io::Result<Vec<Vec<_>>>>()?;
        let mut last_event = None;
        let mut event_fields = Vec::new();
        let mut line = Vec::new();
        for row in &block.rows {
            line.clear();
            line.push(b'{');
            let numbers = [
                ("time_ns", row.time.map(i128::from)),
                ("unix_ns", row.unix_ns.map(i128::from)),
                ("pid", row.pid.map(i128::from)),
                ("tid", row.tid.map(i128::from)),
                ("cpu", row.cpu.map(i128::from)),
            ];
            for (key, number) in numbers {
                if let Some(number) = number {
                    write!(line, "\"{key}\":{number},")?;
                }
            }
            if let Some(comm) = &row.comm {
                text_field(&mut line, "comm", comm)?;
            }
            if !last_event.is_some_and(|last| Arc::ptr_eq(last, &row.event)) {
                last_event = Some(&row.event);
                event_fields = encode_event(&self.families.event_of(row))?;
            }
            line.extend_from_slice(&event_fields);
            if !row.labels.is_empty() {
                labels_field(&mut line, &row.labels)?;
            }
            if row.is_interval {
                line.extend_from_slice(b"\"interval\":true,");
            }
            if row.count != 1 {
                write!(line, "\"samples\":{},", row.count)?;
            }
            write!(line, "\"weight\":{},\"frames\":[", row.weight)?;
            for (&location, address) in block.stack(row).iter().zip(&block.addresses[row.stack.clone()]).rev()
            {
                for (before, after) in &encoded[location as usize] {
                    line.extend_from_slice(before);
                    if let Some(address) = address {
                        write!(line, "\"address\":\"{address:#x}\",")?;
                    }
                    line.extend_from_slice(after);
                }
            }
            line.pop_if(|last| *last == b',');
            line.extend_from_slice(b"]}\n");
            out.write_all(&line)?;
        }
        out.flush()
    }
}

fn encode_event(event: &Event) -> io::Result<Vec<u8>> {
    let StoredEvent { name, family, unit, kind, is_summed } = StoredEvent::of(event);
    let mut fields = Vec::new();
    for (key, text) in [("event", name), ("family", family), ("unit", unit), ("kind", kind)] {
        if let Some(text) = text {
            text_field(&mut fields, key, text.as_bytes())?;
        }
    }
    if is_summed {
        fields.extend_from_slice(b"\"summed\":true,");
    }
    Ok(fields)
}

/// A frame's text before and after its address, which alone can differ from sample to sample.
fn around_address(location: &Location, frame: &Frame) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let mut before = vec![b'{'];
    let mut after = Vec::new();
    text_field(&mut before, "function", &frame.function)?;
    if let Some(module) = &location.module {
        text_field(&mut before, "module", &module.path)?;
    }
    if let Some(offset) = location.offset {
        write!(after, "\"offset\":\"{offset:#x}\",")?;
    }
    let module = location.module.as_ref().map_or(&b""[..], |module| &module.path);
    if location.origin != Origin::of(module, location.address) {
        text_field(&mut after, "origin", location.origin.name().as_bytes())?;
    }
    if let Some(file) = &frame.file {
        text_field(&mut after, "file", file)?;
    }
    if frame.line != 0 {
        write!(after, "\"line\":{},", frame.line)?;
    }
    write!(after, "\"inlined\":{}}},", frame.inlined)?;
    Ok((before, after))
}

fn labels_field(out: &mut Vec<u8>, labels: &LabelSet) -> io::Result<()> {
    out.extend_from_slice(b"\"labels\":{");
    for (key, value) in labels.first_values() {
        serde_json::to_writer(&mut *out, &String::from_utf8_lossy(key.name()))?;
        out.push(b':');
        serde_json::to_writer(&mut *out, &String::from_utf8_lossy(&value.text()))?;
        out.push(b',');
    }
    out.pop();
    out.write_all(b"},")
}

fn text_field(out: &mut Vec<u8>, key: &str, text: &[u8]) -> io::Result<()> {
    write!(out, "\"{key}\":")?;
    serde_json::to_writer(&mut *out, &String::from_utf8_lossy(text))?;
    out.write_all(b",")
}
