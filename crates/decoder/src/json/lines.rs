//! Our own JSON Lines: a sample on each line.

use std::ops::Range;
use std::sync::Arc;

use bstr::ByteSlice;
use bytes::Bytes;
use stackmill_model::stored::{StoredEvent, StoredFrame};
use stackmill_model::text::Decimal;
use stackmill_model::{Batch, Event, Label, LabelValue, Location, Place, Sample, SiteId, Stack, Visitor};

use super::number::Number;
use super::parser::{Fault, Parsed, Parser};
use super::recognise::{document_start, first_value_has};
use crate::Format;
use crate::depth::{MAX_FRAMES, TOO_DEEP};
use crate::text::chunks::{self, Splitter};
use crate::text::syntax::prefixed_hex;

const MAX_LABELS: usize = 1 << 16;
const TOO_MANY_LABELS: &str = "the sample has more labels than the limit of 65,536";

pub const FORMAT: Format =
    Format::new("jsonl", recognises, |trace| Ok(chunks::bare_decoder(trace.source, JsonLines)));

/// A first sample that is not written in full has nothing to tell it from a line of a log but that all its keys are ours.
fn recognises(head: &[u8]) -> bool {
    let has = |path| first_value_has(head, &[path]).is_some();
    let is_plain_sample = || {
        let line = document_start(head).and_then(|start| head[start..].trim_ascii_start().lines().next());
        let mut record = Record::default();
        record.read(&mut Parser::of_bytes(Bytes::copy_from_slice(line.unwrap_or_default()))).is_ok()
            && record.has_frames
            && (record.frames.is_empty() || has("frames/*/function"))
            && !record.has_foreign_key
    };
    has("weight") && (has("frames/*/inlined") && has("frames/*/function") || is_plain_sample())
}

struct JsonLines;

impl Splitter for JsonLines {
    fn split_point(&self, text: &[u8]) -> usize {
        chunks::after_last_line(text)
    }

    fn replay_len(&self) -> Option<u64> {
        Some(0)
    }

    fn batch(&mut self, chunk: Bytes) -> Option<Box<dyn Batch>> {
        (!chunk.is_empty()).then(|| Box::new(Lines(chunk)) as _)
    }
}

/// One line. Its ranges lie in `texts`, except those of the frames, which lie in the line.
#[derive(Default)]
struct Record {
    time: Option<u64>,
    unix_ns: Option<i64>,
    pid: Option<i64>,
    tid: Option<i64>,
    cpu: Option<u32>,
    comm: Option<Range<usize>>,
    event: StoredEvent<Range<usize>>,
    is_interval: bool,
    weight: Option<Decimal>,
    count: Option<u64>,
    labels: Vec<[Range<usize>; 2]>,
    frames: Vec<Range<usize>>,
    has_frames: bool,
    has_foreign_key: bool,
    texts: Vec<u8>,
}

impl Record {
    fn read(&mut self, parser: &mut Parser) -> Parsed {
        let Self { mut labels, mut frames, mut texts, .. } = std::mem::take(self);
        labels.clear();
        frames.clear();
        texts.clear();
        *self = Self { labels, frames, texts, ..Self::default() };
        parser.object(|parser, key| self.read_member(parser, key))?;
        if parser.peek().is_ok() { Err(Fault::Malformed) } else { Ok(()) }
    }

    fn read_member(&mut self, parser: &mut Parser, key: &[u8]) -> Parsed {
        match key {
            b"time_ns" => self.time = parser.integer()?,
            b"unix_ns" => self.unix_ns = parser.integer()?,
            b"pid" => self.pid = parser.integer()?,
            b"tid" => self.tid = parser.integer()?,
            b"cpu" => self.cpu = parser.integer()?,
            b"comm" => self.comm = self.read_text(parser)?,
            b"event" => self.event.name = self.read_text(parser)?,
            b"family" => self.event.family = self.read_text(parser)?,
            b"unit" => self.event.unit = self.read_text(parser)?,
            b"kind" => self.event.kind = self.read_text(parser)?,
            b"summed" => self.event.is_summed = parser.boolean()? == Some(true),
            b"interval" => self.is_interval = parser.boolean()? == Some(true),
            b"weight" => self.weight = parser.number()?.and_then(Number::to_weight),
            b"samples" => self.count = parser.integer()?,
            b"labels" => parser.object(|parser, key| {
                if self.labels.len() == MAX_LABELS {
                    return Err(Fault::Limit(TOO_MANY_LABELS));
                }
                let key = self.keep(key);
                let value = self.read_text(parser)?;
                self.labels.extend(value.map(|value| [key, value]));
                Ok(())
            })?,
            b"frames" => {
                self.has_frames = parser.peek()? == b'[';
                parser.array(|parser| {
                    self.frames.push(parser.span()?);
                    if self.frames.len() > MAX_FRAMES { Err(Fault::Limit(TOO_DEEP)) } else { Ok(()) }
                })?;
            }
            _ => {
                self.has_foreign_key = true;
                parser.skip()?;
            }
        }
        Ok(())
    }

