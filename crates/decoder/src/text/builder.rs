//! Collects the samples that a line parser finds, and turns them into batches.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::text::Decimal;
use stackmill_model::{
    Batch, Clock, Event, EventKind, Label, LabelValue, Location, Place, Sample, Stack, Text, Visitor,
};

use super::frame::FrameText;
use crate::date::recorded_clock;
use crate::depth::{MAX_FRAMES, TOO_DEEP};

/// How many distinct frames are interned, so that an endless log does not fill the memory.
const MAX_INTERNED_FRAMES: usize = 1 << 16;
/// A short line can stand for a deep stack, so the length of a chunk does not bound its batch.
const FRAMES_PER_BATCH: usize = 1 << 20;

#[derive(Debug)]
pub struct InternedFrame {
    /// Bytes that are equal for equal frames.
    key: Vec<u8>,
    pub location: Location,
}

pub type FrameRef = Arc<InternedFrame>;

/// A sample's thread, time and labels. What the log does not say is `None`.
#[derive(Clone, Debug, Default)]
pub struct SampleContext {
    pub time: Option<u64>,
    pub unix_ns: Option<i64>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<u32>,
    pub comm: Option<Text>,
    /// Further keys and values.
    pub labels: Vec<(Text, Text)>,
}

impl SampleContext {
    pub fn add_label(&mut self, key: &[u8], value: &[u8]) {
        if !value.is_empty() && self.labels.iter().all(|(known, _)| **known != *key) {
            self.labels.push((key.into(), value.into()));
        }
    }
}

#[derive(Debug)]
enum ParsedRecord {
    Sample {
        event: Arc<Event>,
        context: SampleContext,
        weight: Decimal,
        stack: Vec<FrameRef>,
    },
    /// With an event, the record is rejected only if that event is chosen.
    Malformed {
        event: Option<Arc<Event>>,
        line: u64,
        cause: &'static str,
    },
}

#[derive(Debug, Default)]
struct ParsedBatch {
    list: Vec<ParsedRecord>,
    frames: usize,
    lines: u64,
    skipped: u64,
    remarks: BTreeMap<&'static str, u64>,
}

#[derive(Debug)]
pub struct SampleBuilder {
    batch: ParsedBatch,
    frames: HashMap<Vec<u8>, FrameRef>,
    key: Vec<u8>,
    /// The event of a log that only counts stacks.
    samples: Arc<Event>,
    /// Whether `samples` has been used, and so can no longer change.
    has_counted: bool,
    /// Whether the next record to end belongs to damage that has been reported.
    discards_next: bool,
    /// The clock that the log's first date gives.
    pub(super) clock: Option<Clock>,
    /// Whether the current line is the last, and has no newline: it may have been cut.
    pub ends_abruptly: bool,
}

impl Default for SampleBuilder {
    fn default() -> Self {
        Self {
            batch: ParsedBatch::default(),
            frames: HashMap::default(),
            key: Vec::new(),
            samples: Arc::new(Event::unnamed()),
            has_counted: false,
            discards_next: false,
            clock: None,
            ends_abruptly: false,
        }
    }
}

impl SampleBuilder {
    pub fn frame(&mut self, text: FrameText<'_>) -> FrameRef {
        let FrameText { function, module, file, line, address, inlined, is_kernel } = text;
        self.key.clear();
        self.key.extend([u8::from(inlined), is_kernel.into(), address.is_some().into()]);
        for number in [address.unwrap_or(0), line.into(), function.len() as u64, module.len() as u64] {
            self.key.extend(number.to_le_bytes());
        }
        for part in [function, module, file] {
            self.key.extend_from_slice(part);
        }
        self.intern(|| text.location())
    }

    /// A frame whose name is kept to the letter, even if it is empty or only an address.
    pub fn literal(&mut self, name: &[u8]) -> FrameRef {
        self.key.clear();
        self.key.push(u8::MAX);
        self.key.extend_from_slice(name);
        self.intern(|| Location::named(name))
    }

    /// The same frame, known to be inlined into the next.
    pub fn inlined(&mut self, frame: &FrameRef) -> FrameRef {
        self.key.clone_from(&frame.key);
        self.key[0] = 1;
        self.intern(|| {
            let mut location = frame.location.clone();
            for frame in &mut location.frames {
                frame.inlined = !location.is_unnamed;
            }
            location
        })
    }

    fn intern(&mut self, describe: impl FnOnce() -> Location) -> FrameRef {
        if let Some(known) = self.frames.get(&self.key) {
            return known.clone();
        }
        if self.frames.len() >= MAX_INTERNED_FRAMES {
            self.frames.clear();
        }
        let frame = Arc::new(InternedFrame { key: self.key.clone(), location: describe() });
        self.frames.insert(self.key.clone(), frame.clone());
        frame
    }

    /// Says what [`Self::count`] counts. All counted stacks of a log are one event, so the first stack decides.
    pub fn set_kind(&mut self, kind: EventKind) {
        if !self.has_counted {
            self.samples = Arc::new(Event::unnamed().of_kind(kind));
        }
    }

