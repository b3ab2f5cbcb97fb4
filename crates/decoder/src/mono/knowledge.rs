//! What the events tell besides stacks. It is learned as they pass, or from a look through the whole log.

use super::container::{Header, next_buffer};
use super::event::{Event, Lists, Metadata, Step};
use super::names::Names;
use super::reader::Reader;
use super::stacks::{ALLOCATIONS, CALLS, EVENTS, EXCEPTIONS, MONITORS, SAMPLES};
use super::tables::Tables;
use crate::DecodeError;
use crate::cursor::Cursor;

#[derive(Default)]
pub struct Knowledge {
    pub names: Names,
    /// Reads ahead, in a log of this version. A pipe that is being followed cannot be read twice.
    scout: Option<(Cursor, u8)>,
    /// Whether the scout has set out. From then on it alone brings the names.
    is_scouted: bool,
    /// Whether a sync point has come since the stacks were last handed on.
    pub is_in_sync: bool,
    /// For each event, whether it occurs.
    pub occurs: [bool; EVENTS],
    /// Whether the runtime names its own threads. If so, it logs the end of the main one as it shuts down.
    pub logs_its_end: bool,
    main_thread: Option<u64>,
    pub has_program_ended: bool,
    pub tables: Option<Tables>,
}

impl Knowledge {
    pub fn post_scout(&mut self, cursor: &Cursor, header: &Header) -> Result<(), DecodeError> {
        if cursor.source().size().is_some() {
            self.scout = Some((cursor.ahead(header.len)?, header.version));
        }
        Ok(())
    }

    pub fn scout(&self) -> Option<&Cursor> {
        self.scout.as_ref().map(|(scout, _)| scout)
    }

    /// Learns the names in all that the file holds.
    #[cold]
    pub fn look_ahead(&mut self) {
        let Some((mut scout, version)) = self.scout.take() else { return };
        let mut lists = Lists::default();
        self.is_scouted = true;
        while let Ok(buffer) = next_buffer(&mut scout, &mut drop) {
            let mut reader = Reader::new(&buffer, version);
            loop {
                while reader.call().is_some() {
                    self.occurs[usize::from(CALLS)] = true;
                }
                let Some(event) = reader.event(&mut lists) else { break };
                self.learn(&event, reader.time);
            }
        }
        self.scout = Some((scout, version));
    }

    /// Sees every event but enters and leaves.
    #[inline]
    pub fn observe(&mut self, event: &Event<'_>, time: u64, lists: &Lists) {
        if !self.is_scouted {
            self.learn(event, time);
            // A sample's leaf and its thread's name are settled at once.
            if matches!(event, Event::Sample { .. }) {
                self.look_ahead();
            }
        }
        self.is_in_sync |= matches!(event, Event::SyncPoint);
        if let Some(tables) = &mut self.tables {
            tables.count(event, time, lists, &self.names);
        }
    }

    #[inline]
    fn learn(&mut self, event: &Event<'_>, time: u64) {
        match *event {
            Event::Sample { .. } => self.occurs[usize::from(SAMPLES)] = true,
            Event::Allocation { .. } => self.occurs[usize::from(ALLOCATIONS)] = true,
            Event::Monitor { .. } => self.occurs[usize::from(MONITORS)] = true,
            Event::Throw { .. } => self.occurs[usize::from(EXCEPTIONS)] = true,
            _ => self.names.learn(event, time),
        }
        if let Event::Metadata { step, id, what: Metadata::Thread(name) } = *event {
            self.logs_its_end |= matches!(name, b"Profiler Writer" | b"Main");
            self.main_thread = self.main_thread.or((name == b"Main").then_some(id));
            self.has_program_ended |= step == Step::Unload && self.main_thread == Some(id);
        }
    }
}
