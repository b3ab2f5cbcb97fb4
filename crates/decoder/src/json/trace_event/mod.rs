//! The Trace Event Format: nested spans, as clang and py-spy write them, and Chrome's timelines, which carry
//! V8's profiles.

mod event;
mod sampled;
mod spans;

use std::collections::BTreeMap;

use foldhash::HashMap;
use stackmill_model::{Clock, Event, EventKind, Interner, Owner, Text, Unit};

use self::event::{Id, TraceEvent};
use self::sampled::SampledStacks;
use self::spans::{Repairs, ThreadSpans};
use super::document::{self, Document};
use super::parser::{Fault, Parsed, Parser};
use super::recognise::{document_start, has_any};
use super::series::{SERIES_BYTES, Series};
use super::stack_table::{FRAME_BYTES, StackTable, text_labels};
use super::v8::CpuProfile;
use crate::Format;
use crate::date::{date_with_offset, is_date, recorded_clock};

pub const FORMAT: Format = document::format::<TraceEvents>("trace-event", recognises);

fn recognises(head: &[u8]) -> bool {
    let Some(start) = document_start(head).map(|start| head[start..].trim_ascii_start()) else {
        return false;
    };
    match start.strip_prefix(b"{").map(<[u8]>::trim_ascii_start) {
        None => has_any(head, &["*/ph/=B|E|X|M|P|I|i|b|e|n|s|t|f|C|R|N|O"]),
        // A trace may have no events.
        Some(members) if members.starts_with(b"\"traceEvents\"") => has_any(head, &["traceEvents"]),
        Some(_) => has_any(
            head,
            &["traceEvents/*/ph", "displayTimeUnit/=ms|ns", "stackFrames/*/parent", "samples/*/sf"],
        ),
    }
}

const OVERLAPPING: &str = "profiles that sampled a thread while another did, so that its time counts twice unless `--where profile=ID` picks one";

/// A process and a thread, as the trace calls them.
type ThreadKey = (Id, Id);

#[derive(Default)]
struct Thread {
    name: Option<Text>,
    spans: ThreadSpans,
}

/// A profile that `ProfileChunk` events extend.
#[derive(Default)]
struct ChunkedProfile {
    /// The thread of its `Profile` event. Chunks come from the sampler's thread.
    thread: Option<u32>,
    head: CpuProfile,
    chunks: Vec<(i64, CpuProfile)>,
}

#[derive(Default)]
struct TraceEvents {
    thread_keys: Interner<ThreadKey>,
    threads: Vec<Thread>,
    process_names: HashMap<Id, Text>,
    /// The frames and labels of spans.
    kinds: Interner<(u32, u32)>,
    /// The labels of spans, by their name and category.
    span_labels: HashMap<Vec<u8>, u32>,
    /// By process and id.
    chunked: BTreeMap<(Id, Id), ChunkedProfile>,
    /// The profiles that came in one event, each with its thread.
    whole: Vec<(u32, CpuProfile)>,
    sampled: SampledStacks,
    scratch: Vec<u8>,
}

impl Document for TraceEvents {
    fn read(&mut self, parser: &mut Parser, table: &mut StackTable) -> Parsed {
        if parser.peek()? == b'[' {
            return self.read_events(parser, table, true);
        }
        parser.object(|parser, key| {
            match key {
                b"traceEvents" => self.read_events(parser, table, false)?,
                b"stackFrames" => self.sampled.read_frames(parser, table)?,
                b"samples" => self.read_samples(parser, table)?,
                // clang's and PyTorch's dates of time 0.
                b"beginningOfTime" => table.clock = parser.scaled(3)?.map(|date| recorded_clock(0, date)),
                b"baseTimeNanoseconds" => table.clock = parser.integer()?.map(|date| recorded_clock(0, date)),
                b"metadata" => parser.object(|parser, key| read_metadata(parser, key, table))?,
                _ => parser.skip()?,
            }
            Ok(())
        })
    }

