//! How the outputs that keep each sample store its event, its frames and its thread, so that they can be read back.

use std::sync::Arc;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::{BuildId, Event, EventKind, Frame, Location, ModuleName, Origin, Owner, Text, Unit};

/// An event as a few texts. Our first release stored only the name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredEvent<T> {
    /// `None` if the trace did not name the event.
    #[serde(rename = "event")]
    pub name: Option<T>,
    /// Set where it does not follow from the name.
    pub family: Option<T>,
    /// `None` for plain counts.
    pub unit: Option<T>,
    pub kind: Option<T>,
    /// Whether no count of samples stands behind the weights.
    #[serde(rename = "summed")]
    pub is_summed: bool,
}

impl<T> StoredEvent<T> {
    pub fn map<'a, U>(&'a self, convert: impl Fn(&'a T) -> U) -> StoredEvent<U> {
        let [name, family, unit, kind] =
            [&self.name, &self.family, &self.unit, &self.kind].map(|text| text.as_ref().map(&convert));
        StoredEvent { name, family, unit, kind, is_summed: self.is_summed }
    }
}

impl StoredEvent<String> {
    pub fn of(event: &Event) -> Self {
        Self {
            name: event.is_named.then(|| event.name.clone()),
            family: (event.family != Event::new(&event.name, event.unit).family)
                .then(|| event.family.clone()),
            unit: (event.is_named || event.unit != Unit::Samples).then(|| event.unit_name().to_owned()),
            kind: event.kind.map(|kind| kind.name().to_owned()),
            is_summed: !event.is_sampled,
        }
    }
}

impl<T: AsRef<[u8]>> StoredEvent<T> {
    pub fn to_event(&self) -> Event {
        let StoredEvent { name, family, unit, kind, is_summed } =
            self.map(|text| text.as_ref().to_str_lossy());
        let mut event = name.map_or_else(Event::unnamed, |name| Event::new(name, Unit::Events));
        match unit.as_deref().map(|word| (word, Unit::named(word))) {
            Some((_, Some(unit))) => event.unit = unit,
            Some((word, None)) => {
                event.unit = Unit::Events;
                event.foreign_unit = Some(word.to_owned());
            }
            None if event.is_perf_clock() => event.unit = Unit::Nanoseconds,
            None => {}
        }
        event.family = family.map_or(event.family, Into::into);
        event.kind = kind.and_then(|kind| EventKind::named(&kind)).or(event.kind);
        event.is_sampled = !is_summed;
        event
    }
}

/// A frame together with what its location says.
#[derive(Clone, Debug, Default)]
pub struct StoredFrame {
    pub frame: Frame,
    pub module: Option<Text>,
    pub build_id: Option<BuildId>,
    pub offset: Option<u64>,
    pub address: Option<u64>,
    /// The name of its [`Origin`], or `None` if that follows from the module and the address.
    pub origin: Option<Text>,
}

impl StoredFrame {
    pub fn into_location(self) -> Location {
        let Self { frame, module, build_id, offset, address, origin } = self;
        let origin = origin.and_then(|name| Origin::named(&name));
        let origin = origin.unwrap_or_else(|| Origin::of(module.as_deref().unwrap_or_default(), address));
        let module = module.map(|path| Arc::new(ModuleName { path, build_id }));
        Location { module, offset, address, origin, frames: vec![frame], is_unnamed: false }
    }
}

/// What speedscope's and Firefox's formats have no place for. It lies under the key `stackmill` of each thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredThread {
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub comm: Option<String>,
    #[serde(flatten)]
    pub event: StoredEvent<String>,
    /// If not, the times in a Firefox profile only number the samples.
    pub has_times: bool,
}

impl StoredThread {
    pub fn event(&self) -> Event {
        self.event.to_event()
    }

    pub fn owner(&self) -> Owner {
        Owner {
            pid: self.pid,
            tid: self.tid,
            cpu: None,
            comm: self.comm.as_ref().map(|comm| comm.as_bytes().into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_comes_back_as_it_was() {
        let events = [
            Event::unnamed(),
            Event::unnamed().of_kind(EventKind::Errors),
            Event::new("cpu_core/cycles/P", Unit::Events),
            Event::new("cpu-clock", Unit::Nanoseconds).counted(),
            Event {
                family: Event::OFF_CPU.to_owned(),
                ..Event::new("sched:sched_switch", Unit::Nanoseconds)
            },
            Event { is_sampled: false, ..Event::new("heap", Unit::Bytes).of_kind(EventKind::Heap) },
            Event { foreign_unit: Some("joules".to_owned()), ..Event::new("energy", Unit::Events) },
        ];
        for event in events {
            assert_eq!(StoredEvent::of(&event).to_event(), event);
        }
    }
}
