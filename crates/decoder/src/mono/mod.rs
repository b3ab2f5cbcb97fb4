//! The logs of Mono's profiler, `.mlpd`, in data versions 13 to 17.
//!
//! A thread's stack follows from all its earlier events, and a name can come after its use. So the
//! decoder reads each event itself, and names stacks only when it returns a batch: at the end, or, if
//! they are too many to hold, after a prescan of the whole log for its names.

mod abi;
mod calls;
mod container;
mod counters;
mod event;
mod heap;
mod leb128;
mod locks;
mod metadata;
mod names;
mod reader;
mod stacks;
mod tables;
mod thread;

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stackmill_model::{Diagnostic, Event, EventKind, Owner, Unit};

use self::container::{LogHeader, next_buffer, next_time_base};
use self::metadata::LogMetadata;
use self::stacks::{EVENTS, StackBuilder};
use self::tables::MonoTables;
use crate::call_tree::{CallTree, SampleOrder};
use crate::cursor::{Availability, Cursor};
use crate::damage::DamageList;
use crate::{DecodeError, Decoder, Findings, Format, Request, Step, Trace, TraceHeader};

pub(crate) const FORMAT: Format = Format {
    needs_seeking: |_| true,
    ..Format::new("mono", |head| head.starts_with(container::MAGIC), open)
};

/// Other threads' last buffers follow that of the main thread within this time.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(500);

/// How long after a thread's end its name may still be needed.
const THREAD_NAME_RETENTION_NS: u64 = 60_000_000_000;

/// For each event, the profiler's options that turn it on.
const OPTIONS: [&[&str]; EVENTS] = [
    &["calls"],
    &["sample", "sample-real"],
    &["alloc", "gcalloc"],
    &["monitor", "legacy"],
    &["exception", "legacy"],
];

/// The events of a log, in the order of their indexes.
fn events_of(header: &LogHeader) -> Vec<Arc<Event>> {
    let sampled = if header.has_option(&["sample-real"]) { EventKind::Wall } else { EventKind::Cpu };
    let events: [_; EVENTS] = [
        // Every call is timed, so a change is no sampling noise.
        Event { is_sampled: false, ..Event::new("calls", Unit::Nanoseconds).of_kind(EventKind::Wall) },
        Event::new("samples", Unit::Samples).of_kind(sampled),
        Event::new("allocations", Unit::Bytes).of_kind(EventKind::Alloc),
        Event::new("monitors", Unit::Nanoseconds).of_kind(EventKind::Lock),
        Event::new("exceptions", Unit::Events).of_kind(EventKind::Errors),
    ];
    (0..).zip(events).map(|(rank, event)| Arc::new(Event { rank, ..event })).collect()
}

struct Mono {
    cursor: Cursor,
    header: Option<LogHeader>,
    time_zero: Option<u64>,
    is_live: bool,
    window_length: Option<NonZeroU64>,
    /// The latest time in the buffers read, once there is one.
    latest: Option<u64>,
    events: Vec<Arc<Event>>,
    stacks: StackBuilder,
    metadata: LogMetadata,
    /// Since when a log whose program has ended has had nothing new.
    idle_since: Option<Instant>,
    is_flushing: bool,
    has_ended: bool,
    damage: DamageList,
}

fn open(trace: Trace) -> Result<Box<dyn Decoder>, DecodeError> {
    let mut mono = Mono {
        cursor: Cursor::new(trace.source),
        header: None,
        time_zero: None,
        is_live: trace.is_live,
        window_length: None,
        latest: None,
        events: Vec::new(),
        stacks: StackBuilder::new(CallTree::new(EVENTS, None)),
        metadata: LogMetadata::default(),
        idle_since: None,
        is_flushing: false,
        has_ended: false,
        damage: DamageList::default(),
    };
    mono.start()?;
    Ok(Box::new(mono))
}

impl Mono {
    /// Reads the header and the zero of time. Returns the version, once both have arrived.
    fn start(&mut self) -> Result<Option<u8>, DecodeError> {
        if self.header.is_none() {
            self.header = LogHeader::read(&mut self.cursor).map_err(DecodeError::Unreadable)?;
            if let Some(header) = &self.header {
                self.events = events_of(header);
                self.metadata.open_prescan(&self.cursor, header)?;
            }
        }
        let Some(header) = &self.header else { return Ok(None) };
        if self.time_zero.is_none() {
            self.time_zero = next_time_base(&mut self.cursor).ok().map(Option::unwrap_or_default);
        }
        Ok(self.time_zero.map(|_| header.version))
    }

