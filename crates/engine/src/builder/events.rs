//! The events that one builder has met, each with what the filters say of it.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::Event;

use crate::filters::ResolvedFilters;
use crate::tally::{EventCount, EventCounts, SamplePosition};

/// Enough for the events that take turns in one recording.
const RECENT_EVENTS: usize = 8;

pub(super) struct EventEntry {
    pub index: u32,
    pub count: EventCount,
    /// The event as a branch that counts samples has it.
    pub counted: Arc<Event>,
}

#[derive(Default)]
pub(super) struct EventTable {
    entries: Vec<EventEntry>,
    /// With the branches that take the event, which can differ from trace to trace.
    indexes: HashMap<(Arc<Event>, Vec<bool>), usize>,
    /// Found by their address, without hashing. Text decoders make their events anew for each batch.
    recent: Vec<(Arc<Event>, usize)>,
    current: usize,
}

impl EventTable {
    #[inline]
    pub fn select(
        &mut self,
        event: &Arc<Event>,
        filters: &ResolvedFilters,
        position: SamplePosition,
    ) -> &mut EventEntry {
        self.current = match self.recent.iter().find(|(recent, _)| Arc::ptr_eq(recent, event)) {
            Some(&(_, index)) => index,
            None => self.look_up(event, filters, position),
        };
        self.current()
    }

    pub fn forget_recent(&mut self) {
        self.recent.clear();
    }

    /// The entry that was selected last.
    #[inline]
    pub fn current(&mut self) -> &mut EventEntry {
        &mut self.entries[self.current]
    }

    #[cold]
    fn look_up(&mut self, event: &Arc<Event>, filters: &ResolvedFilters, position: SamplePosition) -> usize {
        let is_selected = filters.pipeline.selects(event);
        let selected_by =
            Vec::from_iter(filters.branches.iter().map(|branch| is_selected && branch.selects(event)));
        let index = *self.indexes.entry((event.clone(), selected_by.clone())).or_insert(self.entries.len());
        if index == self.entries.len() {
            let count = EventCount {
                event: event.clone(),
                selected_by,
                first_seen: position,
                read: 0,
                kept: 0,
                kept_weight: 0,
            };
            self.entries.push(EventEntry { index: index as u32, count, counted: Arc::new(event.counted()) });
        }
        self.recent.truncate(RECENT_EVENTS - 1);
        self.recent.insert(0, (event.clone(), index));
        index
    }

    pub fn into_counts(self) -> EventCounts {
        EventCounts::of(self.entries.into_iter().map(|entry| entry.count).collect())
    }
}
