//! An open recording: its records flow through the time-order queue into the dispatcher.

use std::any::Any;
use std::cell::OnceCell;
use std::sync::Arc;

use stackmill_model::{Diagnostic, Event, Host, Place, Source};

use super::abi::{flag, record};
use super::dispatch::Dispatcher;
use super::events::Events;
use super::header::{Container, FileHeader};
use super::join::Joiner;
use super::machine::Machine;
use super::metadata::Metadata;
use super::off_cpu::OffCpu;
use super::order::{OrderedQueue, QueuedRecord};
use super::record_stats::RecordStats;
use super::records::{NextRecord, RawRecord, RecordReader};
use super::tasks::Tasks;
use super::wall::Wall;
use crate::cursor::Cursor;
use crate::date::recorded_clock;
use crate::{DecodeError, Findings, PerfOptions, Step, TraceHeader};

/// How many bytes are read from one file of a folder before the one that lags is chosen again.
const TURN_BYTES: usize = 128 << 10;
/// The most that one turn of each file adds up to. The queue has to hold that much to sort it.
const ALL_TURNS_BYTES: usize = 8 << 20;

/// One file of the recording.
struct DataFile {
    records: RecordReader,
    /// The last time read from the file; `None` once it has ended.
    latest_time: Option<u64>,
}

/// The parts of a [`Trace`](crate::Trace) that wait until its header has arrived.
pub struct RecordingOptions {
    pub parts: Vec<Box<dyn Source>>,
    pub perf: PerfOptions,
    pub is_live: bool,
    pub inherited: Option<Box<dyn Any>>,
}

pub struct Recording {
    parts: Vec<DataFile>,
    events: Arc<Events>,
    /// The events as the header lists them. There can be thousands, so the list is built once.
    declared: OnceCell<Arc<[Arc<Event>]>>,
    queue: OrderedQueue,
    dispatcher: Dispatcher,
    stats: RecordStats,
    options: PerfOptions,
    /// Whether the weighing of waits has yet to be set up, which needs the events.
    wants_waits: bool,
    /// Whether perf is still writing the file, and will put its length into the header.
    is_growing: bool,
    is_flushing: bool,
    /// Whether no later record will be read.
    is_concluding: bool,
    diagnostics: Vec<Diagnostic>,
}

impl Recording {
    pub fn new(cursor: Cursor, mut header: FileHeader, options: RecordingOptions) -> Self {
        let RecordingOptions { parts: others, perf: options, is_live, inherited } = options;
        let mut metadata = Metadata::default();
        let mut diagnostics = Vec::new();
        let limit = if let Container::Finished(limit) = header.container { Some(limit) } else { None };
        let is_cut_off = limit.zip(cursor.source().size()).is_some_and(|(limit, size)| size < limit);
        if let Some(offset) = header.read_features(&cursor, &mut metadata).filter(|_| !is_cut_off && !is_live)
        {
            diagnostics.push(Diagnostic::damage_at(
                Place::Byte(offset),
                "the metadata after the samples is damaged, so event names or build IDs may be missing",
            ));
        }
        if header.container == Container::Unfinished && !is_live {
            diagnostics.push(Diagnostic::Unfinished { cause: "the recording is unfinished: perf was killed or is still running; every whole sample was read".to_owned() });
        }
        if header.is_folder() && others.is_empty() {
            diagnostics.push(Diagnostic::damage(
                "this is only the header of a `perf record --threads` recording; name the folder that holds it",
            ));
        }
        let endian = header.events.endian;
        let others = others.into_iter().map(|source| RecordReader::new(Cursor::new(source), endian, None));
        let parts = [RecordReader::new(cursor, endian, limit)].into_iter().chain(others);
        let mut dispatcher = Dispatcher::new(Machine::new(metadata));
        // perf does not repeat the mappings of a process's children in the next file.
        if let Some(earlier) = inherited.and_then(|state| state.downcast::<Tasks>().ok()) {
            dispatcher.machine.tasks = *earlier;
        }
        dispatcher.pending.keeps_order = !is_live;
        dispatcher.joiner = options.join_stacks.then(|| Joiner::new(!is_live));
        Self {
            is_growing: is_live && header.container == Container::Unfinished,
            is_flushing: false,
            is_concluding: false,
            parts: parts.map(|records| DataFile { records, latest_time: Some(0) }).collect(),
            events: Arc::new(header.events),
            declared: OnceCell::new(),
            queue: OrderedQueue::default(),
            dispatcher,
            stats: RecordStats::default(),
            options,
            wants_waits: options.off_cpu || options.wall,
            diagnostics,
        }
    }

