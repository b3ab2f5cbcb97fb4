//! What is counted of all samples, whichever window they fall in and whether or not they are kept.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use stackmill_model::{Event, NamedCount, Stats, Text};

/// More keys than this are not remembered.
pub(crate) const MAX_LABEL_KEYS: usize = 4096;

/// A batch's number and a sample's ordinal in it, which order all samples of a trace.
pub(crate) type SamplePosition = (u64, u64);

/// The samples of one event.
#[derive(Clone, Debug)]
pub struct EventCount {
    pub event: Arc<Event>,
    /// For each branch, whether it takes the event.
    pub selected_by: Vec<bool>,
    pub(crate) first_seen: SamplePosition,
    pub read: u64,
    pub kept: u64,
    /// In billionths. Only an inventory has it counted.
    pub kept_weight: u128,
}

/// The events that have samples, by rank and then by first sample.
#[derive(Clone, Debug, Default)]
pub struct EventCounts(Vec<EventCount>);

impl EventCounts {
    pub(crate) fn of(counts: Vec<EventCount>) -> Self {
        let mut all = Self::default();
        all.merge(Self(counts));
        all
    }

    pub fn iter(&self) -> impl Iterator<Item = &EventCount> + Clone {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn selected_by(&self, branch: usize) -> impl Iterator<Item = &Arc<Event>> {
        self.iter().filter(move |count| count.selected_by[branch]).map(|count| &count.event)
    }

    /// All of them, for a message.
    pub fn named(&self) -> Vec<NamedCount> {
        self.iter().map(EventCount::named).collect()
    }

    /// The events that a branch leaves out, for a message.
    pub fn left_out_by(&self, branch: usize) -> Vec<NamedCount> {
        self.iter().filter(|count| !count.selected_by[branch]).map(EventCount::named).collect()
    }

    pub fn merge(&mut self, other: Self) {
        let mut indexes: HashMap<_, _> = self.iter().map(|count| count.event.clone()).zip(0..).collect();
        for count in other.0 {
            let index = *indexes.entry(count.event.clone()).or_insert(self.0.len());
            let Some(known) = self.0.get_mut(index) else {
                self.0.push(count);
                continue;
            };
            for (known, is_selected) in known.selected_by.iter_mut().zip(count.selected_by) {
                *known |= is_selected;
            }
            known.first_seen = known.first_seen.min(count.first_seen);
            known.read = known.read.saturating_add(count.read);
            known.kept = known.kept.saturating_add(count.kept);
            known.kept_weight = known.kept_weight.saturating_add(count.kept_weight);
        }
        self.0.sort_by_key(|count| (count.event.rank, count.first_seen));
    }
}

impl EventCount {
    fn named(&self) -> NamedCount {
        NamedCount { name: self.event.name.clone(), count: self.read }
    }
}

/// The least and the greatest of some values.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span<T>(Option<(T, T)>);

impl<T: Copy + Ord> Span<T> {
    #[inline]
    pub fn add(&mut self, value: T) {
        let (least, greatest) = self.0.unwrap_or((value, value));
        self.0 = Some((least.min(value), greatest.max(value)));
    }

    pub fn merge(&mut self, other: Self) {
        if let Some((least, greatest)) = other.0 {
            self.add(least);
            self.add(greatest);
        }
    }

    pub fn range(self) -> Option<RangeInclusive<T>> {
        self.0.map(|(least, greatest)| least..=greatest)
    }
}

/// What the recorder made of the samples' stacks.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ChainCounts {
    /// The call chains that came with the trace, and were not unwound.
    pub all: u64,
    pub at_limit: u64,
    pub without_callers: u64,
    /// In frames.
    pub longest: usize,
    /// The stacks that were to be unwound, and of which the kernel copied nothing, as during an exec.
    pub without_copy: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub stats: Stats,
    pub events: EventCounts,
    pub times: Span<u64>,
    /// The dates of the samples that bear one themselves.
    pub dates: Span<i64>,
    pub label_keys: HashSet<Text>,
    pub remarks: BTreeMap<String, u64>,
    pub skipped_lines: u64,
    pub deepest_stack: usize,
    pub chains: ChainCounts,
    /// Whether some stack was read, and whether some had the label `stack`.
    pub has_stacks: bool,
    pub has_stack_ends: bool,
}

impl Tally {
    pub fn merge(&mut self, other: Self) {
        self.stats += other.stats;
        self.events.merge(other.events);
        self.times.merge(other.times);
        self.dates.merge(other.dates);
        if self.label_keys.len() < MAX_LABEL_KEYS {
            self.label_keys.extend(other.label_keys);
        }
        for (what, count) in other.remarks {
            let sum = self.remarks.entry(what).or_default();
            *sum = sum.saturating_add(count);
        }
        self.chains.all = self.chains.all.saturating_add(other.chains.all);
        self.chains.at_limit = self.chains.at_limit.saturating_add(other.chains.at_limit);
        self.chains.without_callers =
            self.chains.without_callers.saturating_add(other.chains.without_callers);
        self.chains.without_copy += other.chains.without_copy;
        self.chains.longest = self.chains.longest.max(other.chains.longest);
        self.has_stacks |= other.has_stacks;
        self.has_stack_ends |= other.has_stack_ends;
        self.skipped_lines += other.skipped_lines;
        self.deepest_stack = self.deepest_stack.max(other.deepest_stack);
    }
}