    fn finish(mut self, table: &mut StackTable) -> Result<(), String> {
        self.add_profiles(table);
        let has_spans = self.threads.iter().any(|thread| !thread.spans.is_empty());
        let sampled_event = if has_spans {
            Event::new("cpu", Unit::Nanoseconds).of_kind(EventKind::Cpu)
        } else {
            Event::new("wall", Unit::Nanoseconds).of_kind(EventKind::Wall)
        };
        std::mem::take(&mut self.sampled).add_to(table, |thread| self.series(thread, sampled_event.clone()));

        let wall = Event { is_sampled: false, rank: 1, ..Event::new("wall", Unit::Nanoseconds) };
        let (has_samples, mut repairs) = (!table.series.is_empty(), Repairs::default());
        for thread in 0..self.threads.len() {
            let series = self.series(thread as u32, wall.clone().of_kind(EventKind::Wall));
            std::mem::take(&mut self.threads[thread].spans).add_to(
                table,
                series,
                &self.kinds.values,
                &mut repairs,
            );
        }
        // Every timeline of a browser ends amid some spans, and most are read for their samples.
        if !has_samples {
            repairs.report(table);
        }
        let first = table.series.iter().filter_map(|series| series.times.first().copied()).min();
        if first.is_some_and(is_date) {
            table.clock = Some(recorded_clock(0, 0));
            table.dates_first_sample = false;
        }
        Ok(())
    }
}

/// Chrome's DevTools note when the recording was started, which is near its first event.
fn read_metadata(parser: &mut Parser, key: &[u8], table: &mut StackTable) -> Parsed {
    if key != b"startTime" {
        return parser.skip();
    }
    if let Some(unix_ns) = parser.text()?.and_then(date_with_offset) {
        table.clock = Some(Clock { time: 0, unix_ns, is_estimated: true });
        table.dates_first_sample = true;
    }
    Ok(())
}

impl TraceEvents {
    /// A bare array `may_be_open`: the format lets a program that ends abruptly leave out the `]`.
    fn read_events(&mut self, parser: &mut Parser, table: &mut StackTable, may_be_open: bool) -> Parsed {
        if !parser.enter(b'[')? {
            return Ok(());
        }
        let mut event = TraceEvent::default();
        loop {
            match parser.has_element() {
                Ok(true) => event.read(parser, table)?,
                Ok(false) => return Ok(()),
                Err(Fault::Cut) if may_be_open => return Ok(()),
                Err(fault) => return Err(fault),
            }
            self.add(&mut event, table);
        }
    }

    fn read_samples(&mut self, parser: &mut Parser, table: &mut StackTable) -> Parsed {
        let mut event = TraceEvent::default();
        parser.array(|parser| {
            event.read(parser, table)?;
            self.add_sample(&event, table);
            Ok(())
        })
    }

    fn add_sample(&mut self, event: &TraceEvent, table: &StackTable) {
        if let (Some(time), Some(frame)) = (event.time, &event.stack_frame) {
            let thread = self.thread(event, table);
            self.sampled.add_sample(thread, time, frame, table);
        }
    }

    fn thread(&mut self, event: &TraceEvent, table: &StackTable) -> u32 {
        let thread = self.thread_keys.intern((event.pid.clone(), event.tid.clone()));
        if thread as usize == self.threads.len() {
            table.budget.hold(SERIES_BYTES + event.pid.text_len() + event.tid.text_len());
            self.threads.push(Thread::default());
        }
        thread
    }

    fn add(&mut self, event: &mut TraceEvent, table: &mut StackTable) {
        match (event.phase, &event.name[..]) {
            (b'M', b"thread_name") => {
                let thread = self.thread(event, table);
                self.threads[thread as usize].name = event.args.shared_name(table);
            }
            (b'M', b"process_name") => {
                table.budget.hold(SERIES_BYTES + event.pid.text_len());
                self.process_names
                    .extend(event.args.shared_name(table).map(|name| (event.pid.clone(), name)));
            }
            (b'B' | b'E' | b'X', _) => self.add_span(event, table),
            (_, b"Profile" | b"ProfileChunk" | b"CpuProfile") => self.add_profile(event, table),
            (b'P', _) => self.add_sample(event, table),
            _ => {}
        }
    }

    fn add_span(&mut self, event: &TraceEvent, table: &mut StackTable) {
        // clang's rows of totals repeat the time several times over.
        if event.args.is_total && event.name.starts_with(b"Total ") {
            return;
        }
        let Some(time) = event.time else {
            return table.remark("spans without a time, which were left out", 1);
        };
        let kind = (event.phase != b'E').then(|| self.kind_of(event, table));
        let thread = self.thread(event, table);
        let spans = &mut self.threads[thread as usize].spans;
        match kind {
            Some(kind) if event.phase == b'X' => {
                spans.add_complete(time, event.duration(), kind, &table.budget)
            }
            _ => spans.add_mark(time, kind, &table.budget),
        }
    }

