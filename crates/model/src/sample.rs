//! A sample apart from its stack, and the event that it measures.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub name: String,
    /// Weights add up only within a family. It is the name, except that the halves of an event on
    /// a hybrid CPU share one.
    pub family: String,
    pub unit: Unit,
    /// Of the events that have samples, the lowest rank is the default; among equals, the earliest.
    pub rank: u32,
    /// Whether the trace names the event. A log that does not gets a name of ours.
    pub is_named: bool,
}

impl Event {
    /// The family of the samples that weigh the time their thread was switched out.
    pub const OFF_CPU: &str = "off-cpu";

    pub fn new(name: impl Into<String>, unit: Unit) -> Self {
        let name = name.into();
        Self { family: family_of(&name), name, unit, rank: 0, is_named: true }
    }

    /// The event of a log that only counts stacks.
    pub fn unnamed() -> Self {
        Self { is_named: false, ..Self::new("samples", Unit::Samples) }
    }

    /// The name without perf's modifiers: `cycles` for `cycles:ppp`.
    pub fn plain_name(&self) -> &str {
        let is_modifiers = |text: &str| text.bytes().all(|byte| b"ukhpPGHSDIWebRX".contains(&byte));
        match self.family.rsplit_once(':') {
            Some((name, modifiers)) if is_modifiers(modifiers) => name,
            _ => &self.family,
        }
    }

    /// Whether both count the same thing. Modifiers other than the privilege levels, such as the
    /// precision, change only how it is sampled, and a killed recording does not keep them.
    pub fn is_like(&self, other: &Self) -> bool {
        let levels =
            |event: &Self| ['u', 'k'].map(|level| event.family[event.plain_name().len()..].contains(level));
        self.plain_name() == other.plain_name() && levels(self) == levels(other)
    }
}

/// Turns `cpu_core/cycles/P` and `cpu_atom/cycles:P/` into `cycles:P`.
fn family_of(name: &str) -> String {
    let mut parts = name.splitn(3, '/');
    let is_core_type = |pmu: &str| {
        matches!(pmu, "cpu_core" | "cpu_atom" | "cpu_lowpower")
            || ["armv8_", "armv9_", "apple_"].iter().any(|prefix| pmu.starts_with(prefix))
    };
    match (parts.next(), parts.next(), parts.next()) {
        (Some(pmu), Some(event), Some("")) if is_core_type(pmu) => event.to_owned(),
        (Some(pmu), Some(event), Some(modifiers)) if is_core_type(pmu) => {
            format!("{event}:{}", modifiers.trim_start_matches(':'))
        }
        _ => name.to_owned(),
    }
}

/// Everything that filters look at. What the input lacks is `None`.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// Nanoseconds on the trace's clock.
    pub time: Option<u64>,
    /// Whether the weight is the length of an interval that starts at `time`.
    pub is_interval: bool,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<u32>,
    pub comm: Option<&'a [u8]>,
    pub event: &'a Arc<Event>,
    /// In units of `10^-decimals`.
    pub weight: u64,
    pub decimals: u8,
    /// How many recorded samples this stands for: more than one only in a stored profile.
    pub count: u64,
}

impl<'a> Sample<'a> {
    /// One sample of which nothing else is known.
    pub fn new(event: &'a Arc<Event>, weight: u64) -> Self {
        Self {
            time: None,
            is_interval: false,
            pid: None,
            tid: None,
            cpu: None,
            comm: None,
            event,
            weight,
            decimals: 0,
            count: 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_halves_of_a_hybrid_event_share_a_family() {
        let cases = [
            ("cpu_core/cycles/", "cycles", "cycles"),
            ("cpu_atom/cycles/P", "cycles:P", "cycles"),
            ("cpu_core/cycles:ppp/", "cycles:ppp", "cycles"),
            ("cycles:u", "cycles:u", "cycles"),
            ("msr/tsc/", "msr/tsc/", "msr/tsc/"),
            ("sched:sched_switch", "sched:sched_switch", "sched:sched_switch"),
        ];
        for (name, family, plain) in cases {
            let event = Event::new(name, Unit::Events);
            assert_eq!((&*event.family, event.plain_name()), (family, plain), "{name}");
        }
    }
}
