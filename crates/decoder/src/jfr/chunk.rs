//! Goes through one chunk, and collects its definitions and the places of its other events.

use std::sync::Arc;

use bytes::Bytes;
use stackmill_model::{Diagnostic, Place};

use super::header::{ChunkHeader, HEADER_BYTES};
use super::input::Input;
use super::metadata::MAX_METADATA_BYTES;
use super::pools::Pools;
use super::span::{Scan, Span, SpanEnd};
use crate::damage::DamageList;

const SPAN_BYTES: usize = 1 << 20;
/// A live span is put in the order of time, so it is longer. It mostly ends earlier, with a flush.
const LIVE_SPAN_BYTES: usize = 8 << 20;
/// How much past a span's length is read at first, for the event that straddles it.
const SLACK_BYTES: usize = 64 << 10;
/// The limit on a chunk's constant pools, which are held until its samples are done.
const MAX_POOL_BYTES: u64 = 2 << 30;
/// The limit on a chunk that has to be held whole, since its input cannot be read twice.
const MAX_STREAMED_BYTES: u64 = 256 << 20;

/// How far a call of [`OpenChunk::scan`] got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// The rest has not been written yet.
    Waiting,
    /// The next chunk starts at this offset, if there is one.
    Ended(u64),
    /// The chunk is unfinished or damaged, so the next one has to be sought from this offset on.
    Abandoned(u64),
}

pub(super) struct OpenChunk {
    /// In the input.
    pub start: u64,
    pub header: ChunkHeader,
    is_live: bool,
    /// Where the next span starts.
    next: u64,
    spans: Vec<Span>,
    /// How many of `spans` refer to nothing that is yet to come.
    defined_spans: usize,
    /// The fields of the last metadata event, until they have been parsed.
    pub metadata: Option<Bytes>,
    /// The checkpoints that are not in `pools` yet.
    pub checkpoints: Vec<Bytes>,
    pool_bytes: u64,
    pub pools: Option<Arc<Pools>>,
    /// Whether some of its events are lost.
    pub is_partial: bool,
}

impl OpenChunk {
    pub fn new(start: u64, header: ChunkHeader, is_live: bool) -> Self {
        Self {
            start,
            header,
            is_live,
            next: start + HEADER_BYTES as u64,
            spans: Vec::new(),
            defined_spans: 0,
            metadata: None,
            checkpoints: Vec::new(),
            pool_bytes: 0,
            pools: None,
            is_partial: false,
        }
    }

    /// The spans whose samples can be read now.
    pub fn take_defined_spans(&mut self) -> Vec<Span> {
        self.spans.drain(..std::mem::take(&mut self.defined_spans)).collect()
    }

    /// Reads on to the chunk's end, or as far as it has been written.
    pub fn scan(&mut self, input: &mut Input, damage: &mut DamageList) -> Progress {
        let progress = loop {
            if input.is_rewritten && (self.header.is_open() || !self.header.is_filled_in()) {
                self.refresh_header(input);
            }
            if let Some(progress) = self.check_header(input, damage).or_else(|| self.scan_span(input, damage))
            {
                break progress;
            }
        };
        // A live chunk that breaks off counts only up to its last flush, as it did while it was growing.
        let is_open_ended = progress == Progress::Waiting || self.is_live && self.header.is_open();
        if !is_open_ended {
            self.defined_spans = self.spans.len();
        }
        progress
    }

    /// A header counts only if it is the same twice, since it can be read in the midst of a change.
    fn refresh_header(&mut self, input: &mut Input) {
        let [first, second] = [(); 2].map(|()| ChunkHeader::parse(&input.view(self.start, HEADER_BYTES)));
        if let Some(header) = first.filter(|header| first == second && !header.is_updating()) {
            self.header = header;
        }
    }

    /// Whether the chunk can reach past the size that its header states.
    fn is_growing(&self) -> bool {
        self.is_live && self.header.is_open()
    }

    /// Returns `None` if there are events to go through.
    fn check_header(&mut self, input: &mut Input, damage: &mut DamageList) -> Option<Progress> {
        if self.is_growing() {
            return None;
        }
        if !self.header.is_filled_in() {
            // async-profiler and the JDK before 14 define nothing until they close the chunk.
            if input.is_rewritten && input.catch_up() {
                return Some(Progress::Waiting);
            }
            damage.add(self.unfinished("none of it can be read"));
            return Some(Progress::Abandoned(self.next));
        }
        if !self.header.is_sound() {
            return Some(self.abandon("the chunk's header is malformed", damage));
        }
        if self.next < self.stated_end() {
            return None;
        }
        if self.header.is_open() {
            damage.add(self.unfinished("it was read up to its last flush"));
            return Some(Progress::Abandoned(self.next));
        }
        Some(Progress::Ended(self.next))
    }

    fn stated_end(&self) -> u64 {
        self.start.saturating_add(self.header.size)
    }

