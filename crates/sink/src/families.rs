//! Gives one family to the events of several traces that add up.
//!
//! A file of rows is read back as one trace, and there two events add up only if they share their family.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Event, Row, Text};

#[derive(Default)]
pub(crate) struct Families {
    /// The first event of each sum.
    sums: Vec<Arc<Event>>,
    /// For each trace, its events and the indexes of their sums.
    traces: HashMap<Option<Text>, Vec<(Arc<Event>, usize)>>,
}

impl Families {
    /// The row's event as it is stored.
    pub fn event_of(&mut self, row: &Row) -> Arc<Event> {
        let event = &row.event;
        let own = self.traces.entry(row.file.clone()).or_default();
        let is_same = |other: &Event| other.family == event.family && other.adds_up_with(event);
        let known =
            own.iter().find(|(other, _)| Arc::ptr_eq(other, event) || is_same(other)).map(|&(_, sum)| sum);
        let sum = known.unwrap_or_else(|| {
            // Two events of one trace never add up.
            let free = (0..self.sums.len()).filter(|sum| own.iter().all(|(_, taken)| taken != sum));
            let fitting = free.filter(|&sum| self.sums[sum].adds_up_with(event));
            let sum =
                fitting.min_by_key(|&sum| self.sums[sum].family != event.family).unwrap_or(self.sums.len());
            if sum == self.sums.len() {
                self.sums.push(event.clone());
            }
            own.push((event.clone(), sum));
            sum
        });
        match &self.sums[sum].family {
            family if *family == event.family => event.clone(),
            family => Arc::new(Event { family: family.clone(), ..Event::clone(event) }),
        }
    }
}
