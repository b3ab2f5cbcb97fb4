//! speedscope's own format: sampled and evented profiles, which share one list of frames.

use bstr::ByteSlice;
use stackmill_model::stored::StoredThread;
use stackmill_model::{Event, EventKind, Owner, Text, Unit};

use super::document::{self, Document};
use super::intervals::Intervals;
use super::number::Number;
use super::parser::{Parsed, Parser};
use super::recognise::has_any;
use super::series::{Column, SERIES_BYTES, Series};
use super::stack_table::{EMPTY, MISSING, NO_LABELS, StackTable, stack_at, text_labels};
use crate::Format;
use crate::text::syntax::{thread_id, words};

pub const FORMAT: Format = document::format::<Speedscope>("speedscope", |head| {
    let paths = [
        "$schema/=https://www.speedscope.app/file-format-schema.json",
        "shared/frames/*/name",
        "profiles/*/type/=sampled",
        "profiles/*/type/=evented",
        "profiles/*/events/*/frame",
    ];
    has_any(head, &paths)
});

#[derive(Default)]
struct Speedscope {
    exporter: Option<Text>,
    frames: Vec<u32>,
    profiles: Vec<Profile>,
}

/// The opening or the closing of a frame.
struct FrameEvent {
    at: Number,
    frame: u32,
    is_opening: bool,
}

/// Until the frames have been read, the table's stacks hold indexes of them.
#[derive(Default)]
struct Profile {
    name: Option<Text>,
    unit: Option<Text>,
    stored: Option<StoredThread>,
    stacks: Vec<u32>,
    weights: Vec<Option<Number>>,
    events: Vec<FrameEvent>,
    offset: u64,
}

impl Document for Speedscope {
    fn read(&mut self, parser: &mut Parser, table: &mut StackTable) -> Parsed {
        parser.object(|parser, key| match key {
            b"exporter" => parser.shared_text().map(|exporter| self.exporter = exporter),
            b"shared" => parser.object(|parser, key| match key {
                b"frames" => parser.array(|parser| self.read_frame(parser, table)),
                _ => parser.skip(),
            }),
            b"profiles" => parser.array(|parser| {
                let mut profile = Profile { offset: parser.offset(), ..Profile::default() };
                let outcome = parser.object(|parser, key| profile.read_member(parser, key, table));
                parser.budget.hold(SERIES_BYTES);
                self.profiles.push(profile);
                outcome
            }),
            _ => parser.skip(),
        })
    }

    fn finish(mut self, table: &mut StackTable) -> Result<(), String> {
        let is_alone = self.profiles.len() == 1;
        for profile in std::mem::take(&mut self.profiles) {
            let (series, power) = self.series_of(&profile, is_alone);
            if profile.events.is_empty() {
                profile.add_sampled(table, series, power);
            } else {
                profile.add_evented(table, series, power);
            }
        }
        // A caller comes before its callees, so it is known by then whether it has a name.
        let mut stacks = vec![EMPTY];
        for (node, index) in table.nodes.iter_mut().zip(0..).skip(1) {
            node.frame = stack_at(&self.frames, node.frame);
            stacks.push(if node.frame == MISSING || stacks[node.parent as usize] == MISSING {
                MISSING
            } else {
                index
            });
        }
        for stack in table.series.iter_mut().flat_map(|series| &mut series.stacks) {
            *stack = stack_at(&stacks, *stack);
        }
        Ok(())
    }
}

impl Speedscope {
    fn read_frame(&mut self, parser: &mut Parser, table: &mut StackTable) -> Parsed {
        let (mut name, mut file, mut line) = (Vec::new(), Vec::new(), 0);
        parser.object(|parser, key| {
            match key {
                b"name" => parser.text_into(&mut name)?,
                b"file" => parser.text_into(&mut file)?,
                b"line" => line = parser.integer()?.unwrap_or(0),
                _ => parser.skip()?,
            }
            Ok(())
        })?;
        let frame = table.frame(if name.is_empty() { b"(anonymous)" } else { &name }, &file, line);
        parser.budget.push(&mut self.frames, frame);
        Ok(())
    }