    fn kind_of(&mut self, event: &TraceEvent, table: &mut StackTable) -> u32 {
        let (args, name) = (&event.args, if event.name.is_empty() { b"(unnamed)" } else { &event.name[..] });
        let text = &mut self.scratch;
        text.clear();
        text.extend_from_slice(name);
        if !args.detail.is_empty() {
            text.push(b' ');
            text.extend_from_slice(&args.detail);
        }
        let frame = table.frame(text, &args.file, if args.file.is_empty() { 0 } else { args.line });

        text.clear();
        for part in [&(name.len() as u32).to_le_bytes()[..], name, &event.category] {
            text.extend_from_slice(part);
        }
        let labels = self.span_labels.get(&text[..]).copied().unwrap_or_else(|| {
            table.budget.hold(FRAME_BYTES + 2 * text.len());
            let labels = [("span", Some(name.into())), ("category", Some(event.category[..].into()))];
            let labels = table.label_set(text_labels(labels));
            self.span_labels.insert(text.clone(), labels);
            labels
        });
        let known = self.kinds.values.len();
        let kind = self.kinds.intern((frame, labels));
        table.budget.hold((self.kinds.values.len() - known) * 4 * size_of::<(u32, u32)>());
        kind
    }

    fn add_profile(&mut self, event: &mut TraceEvent, table: &StackTable) {
        let thread = self.thread(event, table);
        let mut profile = event.args.take_profile();
        table.budget.hold(2 * SERIES_BYTES + event.pid.text_len() + event.id.text_len());
        if event.name == b"CpuProfile" {
            return self.whole.push((thread, profile));
        }
        let chunked = self.chunked.entry((event.pid.clone(), event.id.clone())).or_default();
        if event.name == b"Profile" {
            profile.start = event.args.start.or(event.written_time);
            chunked.thread = Some(thread);
            chunked.head = profile;
        } else {
            // A trace whose buffer has overflowed lacks the `Profile` event.
            chunked.thread.get_or_insert(thread);
            chunked.head.start = chunked.head.start.or(event.written_time);
            chunked.chunks.push((event.time.unwrap_or(0), profile));
        }
    }

    /// Where there are samples, they tell more than the spans do, and so their event is the default.
    fn add_profiles(&mut self, table: &mut StackTable) {
        let mut profiles =
            Vec::from_iter(self.whole.drain(..).map(|(thread, profile)| (thread, None, profile)));
        for ((_, id), mut chunked) in std::mem::take(&mut self.chunked) {
            chunked.chunks.sort_by_key(|(time, _)| *time);
            for (_, chunk) in chunked.chunks {
                chunked.head.append(chunk);
            }
            let id = id.text().or_else(|| Some(id.number()?.to_string().as_bytes().into()));
            profiles.extend(chunked.thread.map(|thread| (thread, id, chunked.head)));
        }
        // The thread of each profile, and its first and last time.
        let mut covered = Vec::new();
        for (thread, id, profile) in profiles {
            let labels = text_labels([("process", self.process_name(thread)), ("profile", id)]);
            covered.extend(profile.add_to(table, self.owner(thread), labels).map(|times| (thread, times)));
        }
        covered.sort_unstable();
        let overlaps = covered
            .array_windows()
            .filter(|[(thread, (_, last)), (next_thread, (first, _))]| thread == next_thread && first < last);
        table.remark(OVERLAPPING, overlaps.count() as u64);
        if table.series.is_empty() {
            table.default_event = None;
        }
    }

    fn process_name(&self, thread: u32) -> Option<Text> {
        let (pid, _) = &self.thread_keys.values[thread as usize];
        self.process_names.get(pid).cloned().or_else(|| pid.text())
    }

    fn owner(&self, thread: u32) -> Owner {
        let (pid, tid) = &self.thread_keys.values[thread as usize];
        let comm = self.threads[thread as usize].name.clone().or_else(|| tid.text());
        Owner {
            pid: pid.number(),
            tid: tid.number(),
            cpu: None,
            comm: comm.or_else(|| self.process_name(thread)),
        }
    }

    fn series(&self, thread: u32, event: Event) -> Series {
        let mut series = Series::new(event, self.owner(thread));
        series.header.labels = text_labels([("process", self.process_name(thread))]);
        series
    }
}