    fn take_batch(&mut self) -> Step {
        let mut tree = self.stacks.take();
        let LogMetadata { names, tables, occurs, .. } = &mut self.metadata;
        let pid = self.header.as_ref().map(|header| header.pid.into());
        let owner = |&(id, time): &(u64, u64)| Owner {
            pid,
            tid: Some(id.cast_signed()),
            cpu: None,
            comm: Some(names.thread(id, time)),
        };
        let owners: Vec<_> = tree.roots.iter().map(owner).collect();
        occurs[usize::from(stacks::CALLS)] |= tree.has(stacks::CALLS);
        if let Some(tables) = tables {
            tables.count_calls(&tree, &owners, names);
        }
        let frames = tree.keys.iter().map(|&key| stacks::site(key, names)).collect();
        if self.is_live {
            names.forget_threads_before(self.latest.unwrap_or(0).saturating_sub(THREAD_NAME_RETENTION_NS));
        }
        if let Some(length) = self.window_length {
            tree.split_intervals(length.get());
        }
        Step::Batch(tree.into_batch(&self.events, owners, frames, SampleOrder::Time))
    }

    fn is_finished(&mut self) -> bool {
        self.metadata.has_program_ended
            && self.cursor.has_caught_up_with(self.metadata.prescan())
            && self.idle_since.get_or_insert_with(Instant::now).elapsed() > SHUTDOWN_GRACE
    }
}

impl Decoder for Mono {
    fn prepare(&mut self, request: Request) -> Result<(), DecodeError> {
        self.stacks.tree = CallTree::new(EVENTS, request.only_sums.then(|| request.scope.time_range()));
        let needs_names = request.tables && request.scope.filters_by_comm();
        let start = self.header.clone().zip(self.time_zero).filter(|_| request.tables);
        self.metadata.tables =
            start.map(|(header, time_zero)| MonoTables::new(header, time_zero, request.scope));
        if needs_names {
            self.metadata.run_prescan();
        }
        Ok(())
    }

    fn expect_windows(&mut self, length: NonZeroU64) {
        self.window_length = Some(length);
    }

    fn step(&mut self) -> Result<Step, DecodeError> {
        let Some(version) = self.start()? else { return Ok(Step::Waiting) };
        while !self.has_ended {
            match next_buffer(&mut self.cursor, &mut |damage| self.damage.add(damage)) {
                Ok(buffer) => {
                    if self.is_live {
                        self.metadata.run_prescan();
                    }
                    let LogMetadata { names, tables, .. } = &mut self.metadata;
                    if let Some(tables) = tables {
                        tables.begin(buffer.thread, buffer.time_base, names);
                    }
                    let last = self.stacks.read(&buffer, version, &mut self.metadata);
                    if let Some(tables) = &mut self.metadata.tables {
                        tables.end(last);
                    }
                    self.idle_since = None;
                    self.latest = self.latest.max(Some(last));
                    // Where a batch ends must not depend on how much had arrived, since it is sorted.
                    if self.is_live && std::mem::take(&mut self.metadata.has_sync_point)
                        || self.stacks.tree.is_full()
                    {
                        self.metadata.run_prescan();
                        return Ok(self.take_batch());
                    }
                }
                Err(Availability::Waiting) if std::mem::take(&mut self.is_flushing) => {
                    return Ok(self.take_batch());
                }
                Err(Availability::Waiting) if !self.is_finished() => return Ok(Step::Waiting),
                Err(_) => self.has_ended = true,
            }
        }
        Ok(if self.stacks.tree.is_empty() { Step::End } else { self.take_batch() })
    }

    fn flush(&mut self) {
        self.is_flushing = true;
    }

    fn header(&self) -> TraceHeader {
        let occurs = |event: &Event| self.metadata.occurs[event.rank as usize];
        let is_expected = |event: &Event| {
            self.header.as_ref().is_some_and(|header| header.has_option(OPTIONS[event.rank as usize]))
        };
        let events: Arc<[_]> =
            self.events.iter().filter(|event| occurs(event) || is_expected(event)).cloned().collect();
        TraceHeader {
            time_zero: self.time_zero,
            last_time: self.latest.filter(|_| self.has_ended),
            default_event: events.iter().find(|event| self.is_live || occurs(event)).cloned(),
            events,
            clock: self.header.as_ref().and_then(|header| header.clock(self.time_zero)),
            ..TraceHeader::default()
        }
    }

    fn finish(mut self: Box<Self>) -> Findings {
        if let Some(cause) = self.cursor.failure() {
            self.damage.add(Diagnostic::damage(cause));
        }
        let is_unfinished =
            self.latest.is_none() || self.metadata.logs_its_end && !self.metadata.has_program_ended;
        if is_unfinished && !self.is_live && self.damage.is_empty() {
            let cause = "the log ends before its program did: it is cut off, or the program crashed, was killed or is still running";
            self.damage.add(Diagnostic::Unfinished { cause: cause.to_owned() });
        }
        if self.stacks.too_deep > 0 {
            self.damage.add(Diagnostic::TooDeepCalls {
                calls: self.stacks.too_deep,
                limit: thread::MAX_DEPTH as u64,
            });
        }
        let tables =
            self.metadata.tables.map(|tables| tables.finish(&self.metadata.names)).unwrap_or_default();
        Findings {
            diagnostics: self.damage.into_diagnostics(),
            tables,
            is_sound_at_start: true,
            ..Findings::default()
        }
    }
}
