//! A scan of a trace's first samples, which decide the default event and the zero of time.

use std::sync::Arc;

use foldhash::HashSet;
use stackmill_model::{Clock, Event, LabelKey, Place, Sample, SiteTable, Stack, TraceLabels, Visitor};

/// How many samples are looked at for an event that ranks before those seen so far.
const MAX_SAMPLES: u64 = 100_000;

/// A visitor that notes what samples carry, and reads no stacks.
#[derive(Debug, Default)]
pub struct Prescan {
    samples: u64,
    first_time: Option<u64>,
    has_dates: bool,
    has_pid: bool,
    has_tid: bool,
    has_cpu: bool,
    has_comm: bool,
    /// The events seen, in the order of their first samples.
    pub(crate) events: Vec<Arc<Event>>,
    known_events: HashSet<Arc<Event>>,
    last_event: Option<Arc<Event>>,
    sites: SiteTable,
}

impl Prescan {
    pub fn is_empty(&self) -> bool {
        self.samples == 0
    }

    pub fn first_time(&self) -> Option<u64> {
        self.first_time
    }

    pub(crate) fn is_full(&self) -> bool {
        self.samples >= MAX_SAMPLES
    }
}

impl Visitor for Prescan {
    fn admit(&mut self, sample: &mut Sample<'_>) -> bool {
        if self.is_full() {
            return false;
        }
        self.samples += 1;
        self.first_time = self.first_time.or(sample.time);
        self.has_dates |= sample.unix_ns.is_some();
        self.has_pid |= sample.pid.is_some();
        self.has_tid |= sample.tid.is_some();
        self.has_cpu |= sample.cpu.is_some();
        self.has_comm |= sample.comm.is_some();
        if !self.last_event.as_ref().is_some_and(|last| Arc::ptr_eq(last, sample.event)) {
            self.last_event = Some(sample.event.clone());
            if self.known_events.insert(sample.event.clone()) {
                self.events.push(sample.event.clone());
            }
        }
        false
    }

    fn keep(&mut self, _: &Sample<'_>, _: Stack<'_>) {}

    fn reject(&mut self, _: Place, _: &str) {}

    fn sites(&mut self) -> &mut SiteTable {
        &mut self.sites
    }
}

/// What is known of a trace from its header, its first samples and its path. A filter is built from it.
#[derive(Debug, Default)]
pub struct TraceFacts {
    pub prescan: Prescan,
    /// The events that the header lists, with or without samples.
    pub declared: Vec<Arc<Event>>,
    /// Set if the decoder knows better than the first samples.
    pub default_event: Option<Arc<Event>>,
    /// The zero of relative times.
    pub time_zero: Option<u64>,
    pub clock: Option<Clock>,
    pub labels: Arc<TraceLabels>,
    /// The keys of labels that the header lists.
    pub declared_keys: Arc<[LabelKey]>,
}

impl TraceFacts {
    pub fn has_times(&self) -> bool {
        self.prescan.first_time.is_some()
    }

    pub(crate) fn has_dates(&self) -> bool {
        self.clock.is_some() || self.prescan.has_dates
    }

    /// Whether the samples have one of the six standard labels.
    pub fn has_label(&self, key: &LabelKey) -> bool {
        let is_own = match key {
            LabelKey::Comm => self.prescan.has_comm,
            LabelKey::Pid => self.prescan.has_pid,
            LabelKey::Tid => self.prescan.has_tid,
            LabelKey::Cpu => self.prescan.has_cpu,
            LabelKey::Event | LabelKey::File => true,
            LabelKey::Stack | LabelKey::Step(_) | LabelKey::Other(_) => false,
        };
        is_own || self.labels.given.get(key).is_some() || self.declared_keys.contains(key)
    }

    /// The trace's distinct events: the default, and then the others by rank.
    pub fn ranked_events(&self) -> Vec<Arc<Event>> {
        let default =
            self.default_event.as_ref().or(self.prescan.events.iter().min_by_key(|event| event.rank));
        let mut seen = HashSet::default();
        let mut events =
            Vec::from_iter(self.declared.iter().chain(&self.prescan.events).chain(default).cloned());
        events.retain(|event| seen.insert(event.clone()));
        events.sort_by_key(|event| (Some(event) != default, event.rank));
        events
    }

    /// The trace's events, with those that have samples first.
    pub fn events(&self) -> impl Iterator<Item = &Arc<Event>> + Clone {
        self.prescan.events.iter().chain(&self.declared)
    }
}
