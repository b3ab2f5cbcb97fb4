//! Java Flight Recorder files, from the JDK and from async-profiler.
//!
//! A file is a series of chunks, each with its own types, constants and clock. Any event can refer to a constant that
//! is defined after it, so a chunk is gone through twice: once here, for its definitions and the places of its
//! events, and once on the workers. A chunk that a JVM is still writing is handed on flush by flush.

mod batch;
mod chunk;
mod encoding;
mod events;
mod header;
mod input;
mod metadata;
mod names;
mod pools;
mod settings;
mod span;

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use stackmill_model::{Diagnostic, Place};

use self::batch::{Definitions, SpanBatch};
use self::chunk::{OpenChunk, Progress};
use self::encoding::Record;
use self::events::Events;
use self::header::{ChunkHeader, HEADER_BYTES, MAGIC};
use self::input::Input;
use self::metadata::Metadata;
use self::pools::Pools;
use self::settings::{DESCRIBING_TYPES, Settings, Writer};
use self::span::{Span, TypeSet};
use crate::damage::DamageList;
use crate::date::recorded_clock;
use crate::{DecodeError, Decoder, Findings, Format, Step, Trace, TraceHeader};

/// A stream whose first chunk is larger than this is copied to a file, so that no chunk has to be held.
const LARGE_CHUNK_BYTES: u64 = 32 << 20;
/// How much is searched at a time for the next chunk.
const SEARCH_BYTES: usize = 1 << 20;

pub const FORMAT: Format = Format {
    needs_seeking: |head| {
        ChunkHeader::parse(head)
            .is_some_and(|header| header.is_filled_in() && header.size > LARGE_CHUNK_BYTES)
    },
    rewrites_header: true,
    // The date of the first chunk's start.
    identity: Some(32..40),
    ..Format::new("jfr", |head| head.starts_with(MAGIC), open)
};

fn open(trace: Trace) -> Result<Box<dyn Decoder>, DecodeError> {
    Ok(Box::new(Jfr {
        input: Input::new(trace.source, trace.is_live),
        is_live: trace.is_live,
        position: Position::Between { offset: 0, may_be_last: false },
        ready: VecDeque::new(),
        metadata: None,
        settings: Settings::default(),
        settings_chunk: None,
        events: Events::default(),
        start: None,
        damage: DamageList::default(),
    }))
}

enum Position {
    /// A chunk should start here. With `may_be_last`, the one before said that the recording was over.
    Between {
        offset: u64,
        may_be_last: bool,
    },
    /// A chunk may start anywhere from this offset on.
    Lost(u64),
    Inside(Box<OpenChunk>),
    End,
}

struct Jfr {
    input: Input,
    is_live: bool,
    position: Position,
    ready: VecDeque<(Span, Arc<Definitions>)>,
    /// The last metadata and its stored form, which the next chunk mostly repeats.
    metadata: Option<(Vec<u8>, Arc<Metadata>)>,
    settings: Settings,
    /// The offset of the chunk that settings were last read from.
    settings_chunk: Option<u64>,
    events: Events,
    /// The date of the first chunk.
    start: Option<u64>,
    damage: DamageList,
}

impl Jfr {
    /// Returns false if the input has to be waited for.
    fn advance(&mut self) -> Result<bool, DecodeError> {
        let (position, is_waiting) = match std::mem::replace(&mut self.position, Position::End) {
            Position::Between { offset, may_be_last } => self.start_chunk(offset, may_be_last)?,
            Position::Lost(offset) => self.search(offset),
            Position::Inside(mut chunk) => {
                let progress = chunk.scan(&mut self.input, &mut self.damage);
                self.release(&mut chunk);
                match progress {
                    Progress::Waiting => (Position::Inside(chunk), true),
                    Progress::Ended(offset) => {
                        (Position::Between { offset, may_be_last: chunk.header.is_last() }, false)
                    }
                    Progress::Abandoned(offset) => (Position::Lost(offset), false),
                }
            }
            Position::End => (Position::End, false),
        };
        self.position = position;
        Ok(!is_waiting)
    }

