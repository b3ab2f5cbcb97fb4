//! Which of JFR's types of event are samples, of which of our events, and with what weight.

use std::sync::Arc;

use stackmill_model::{Event, EventKind, Unit};

use super::metadata::{Metadata, Type};
use super::settings::{Sampling, Settings, Writer};
use super::span::TypeSet;

/// Our events. The first that has samples is the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Measure {
    Cpu,
    CpuTime,
    Wall,
    Alloc,
    Malloc,
    Live,
    Lock,
    AllocTlab,
    Park,
    Native,
}

const MEASURES: usize = Measure::Native as usize + 1;

/// What the field that weighs an event holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Amount {
    /// A number of samples, which is 1 where there is no such field.
    Samples,
    Bytes,
    /// The ticks that one sample stands for.
    Period,
    /// The ticks from the event's start to its end.
    Duration,
}

/// JFR's type, our event, and the field that weighs it.
const SAMPLE_TYPES: [(&str, Measure, &str, Amount); 11] = [
    ("jdk.ExecutionSample", Measure::Cpu, "", Amount::Samples),
    ("jdk.NativeMethodSample", Measure::Native, "", Amount::Samples),
    ("jdk.CPUTimeSample", Measure::CpuTime, "samplingPeriod", Amount::Period),
    ("jdk.ObjectAllocationSample", Measure::Alloc, "weight", Amount::Bytes),
    ("jdk.ObjectAllocationInNewTLAB", Measure::AllocTlab, "tlabSize", Amount::Bytes),
    ("jdk.ObjectAllocationOutsideTLAB", Measure::AllocTlab, "allocationSize", Amount::Bytes),
    ("jdk.JavaMonitorEnter", Measure::Lock, "duration", Amount::Duration),
    ("jdk.ThreadPark", Measure::Park, "duration", Amount::Duration),
    ("profiler.WallClockSample", Measure::Wall, "samples", Amount::Samples),
    ("profiler.Malloc", Measure::Malloc, "size", Amount::Bytes),
    ("profiler.LiveObject", Measure::Live, "allocationSize", Amount::Bytes),
];

/// What a field means to a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Start,
    Amount,
    Thread,
    Stack,
    State,
    Class,
}

pub(super) const ROLES: usize = Role::Class as usize + 1;

/// An event, and what one sample of it weighs where the sample does not say.
#[derive(Clone, Debug)]
pub(super) struct PeriodicEvent {
    pub event: Arc<Event>,
    pub period: u64,
    /// The periods before that one, each with the tick at which it ended.
    earlier_periods: Vec<(u64, u64)>,
}

impl PeriodicEvent {
    fn new(event: Event) -> Self {
        Self { event: Arc::new(event), period: 1, earlier_periods: Vec::new() }
    }

    pub fn period_at(&self, ticks: u64) -> u64 {
        self.earlier_periods.iter().find(|&&(end, _)| ticks < end).map_or(self.period, |&(_, period)| period)
    }
}

/// How the events of one type become samples.
#[derive(Debug)]
pub(super) struct SampleType {
    pub id: u64,
    /// The type's index in the metadata.
    pub index: usize,
    /// For each field up to the last that matters.
    pub roles: Vec<Option<Role>>,
    pub amount: Amount,
    pub event: PeriodicEvent,
    /// The event of those samples that tell their thread's state, if that is another.
    pub with_state: Option<PeriodicEvent>,
}

/// The events of one trace. Each keeps the unit that it first had, since weights in two units would not add up.
#[derive(Debug, Default)]
pub(super) struct Events {
    known: [Option<PeriodicEvent>; MEASURES],
    /// What async-profiler sampled last, if that was no clock.
    counter: Option<PeriodicEvent>,
}

impl Events {
    /// The types of sample that are among `present`.
    pub fn sample_types(
        &mut self,
        metadata: &Metadata,
        present: &TypeSet,
        settings: &Settings,
        writer: Writer,
    ) -> Vec<SampleType> {
        let mut sample_types = Vec::new();
        for (name, measure, amount_field, amount) in SAMPLE_TYPES {
            let Some(found) = metadata.named(name).filter(|found| present.may_have(found.id)) else {
                continue;
            };
            let sampling = match (measure, writer) {
                (Measure::Cpu, Writer::AsyncProfiler) => settings.async_profiler.sampling(),
                _ => Sampling::Cpu,
            };
            // Both kinds of allocation event estimate the same bytes, so only one can be `alloc`.
            let has_alloc = settings.samples_allocations;
            let measure = match measure {
                Measure::Cpu if sampling == Sampling::Wall => Measure::Wall,
                Measure::AllocTlab if !has_alloc => Measure::Alloc,
                measure => measure,
            };
            sample_types.push(SampleType {
                id: found.id,
                index: metadata.index_of(found.id).unwrap_or_default() as usize,
                roles: roles_of(found, amount_field),
                amount,
                event: self.get(measure, settings, writer),
                with_state: (sampling == Sampling::EventAndWall)
                    .then(|| self.get(Measure::Wall, settings, writer)),
            });
        }
        sample_types
    }

