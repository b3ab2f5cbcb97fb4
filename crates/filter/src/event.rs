//! Which of a trace's events are read.

use std::sync::Arc;

use stackmill_model::{Event, EventKind, SumKey};

use crate::prescan::TraceFacts;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum WantedEvents {
    /// The first event that has samples.
    #[default]
    Default,
    /// For each word, the event of that name or family; else that name without modifiers; else that kind.
    Named(Vec<String>),
    /// The time that threads spent switched out.
    OffCpu,
    All,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EventChoice {
    pub wanted: WantedEvents,
    /// The event of another trace. An event that adds up with it is preferred to this trace's own default.
    pub like: Option<Arc<Event>>,
    /// Whether an event that does not add up with `like` is never taken.
    pub is_strict: bool,
    /// Whether each sample weighs one, whatever its event's unit.
    pub counts_samples: bool,
}

/// One chosen event of one trace.
#[derive(Clone, Debug)]
pub(crate) struct EventSelector {
    name: String,
    /// Tells the event from another of the same name in another unit. `None` until one of that name has been
    /// seen.
    sum_key: Option<SumKey>,
}

impl EventChoice {
    pub fn of(wanted: WantedEvents) -> Self {
        Self { wanted, ..Self::default() }
    }

    /// The same choice, for a trace whose weights will be added to those of `event`.
    pub fn adding_up_with(&self, event: Arc<Event>) -> Self {
        Self { like: Some(event), is_strict: true, ..self.clone() }
    }

    /// The words that stand for none of these events.
    pub fn unmatched<'a, 'e>(
        &'a self,
        events: impl Iterator<Item = &'e Arc<Event>> + Clone,
    ) -> Vec<&'a String> {
        let WantedEvents::Named(words) = &self.wanted else { return Vec::new() };
        words.iter().filter(|word| find_event(word, events.clone()).is_none()).collect()
    }

    /// Whether an event adds up with `like`, as both will be weighed.
    pub fn adds_up_with_like(&self, event: &Event) -> bool {
        self.like.as_ref().is_some_and(|like| self.sum_key(like) == self.sum_key(event))
    }

    fn sum_key(&self, event: &Event) -> SumKey {
        if self.counts_samples { event.counted().sum_key() } else { event.sum_key() }
    }

    /// Whether more samples could not change the choice. `passes` is the filter on the label `event`.
    pub(crate) fn is_settled_by(&self, facts: &TraceFacts, passes: impl Fn(&Event) -> bool) -> bool {
        let mut seen = facts.prescan.events.iter();
        let is_declared = !facts.declared.is_empty();
        match (&self.wanted, &self.like) {
            (WantedEvents::OffCpu | WantedEvents::All, _) => true,
            (WantedEvents::Named(words), _) => {
                is_declared || words.iter().all(|word| seen.clone().any(|event| has_name(event, word)))
            }
            (WantedEvents::Default, Some(_))
                if is_declared && facts.events().any(|event| self.adds_up_with_like(event)) =>
            {
                true
            }
            (WantedEvents::Default, Some(like)) if !is_declared => {
                seen.any(|event| event.family == like.family)
            }
            (WantedEvents::Default, _) => {
                facts.default_event.is_some() || seen.any(|event| event.rank == 0 && passes(event))
            }
        }
    }

    /// The events of one trace that the choice selects. `None` selects all events.
    pub(crate) fn resolve(
        &self,
        facts: &TraceFacts,
        passes: impl Fn(&Event) -> bool,
    ) -> Option<Vec<EventSelector>> {
        let candidates = facts.events().filter(|event| passes(event));
        let compatible = candidates.clone().filter(|event| self.adds_up_with_like(event));
        let strict_key = self.like.as_ref().filter(|_| self.is_strict).map(|like| self.sum_key(like));
        let selector = |name: &str, event: Option<&Arc<Event>>| EventSelector {
            name: name.to_owned(),
            sum_key: strict_key.clone().or_else(|| Some(self.sum_key(event?))),
        };
        match &self.wanted {
            WantedEvents::All => None,
            WantedEvents::OffCpu => Some(vec![selector(Event::OFF_CPU, None)]),
            WantedEvents::Named(words) => {
                let choose = |word: &String| {
                    let found = find_event(word, candidates.clone());
                    // Of two events of one name, the one that adds up with `like` is meant.
                    let same_name =
                        found.and_then(|found| compatible.clone().find(|event| event.family == found.family));
                    match same_name.or(found) {
                        Some(event) if !has_name(event, word) => selector(&event.family, Some(event)),
                        event => selector(word, event),
                    }
                };
                Some(words.iter().map(choose).collect())
            }
            WantedEvents::Default => {
                let same_family =
                    compatible.clone().find(|event| self.like.iter().any(|like| like.family == event.family));
                let compatible = same_family.or_else(|| compatible.min_by_key(|event| event.rank));
                let own_default = || {
                    let sampled = facts.prescan.events.iter().filter(|event| passes(event));
                    facts
                        .default_event
                        .as_ref()
                        .filter(|event| passes(event))
                        .or(sampled.min_by_key(|event| event.rank))
                };
                let chosen = if self.is_strict {
                    compatible.or(self.like.as_ref())
                } else {
                    compatible.or_else(own_default)
                };
                match chosen {
                    Some(event) => Some(vec![selector(&event.family, Some(event))]),
                    None => Some(Vec::new()),
                }
            }
        }
    }

    pub(crate) fn selects(&self, selector: &EventSelector, event: &Event) -> bool {
        has_name(event, &selector.name)
            && selector.sum_key.as_ref().is_none_or(|key| *key == self.sum_key(event))
    }
}

