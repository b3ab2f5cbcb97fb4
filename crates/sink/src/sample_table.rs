//! Each thread's samples in order, for the formats that are one JSON document. Stacks are stored
//! once, so a sample costs a few words.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use stackmill_model::stored::{StoredEvent, StoredThread};
use stackmill_model::text::Decimal;
use stackmill_model::{Event, Frame, Interner, Location, ProfileHeader, RowBlock, Text, Unit};

use crate::families::Families;
use crate::writer::RowWriter;

/// A thread's ids and an event. Without ids, the name tells threads apart.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ThreadKey {
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    comm: Option<Text>,
    event: String,
    /// Events of one name in different units never add up.
    pub unit: Unit,
}

pub(crate) struct ThreadSample {
    pub time: Option<u64>,
    pub stack: u32,
    pub weight: Decimal,
}

#[derive(Default)]
pub(crate) struct ThreadSamples {
    /// The last name that the thread had.
    pub comm: Option<Text>,
    event: Option<Arc<Event>>,
    pub samples: Vec<ThreadSample>,
}

impl ThreadSamples {
    /// What a reader needs to tell whose the samples are, and what they measure.
    pub fn stored(&self, key: &ThreadKey) -> StoredThread {
        StoredThread {
            pid: key.pid,
            tid: key.tid,
            comm: self.comm.as_deref().map(|comm| lossy(comm).into_owned()),
            event: self.event.as_deref().map(StoredEvent::of).unwrap_or_default(),
            has_times: self.samples.iter().all(|sample| sample.time.is_some()),
        }
    }
}

#[derive(Default)]
pub(crate) struct SampleTable {
    pub locations: Interner<Arc<Location>>,
    /// Each stack is a parent and a location. A parent comes before its children.
    pub stacks: Interner<(Option<u32>, u32)>,
    pub threads: BTreeMap<ThreadKey, ThreadSamples>,
    families: Families,
}

/// Fills a table, and writes it with `write` at the end.
pub(crate) struct SampleTableWriter {
    pub table: SampleTable,
    pub write: fn(&SampleTable, &mut dyn Write) -> io::Result<()>,
}

impl RowWriter for SampleTableWriter {
    fn rows(&mut self, block: &RowBlock, _: &mut dyn Write) -> io::Result<()> {
        let SampleTable { locations, stacks, threads, families } = &mut self.table;
        let mut numbers = vec![None; block.locations.len()];
        for row in &block.rows {
            let mut leaf = None;
            for &location in block.stack(row) {
                let number = numbers[location as usize]
                    .get_or_insert_with(|| locations.intern(block.shown_location(location as usize)));
                leaf = Some(stacks.intern((leaf, *number)));
            }
            let stack = leaf
                .unwrap_or_else(|| stacks.intern((None, locations.intern(Arc::new(Location::unknown())))));
            let key = ThreadKey {
                pid: row.pid,
                tid: row.tid,
                comm: row.comm.clone().filter(|_| row.tid.is_none()),
                event: row.event.family.clone(),
                unit: row.event.unit,
            };
            let thread_samples = threads.entry(key).or_default();
            thread_samples.comm.clone_from(&row.comm);
            thread_samples.event.get_or_insert_with(|| families.event_of(row));
            thread_samples.samples.push(ThreadSample { time: row.time, stack, weight: row.weight });
        }
        Ok(())
    }

    fn finish(&mut self, _: &ProfileHeader, out: &mut dyn Write) -> io::Result<()> {
        (self.write)(&self.table, out)
    }
}

impl SampleTable {
    /// The locations of a stack, leaf first.
    pub fn locations_of(&self, stack: u32) -> impl Iterator<Item = u32> {
        let link = |stack: u32| self.stacks.values[stack as usize];
        std::iter::successors(Some(link(stack)), move |&(parent, _)| parent.map(link))
            .map(|(_, location)| location)
    }

    /// The thread's name, and its event if there are several.
    pub fn title(&self, key: &ThreadKey, thread_samples: &ThreadSamples) -> String {
        let name = thread_samples.comm.as_deref().map_or("all".into(), lossy);
        let is_mixed = self.threads.keys().take(64).any(|other| other.event != key.event);
        if is_mixed { format!("{name} ({})", key.event) } else { name.into_owned() }
    }
}

pub(crate) fn lossy(text: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(text)
}

/// What tells one function from another.
pub(crate) fn function_key(frame: &Frame) -> (Text, Option<Text>) {
    (frame.function.clone(), frame.file.clone())
}
