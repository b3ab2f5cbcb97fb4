//! A span's events as samples.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use stackmill_model::{Batch, Label, LabelValue, Place, Sample, SiteId, SiteTable, Stack, Visitor};

use super::encoding::Record;
use super::events::{Amount, ROLES, Role, SampleType};
use super::header::ChunkClock;
use super::names::{FrameName, Thread, class_name, state_name};
use super::pools::{Pools, Value};
use super::settings::Writer;
use crate::depth::{MAX_FRAMES, TOO_DEEP};
use crate::labels::{self, stack_label};

/// The type that was allocated, or waited on.
const CLASS: &[u8] = b"class";
/// A batch forgets its stacks when they hold this many frames.
const MAX_CACHED_SITES: usize = 2 * MAX_FRAMES;

/// All that the events of a chunk refer to.
pub(super) struct Definitions {
    pub pools: Arc<Pools>,
    pub sample_types: Vec<SampleType>,
    pub clock: ChunkClock,
    pub writer: Writer,
    pub pid: Option<i64>,
    /// Whether pools have been lost, so that an undefined key need not mean null.
    pub is_partial: bool,
    /// Whether a wait counts at its end. That is when it is written, and the windows before may have closed.
    pub counts_waits_at_end: bool,
}

/// The fields of one event, by their [`Role`].
type SampleFields<'a> = [Option<Value<'a>>; ROLES];

impl Definitions {
    #[inline]
    fn type_of(&self, record: Record<'_>) -> Option<&SampleType> {
        self.sample_types.iter().find(|sample_type| sample_type.id == record.type_id)
    }

    #[inline]
    fn fields_of<'a>(&'a self, sample_type: &SampleType, mut rest: &'a [u8]) -> Option<SampleFields<'a>> {
        let metadata = &*self.pools.metadata;
        let mut values = [None; ROLES];
        for (field, role) in metadata.types[sample_type.index].fields.iter().zip(&sample_type.roles) {
            let bytes = metadata.take_field(field, &mut rest)?;
            if let Some(role) = role {
                values[*role as usize] = Some(self.pools.value(field, bytes));
            }
        }
        Some(values)
    }

    /// A sample with its time and weight, and nothing else yet.
    #[inline]
    fn sample_of<'a>(
        &self,
        sample_type: &'a SampleType,
        fields: &SampleFields<'_>,
        has_state: bool,
    ) -> Sample<'a> {
        let integer = |role: Role| fields[role as usize].and_then(Value::integer);
        let event = sample_type.with_state.as_ref().filter(|_| has_state).unwrap_or(&sample_type.event);
        let time = integer(Role::Start).map_or(self.clock.start, |ticks| self.clock.time_of(ticks));
        let amount = integer(Role::Amount);
        let mut sample = Sample { time: Some(time), pid: self.pid, ..Sample::new(&event.event, 0) };
        match sample_type.amount {
            Amount::Samples => {
                sample.count = amount.map_or(1, |samples| u64::from(samples as u32));
                sample.weight =
                    sample.count.saturating_mul(event.period_at(integer(Role::Start).unwrap_or(0)));
            }
            Amount::Bytes => sample.weight = amount.unwrap_or(0).cast_signed().max(0).cast_unsigned(),
            Amount::Period => sample.weight = self.clock.nanoseconds(amount.unwrap_or(0)),
            Amount::Duration => {
                sample.weight = self.clock.nanoseconds(amount.unwrap_or(0));
                if self.counts_waits_at_end {
                    sample.time = Some(time.saturating_add(sample.weight));
                } else {
                    sample.is_interval = true;
                }
            }
        }
        sample
    }

    /// The samples among some events, in the order of their times. Each thread writes to a buffer of its own.
    pub fn in_time_order(&self, bytes: &[u8]) -> Bytes {
        let mut records = Vec::new();
        for record in Record::all(bytes) {
            let Some(sample_type) = self.type_of(record) else { continue };
            let fields = self.fields_of(sample_type, record.fields);
            records.push((
                fields.and_then(|fields| self.sample_of(sample_type, &fields, false).time),
                record.bytes,
            ));
        }
        records.sort_by_key(|&(time, _)| time);
        Vec::from_iter(records.iter().flat_map(|(_, bytes)| bytes.iter().copied())).into()
    }
}

pub(super) struct SpanBatch {
    pub definitions: Arc<Definitions>,
    pub bytes: Bytes,
    /// In the input.
    pub offset: u64,
}

struct StackEntry<'a> {
    frames: Option<Value<'a>>,
    /// `None` if it has no frames.
    is_truncated: Option<bool>,
    is_lost: bool,
    /// The stack's place in [`StackCache::sites`], once a sample with it has been kept.
    sites: Option<Range<usize>>,
}

impl<'a> StackEntry<'a> {
    fn of(stack: Value<'a>, is_partial: bool) -> Self {
        let frames = stack.field("frames");
        let has_frames = frames.and_then(Value::elements).is_some_and(|(len, _)| len > 0);
        let is_truncated = stack.integer_of("truncated").filter(|_| has_frames).map(|flag| flag != 0);
        let is_defined =
            || frames.and_then(Value::elements).is_some_and(|(_, mut all)| all.all(FrameName::is_defined));
        Self {
            frames,
            is_truncated,
            is_lost: is_partial && !stack.is_null_key() && !is_defined(),
            sites: None,
        }
    }
}