    /// Notes the date at a time on the log's clock, which is 0 if it has none.
    pub fn note_date(&mut self, time: u64, unix_ns: i64) {
        self.clock.get_or_insert(recorded_clock(time, unix_ns));
    }

    /// Adds a stack that was seen `count` times, leaf first. It is taken out of `stack`.
    pub fn count(&mut self, context: &SampleContext, count: u64, stack: &mut Vec<FrameRef>) {
        self.has_counted = true;
        self.add_weighted(&self.samples.clone(), context, count, stack);
    }

    /// Adds a stack, leaf first, with a weight of some event. It is taken out of `stack`.
    pub fn add_weighted(
        &mut self,
        event: &Arc<Event>,
        context: &SampleContext,
        weight: u64,
        stack: &mut Vec<FrameRef>,
    ) {
        self.add(event, context, Decimal { units: weight, decimals: 0 }, stack.drain(..).rev().collect());
    }

    /// Adds a stack, root first.
    pub fn add(
        &mut self,
        event: &Arc<Event>,
        context: &SampleContext,
        weight: Decimal,
        stack: Vec<FrameRef>,
    ) {
        if std::mem::take(&mut self.discards_next) {
            return;
        }
        if stack.len() > MAX_FRAMES {
            return self.reject_from(event, TOO_DEEP);
        }
        self.batch.frames += stack.len();
        self.batch.list.push(ParsedRecord::Sample {
            event: event.clone(),
            context: context.clone(),
            weight,
            stack,
        });
    }

    pub fn discard_next_sample(&mut self) {
        self.discards_next = true;
    }

    /// Rejects the record that the current line belongs to.
    pub fn reject(&mut self, cause: &'static str) {
        self.discards_next = false;
        self.batch.list.push(ParsedRecord::Malformed { event: None, line: self.batch.lines, cause });
    }

    pub fn reject_from(&mut self, event: &Arc<Event>, cause: &'static str) {
        self.discards_next = false;
        self.batch.list.push(ParsedRecord::Malformed {
            event: Some(event.clone()),
            line: self.batch.lines,
            cause,
        });
    }

    /// Rejects frames that have no count, for formats where that comes last.
    pub fn reject_uncounted(&mut self, stack: &mut Vec<FrameRef>) {
        if stack.drain(..).count() > 0 {
            self.reject("the stack ends without its count");
        }
    }

    /// Rejects frames whose count is unusable, so that they do not join the next stack.
    pub fn reject_miscounted(&mut self, stack: &mut Vec<FrameRef>) {
        stack.clear();
        self.reject("the count is not a whole number of 0 or more");
    }

    pub fn remark(&mut self, what: &'static str, count: u64) {
        if count > 0 {
            let total = self.batch.remarks.entry(what).or_default();
            *total = total.saturating_add(count);
        }
    }

    pub(super) fn begin_line(&mut self, ends_abruptly: bool) {
        // After a part of a line comes the rest of the same.
        self.batch.lines += u64::from(!self.ends_abruptly);
        self.ends_abruptly = ends_abruptly;
    }

    pub(super) fn skip_line(&mut self) {
        self.batch.skipped += 1;
    }

    pub(super) fn is_full(&self) -> bool {
        self.batch.frames >= FRAMES_PER_BATCH
    }

    pub(super) fn take_batch(&mut self) -> Box<dyn Batch> {
        Box::new(std::mem::take(&mut self.batch))
    }
}

impl Batch for ParsedBatch {
    fn byte_size(&self) -> usize {
        size_of_val(&*self.list) + size_of::<FrameRef>() * self.frames
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let mut sites = Vec::new();
        let mut labels = Vec::new();
        for entry in &self.list {
            match entry {
                ParsedRecord::Sample { event, context, weight, stack } => {
                    labels.clear();
                    labels.extend(
                        context
                            .labels
                            .iter()
                            .map(|(key, value)| Label { key, value: LabelValue::Text(value) }),
                    );
                    let mut sample = Sample {
                        time: context.time,
                        unix_ns: context.unix_ns,
                        pid: context.pid,
                        tid: context.tid,
                        cpu: context.cpu,
                        comm: context.comm.as_deref(),
                        labels: &labels,
                        decimals: weight.decimals,
                        ..Sample::new(event, weight.units)
                    };
                    if visitor.admit(&mut sample) {
                        let table = visitor.sites();
                        sites.clear();
                        sites.extend(stack.iter().filter_map(|frame| {
                            table.intern_named(&frame.key, || Some(frame.location.clone()))
                        }));
                        visitor.keep(&sample, Stack::Sites(&sites));
                    }
                }
                ParsedRecord::Malformed { event, line, cause } => {
                    if event.as_ref().is_none_or(|event| visitor.admit(&mut Sample::new(event, 0))) {
                        visitor.reject(Place::Line(*line), cause);
                    }
                }
            }
        }
        for (what, &count) in &self.remarks {
            visitor.remark(what, count);
        }
        visitor.count_lines(self.lines, self.skipped);
    }
}