/// The one event that a word of `--event` stands for.
fn find_event<'e>(
    word: &str,
    events: impl Iterator<Item = &'e Arc<Event>> + Clone,
) -> Option<&'e Arc<Event>> {
    let by_name = events.clone().find(|event| has_name(event, word));
    let by_plain_name = || events.clone().find(|event| event.plain_name() == word);
    let by_kind = || {
        let kind = EventKind::named(word)?;
        let of_kind = events.clone().filter(|event| event.kind == Some(kind));
        of_kind.min_by_key(|event| (!event.unit.is_time_or_bytes(), event.rank))
    };
    by_name.or_else(by_plain_name).or_else(by_kind)
}

fn has_name(event: &Event, name: &str) -> bool {
    // A wait is named after the event that marks its start, but only its family selects it.
    event.family == name
        || event.name == name && (event.family != Event::OFF_CPU || name.starts_with("offcpu"))
}

#[cfg(test)]
mod tests {
    use stackmill_model::Unit;

    use super::*;

    #[test]
    fn a_word_is_a_name_before_it_is_a_kind_and_a_kind_prefers_time_or_bytes() {
        let events = [
            Event::new("cpu/cycles/P", Unit::Events),
            Event::new("cpu-clock/freq=999/", Unit::Nanoseconds),
            Event::new("alloc_objects", Unit::Events).of_kind(EventKind::Alloc),
            Event::new("alloc_space", Unit::Bytes).of_kind(EventKind::Alloc),
            Event::new("heap", Unit::Events),
            Event::new("inuse_space", Unit::Bytes).of_kind(EventKind::Heap),
        ]
        .map(Arc::new);
        let cases = [
            ("cycles", Some("cpu/cycles/P")),
            ("cpu-clock", Some("cpu-clock/freq=999/")),
            ("cpu", Some("cpu-clock/freq=999/")),
            ("alloc", Some("alloc_space")),
            ("heap", Some("heap")),
            ("lock", None),
        ];
        for (word, expected) in cases {
            assert_eq!(find_event(word, events.iter()).map(|event| &*event.name), expected, "{word}");
        }
    }
}
