//! The decoder of the formats that are one document: it reads all of it, and then hands out its samples.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use bstr::ByteSlice;
use stackmill_model::{Clock, Diagnostic, Event, Interner, Place};

use super::batch::{DocumentBatch, Entry, SharedTables};
use super::budget::TOO_LARGE;
use super::parser::{Fault, Parsed, Parser};
use super::recognise::{MAX_BANNER, document_start};
use super::series::Series;
use super::stack_table::StackTable;
use crate::cursor::Cursor;
use crate::depth::MAX_FRAMES;
use crate::{DecodeError, Decoder, Findings, Format, Request, Step, Trace, TraceHeader};

/// A batch ends at this many frames, with each sample as 32 more.
const BATCH_FRAMES: usize = 1 << 19;
const FRAMES_PER_SAMPLE: usize = 32;

/// What a format keeps of a document while it is read.
pub trait Document: Default {
    /// After a fault, it still holds all that came before.
    fn read(&mut self, parser: &mut Parser, table: &mut StackTable) -> Parsed;

    /// Adds the series. An error says why the document cannot be read at all.
    fn finish(self, table: &mut StackTable) -> Result<(), String>;
}

pub const fn format<D: Document>(name: &'static str, recognises: fn(&[u8]) -> bool) -> Format {
    Format { can_grow: false, ..Format::new(name, recognises, open::<D>) }
}

fn open<D: Document>(trace: Trace) -> Result<Box<dyn Decoder>, DecodeError> {
    open_at::<D>(Cursor::new(trace.source))
}

pub fn open_at<D: Document>(mut cursor: Cursor) -> Result<Box<dyn Decoder>, DecodeError> {
    cursor.need(2 * MAX_BANNER);
    let banner = &cursor.rest()[..document_start(cursor.rest()).unwrap_or(0)];
    let lines = banner.lines().filter(|line| !line.trim_ascii().is_empty()).count() as u64;
    cursor.skip(banner.len() as u64);
    let mut parser = Parser::new(cursor);
    let mut table = StackTable::new(parser.budget.clone());
    if lines > 0 {
        table.diagnostics.push(Diagnostic::SkippedLines { lines });
    }
    let mut document = D::default();
    let outcome = match parser.peek() {
        Ok(b'{' | b'[') => document.read(&mut parser, &mut table),
        _ => return Err(DecodeError::Unreadable(parser.failure().unwrap_or("it is no JSON".to_owned()))),
    };
    let cause = match outcome {
        Ok(()) => {
            parser.peek().is_ok().then_some("more text follows the end of the profile, and was not read")
        }
        Err(fault) => Some(describe(fault)?),
    };
    let damage = cause.map(|cause| Diagnostic::damage_at(Place::Byte(parser.offset()), cause));
    decoder(document, table, parser.failure().map(Diagnostic::damage).or(damage))
}

/// The damage that a fault stands for. A limit leaves no result.
pub fn describe(fault: Fault) -> Result<&'static str, DecodeError> {
    match fault {
        Fault::Cut => Ok("the profile is cut off"),
        Fault::Malformed => Ok("the profile is damaged; reading stopped"),
        Fault::Limit(cause) => Err(DecodeError::Unreadable(cause.to_owned())),
    }
}

pub fn decoder(
    document: impl Document,
    mut table: StackTable,
    damage: Option<Diagnostic>,
) -> Result<Box<dyn Decoder>, DecodeError> {
    table.diagnostics.extend(damage.clone());
    if !table.budget.is_exceeded() {
        document.finish(&mut table).map_err(DecodeError::Unreadable)?;
    }
    if table.budget.is_exceeded() {
        return Err(DecodeError::Unreadable(TOO_LARGE.to_owned()));
    }
    // The missing frames are no news beside their cause.
    let is_whole = |series: &Series| series.stacks.iter().any(|&stack| (stack as usize) < table.nodes.len());
    match damage {
        Some(damage) if !table.series.iter().any(is_whole) => {
            Err(DecodeError::Unreadable(format!("no sample can be read: {damage}")))
        }
        _ => Ok(Box::new(DocumentDecoder::new(table))),
    }
}

