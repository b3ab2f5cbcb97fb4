//! The events of a recording, and which of them a record belongs to.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Event, EventKind, Unit};

use super::attr::Attr;
use crate::fields::Endian;

/// The event that `perf record --off-cpu` adds.
const BPF_OFF_CPU: &str = "offcpu-time";

/// An index into [`Events`].
pub type EventIndex = u16;

#[derive(Clone, Debug)]
pub struct EventDesc {
    pub attr: Attr,
    pub event: Arc<Event>,
    /// Whether the file gave the name.
    pub has_name: bool,
    /// Whether the event's samples are waits that a BPF program measured.
    pub is_bpf_off_cpu: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Events {
    pub endian: Endian,
    list: Vec<EventDesc>,
    by_id: HashMap<u64, EventIndex>,
    /// How many of the events are no dummies.
    sampled: u32,
    has_bpf_off_cpu: bool,
}

impl Events {
    pub fn new(endian: Endian) -> Self {
        Self { endian, ..Self::default() }
    }

    /// Returns `None` when there are more events than an index can tell apart.
    pub fn add(&mut self, attr: Attr, ids: &[[u8; 8]]) -> Option<()> {
        let index = EventIndex::try_from(self.list.len()).ok()?;
        let name = attr.default_name();
        let event = Arc::new(Event { rank: self.sampled, ..Event::unnamed() });
        self.sampled += u32::from(!attr.is_dummy());
        self.list.push(EventDesc { attr, event, has_name: false, is_bpf_off_cpu: false });
        self.describe(index, name);
        self.by_id.extend(ids.iter().map(|&id| (self.endian.word(id), index)));
        Some(())
    }

    /// Gives an event the name that the file holds for it.
    pub fn rename(&mut self, index: EventIndex, name: &[u8]) {
        if let Some(desc) = self.list.get_mut(usize::from(index))
            && !name.is_empty()
        {
            desc.has_name = true;
            self.describe(index, String::from_utf8_lossy(name).into_owned());
        }
    }

    fn describe(&mut self, index: EventIndex, name: String) {
        let desc = &mut self.list[usize::from(index)];
        let rank = desc.event.rank;
        desc.is_bpf_off_cpu = desc.attr.is_bpf_output() && name.starts_with(BPF_OFF_CPU);
        let mut event = Event { rank, ..Event::new(name, desc.attr.unit()) };
        if !desc.has_name {
            event.family = desc.attr.default_family();
        }
        if desc.attr.counts_cpu_time() {
            event.kind = Some(EventKind::Cpu);
        }
        if desc.is_bpf_off_cpu {
            event.unit = Unit::Nanoseconds;
            event.family = Event::OFF_CPU.to_owned();
            self.has_bpf_off_cpu = true;
        }
        desc.event = Arc::new(event);
    }

    /// Whether `perf record --off-cpu` has measured the waits.
    pub fn has_bpf_off_cpu(&self) -> bool {
        self.has_bpf_off_cpu
    }

    pub fn named(&self, plain_name: &str) -> Option<EventIndex> {
        Some(self.list.iter().position(|desc| desc.event.plain_name() == plain_name)? as EventIndex)
    }

    /// The event whose samples are taken as a thread leaves its CPU.
    pub fn of_switches(&self) -> Option<EventIndex> {
        let counter = || self.list.iter().position(|desc| desc.attr.counts_context_switches());
        self.named("sched:sched_switch").or_else(|| Some(counter()? as EventIndex))
    }

    pub fn all(&self) -> &[EventDesc] {
        &self.list
    }

    #[inline]
    pub fn get(&self, index: EventIndex) -> &EventDesc {
        &self.list[usize::from(index)]
    }

    pub fn by_id(&self, id: u64) -> Option<EventIndex> {
        // perf marks the records that it makes up with 0.
        self.by_id.get(&id).copied().or((id == 0 && !self.list.is_empty()).then_some(0))
    }

    #[inline]
    pub fn of_sample(&self, record: &[u8]) -> Option<EventIndex> {
        match &self.list[..] {
            [] => None,
            [first, _, ..] if first.attr.head.id != 0 => {
                self.by_id(self.endian.u64(record, first.attr.head.id.into())?)
            }
            _ => Some(0),
        }
    }

    /// The attr that lays out the trailer of a kernel record other than a sample.
    pub fn of_trailer(&self, record: &[u8]) -> Option<&Attr> {
        let first = &self.list.first()?.attr;
        let id = self.trailer_word(record, first.trailer.id).and_then(|word| self.endian.u64(word, 0));
        Some(id.and_then(|id| self.by_id(id)).map_or(first, |index| &self.get(index).attr))
    }

    /// The bytes from a trailer's field on.
    pub fn trailer_word<'a>(&self, record: &'a [u8], distance: u8) -> Option<&'a [u8]> {
        record.get(record.len().checked_sub(distance.into()).filter(|&at| distance > 0 && at >= 8)?..)
    }
}
