//! Decodes the records that a recorder takes straight from the kernel.

use std::rc::Rc;
use std::sync::Arc;

use stackmill_model::{Batch, Clock, Host, KernelRecord};

use super::abi::record;
use super::attr::Attr;
use super::dispatch::Dispatcher;
use super::events::Events;
use super::machine::Machine;
use super::metadata::Metadata;
use super::order::QueuedRecord;
use super::record_stats::RecordStats;
use super::records::RawRecord;
use super::wall::Wall;
use crate::cursor::Chunk;
use crate::fields::Endian;
use crate::{DecodeError, Findings, TraceHeader, labels};

const ENDIAN: Endian = if cfg!(target_endian = "big") { Endian::Big } else { Endian::Little };

/// What a file would say in its header.
pub struct LiveSetup {
    /// Each event's `perf_event_attr`. A sample's identifier is its event's position here, counted from 1.
    pub attrs: Vec<Vec<u8>>,
    pub host: Host,
    pub host_name: Vec<u8>,
    /// The clock's time is the start of the recording.
    pub clock: Clock,
    pub wall: bool,
}

pub struct LiveRecording {
    events: Arc<Events>,
    dispatcher: Dispatcher,
    stats: RecordStats,
    header: TraceHeader,
    batches: Vec<Box<dyn Batch>>,
}

impl LiveRecording {
    pub fn new(setup: LiveSetup) -> Result<Self, DecodeError> {
        let mut events = Events::new(ENDIAN);
        for (id, attr) in (1u64..).zip(&setup.attrs) {
            let added = Attr::parse(attr, ENDIAN).and_then(|(attr, _)| events.add(attr, &[id.to_ne_bytes()]));
            added.ok_or_else(|| DecodeError::Unreadable("an event's description is damaged".to_owned()))?;
        }
        // The time in the kernel is added where it cannot be sampled, so the event is not `cpu-clock:u`.
        events.rename(0, b"cpu-clock");
        let metadata = Metadata { host: Arc::new(setup.host), ..Metadata::default() };
        let wall = Wall::new(&events, &metadata, setup.wall)?;
        let event = wall.event.clone();
        let mut dispatcher = Dispatcher::new(Machine::new(metadata));
        dispatcher.wall = Some(wall);
        let cpu = events.get(0);
        let header = TraceHeader {
            clock: Some(setup.clock),
            time_zero: Some(setup.clock.time),
            labels: labels::of_host(&setup.host_name),
            events: [event.clone()].into(),
            default_event: Some(event.clone()),
            stack_recording: Some(cpu.attr.stack_recording()),
            ..TraceHeader::default()
        };
        Ok(Self {
            events: Arc::new(events),
            dispatcher,
            stats: RecordStats::default(),
            header,
            batches: Vec::new(),
        })
    }

    pub fn header(&self) -> &TraceHeader {
        &self.header
    }

    pub fn lost(&self) -> u64 {
        self.stats.lost()
    }

    /// Records have to come in the order of their times.
    pub fn add(&mut self, KernelRecord { bytes, captured, .. }: KernelRecord) {
        let Some(kind) = ENDIAN.u32(&bytes, 0) else { return };
        self.stats.count(kind, &bytes, ENDIAN);
        let record = RawRecord { len: bytes.len() as u32, at: 0, chunk: Rc::new(Chunk { bytes, offset: 0 }) };
        let entry = match kind {
            record::SAMPLE => QueuedRecord::of_sample(record, &self.events),
            _ => Ok(QueuedRecord::of_other(kind, record, &self.events)),
        };
        match entry {
            Ok(entry) => _ = self.dispatcher.apply(entry, captured, &self.events),
            Err(cause) => self.dispatcher.batch.reject(0, cause),
        }
        self.pass_on();
    }

    /// All records before `time` have come, so the waits that are still open are counted up to it.
    pub fn advance_to(&mut self, time: u64) {
        self.dispatcher.advance_to(time);
        self.pass_on();
    }

    /// No more records will come.
    pub fn conclude(&mut self) {
        self.dispatcher.release_all();
        self.pass_on();
    }

    fn pass_on(&mut self) {
        loop {
            if self.dispatcher.batch.is_full() {
                self.end_batch();
            }
            if !self.dispatcher.pass_on_one(&self.events) {
                return;
            }
        }
    }

    fn end_batch(&mut self) {
        self.dispatcher.invalidate();
        self.batches.extend(self.dispatcher.batch.take(&self.events, &self.dispatcher.machine.metadata.host));
    }

    pub fn take_batches(&mut self) -> Vec<Box<dyn Batch>> {
        self.end_batch();
        std::mem::take(&mut self.batches)
    }

    pub fn finish(self) -> Findings {
        let mut diagnostics = self.stats.diagnostics();
        diagnostics.extend(self.dispatcher.wall.as_ref().and_then(Wall::diagnostic));
        Findings { lost: self.stats.lost(), diagnostics, ..Findings::default() }
    }
}