/// The next sample of a series. Series without times come first, one after another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    time: Option<i64>,
    series: u32,
    index: usize,
}

struct DocumentDecoder {
    tables: Arc<SharedTables>,
    series: Vec<Series>,
    positions: BinaryHeap<Reverse<Position>>,
    /// The document's time that is 0 on the trace's clock, which has no negative times.
    origin: i64,
    header: TraceHeader,
    diagnostics: Vec<Diagnostic>,
}

impl DocumentDecoder {
    fn new(mut table: StackTable) -> Self {
        let diagnostics = table.take_diagnostics();
        let mut series = table.series;
        // Equal events are one allocation, which is how the workers recognise them.
        let mut events = Interner::<Arc<Event>>::default();
        let default_event = table.default_event.map(Arc::new).filter(|_| !series.is_empty());
        if let Some(event) = &default_event {
            events.intern(event.clone());
        }
        for one in &mut series {
            one.sort();
            let number = events.intern(one.header.event.clone());
            one.header.event = events.values[number as usize].clone();
        }
        events.values.sort_by_key(|event| event.rank);

        let first = series.iter().filter_map(|one| one.times.first().copied()).min();
        let last = series.iter().filter_map(|one| one.times.last().copied()).max();
        let origin = first.unwrap_or(0).min(0);
        let time_zero = first.map_or(0, |first| first.abs_diff(origin));
        let on_trace_clock = |clock: Clock| {
            let time = if table.dates_first_sample {
                time_zero
            } else {
                clock.time.saturating_add(origin.unsigned_abs())
            };
            Clock { time, ..clock }
        };
        let header = TraceHeader {
            time_zero: Some(time_zero),
            last_time: last.map(|last| last.abs_diff(origin)),
            default_event: default_event.or(events.values.first().cloned()),
            events: events.values.into(),
            clock: table.clock.map(on_trace_clock),
            labels: table.labels,
            ..TraceHeader::default()
        };
        let headers = series.iter().map(|one| one.header.clone()).collect();
        let tables = SharedTables {
            sites: table.sites,
            nodes: table.nodes,
            label_sets: table.label_sets.values,
            headers,
        };
        let start = |(number, one): (u32, &Series)| {
            Reverse(Position { time: one.times.first().copied(), series: number, index: 0 })
        };
        let positions = (0..).zip(&series).map(start).collect();
        Self { tables: Arc::new(tables), series, positions, origin, header, diagnostics }
    }
}

impl Decoder for DocumentDecoder {
    fn prepare(&mut self, request: Request) -> Result<(), DecodeError> {
        if request.only_sums && request.scope.time_range() == (0..u64::MAX) {
            let mut places = vec![0; self.tables.nodes.len()];
            for series in &mut self.series {
                series.sum_by_stack(&mut places);
            }
        }
        Ok(())
    }

    fn step(&mut self) -> Result<Step, DecodeError> {
        let (mut entries, mut frames) = (Vec::new(), 0);
        while frames < BATCH_FRAMES
            && let Some(mut next) = self.positions.peek_mut()
        {
            let Position { time, series: number, index } = next.0;
            let series = &self.series[number as usize];
            let stack = series.stacks[index];
            entries.push(Entry {
                series: number,
                stack,
                time: time.map(|time| time.abs_diff(self.origin)),
                weight: series.weights.get(index),
                count: series.counts.get(index),
            });
            let depth = self.tables.nodes.get(stack as usize).map_or(0, |node| node.depth as usize);
            frames += FRAMES_PER_SAMPLE + if depth > MAX_FRAMES { 0 } else { depth };
            if index + 1 < series.stacks.len() {
                next.0 =
                    Position { time: series.times.get(index + 1).copied(), series: number, index: index + 1 };
            } else {
                PeekMut::pop(next);
            }
        }
        if entries.is_empty() {
            return Ok(Step::End);
        }
        Ok(Step::Batch(Box::new(DocumentBatch { tables: self.tables.clone(), entries })))
    }

    fn header(&self) -> TraceHeader {
        self.header.clone()
    }

    fn finish(self: Box<Self>) -> Findings {
        Findings { diagnostics: self.diagnostics, ..Findings::default() }
    }
}
