//! Which of a trace's events are read.

use std::sync::Arc;

use stackmill_model::{Event, EventKind, SumKey};

use crate::survey::TraceFacts;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Wanted {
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
    pub wanted: Wanted,
    /// The event of another trace. One that adds up with it goes before the trace's own default.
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
    /// Tells it from an event of the same name in another unit. `None` until one of that name has been seen.
    sum_key: Option<SumKey>,
}

impl EventChoice {
    pub fn of(wanted: Wanted) -> Self {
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
        let Wanted::Named(words) = &self.wanted else { return Vec::new() };
        words.iter().filter(|word| resolve(word, events.clone()).is_none()).collect()
    }

    /// Whether an event adds up with `like`, as both will be weighed.
    pub fn is_alike(&self, event: &Event) -> bool {
        self.like.as_ref().is_some_and(|like| self.sum_key(like) == self.sum_key(event))
    }

    fn sum_key(&self, event: &Event) -> SumKey {
        if self.counts_samples { event.counted().sum_key() } else { event.sum_key() }
    }

    /// Whether a look at more samples could not change the choice. `passes` is the filter on the label `event`.
    pub(crate) fn is_settled_by(&self, facts: &TraceFacts, passes: impl Fn(&Event) -> bool) -> bool {
        let mut seen = facts.survey.events.iter();
        let is_declared = !facts.declared.is_empty();
        match (&self.wanted, &self.like) {
            (Wanted::OffCpu | Wanted::All, _) => true,
            (Wanted::Named(words), _) => {
                is_declared || words.iter().all(|word| seen.clone().any(|event| is_called(event, word)))
            }
            (Wanted::Default, Some(_)) if is_declared && facts.events().any(|event| self.is_alike(event)) => {
                true
            }
            (Wanted::Default, Some(like)) if !is_declared => seen.any(|event| event.family == like.family),
            (Wanted::Default, _) => {
                facts.default_event.is_some() || seen.any(|event| event.rank == 0 && passes(event))
            }
        }
    }

    /// `None` selects all events.
    pub(crate) fn settle(
        &self,
        facts: &TraceFacts,
        passes: impl Fn(&Event) -> bool,
    ) -> Option<Vec<EventSelector>> {
        let candidates = facts.events().filter(|event| passes(event));
        let alike = candidates.clone().filter(|event| self.is_alike(event));
        let strict_key = self.like.as_ref().filter(|_| self.is_strict).map(|like| self.sum_key(like));
        let selector = |name: &str, event: Option<&Arc<Event>>| EventSelector {
            name: name.to_owned(),
            sum_key: strict_key.clone().or_else(|| Some(self.sum_key(event?))),
        };
        match &self.wanted {
            Wanted::All => None,
            Wanted::OffCpu => Some(vec![selector(Event::OFF_CPU, None)]),
            Wanted::Named(words) => {
                let choose = |word: &String| {
                    let found = resolve(word, candidates.clone());
                    // Of two events of one name, that which adds up is meant.
                    let twin =
                        found.and_then(|found| alike.clone().find(|event| event.family == found.family));
                    match twin.or(found) {
                        Some(event) if !is_called(event, word) => selector(&event.family, Some(event)),
                        event => selector(word, event),
                    }
                };
                Some(words.iter().map(choose).collect())
            }
            Wanted::Default => {
                let same_family =
                    alike.clone().find(|event| self.like.iter().any(|like| like.family == event.family));
                let alike = same_family.or_else(|| alike.min_by_key(|event| event.rank));
                let own_default = || {
                    let sampled = facts.survey.events.iter().filter(|event| passes(event));
                    facts
                        .default_event
                        .as_ref()
                        .filter(|event| passes(event))
                        .or(sampled.min_by_key(|event| event.rank))
                };
                let chosen =
                    if self.is_strict { alike.or(self.like.as_ref()) } else { alike.or_else(own_default) };
                Some(chosen.map(|event| selector(&event.family, Some(event))).into_iter().collect())
            }
        }
    }

    pub(crate) fn selects(&self, selector: &EventSelector, event: &Event) -> bool {
        is_called(event, &selector.name)
            && selector.sum_key.as_ref().is_none_or(|key| *key == self.sum_key(event))
    }
}

/// The one event that a word of `--event` stands for.
fn resolve<'e>(word: &str, events: impl Iterator<Item = &'e Arc<Event>> + Clone) -> Option<&'e Arc<Event>> {
    let by_name = events.clone().find(|event| is_called(event, word));
    let by_plain_name = || events.clone().find(|event| event.plain_name() == word);
    let by_kind = || {
        let kind = EventKind::named(word)?;
        let of_kind = events.clone().filter(|event| event.kind == Some(kind));
        of_kind.min_by_key(|event| (!event.unit.is_time_or_bytes(), event.rank))
    };
    by_name.or_else(by_plain_name).or_else(by_kind)
}

fn is_called(event: &Event, name: &str) -> bool {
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
            assert_eq!(resolve(word, events.iter()).map(|event| &*event.name), expected, "{word}");
        }
    }
}