    pub fn step(&mut self) -> Result<Step, DecodeError> {
        loop {
            self.dispatch_released()?;
            if self.dispatcher.batch.is_full() {
                return Ok(self.take_batch_or(Step::Waiting));
            }
            let lagging =
                (0..self.parts.len()).filter_map(|part| Some((self.parts[part].latest_time?, part))).min();
            let Some((_, part)) = lagging else {
                self.queue.release_until(u64::MAX);
                if self.queue.has_released() {
                    continue;
                }
                self.prepare_waits()?;
                self.dispatcher.release_all();
                if self.dispatcher.holds_samples() {
                    continue;
                }
                return Ok(self.take_batch_or(Step::End));
            };
            if self.read(part) {
                continue;
            }
            if self.is_growing && self.parts[0].records.find_end() {
                self.is_growing = false;
            } else if self.is_flushing {
                self.is_flushing = false;
                self.queue.release_until(u64::MAX);
            } else if self.is_concluding {
                self.is_concluding = false;
                self.dispatcher.release_all();
            } else {
                return Ok(self.take_batch_or(Step::Waiting));
            }
        }
    }

    fn take_batch_or(&mut self, otherwise: Step) -> Step {
        self.dispatcher.invalidate();
        self.dispatcher
            .batch
            .take(&self.events, &self.dispatcher.machine.metadata.host)
            .map_or(otherwise, Step::Batch)
    }

    /// Moves released records through the dispatcher until a batch is full.
    fn dispatch_released(&mut self) -> Result<(), DecodeError> {
        while !self.dispatcher.batch.is_full() {
            if self.dispatcher.holds_samples() && self.dispatcher.pass_on_one(&self.events) {
                continue;
            }
            let Some(entry) = self.queue.pop() else { break };
            // The records that perf makes up beforehand have no time, and some precede the events' names.
            if self.wants_waits && (entry.time != 0 || entry.kind == record::SAMPLE) {
                self.prepare_waits()?;
            }
            let offset = entry.record.offset();
            if self.dispatcher.apply(entry, None, &self.events).is_none() {
                self.stats.malformed(offset);
            }
        }
        Ok(())
    }

    fn prepare_waits(&mut self) -> Result<(), DecodeError> {
        if !std::mem::take(&mut self.wants_waits) {
            return Ok(());
        }
        let metadata = &self.dispatcher.machine.metadata;
        if self.options.wall {
            self.dispatcher.wall = Some(Wall::new(&self.events, metadata, true)?);
        } else {
            self.dispatcher.off_cpu = OffCpu::new(&self.events, metadata.next_pid_offset)?;
        }
        self.declared.take();
        Ok(())
    }

    /// Reads one turn's worth of a file. Returns false if it has nothing new yet.
    fn read(&mut self, part: usize) -> bool {
        let turn = ALL_TURNS_BYTES.div_ceil(self.parts.len()).min(TURN_BYTES);
        let mut bytes = 0;
        while bytes < turn {
            match self.parts[part].records.next(&self.events) {
                NextRecord::Record(kind, record) => {
                    bytes += record.len as usize;
                    let time = if kind == record::SAMPLE {
                        self.read_sample(record)
                    } else {
                        self.read_other(kind, record)
                    };
                    // The main file holds the preamble, which has to be read before the others.
                    if part > 0 && time != 0 {
                        self.parts[part].latest_time = Some(time);
                    }
                }
                NextRecord::Waiting => return bytes > 0,
                NextRecord::End => {
                    self.parts[part].latest_time = None;
                    break;
                }
            }
        }
        true
    }

    /// Queues a sample and returns its time.
    #[inline]
    fn read_sample(&mut self, record: RawRecord) -> u64 {
        let offset = record.offset();
        let entry = match QueuedRecord::of_sample(record, &self.events) {
            Ok(entry) => entry,
            Err(cause) => {
                self.dispatcher.batch.reject(offset, cause);
                return 0;
            }
        };
        // Where the other records have no times, only the file's order relates them to samples.
        let (time, is_timed) = (entry.time, self.events.get(entry.event).attr.trailer.time != 0);
        if is_timed {
            self.queue.push(entry)
        } else {
            self.queue.push_now(entry)
        }
        time
    }

