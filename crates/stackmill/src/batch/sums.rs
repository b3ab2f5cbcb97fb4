//! A sum for each event, since different events never add up, and the choice of the one to write.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex};

use stackmill_aggregator::{Aggregate, Distinctions, RootField, Sum, WeightOverflow};
use stackmill_model::{Event, Unit, ValueType};

use super::lock;
use super::outcome::Outcome;
use crate::plan::Plan;
use crate::worker::Needs;

pub(super) struct Sums {
    distinctions: Option<Distinctions>,
    /// With a root for each event, or with several events and only samples to write, none is left out.
    is_by_event: bool,
    sums: Mutex<Vec<(Event, Sum)>>,
}

/// What the merged profile weighs.
pub(super) struct Merged {
    pub value_type: Option<ValueType>,
    is_by_event: bool,
}

fn event_of(value_type: &ValueType) -> Event {
    Event::new(&value_type.event, value_type.unit)
}

fn add_up(a: &Event, b: &Event) -> bool {
    a.is_like(b) && a.unit == b.unit
}

impl Sums {
    pub fn new(plan: &Plan, needs: &Needs) -> Self {
        let distinctions = needs.tree.clone().map(|roots| Distinctions {
            roots,
            addresses: needs.lines,
            lines: plan.naming.lines,
        });
        Self {
            distinctions,
            is_by_event: plan.naming.roots.contains(&RootField::Event)
                || needs.tree.is_none() && plan.config.filters.event.len() > 1,
            sums: Mutex::default(),
        }
    }

    pub fn add(&self, aggregate: &Aggregate) {
        let Some(distinctions) = &self.distinctions else { return };
        let (event, mut sums) = (event_of(&aggregate.value_type), lock(&self.sums));
        let index = sums
            .iter()
            .position(|(known, _)| self.is_by_event || add_up(known, &event))
            .unwrap_or_else(|| {
                sums.push((event, Sum::new(distinctions.clone())));
                sums.len() - 1
            });
        sums[index].1.add(aggregate);
    }

    /// The event of the most traces; among equals, that of the earliest.
    pub fn choose(&self, outcomes: &[Outcome]) -> Merged {
        let mut votes: Vec<(Event, usize)> = Vec::new();
        for event in outcomes
            .iter()
            .filter(|outcome| outcome.event.is_some())
            .map(|outcome| event_of(&outcome.value_type()))
        {
            match votes.iter_mut().find(|(known, _)| add_up(known, &event)) {
                Some((_, traces)) => *traces += 1,
                None => votes.push((event, 1)),
            }
        }
        votes.sort_by_key(|&(_, traces)| Reverse(traces));
        votes.truncate(if self.is_by_event { usize::MAX } else { 1 });
        // A trace that was read for several events lists them.
        let mut names = Vec::new();
        for name in votes.iter().flat_map(|(event, _)| event.family.split(", ")) {
            names.extend((!names.contains(&name)).then_some(name));
        }
        let units = votes.iter().map(|(event, _)| event.unit);
        let unit =
            units.reduce(|a, b| if (a, b) == (Unit::Samples, Unit::Samples) { a } else { Unit::Events });
        let value_type = unit.map(|unit| ValueType { event: names.join(", "), unit, decimals: 0 });
        Merged { value_type, is_by_event: self.is_by_event }
    }

    pub fn into_aggregate(self, merged: &Merged) -> Result<Aggregate, WeightOverflow> {
        let sums = std::mem::take(&mut *lock(&self.sums));
        let parts = sums.into_iter().filter(|(event, _)| merged.holds(event)).map(|(_, sum)| sum.into_part());
        Aggregate::new(parts.collect(), merged.value_type.clone().unwrap_or_default())
    }
}

impl Merged {
    /// The event, if it is only one.
    pub fn event(&self) -> Option<Arc<Event>> {
        self.value_type
            .as_ref()
            .filter(|_| !self.is_by_event)
            .map(|value_type| Arc::new(event_of(value_type)))
    }

    fn holds(&self, event: &Event) -> bool {
        self.is_by_event
            || self.value_type.as_ref().is_some_and(|value_type| add_up(&event_of(value_type), event))
    }

    /// Whether a file is not left out for its event.
    pub fn takes(&self, outcome: &Outcome) -> bool {
        outcome.events.is_empty() || outcome.event.is_some() && self.holds(&event_of(&outcome.value_type()))
    }
}
