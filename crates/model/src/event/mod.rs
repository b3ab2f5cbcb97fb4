//! What a trace measures, and which measures add up.

mod name;

use serde::{Deserialize, Serialize};

use self::name::{PerfName, family_of};

/// What an event's weights count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// The weight is itself a number of samples, as in folded text.
    #[default]
    Samples,
    /// Occurrences of the event, such as cycles.
    Events,
    Nanoseconds,
    Bytes,
}

impl Unit {
    /// The unit's name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Samples => "samples",
            Self::Events => "events",
            Self::Nanoseconds => "nanoseconds",
            Self::Bytes => "bytes",
        }
    }

    pub fn named(word: &str) -> Option<Self> {
        [Self::Samples, Self::Events, Self::Nanoseconds, Self::Bytes]
            .into_iter()
            .find(|unit| unit.name() == word)
    }

    pub fn is_time_or_bytes(self) -> bool {
        matches!(self, Self::Nanoseconds | Self::Bytes)
    }
}

/// What an event is about, whichever tool recorded it and whatever that calls it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    /// Running on a CPU.
    Cpu,
    /// Elapsed time, running or not.
    Wall,
    /// Allocations, whether or not they were freed.
    Alloc,
    /// Memory that is in use.
    Heap,
    /// Waits for locks.
    Lock,
    /// Exceptions, panics and crashes.
    Errors,
    /// The threads of a dump.
    Threads,
}

impl EventKind {
    const ALL: [Self; 7] =
        [Self::Cpu, Self::Wall, Self::Alloc, Self::Heap, Self::Lock, Self::Errors, Self::Threads];

    /// The kind's name for `--event`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Wall => "wall",
            Self::Alloc => "alloc",
            Self::Heap => "heap",
            Self::Lock => "lock",
            Self::Errors => "errors",
            Self::Threads => "threads",
        }
    }

    pub fn named(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(word))
    }
}

/// One type of value that a trace holds. pprof profiles and batch states store this form.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Event {
    pub name: String,
    /// The name, except that the halves of an event on a hybrid CPU share one.
    pub family: String,
    pub unit: Unit,
    /// The input's own word for a unit that is none of ours, such as pprof's `microseconds`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub foreign_unit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<EventKind>,
    /// Whether a count of samples stands behind the weights. A table of sums, such as VTune's, has none.
    pub is_sampled: bool,
    /// Of the events that have samples, the lowest rank is the default; among equals, the earliest.
    #[serde(default)]
    pub rank: u32,
    /// Whether the trace names the event. If a log does not, stackmill gives the event a name.
    pub is_named: bool,
}

/// A key that is equal for exactly those events whose weights add up.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SumKey {
    unit: Unit,
    foreign_unit: Option<String>,
    kind: Option<EventKind>,
    name: Option<PerfName>,
}

impl Event {
    /// The family of the samples that weigh the time their thread was switched out.
    pub const OFF_CPU: &str = "off-cpu";
    /// The name of the event that weighs all of a thread's elapsed time.
    pub const WALL: &str = "wall";

    /// An event that has a kind only if perf's name for it tells one.
    pub fn new(name: impl Into<String>, unit: Unit) -> Self {
        let name = name.into();
        let family = family_of(&name);
        let kind = PerfName::of(&family).is_cpu().then_some(EventKind::Cpu);
        Self { name, family, unit, foreign_unit: None, kind, is_sampled: true, rank: 0, is_named: true }
    }

    /// The event of a log that only counts stacks.
    pub fn unnamed() -> Self {
        Self { is_named: false, ..Self::new("samples", Unit::Samples) }
    }

    pub fn of_kind(self, kind: EventKind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// The event as `--weight samples` weighs it.
    pub fn counted(&self) -> Self {
        Self { unit: Unit::Samples, foreign_unit: None, ..self.clone() }
    }

    /// The name without perf's modifiers and settings: `cycles` for `cycles:ppp` and for `cpu/cycles,freq=99/P`.
    pub fn plain_name(&self) -> String {
        PerfName::of(&self.family).plain
    }

    /// The input's own word for the unit, or else ours.
    pub fn unit_name(&self) -> &str {
        self.foreign_unit.as_deref().unwrap_or(self.unit.name())
    }

    /// Whether the event is one of perf's clocks, whose periods can only be nanoseconds.
    pub fn is_perf_clock(&self) -> bool {
        matches!(&*self.plain_name(), "cpu-clock" | "task-clock")
    }

    /// Whether two events are the same one, which may have been sampled in different ways.
    pub fn is_like(&self, other: &Self) -> bool {
        PerfName::of(&self.family) == PerfName::of(&other.family) && self.adds_up_with(other)
    }

    /// Whether the weights of two traces may be summed. All commands decide it here.
    pub fn adds_up_with(&self, other: &Self) -> bool {
        self.sum_key() == other.sum_key()
    }

    pub fn sum_key(&self) -> SumKey {
        let kind_decides = match self.kind {
            // A CPU has many counters that are all about running, and cycles in the kernel are not those outside it.
            Some(EventKind::Cpu) => self.unit != Unit::Events,
            Some(_) => true,
            None => false,
        };
        SumKey {
            unit: self.unit,
            foreign_unit: self.foreign_unit.clone(),
            kind: self.kind,
            name: (!kind_decides).then(|| PerfName::of(&self.family)),
        }
    }

    /// The family with its unit or kind, which tells the event from others of that name.
    pub fn full_name(&self) -> String {
        match (self.is_named, self.kind) {
            (true, _) => format!("{} in {}", self.family, self.unit_name()),
            (false, Some(kind)) => format!("counts of {}", kind.name()),
            (false, None) => "plain counts".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_add_up_by_kind_and_unit_or_else_by_name() {
        let time = |name| Event::new(name, Unit::Nanoseconds);
        let count = |name| Event::new(name, Unit::Events);
        let log = |kind| Event::unnamed().of_kind(kind);
        let cases = [
            (time("cpu-clock"), time("cpu").of_kind(EventKind::Cpu), true),
            (time("cpu-clock/freq=999/"), time("task-clock:u"), true),
            (time("cpu-clock"), Event::new("cpu-clock", Unit::Samples), false),
            (time("cpu-clock"), count("cycles"), false),
            (count("cpu/cycles/P"), count("cycles:ppp"), true),
            (count("cycles:u"), count("cycles"), false),
            (count("cycles"), count("instructions"), false),
            (count("probe_app:keep"), count("probe_app:peek"), false),
            (log(EventKind::Errors), log(EventKind::Errors), true),
            (log(EventKind::Errors), log(EventKind::Threads), false),
            (log(EventKind::Threads), Event::unnamed(), false),
        ];
        for (a, b, expected) in cases {
            assert_eq!([a.adds_up_with(&b), b.adds_up_with(&a)], [expected; 2], "{a:?} {b:?}");
        }
    }
}
