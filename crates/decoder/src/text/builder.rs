//! Collects the samples that a line parser finds, and turns them into batches.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackmill_model::text::Decimal;
use stackmill_model::{
    Batch, Clock, Event, EventKind, Label, LabelValue, Place, Sample, Stack, Text, Visitor,
};

use super::frame::{FrameText, site_of_key};
use super::service::unread::{UnreadFrames, find_frame};
use crate::date::recorded_clock;
use crate::depth::{MAX_FRAMES, TOO_DEEP};

/// A short line can stand for a deep stack, so the length of a chunk does not bound its batch.
const FRAMES_PER_BATCH: usize = 1 << 20;
const JOINED: &str =
    "stacks that repeat their outermost frame, as when a log has lost the blank lines between them";
/// An estimate, since frames may be shared.
const BYTES_PER_FRAME: usize = 2 * size_of::<FrameRef>();

/// A frame that outlives its line.
#[derive(Clone, Debug)]
pub struct FrameRef(Arc<[u8]>);

impl FrameRef {
    pub fn text(&self) -> FrameText<'_> {
        FrameText::from_key(&self.0).unwrap_or_default()
    }
}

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

#[derive(Clone, Debug)]
enum ParsedRecord {
    Sample {
        line: u64,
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

#[derive(Clone, Debug, Default)]
struct ParsedBatch {
    list: Vec<ParsedRecord>,
    frames: usize,
    lines: u64,
    skipped: u64,
    unread: Option<UnreadFrames>,
    remarks: BTreeMap<&'static str, u64>,
}

#[derive(Clone, Debug)]
pub struct SampleBuilder {
    batch: ParsedBatch,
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
        text.write_key(&mut self.key);
        FrameRef(self.key.as_slice().into())
    }

    /// A frame whose name is kept to the letter, even if it is empty or only an address.
    pub fn literal(&mut self, name: &[u8]) -> FrameRef {
        self.frame(FrameText::literal(name))
    }

    /// A copy of a frame that is known to be inlined into the next.
    pub fn inlined(&mut self, frame: &FrameRef) -> FrameRef {
        self.frame(FrameText { inlined: true, ..frame.text() })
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

    /// Counts a stack that only a blank line parts from the next, and which a log that lost those has joined to it.
    pub fn count_unseparated(&mut self, stack: &mut Vec<FrameRef>) {
        // Recursion that is cut off at the recorder's limit looks the same, so this is no more than a warning.
        let is_joined =
            stack.split_last().is_some_and(|(root, rest)| rest.iter().any(|frame| frame.0 == root.0));
        self.remark(JOINED, is_joined.into());
        self.count(&SampleContext::default(), 1, stack);
    }

    /// Adds a stack, leaf first, with a weight of some event. It is taken out of `stack`.
    pub fn add_weighted(
        &mut self,
        event: &Arc<Event>,
        context: &SampleContext,
        weight: u64,
        stack: &mut Vec<FrameRef>,
    ) {
        let mut root_first = std::mem::take(stack);
        root_first.reverse();
        self.add(event, context, Decimal { units: weight, decimals: 0 }, root_first);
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
            line: self.batch.lines,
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

    pub(super) fn skip_line(&mut self, line: &[u8]) {
        self.batch.skipped += 1;
        if find_frame(line).is_some() {
            self.batch
                .unread
                .get_or_insert_with(|| UnreadFrames::starting_at(self.batch.lines, line))
                .lines += 1;
        }
    }

    /// The number of samples and rejections since the last batch.
    pub(super) fn record_count(&self) -> usize {
        self.batch.list.len()
    }

    pub(super) fn line_count(&self) -> u64 {
        self.batch.lines
    }

    pub(super) fn is_full(&self) -> bool {
        self.batch.frames >= FRAMES_PER_BATCH
    }

    /// Shows the records so far to a visitor, and forgets them.
    pub(super) fn drain_records(&mut self, visitor: &mut dyn Visitor) {
        self.batch.decode_records(visitor);
        self.batch.list.clear();
    }

    pub(super) fn take_batch(&mut self) -> Box<dyn Batch> {
        Box::new(std::mem::take(&mut self.batch))
    }
}

impl Batch for ParsedBatch {
    fn byte_size(&self) -> usize {
        size_of_val(&*self.list) + BYTES_PER_FRAME * self.frames
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        self.decode_records(visitor);
        for (what, &count) in &self.remarks {
            visitor.remark(what, count);
        }
        if let Some(unread) = &self.unread {
            unread.report(visitor);
        }
        visitor.count_lines(self.lines, self.skipped);
    }
}

impl ParsedBatch {
    fn decode_records(&self, visitor: &mut dyn Visitor) {
        let mut sites = Vec::new();
        let mut labels = Vec::new();
        for entry in &self.list {
            match entry {
                ParsedRecord::Sample { line, event, context, weight, stack } => {
                    visitor.enter_line(*line);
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
                        sites.extend(stack.iter().filter_map(|frame| site_of_key(&frame.0, table)));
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
    }
}