    fn is_from(&self, tool: &str) -> bool {
        self.exporter.as_ref().is_some_and(|exporter| exporter.starts_with_str(tool))
    }

    /// A series without samples, and the power of ten that turns the profile's values into its event's unit.
    fn series_of(&self, profile: &Profile, is_alone: bool) -> (Series, u8) {
        // Unless it is told otherwise, py-spy leaves out the threads that wait.
        let kind = if self.is_from("py-spy") { EventKind::Cpu } else { EventKind::Wall };
        let time = Event::new("time", Unit::Nanoseconds).of_kind(kind);
        let (event, power) = match profile.unit.as_deref() {
            Some(b"nanoseconds") => (time, 0),
            Some(b"microseconds") => (time, 3),
            Some(b"milliseconds") => (time, 6),
            Some(b"seconds") => (time, 9),
            Some(b"bytes") => (Event::new("bytes", Unit::Bytes), 0),
            _ => (Event::unnamed(), 0),
        };
        let name = profile.name.clone().filter(|name| !name.is_empty());
        let mut series = match (&profile.stored, &name) {
            (Some(stored), _) => Series::new(stored.event(), stored.owner()),
            (None, Some(name)) if self.is_from("py-spy") => Series::new(event, py_spy_thread(name)),
            (None, Some(name)) if self.is_from("stackmill") => Series::new(event, released_thread(name)),
            // A lone profile's name is a title, often with a date, and as a root it would keep runs apart.
            (None, _) if is_alone => Series::new(event, Owner::default()),
            (None, _) => Series::new(event, Owner { comm: name.clone(), ..Owner::default() }),
        };
        if is_alone && series.header.owner == Owner::default() && !self.is_from("stackmill") {
            series.header.labels = text_labels([("profile", name)]);
        }
        series.header.offset = profile.offset;
        (series, power)
    }
}

impl Profile {
    fn read_member(&mut self, parser: &mut Parser, key: &[u8], table: &mut StackTable) -> Parsed {
        match key {
            b"name" => self.name = parser.shared_text()?,
            b"unit" => self.unit = parser.shared_text()?,
            b"stackmill" => self.stored = parser.flat_object()?,
            b"samples" => self.read_samples(parser, table)?,
            b"weights" => parser.numbers(&mut self.weights, |weight| weight)?,
            b"events" => parser.array(|parser| self.read_event(parser))?,
            _ => parser.skip()?,
        }
        Ok(())
    }

    fn read_samples(&mut self, parser: &mut Parser, table: &mut StackTable) -> Parsed {
        // The frames and stacks of the sample before, with which the next one mostly starts.
        let mut last: Vec<(u32, u32)> = Vec::new();
        parser.array(|parser| {
            let (mut stack, mut depth) = (EMPTY, 0);
            parser.array(|parser| {
                let frame = parser.integer()?.unwrap_or(MISSING);
                if last.get(depth).is_none_or(|&(known, _)| known != frame) {
                    last.truncate(depth);
                    if stack == MISSING {
                        return Ok(());
                    }
                    last.push((frame, table.stack(stack, frame, NO_LABELS)));
                }
                let (_, callee) = last[depth];
                stack = callee;
                depth += 1;
                Ok(())
            })?;
            parser.budget.push(&mut self.stacks, stack);
            Ok(())
        })
    }

    fn read_event(&mut self, parser: &mut Parser) -> Parsed {
        let mut event = FrameEvent { at: Number::default(), frame: MISSING, is_opening: false };
        parser.object(|parser, key| {
            match key {
                b"type" => event.is_opening = parser.text()? == Some(b"O"),
                b"at" => event.at = parser.number()?.unwrap_or_default(),
                b"frame" => event.frame = parser.integer()?.unwrap_or(MISSING),
                _ => parser.skip()?,
            }
            Ok(())
        })?;
        parser.budget.push(&mut self.events, event);
        Ok(())
    }