/// The sites of the frames and stacks that one batch has met.
#[derive(Default)]
struct StackCache<'a> {
    of_frame: HashMap<&'a [u8], SiteId>,
    sites: Vec<SiteId>,
    key: Vec<u8>,
}

impl<'a> StackCache<'a> {
    /// Appends a stack, root first. `None` if it is too deep.
    fn add(
        &mut self,
        frames: Option<Value<'a>>,
        writer: Writer,
        table: &mut SiteTable,
    ) -> Option<Range<usize>> {
        let start = self.sites.len();
        let Some((len, frames)) = frames.and_then(Value::elements) else { return Some(start..start) };
        if len > MAX_FRAMES {
            return None;
        }
        for frame in frames {
            let site = match self.of_frame.get(frame.bytes) {
                Some(&known) => known,
                None => {
                    let name = FrameName::of(frame, writer);
                    name.write_key(&mut self.key);
                    let site = table.intern_named(&self.key, || Some(name.location()))?;
                    *self.of_frame.entry(frame.bytes).or_insert(site)
                }
            };
            self.sites.push(site);
        }
        self.sites[start..].reverse();
        Some(start..self.sites.len())
    }
}

/// What a value has been found to mean, by its stored bytes.
struct Known<'a, T>(HashMap<&'a [u8], T>);

impl<'a, T> Known<'a, T> {
    fn new() -> Self {
        Self(HashMap::default())
    }

    #[inline]
    fn get(&mut self, value: Option<Value<'a>>, find: impl FnOnce(Value<'a>) -> T) -> Option<&mut T> {
        let value = value?;
        Some(self.0.entry(value.bytes).or_insert_with(|| find(value)))
    }
}

impl Batch for SpanBatch {
    fn byte_size(&self) -> usize {
        self.bytes.len()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let definitions = &*self.definitions;
        let (mut threads, mut states, mut classes) = (Known::new(), Known::new(), Known::new());
        let (mut stacks, mut cache) = (Known::<StackEntry<'_>>::new(), StackCache::default());
        let (mut truncated, mut lost) = (0, 0);
        // The events may have been sorted or copied, so only the start of their span is known.
        let place = Place::Byte(self.offset);
        let mut rest = &self.bytes[..];
        while !rest.is_empty() {
            let Some(record) = Record::take(&mut rest) else {
                visitor.reject(place, "the file changed while it was being read");
                break;
            };
            let Some(sample_type) = definitions.type_of(record) else { continue };
            let Some(fields) = definitions.fields_of(sample_type, record.fields) else {
                visitor.reject(place, "an event after this place is shorter than its fields");
                continue;
            };
            if cache.sites.len() >= MAX_CACHED_SITES {
                stacks = Known::new();
                cache = StackCache::default();
            }
            let stack = stacks
                .get(fields[Role::Stack as usize], |stack| StackEntry::of(stack, definitions.is_partial));
            if stack.as_ref().is_some_and(|stack| stack.is_lost) {
                lost += 1;
                continue;
            }
            let is_truncated = stack.as_ref().and_then(|stack| stack.is_truncated);
            let thread = threads.get(fields[Role::Thread as usize], Thread::of).map(|thread| &*thread);
            let state = states.get(fields[Role::State as usize], state_name).and_then(|name| name.as_deref());
            let class =
                classes.get(fields[Role::Class as usize], |class| Some(class_name(&class.text_of("name")?)));

            let label = |key, text| Label { key, value: LabelValue::Text(text) };
            let known = [
                state.map(|state| label(labels::STATE, state)),
                class.and_then(|name| name.as_deref()).map(|class| label(CLASS, class)),
                is_truncated.map(stack_label),
            ];
            let (mut own_labels, mut label_count) = ([label(b"", b""); 3], 0);
            for label in known.into_iter().flatten() {
                own_labels[label_count] = label;
                label_count += 1;
            }
            let mut sample = Sample {
                tid: thread.and_then(|thread| thread.tid),
                comm: thread.and_then(|thread| thread.name.as_deref()),
                labels: &own_labels[..label_count],
                ..definitions.sample_of(sample_type, &fields, state.is_some())
            };
            if !visitor.admit(&mut sample) {
                continue;
            }
            let sites = stack.map_or(Some(0..0), |stack| {
                if stack.sites.is_none() {
                    stack.sites = cache.add(stack.frames, definitions.writer, visitor.sites());
                }
                stack.sites.clone()
            });
            match sites {
                Some(sites) => visitor.keep(&sample, Stack::Sites(&cache.sites[sites])),
                None => visitor.reject(place, TOO_DEEP),
            }
            if is_truncated == Some(true) {
                truncated += sample.count;
            }
        }
        if truncated > 0 {
            visitor.remark(truncation_remark(definitions.writer), truncated);
        }
        if lost > 0 {
            visitor.remark("samples that were left out because their stacks lay in the missing part", lost);
        }
    }
}

fn truncation_remark(writer: Writer) -> &'static str {
    match writer {
        Writer::Jdk => "samples that lack their outer callers (raise `-XX:FlightRecorderOptions:stackdepth`)",
        Writer::AsyncProfiler => {
            "samples that lack their outer callers (raise async-profiler's `jstackdepth`)"
        }
    }
}
