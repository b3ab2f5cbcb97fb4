//! What the events tell besides stacks. It is learned as they pass, or from a prescan of the log.

use super::container::{LogHeader, next_buffer};
use super::event::{EventLists, LogEvent, MetadataAction, MetadataItem};
use super::names::Names;
use super::reader::EventReader;
use super::stacks::{ALLOCATIONS, CALLS, EVENTS, EXCEPTIONS, MONITORS, SAMPLES};
use super::tables::MonoTables;
use crate::DecodeError;
use crate::cursor::Cursor;

#[derive(Default)]
pub struct LogMetadata {
    pub names: Names,
    /// A second cursor, and the log's data version. A pipe that is being followed cannot be read twice.
    prescan: Option<(Cursor, u8)>,
    /// Whether the prescan has started. From then on it alone brings the names.
    is_prescanned: bool,
    /// Whether a sync point has come since the stacks were last taken as a batch.
    pub has_sync_point: bool,
    /// For each event, whether it occurs.
    pub occurs: [bool; EVENTS],
    /// Whether the runtime names its own threads. If so, it logs the end of the main one as it shuts down.
    pub logs_its_end: bool,
    main_thread: Option<u64>,
    pub has_program_ended: bool,
    pub tables: Option<MonoTables>,
}

impl LogMetadata {
    pub fn open_prescan(&mut self, cursor: &Cursor, header: &LogHeader) -> Result<(), DecodeError> {
        if cursor.source().size().is_some() {
            self.prescan = Some((cursor.reopen_at(header.len)?, header.version));
        }
        Ok(())
    }

    pub fn prescan(&self) -> Option<&Cursor> {
        self.prescan.as_ref().map(|(prescan, _)| prescan)
    }

    /// Learns the names in all that the file holds.
    #[cold]
    pub fn run_prescan(&mut self) {
        let Some((mut prescan, version)) = self.prescan.take() else { return };
        let mut lists = EventLists::default();
        self.is_prescanned = true;
        while let Ok(buffer) = next_buffer(&mut prescan, &mut drop) {
            let mut reader = EventReader::new(&buffer, version);
            loop {
                while reader.call().is_some() {
                    self.occurs[usize::from(CALLS)] = true;
                }
                let Some(event) = reader.event(&mut lists) else { break };
                self.learn(&event, reader.time);
            }
        }
        self.prescan = Some((prescan, version));
    }

    /// Sees every event but enters and leaves.
    #[inline]
    pub fn observe(&mut self, event: &LogEvent<'_>, time: u64, lists: &EventLists) {
        if !self.is_prescanned {
            self.learn(event, time);
            // A sample's leaf and its thread's name cannot wait for the end, so their names are needed now.
            if matches!(event, LogEvent::Sample { .. }) {
                self.run_prescan();
            }
        }
        self.has_sync_point |= matches!(event, LogEvent::SyncPoint);
        if let Some(tables) = &mut self.tables {
            tables.count(event, time, lists, &self.names);
        }
    }

    #[inline]
    fn learn(&mut self, event: &LogEvent<'_>, time: u64) {
        match *event {
            LogEvent::Sample { .. } => self.occurs[usize::from(SAMPLES)] = true,
            LogEvent::Allocation { .. } => self.occurs[usize::from(ALLOCATIONS)] = true,
            LogEvent::Monitor { .. } => self.occurs[usize::from(MONITORS)] = true,
            LogEvent::Throw { .. } => self.occurs[usize::from(EXCEPTIONS)] = true,
            _ => self.names.learn(event, time),
        }
        if let LogEvent::Metadata { action, id, what: MetadataItem::Thread(name) } = *event {
            self.logs_its_end |= matches!(name, b"Profiler Writer" | b"Main");
            self.main_thread = self.main_thread.or((name == b"Main").then_some(id));
            self.has_program_ended |= action == MetadataAction::Unload && self.main_thread == Some(id);
        }
    }
}