    /// Samples lie end to end, and so have no times.
    fn add_sampled(mut self, table: &mut StackTable, mut series: Series, power: u8) {
        // The weights follow the samples, so a file that is cut lacks some. Such samples can still be counted.
        let unweighted = self.stacks.split_off(self.weights.len().min(self.stacks.len()));
        table.remark(
            "samples without a weight, which only the event `samples` counts",
            unweighted.len() as u64,
        );
        let mut counted = Series::new(Event { rank: 1, ..Event::unnamed() }, series.header.owner.clone());
        counted.stacks = unweighted;
        counted.header.offset = self.offset;

        series.header.decimals = decimals_of(&series, self.weights.iter().flatten());
        let mut weights = Vec::new();
        for (&stack, weight) in self.stacks.iter().zip(&self.weights) {
            if let Some(weight) = weight.and_then(|weight| weight.scaled(power + series.header.decimals)) {
                series.stacks.push(stack);
                weights.push(weight);
            }
        }
        table.reject(
            "samples whose weight is negative, too large or no number",
            self.stacks.len() - weights.len(),
        );
        table.add_series(Series { weights: Column::Each(weights), ..series });
        table.add_series(counted);
    }

    fn add_evented(self, table: &mut StackTable, mut series: Series, power: u8) {
        let decimals = decimals_of(&series, self.events.iter().map(|event| &event.at));
        let (mut intervals, mut last, mut faulty) = (Intervals::default(), i64::MIN, 0);
        for event in &self.events {
            let time = event.at.scaled(power + decimals).filter(|&time| time >= last);
            let open_frame = table.nodes.get(intervals.stack() as usize).map(|node| node.frame);
            let fits = event.is_opening
                || intervals.depth() > 0 && open_frame.is_none_or(|open| open == event.frame);
            faulty += usize::from(time.is_none() || !fits);
            last = time.unwrap_or(last);
            if event.is_opening {
                intervals.open(last, table.stack(intervals.stack(), event.frame, NO_LABELS));
            } else {
                intervals.close(last);
            }
        }
        table.reject("events that are out of order, or close a frame that is not the innermost", faulty);
        table.remark(
            "frames that were never closed, and end with their profile's last event",
            intervals.depth() as u64,
        );

        series.header.event = Event { is_sampled: false, ..Event::clone(&series.header.event) }.into();
        series.header.decimals = decimals;
        let mut series = intervals.into_series(series);
        if series.header.event.unit != Unit::Nanoseconds {
            series.times = Vec::new();
            series.header.is_interval = false;
        }
        table.add_series(series);
    }
}

/// The decimal places that the values need. Nanoseconds and bytes are rounded.
fn decimals_of<'a>(series: &Series, values: impl Iterator<Item = &'a Number>) -> u8 {
    if series.header.event.unit.is_time_or_bytes() {
        0
    } else {
        values.map(|value| value.decimals()).max().unwrap_or(0)
    }
}

/// Reads `Process 7 Thread 0x7F3A "worker"`, of which the process and the name can be absent.
fn py_spy_thread(title: &Text) -> Owner {
    let (ids, name) = title.split_once_str("\"").unwrap_or((title, b""));
    let id_after = |word: &str| thread_id(words(ids).skip_while(|own| *own != word.as_bytes()).nth(1)?);
    let comm = name.strip_suffix(b"\"").filter(|name| !name.is_empty()).map(Text::from);
    Owner { pid: id_after("Process"), tid: id_after("Thread"), cpu: None, comm }
}

/// Reads `worker 7`, which is all that our first release says of a thread. `all` stands for no name.
fn released_thread(title: &Text) -> Owner {
    let with_id =
        title.rsplit_once_str(" ").and_then(|(name, id)| Some((name, Some(id.to_str().ok()?.parse().ok()?))));
    let (name, tid) = with_id.unwrap_or((title, None));
    Owner { tid, comm: (name != b"all").then(|| name.into()), ..Owner::default() }
}