    /// Handles or queues any other record, and returns its time.
    fn read_other(&mut self, kind: u32, record: RawRecord) -> u64 {
        use record::{CALLCHAIN_DEFERRED, COMM, EXIT, FORK, KSYMBOL, MMAP, MMAP2, SWITCH, SWITCH_CPU_WIDE};
        let bytes = record.bytes();
        let endian = self.events.endian;
        match kind {
            MMAP | MMAP2 | COMM | FORK | EXIT | KSYMBOL | CALLCHAIN_DEFERRED => {
                return self.enqueue(kind, record);
            }
            SWITCH | SWITCH_CPU_WIDE if self.wants_waits || self.dispatcher.event_of_waits().is_some() => {
                return self.enqueue(kind, record);
            }
            record::LOST if self.options.wall => {
                self.stats.count(kind, bytes, endian);
                return self.enqueue(kind, record);
            }
            record::FINISHED_ROUND if self.parts.len() == 1 => self.queue.finish_round(),
            _ if Metadata::handles(kind) => {
                let machine = &mut self.dispatcher.machine;
                if machine.metadata.record(kind, bytes, Arc::make_mut(&mut self.events)).is_none() {
                    self.stats.malformed(record.offset());
                }
                machine.refresh_kernel();
                self.declared.take();
            }
            _ => self.stats.count(kind, bytes, endian),
        }
        0
    }

    fn enqueue(&mut self, kind: u32, record: RawRecord) -> u64 {
        let entry = QueuedRecord::of_other(kind, record, &self.events);
        let time = entry.time;
        if time == 0 {
            self.queue.push_now(entry)
        } else {
            self.queue.push(entry)
        }
        time
    }

    /// Takes effect once all that has arrived is read, so that it does not matter when it is called.
    pub fn flush(&mut self) {
        self.is_flushing = true;
    }

    pub fn conclude(&mut self) {
        self.is_concluding = true;
    }

    pub fn header(&self) -> TraceHeader {
        let metadata = &self.dispatcher.machine.metadata;
        // A killed recording has no reference time, but this clock needs none.
        let is_realtime = self.events.all().first().is_some_and(|first| first.attr.uses_realtime_clock());
        TraceHeader {
            clock: if is_realtime { Some(recorded_clock(0, 0)) } else { metadata.clock },
            labels: metadata.labels.clone(),
            time_zero: self.dispatcher.time_zero,
            last_time: metadata.last_sample_time,
            events: self.declared.get_or_init(|| self.list_events()).clone(),
            stack_recording: self
                .events
                .all()
                .iter()
                .find(|desc| !desc.attr.is_dummy())
                .map(|desc| desc.attr.stack_recording()),
            lost: self.stats.lost(),
            ..TraceHeader::default()
        }
    }

    pub fn sampled_kernel(&self) -> Option<Arc<Host>> {
        let mut attrs = self.events.all().iter().map(|desc| &desc.attr);
        let is_sampled = attrs.any(|attr| !attr.is_dummy() && !attr.flag(flag::EXCLUDE_KERNEL));
        is_sampled.then(|| self.dispatcher.machine.metadata.host.clone())
    }

    fn list_events(&self) -> Arc<[Arc<Event>]> {
        let sampled = self.events.all().iter().filter(|desc| !desc.attr.is_dummy());
        sampled.map(|desc| &desc.event).chain(self.dispatcher.event_of_waits()).cloned().collect()
    }

    pub fn finish(mut self) -> Findings {
        for (index, part) in self.parts.into_iter().enumerate() {
            for diagnostic in part.records.diagnostics {
                self.diagnostics.push(match index.checked_sub(1) {
                    Some(number) => diagnostic.in_trace(&format!("data.{number}")),
                    None => diagnostic,
                });
            }
        }
        self.diagnostics.extend(self.stats.diagnostics());
        self.diagnostics.extend(self.dispatcher.off_cpu.iter().flat_map(OffCpu::diagnostics));
        match &self.dispatcher.wall {
            Some(wall) => self.diagnostics.extend(wall.diagnostic()),
            None => self.diagnostics.extend(self.dispatcher.system_time.diagnostic(&self.events)),
        }
        let machine = &self.dispatcher.machine;
        if machine.maps_timed_out {
            self.diagnostics.push(Diagnostic::MapTimeout);
        }
        if machine.metadata.unknown_features > 0 {
            self.diagnostics
                .push(Diagnostic::UnknownFeatures { features: machine.metadata.unknown_features });
        }
        if self.queue.late > 0 {
            self.diagnostics.push(Diagnostic::LateRecords { records: self.queue.late });
        }
        Findings {
            lost: self.stats.lost(),
            diagnostics: self.diagnostics,
            inherited: Some(Box::new(self.dispatcher.machine.tasks)),
            ..Findings::default()
        }
    }
}
