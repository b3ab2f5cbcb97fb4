//! Ruby's stackprof, as JSON or as the Marshal dump that it writes by default.

mod marshal;

use foldhash::HashMap;
use stackmill_model::{Diagnostic, Event, EventKind, LabelKey, LabelValue, Owner, Place, Text, Unit};

use super::document::{self, Document};
use super::number::Number;
use super::parser::{Parsed, Parser};
use super::recognise::has_any;
use super::series::{Column, Series};
use super::stack_table::{EMPTY, FRAME_BYTES, MISSING, StackTable};
use super::times::{accumulate, read_microseconds};
use crate::cursor::Cursor;
use crate::{DecodeError, Decoder, Format, Trace};

/// stackprof keeps this many frames, and loses the outer ones.
const MAX_DEPTH: usize = 2048;

pub const FORMAT: Format = Format { can_grow: false, ..Format::new("stackprof", recognises, open) };

fn recognises(head: &[u8]) -> bool {
    let is_empty_profile =
        || ["gc_samples", "missed_samples", "frames"].iter().all(|key| has_any(head, &[key]));
    marshal::is_stackprof(head) || has_any(head, &["frames/*/total_samples"]) || is_empty_profile()
}

fn open(trace: Trace) -> Result<Box<dyn Decoder>, DecodeError> {
    let mut cursor = Cursor::new(trace.source);
    cursor.need(marshal::MAGIC.len());
    if !cursor.rest().starts_with(marshal::MAGIC) {
        return document::open_at::<Stackprof>(cursor);
    }
    let (json, outcome) = marshal::to_json(&mut cursor);
    let cause = outcome.err().map(document::describe).transpose()?;
    let damage = cause.map(|cause| Diagnostic::damage_at(Place::Byte(cursor.offset()), cause));
    let mut parser = Parser::of_bytes(json.into());
    let (mut profile, mut table) = (Stackprof::default(), StackTable::new(parser.budget.clone()));
    // The JSON ends early only where the dump does.
    profile.read(&mut parser, &mut table).err().map(document::describe).transpose()?;
    document::decoder(profile, table, cursor.failure().map(Diagnostic::damage).or(damage))
}

#[derive(Default)]
struct Function {
    name: Vec<u8>,
    file: Vec<u8>,
    line: u32,
    /// The samples in which it is the innermost.
    samples: u64,
}

const SLOW_TIMER: &str = "samples that came more slowly than the stated interval, so that times may be too low (use `interval: 10000`)";

#[derive(Default)]
struct Stackprof {
    mode: Option<Text>,
    interval: Option<u64>,
    missed: u64,
    labels: Vec<(LabelKey, LabelValue<Text>)>,
    functions: Vec<(u64, Function)>,
    /// For each run of equal samples: the depth, the ids from the outermost, and the number of samples.
    raw: Vec<u64>,
    /// The raw stacks with lines in place of ids.
    raw_lines: Vec<u32>,
    timestamps: Vec<i64>,
    deltas: Vec<i64>,
}

impl Document for Stackprof {
    fn read(&mut self, parser: &mut Parser, _: &mut StackTable) -> Parsed {
        parser.object(|parser, key| {
            match key {
                b"mode" => self.mode = parser.shared_text()?,
                b"interval" => self.interval = parser.integer()?,
                b"missed_samples" => self.missed = parser.integer()?.unwrap_or(0),
                b"metadata" => parser.object(|parser, key| self.read_label(parser, key))?,
                b"frames" => parser.object(|parser, id| self.read_function(parser, id))?,
                b"raw" => {
                    parser.numbers(&mut self.raw, |id| id.and_then(Number::integer).unwrap_or(u64::MAX))?
                }
                b"raw_lines" => {
                    parser.numbers(&mut self.raw_lines, |line| line.and_then(Number::integer).unwrap_or(0))?
                }
                b"raw_sample_timestamps" => read_microseconds(parser, &mut self.timestamps)?,
                b"raw_timestamp_deltas" => read_microseconds(parser, &mut self.deltas)?,
                _ => parser.skip()?,
            }
            Ok(())
        })
    }