    fn keep(&mut self, text: &[u8]) -> Range<usize> {
        self.texts.extend_from_slice(text);
        self.texts.len() - text.len()..self.texts.len()
    }

    fn read_text(&mut self, parser: &mut Parser) -> Parsed<Option<Range<usize>>> {
        Ok(parser.scalar()?.map(|text| self.keep(text)))
    }

    fn text(&self, place: &Range<usize>) -> &[u8] {
        &self.texts[place.clone()]
    }
}

struct Lines(Bytes);

/// What is reused from one line to the next.
#[derive(Default)]
struct LineReader {
    parser: Parser,
    record: Record,
    /// Most lines have the event of the line before.
    event: Option<Arc<Event>>,
    event_key: StoredEvent<Vec<u8>>,
    sites: Vec<SiteId>,
}

impl Batch for Lines {
    fn byte_size(&self) -> usize {
        self.0.len()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let (mut reader, mut lines, mut skipped) = (LineReader::default(), 0, 0);
        for line in self.0.lines() {
            lines += 1;
            match line.trim_ascii() {
                [] => {}
                // The end of a sample that has lost its start is damage, and a banner is not.
                line if !line.starts_with(b"{") && !line.ends_with(b"]}") => skipped += 1,
                line => {
                    if let Err(cause) = reader.read(self.0.slice_ref(line), visitor) {
                        visitor.reject(Place::Line(lines), cause);
                    }
                }
            }
        }
        chunks::reject_if_truncated(&self.0, lines, visitor);
        visitor.count_lines(lines, skipped);
    }
}

impl LineReader {
    fn read(&mut self, line: Bytes, visitor: &mut dyn Visitor) -> Result<(), &'static str> {
        let record = &mut self.record;
        self.parser.restart(line.clone());
        record.read(&mut self.parser).map_err(|fault| match fault {
            Fault::Cut => "the sample is cut off",
            Fault::Malformed => "the line is no JSON",
            Fault::Limit(cause) => cause,
        })?;
        let weight = record.weight.filter(|_| record.has_frames);
        let weight = weight.ok_or("the line lacks frames, or a weight of 0 or more")?;

        let stored = record.event.map(|place| record.text(place));
        if stored != self.event_key.map(Vec::as_slice) {
            self.event_key = stored.map(|text| text.to_vec());
            self.event = None;
        }
        let event = self.event.get_or_insert_with(|| Arc::new(stored.to_event()));
        let label = |[key, value]: &[Range<usize>; 2]| Label {
            key: record.text(key),
            value: LabelValue::Text(record.text(value)),
        };
        let labels = Vec::from_iter(record.labels.iter().map(label));
        let mut sample = Sample {
            time: record.time,
            is_interval: record.is_interval && weight.decimals == 0,
            unix_ns: record.unix_ns,
            pid: record.pid,
            tid: record.tid,
            cpu: record.cpu,
            comm: record.comm.as_ref().map(|place| record.text(place)),
            labels: &labels,
            decimals: weight.decimals,
            count: record.count.unwrap_or(1),
            ..Sample::new(event, weight.units)
        };
        if !visitor.admit(&mut sample) {
            return Ok(());
        }
        self.sites.clear();
        for place in record.frames.iter().rev() {
            let site =
                visitor.sites().intern_named(&line[place.clone()], || location(line.slice(place.clone())));
            self.sites.push(site.ok_or("a frame has no function")?);
        }
        visitor.keep(&sample, Stack::Sites(&self.sites));
        Ok(())
    }
}

/// An inlined frame is a location of its own, as in a log.
fn location(json: Bytes) -> Option<Location> {
    let (mut stored, mut function) = (StoredFrame::default(), None);
    let outcome = Parser::of_bytes(json).object(|parser, key| {
        match key {
            b"function" => function = parser.shared_text()?,
            b"module" => stored.module = parser.shared_text()?,
            b"address" => stored.address = parser.text()?.and_then(prefixed_hex),
            b"offset" => stored.offset = parser.text()?.and_then(prefixed_hex),
            b"origin" => stored.origin = parser.shared_text()?,
            b"file" => stored.frame.file = parser.shared_text()?,
            b"line" => stored.frame.line = parser.integer()?.unwrap_or(0),
            b"inlined" => stored.frame.inlined = parser.boolean()? == Some(true),
            _ => parser.skip()?,
        }
        Ok(())
    });
    outcome.ok()?;
    stored.frame.function = function?;
    Some(stored.into_location().recognising_stand_in())
}