    /// Returns the next position, and whether the input has to be waited for.
    fn start_chunk(&mut self, offset: u64, may_be_last: bool) -> Result<(Position, bool), DecodeError> {
        let bytes = self.input.view(offset, HEADER_BYTES);
        if bytes.is_empty() && offset > 0 && (may_be_last || !self.input.is_waiting) {
            return Ok((Position::End, false));
        }
        if self.input.is_waiting {
            return Ok((Position::Between { offset, may_be_last }, true));
        }
        let cause = match ChunkHeader::parse(&bytes) {
            Some(header) if header.has_known_version() => {
                return Ok((Position::Inside(Box::new(OpenChunk::new(offset, header, self.is_live))), false));
            }
            Some(ChunkHeader { major: 0, .. }) if offset == 0 => {
                return Err(DecodeError::Unreadable(
                    "it is in the older format of Oracle's JDK 7 and 8, which only JDK Mission Control reads; record \
                     with OpenJDK 8u262 or later, or with async-profiler"
                        .to_owned(),
                ));
            }
            Some(ChunkHeader { major, minor, .. }) => {
                format!("the chunk is of version {major}.{minor}, and only 1 and 2 are known")
            }
            None if MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) => {
                "the recording is cut off here".to_owned()
            }
            None => "no chunk starts here".to_owned(),
        };
        self.damage.add(Diagnostic::damage_at(Place::Byte(offset), cause));
        Ok((Position::Lost(offset + 1), false))
    }

    /// Looks for the next chunk.
    fn search(&mut self, offset: u64) -> (Position, bool) {
        let bytes = self.input.view(offset, SEARCH_BYTES);
        if let Some(at) = ChunkHeader::find(&bytes) {
            return (Position::Between { offset: offset + at as u64, may_be_last: false }, false);
        }
        if bytes.len() < SEARCH_BYTES && !self.input.is_waiting {
            return (Position::End, false);
        }
        (Position::Lost(offset + bytes.len().saturating_sub(HEADER_BYTES - 1) as u64), self.input.is_waiting)
    }

    /// Queues the spans whose definitions have come.
    fn release(&mut self, chunk: &mut OpenChunk) {
        let spans = chunk.take_defined_spans();
        if spans.is_empty() {
            return;
        }
        let Some(pools) = self.pools_of(chunk) else { return };
        self.start.get_or_insert(chunk.header.clock.start);
        let writer = Writer::of(&pools);
        if self.settings_chunk.replace(chunk.start) != Some(chunk.start) {
            self.settings.begin_chunk();
        }
        let mut present = TypeSet::default();
        for span in &spans {
            present.add_all(&span.types);
            self.read_settings(span, &pools, writer);
        }
        if writer == Writer::Jdk
            && pools.metadata.named("jdk.ExecutionSample").is_some_and(|found| present.may_have(found.id))
        {
            self.settings.note_jdk_samples();
        }
        let allocation_samples = pools.metadata.named("jdk.ObjectAllocationSample");
        self.settings.samples_allocations |=
            allocation_samples.is_some_and(|found| present.may_have(found.id));
        let sample_types = self.events.sample_types(&pools.metadata, &present, &self.settings, writer);
        // An idle JVM has no sample of `cpu` for a long time, and a live run cannot wait for one.
        if self.is_live && self.settings.samples_execution {
            self.events.expect_jdk_cpu(&self.settings);
        }
        let definitions = Arc::new(Definitions {
            sample_types,
            pools,
            clock: chunk.header.clock,
            writer,
            pid: self.settings.pid,
            is_partial: chunk.is_partial,
            counts_waits_at_end: self.is_live,
        });
        let has_samples =
            |span: &Span| definitions.sample_types.iter().any(|each| span.types.may_have(each.id));
        self.ready.extend(spans.into_iter().filter(has_samples).map(|span| (span, definitions.clone())));
    }

    /// Brings a chunk's pools up to date. `None` if it has no metadata.
    fn pools_of(&mut self, chunk: &mut OpenChunk) -> Option<Arc<Pools>> {
        let place = Place::Byte(chunk.start);
        if let Some(metadata) = chunk.metadata.take().and_then(|stored| self.parse_metadata(&stored)) {
            let pools = chunk.pools.get_or_insert_with(|| Arc::new(Pools::new(metadata.clone())));
            Arc::make_mut(pools).metadata = metadata;
        }
        let Some(pools) = &mut chunk.pools else {
            if !std::mem::replace(&mut chunk.is_partial, true) {
                self.damage.add(Diagnostic::damage_at(place, "the chunk's metadata is missing or malformed"));
            }
            return None;
        };
        for checkpoints in chunk.checkpoints.drain(..) {
            if let Err(cause) = Arc::make_mut(pools).add(checkpoints)
                && !std::mem::replace(&mut chunk.is_partial, true)
            {
                self.damage.add(Diagnostic::damage_at(place, cause));
            }
        }
        Some(pools.clone())
    }

    fn parse_metadata(&mut self, stored: &Bytes) -> Option<Arc<Metadata>> {
        let declarations = Metadata::declarations(stored)?;
        if self.metadata.as_ref().is_none_or(|(known, _)| known != declarations) {
            self.metadata = Some((declarations.to_vec(), Arc::new(Metadata::parse(declarations)?)));
        }
        self.metadata.as_ref().map(|(_, metadata)| metadata.clone())
    }

    fn read_settings(&mut self, span: &Span, pools: &Pools, writer: Writer) {
        let types = DESCRIBING_TYPES.iter().filter_map(|name| pools.metadata.named(name));
        let types = Vec::from_iter(types.filter(|each| span.types.may_have(each.id)));
        if types.is_empty() {
            return;
        }
        for record in Record::all(&self.input.bytes_of(span)) {
            if let Some(found) = types.iter().find(|each| each.id == record.type_id)
                && let Some(event) = pools.event(record)
            {
                self.settings.learn(&found.name, event, pools, writer);
            }
        }
    }
}

impl Decoder for Jfr {
    fn step(&mut self) -> Result<Step, DecodeError> {
        loop {
            if let Some((span, definitions)) = self.ready.pop_front() {
                let bytes = self.input.bytes_of(&span);
                let bytes = if self.is_live { definitions.in_time_order(&bytes) } else { bytes };
                return Ok(Step::Batch(Box::new(SpanBatch { definitions, bytes, offset: span.offset })));
            }
            if matches!(self.position, Position::End) {
                return Ok(Step::End);
            }
            if !self.advance()? && self.ready.is_empty() {
                return Ok(Step::Waiting);
            }
        }
    }

    fn header(&self) -> TraceHeader {
        TraceHeader {
            time_zero: self.start,
            clock: self.start.map(|start| recorded_clock(start, start.try_into().unwrap_or(i64::MAX))),
            default_event: self.events.default_event(),
            lost: self.settings.lost_samples,
            ..TraceHeader::default()
        }
    }

    fn finish(mut self: Box<Self>) -> Findings {
        if let Some(failure) = self.input.failure() {
            self.damage.add(Diagnostic::damage(failure));
        }
        let mut diagnostics = self.damage.into_diagnostics();
        diagnostics.extend(self.settings.diagnostics());
        Findings { lost: self.settings.lost_samples, diagnostics, ..Findings::default() }
    }
}