    fn finish(mut self, table: &mut StackTable) -> Result<(), String> {
        let time = |name, kind| Event::new(name, Unit::Nanoseconds).of_kind(kind);
        let (event, weight) = match (self.mode.as_deref(), self.interval) {
            (Some(b"cpu"), Some(interval)) => (time("cpu", EventKind::Cpu), interval.saturating_mul(1000)),
            (Some(b"wall"), Some(interval)) => (time("wall", EventKind::Wall), interval.saturating_mul(1000)),
            (Some(b"object"), interval) => {
                (Event::new("alloc", Unit::Events).of_kind(EventKind::Alloc), interval.unwrap_or(1))
            }
            _ => (Event::unnamed(), 1),
        };
        let runs = if self.raw.is_empty() { self.innermost_frames(table) } else { self.runs(table) };
        let total = runs.iter().fold(0u64, |total, (_, count)| total.saturating_add(*count));
        // Linux checks a CPU timer once in each tick, and stackprof does not notice.
        let is_slow = |interval: u64| {
            let punctual =
                self.deltas.iter().filter(|&&delta| delta.unsigned_abs() < interval.saturating_mul(3) / 2);
            self.deltas.len() >= 10 && punctual.count() < self.deltas.len() / 10
        };
        if event.kind == Some(EventKind::Cpu) && is_slow(weight) {
            table.remark(SLOW_TIMER, total);
        }
        let mut series = Series::new(event, Owner::default());
        series.times = self.take_times(total);
        if series.times.is_empty() {
            let (stacks, counts): (_, Vec<u64>) = runs.into_iter().unzip();
            series.stacks = stacks;
            series.weights = Column::Each(counts.iter().map(|count| count.saturating_mul(weight)).collect());
            series.counts = Column::Each(counts);
        } else {
            series.stacks = runs
                .into_iter()
                .flat_map(|(stack, count)| std::iter::repeat_n(stack, count as usize))
                .collect();
            series.weights = Column::Same(weight);
        }
        table.add_series(series);
        table.labels = self.labels.into_iter().collect();
        table.remark("samples that stackprof missed", self.missed);
        Ok(())
    }
}

impl Stackprof {
    fn read_label(&mut self, parser: &mut Parser, key: &[u8]) -> Parsed {
        let key = LabelKey::named(key);
        if let Some(value) = parser.scalar()?.map(Text::from).filter(|_| matches!(key, LabelKey::Other(_))) {
            parser.budget.hold(FRAME_BYTES + key.name().len() + value.len());
            self.labels.push((key, LabelValue::Text(value)));
        }
        Ok(())
    }

    fn read_function(&mut self, parser: &mut Parser, id: &[u8]) -> Parsed {
        let mut function = Function::default();
        parser.object(|parser, key| {
            match key {
                b"name" => parser.text_into(&mut function.name)?,
                b"file" => parser.text_into(&mut function.file)?,
                b"line" => function.line = parser.integer()?.unwrap_or(0),
                b"samples" => function.samples = parser.integer()?.unwrap_or(0),
                _ => parser.skip()?,
            }
            Ok(())
        })?;
        if function.name.is_empty() {
            function.name = b"(unknown)".to_vec();
        }
        parser.budget.hold(FRAME_BYTES + function.name.len() + function.file.len());
        let id = str::from_utf8(id).ok().and_then(|id| id.parse().ok());
        self.functions.extend(id.map(|id| (id, function)));
        Ok(())
    }

    /// Each run's stack and number of samples.
    fn runs(&self, table: &mut StackTable) -> Vec<(u32, u64)> {
        let functions: HashMap<_, _> = self.functions.iter().map(|(id, function)| (*id, function)).collect();
        let mut frames = HashMap::default();
        let [complete, truncated] = table.stack_ends();
        let (mut runs, mut at) = (Vec::new(), 0);
        while let Some(&depth) = self.raw.get(at) {
            let end = usize::try_from(depth).map_or(usize::MAX, |depth| depth.saturating_add(at + 1));
            let Some(&count) = self.raw.get(end) else {
                table.reject("stacks that are cut off", 1);
                break;
            };
            let mut stack = EMPTY;
            for index in at + 1..end {
                let (id, line) = (self.raw[index], self.raw_lines.get(index).copied().unwrap_or(0));
                let frame = *frames.entry((id, line)).or_insert_with(|| match functions.get(&id) {
                    Some(function) => function.frame(table, line),
                    None => MISSING,
                });
                stack = table.stack(stack, frame, if index - at >= MAX_DEPTH { truncated } else { complete });
            }
            runs.push((stack, count));
            at = end + 1;
        }
        runs
    }

    /// Without `raw`, the edges between frames cannot be joined into stacks.
    fn innermost_frames(&self, table: &mut StackTable) -> Vec<(u32, u64)> {
        let (mut runs, [_, truncated]) = (Vec::new(), table.stack_ends());
        for (_, function) in self.functions.iter().filter(|(_, function)| function.samples > 0) {
            let frame = function.frame(table, 0);
            runs.push((table.stack(EMPTY, frame, truncated), function.samples));
            table.remark(
                "samples without callers, which stackprof records only with `raw: true`",
                function.samples,
            );
        }
        runs
    }

    /// The time of each of `total` samples, or of none.
    fn take_times(&mut self, total: u64) -> Vec<i64> {
        if self.raw.is_empty() {
            return Vec::new();
        }
        if self.timestamps.len() as u64 == total {
            return std::mem::take(&mut self.timestamps);
        }
        let times = accumulate(std::mem::take(&mut self.deltas), 0);
        if times.len() as u64 == total { times } else { Vec::new() }
    }
}

impl Function {
    /// Without the line of a sample, the frame has that on which the function starts.
    fn frame(&self, table: &mut StackTable, line: u32) -> u32 {
        let file = if self.file == b"<cfunc>" { &[] } else { &self.file[..] };
        table.frame(&self.name, file, if line == 0 { self.line } else { line })
    }
}