    /// Returns `None` if it has come further.
    fn scan_span(&mut self, input: &mut Input, damage: &mut DamageList) -> Option<Progress> {
        let left = if self.is_growing() { u64::MAX } else { self.stated_end() - self.next };
        let wanted = left.min(if self.is_live { LIVE_SPAN_BYTES } else { SPAN_BYTES } as u64) as usize;
        let mut reach = left.min((wanted + SLACK_BYTES) as u64);
        let (bytes, scan) = loop {
            let mut bytes = input.view(self.next, reach as usize);
            // A recording that was cut off can have another appended, whose events would pass for this chunk's.
            if !self.is_live
                && let Some(next_chunk) = ChunkHeader::find(&bytes)
            {
                bytes.truncate(next_chunk);
            }
            let scan = Scan::of(&bytes, wanted, self.is_live);
            let SpanEnd::Short(size) = scan.end else { break (bytes, scan) };
            let needed = size.saturating_add(scan.len as u64);
            if (bytes.len() as u64) < reach || needed > left.min(self.room(input)) {
                break (bytes, scan);
            }
            reach = needed;
        };
        // Past the last flush the JVM has yet to fill in sizes, so what seems to be there means nothing.
        let is_flushed = matches!(scan.end, SpanEnd::Flush | SpanEnd::Chunk(_));
        let reached = self.next + scan.len as u64 + u64::from(scan.end != SpanEnd::Full);
        if self.is_growing() && input.is_rewritten && !is_flushed && reached > self.stated_end() {
            if input.is_waiting || self.may_be_flushed_later(input) {
                return Some(Progress::Waiting);
            }
            damage.add(self.unfinished("it was read up to its last flush"));
            return Some(Progress::Abandoned(self.next));
        }
        let needed =
            if let SpanEnd::Short(size) = scan.end { size.saturating_add(scan.len as u64) } else { 0 };
        let is_cut = needed > 0 && needed <= left && (bytes.len() as u64) < reach;
        if is_cut && input.is_waiting {
            return Some(Progress::Waiting);
        }
        if needed <= left && !is_cut && needed.max(scan.len as u64) > self.room(input) {
            self.spans.clear();
            self.defined_spans = 0;
            return Some(self.abandon(too_large(input), damage));
        }
        self.add_span(&bytes, &scan, input, damage);
        match scan.end {
            SpanEnd::Full => None,
            SpanEnd::Flush => {
                self.defined_spans = self.spans.len();
                None
            }
            SpanEnd::Chunk(header) => {
                self.header = header;
                self.defined_spans = self.spans.len();
                Some(Progress::Ended(self.next))
            }
            SpanEnd::Short(_) if is_cut && self.is_growing() => {
                damage.add(self.unfinished("it was read up to its last flush"));
                Some(Progress::Abandoned(self.next))
            }
            SpanEnd::Short(_) if is_cut => Some(self.abandon("the recording is cut off here", damage)),
            SpanEnd::Short(_) | SpanEnd::Malformed => self.skip_damage(damage),
        }
    }

    /// Whether the writer may still be at work, or has been since the header was read.
    fn may_be_flushed_later(&mut self, input: &mut Input) -> bool {
        let before = self.header;
        let may_grow = input.catch_up();
        self.refresh_header(input);
        may_grow || self.header != before
    }

    /// How many more bytes may be held.
    fn room(&self, input: &Input) -> u64 {
        if input.is_seekable {
            MAX_POOL_BYTES.saturating_sub(self.pool_bytes)
        } else {
            MAX_STREAMED_BYTES.saturating_sub(self.next - self.start)
        }
    }

    fn add_span(&mut self, bytes: &Bytes, scan: &Scan, input: &Input, damage: &mut DamageList) {
        match &scan.metadata {
            Some(metadata) if metadata.len() > MAX_METADATA_BYTES => damage.add(Diagnostic::damage_at(
                Place::Byte(self.next),
                "the metadata is larger than the limit of 8 MiB",
            )),
            Some(metadata) => self.metadata = Some(Bytes::copy_from_slice(metadata)),
            None => {}
        }
        if let Some(checkpoints) = scan.checkpoints(bytes) {
            self.pool_bytes += checkpoints.len() as u64;
            self.checkpoints.push(checkpoints);
        }
        let bytes = (!input.is_seekable).then(|| scan.without_checkpoints(bytes));
        self.spans.push(Span { offset: self.next, len: scan.len, types: scan.types.clone(), bytes });
        self.next += scan.len as u64;
    }

    /// Nothing marks the start of an event, but the header tells where two of them lie.
    fn skip_damage(&mut self, damage: &mut DamageList) -> Option<Progress> {
        let abandoned =
            self.abandon("an event has an impossible size, so the events after it are lost", damage);
        let known =
            [self.header.last_checkpoint, self.header.last_metadata].map(|at| self.start.saturating_add(at));
        let Some(later) =
            known.into_iter().filter(|&offset| offset > self.next && self.header.is_sound()).min()
        else {
            return Some(abandoned);
        };
        self.next = later;
        None
    }

    fn abandon(&mut self, cause: &str, damage: &mut DamageList) -> Progress {
        self.is_partial = true;
        damage.add(Diagnostic::damage_at(Place::Byte(self.next), cause));
        Progress::Abandoned(self.next)
    }

    fn unfinished(&self, outcome: &str) -> Diagnostic {
        let start = self.start;
        let cause = format!(
            "the chunk at byte {start} is unfinished, and {outcome}; if the JVM still runs, use `stackmill tail`, or \
             `jcmd PID JFR.dump` for a whole file"
        );
        Diagnostic::Unfinished { cause }
    }
}

fn too_large(input: &Input) -> &'static str {
    if input.is_seekable {
        "the chunk's constant pools are larger than the limit of 2 GiB"
    } else {
        "the chunk is larger than the limit of 256 MiB for a stream; unpack the recording to a file"
    }
}