    /// Makes the JDK's `cpu` known before it has had a sample.
    pub fn expect_jdk_cpu(&mut self, settings: &Settings) {
        self.get(Measure::Cpu, settings, Writer::Jdk);
    }

    /// The first clock that is known. Its samples can lie behind any number of allocations, since each thread has a
    /// buffer of its own. Without one, a later chunk may still bring a clock.
    pub fn default_event(&self) -> Option<Arc<Event>> {
        let clocks = &self.known[..=Measure::Wall as usize];
        self.counter.iter().chain(clocks.iter().flatten()).next().map(|known| known.event.clone())
    }

    fn get(&mut self, measure: Measure, settings: &Settings, writer: Writer) -> PeriodicEvent {
        let asked = &settings.async_profiler;
        let period = match (measure, writer) {
            (Measure::Cpu, Writer::Jdk) => settings.jdk_period,
            (Measure::Cpu, Writer::AsyncProfiler) => asked.period(),
            (Measure::Wall, _) => asked.wall_period(),
            _ => None,
        };
        let counter = asked.counter().filter(|_| measure == Measure::Cpu && writer == Writer::AsyncProfiler);
        let known = match counter {
            Some(name) => {
                self.counter.take_if(|known| known.event.name != name);
                let unit = if period.is_some() { Unit::Events } else { Unit::Samples };
                self.counter.get_or_insert_with(|| PeriodicEvent::new(Event::new(name, unit)))
            }
            None => self.known[measure as usize]
                .get_or_insert_with(|| PeriodicEvent::new(event_of(measure, period.is_some()))),
        };
        if let Some(period) = period.filter(|_| known.event.unit != Unit::Samples) {
            known.period = period;
            known.earlier_periods.clone_from(&settings.earlier_periods);
        }
        known.clone()
    }
}

fn event_of(measure: Measure, has_period: bool) -> Event {
    let time_or_samples = if has_period { Unit::Nanoseconds } else { Unit::Samples };
    let (name, unit, kind) = match measure {
        Measure::Cpu => ("cpu", time_or_samples, Some(EventKind::Cpu)),
        Measure::CpuTime => ("cpu-time", Unit::Nanoseconds, Some(EventKind::Cpu)),
        Measure::Wall => ("wall", time_or_samples, Some(EventKind::Wall)),
        Measure::Alloc => ("alloc", Unit::Bytes, Some(EventKind::Alloc)),
        Measure::AllocTlab => ("alloc-tlab", Unit::Bytes, Some(EventKind::Alloc)),
        Measure::Malloc => ("malloc", Unit::Bytes, Some(EventKind::Alloc)),
        Measure::Live => ("live", Unit::Bytes, Some(EventKind::Heap)),
        Measure::Lock => ("lock", Unit::Nanoseconds, Some(EventKind::Lock)),
        // Parks can be waits for a lock, but also those of an idle pool.
        Measure::Park => ("park", Unit::Nanoseconds, None),
        // The JDK looks at one such thread in each period, however many there are, so these are no time.
        Measure::Native => ("native", Unit::Samples, None),
    };
    Event { kind, rank: measure as u32, ..Event::new(name, unit) }
}

fn roles_of(event_type: &Type, amount_field: &str) -> Vec<Option<Role>> {
    let mut roles = Vec::from_iter(event_type.fields.iter().map(|field| match &*field.name {
        b"startTime" => Some(Role::Start),
        b"sampledThread" | b"eventThread" => Some(Role::Thread),
        b"stackTrace" => Some(Role::Stack),
        b"state" => Some(Role::State),
        b"objectClass" | b"monitorClass" | b"parkedClass" => Some(Role::Class),
        name => (name == amount_field.as_bytes() && !name.is_empty()).then_some(Role::Amount),
    }));
    roles.truncate(roles.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
    roles
}
