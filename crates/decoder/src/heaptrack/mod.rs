//! heaptrack's recordings: a line for each allocation and each free, among the tables that they refer to.
//!
//! Allocations are handed on as they are read, summed for each tick and stack. The peak, the leaks and the snapshots
//! follow at the end.

mod batch;
mod heap;
mod snapshots;
mod tables;

use std::collections::VecDeque;
use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::HashMap;
use stackmill_model::text::base_name;
use stackmill_model::{Diagnostic, Event, EventKind, Text, Unit};

use self::batch::{Group, ShareBatch};
use self::heap::{Heap, Shape, Share};
use self::snapshots::{Snapshots, merged};
use self::tables::Tables;
use crate::cursor::Cursor;
use crate::line_cursor::LineCursor;
use crate::text::pattern;
use crate::text::syntax::{hex, words};
use crate::{DecodeError, Decoder, Findings, Format, Step, Trace, TraceHeader};

const SHARES_PER_BATCH: usize = 1 << 15;
const MAX_TABLE_BYTES: usize = 512 << 20;
const NEWEST_VERSION: u64 = 3;
/// heaptrack 1.2 states no version of the format, and writes version 1.
const RELEASE_1_2: u64 = 0x10200;
const MALFORMED: &str = "the line is malformed, or refers to an entry that is missing; reading stopped";

pub const FORMAT: Format = Format { can_grow: false, ..Format::new("heaptrack", recognises, open) };

fn recognises(head: &[u8]) -> bool {
    head.starts_with(b"v ")
        && pattern!(r"\Av [0-9a-f]{1,6}( [0-9a-f]+)?\r?\n(?:[Xx] .|I [0-9a-f]+ [0-9a-f]+$|A$)").is_match(head)
}

fn open(trace: Trace) -> Result<Box<dyn Decoder>, DecodeError> {
    let lines = LineCursor::new(Cursor::new(trace.source));
    Ok(Box::new(Heaptrack {
        lines,
        events: Events::new(),
        recording: Recording::default(),
        last_groups: None,
        damage: None,
    }))
}

struct Events {
    peak: Arc<Event>,
    leaked: Arc<Event>,
    alloc: Arc<Event>,
    allocations: Arc<Event>,
    temporary: Arc<Event>,
    snapshots: Arc<Event>,
}

impl Events {
    fn new() -> Self {
        // Every call is counted, so no weight has the noise of sampling.
        let event = |rank, name, unit, kind| {
            Arc::new(Event { rank, kind, is_sampled: false, ..Event::new(name, unit) })
        };
        Self {
            peak: event(0, "peak", Unit::Bytes, Some(EventKind::Heap)),
            leaked: event(1, "leaked", Unit::Bytes, Some(EventKind::Heap)),
            alloc: event(2, "alloc", Unit::Bytes, Some(EventKind::Alloc)),
            allocations: event(3, "allocations", Unit::Events, Some(EventKind::Alloc)),
            temporary: event(4, "temporary", Unit::Events, None),
            snapshots: event(5, "snapshots", Unit::Bytes, None),
        }
    }
}

/// Sums blocks for each tick and stack.
#[derive(Default)]
struct TickSums {
    shares: Vec<Share>,
    /// Where the stacks of the current tick are in `shares`.
    indexes: HashMap<u32, usize>,
}

impl TickSums {
    #[inline]
    fn add(&mut self, shape: Shape, milliseconds: u64) {
        let index = *self.indexes.entry(shape.stack).or_insert_with(|| {
            self.shares.push(Share { stack: shape.stack, milliseconds, blocks: 0, bytes: 0 });
            self.shares.len() - 1
        });
        let share = &mut self.shares[index];
        share.blocks += 1;
        share.bytes = share.bytes.saturating_add(shape.size);
    }

    fn end_tick(&mut self) {
        // Clearing takes as long as the table is large, and the next tick may be a quiet one.
        let len = self.indexes.len();
        self.indexes.clear();
        self.indexes.shrink_to(2 * len);
    }

    fn take(&mut self) -> Vec<Share> {
        std::mem::take(self).shares
    }
}

/// Why a line ends the reading.
enum Stop {
    Damage(&'static str),
    Refusal(String),
}

#[derive(Default)]
struct Recording {
    version: u64,
    program: Option<Text>,
    tables: Tables,
    heap: Heap,
    milliseconds: u64,
    allocated: TickSums,
    /// The blocks that were freed before anything else was allocated or freed.
    temporary: TickSums,
    last_allocation: Option<u64>,
    snapshots: Snapshots,
    has_trailer: bool,
    /// A buffer that each line reuses.
    numbers: Vec<u64>,
}

impl Recording {
    #[inline]
    fn read_line(&mut self, line: &[u8]) -> Result<(), Stop> {
        let outcome = match line {
            [b'+', b' ', index @ ..] => self.allocate(index),
            [b'-', b' ', index @ ..] => self.free(index),
            [b'v', b' ', versions @ ..] => return self.read_version(versions),
            [b'm', b' ', ..] => {
                return Err(Stop::Refusal(
                    "it is a raw recording, which has no names yet; finish it as heaptrack advised, with `zstd -dc \
                     RAW | /usr/lib/heaptrack/libexec/heaptrack_interpret >FINISHED`"
                        .to_owned(),
                ));
            }
            _ if line.contains(&0) => None,
            [letter @ (b's' | b'i' | b't' | b'a' | b'c' | b'X' | b'#'), b' ', rest @ ..] => {
                self.read_entry(*letter, rest)
            }
            // Other letters have nothing to do with stacks.
            [] | [b'A'..=b'Z' | b'x' | b'#'] | [b'A'..=b'Z' | b'a'..=b'z', b' ', ..] => Some(()),
            _ => None,
        };
        outcome.ok_or(Stop::Damage(MALFORMED))?;
        if self.tables.bytes + self.heap.bytes() > MAX_TABLE_BYTES {
            return Err(Stop::Damage(
                "its stacks and live blocks take more than the limit of 512 MiB; reading stopped",
            ));
        }
        Ok(())
    }

    #[inline]
    fn allocate(&mut self, index: &[u8]) -> Option<()> {
        self.last_allocation = hex(index);
        let shape = self.heap.allocate(self.last_allocation?, self.milliseconds)?;
        self.allocated.add(shape, self.milliseconds);
        Some(())
    }

    #[inline]
    fn free(&mut self, index: &[u8]) -> Option<()> {
        let index = hex(index)?;
        let shape = self.heap.free(index)?;
        if self.last_allocation.take() == Some(index) {
            self.temporary.add(shape, self.milliseconds);
        }
        Some(())
    }

    fn read_version(&mut self, versions: &[u8]) -> Result<(), Stop> {
        if self.version != 0 {
            return Err(Stop::Damage("another recording starts here; give each in a file of its own"));
        }
        let mut versions = words(versions).map_while(hex);
        self.version = match (versions.next(), versions.next()) {
            (_, Some(version)) => version,
            (release, None) => u64::from(release == Some(RELEASE_1_2)),
        };
        if !(1..=NEWEST_VERSION).contains(&self.version) {
            let version = self.version;
            return Err(Stop::Refusal(format!(
                "it is of version {version} of heaptrack's format, and only 1 to {NEWEST_VERSION} are known; \
                 `heaptrack_print --print-flamegraph` turns it into folded stacks"
            )));
        }
        Ok(())
    }

    fn read_entry(&mut self, letter: u8, rest: &[u8]) -> Option<()> {
        match letter {
            b's' if self.version < 3 => self.tables.add_string(rest),
            b's' => {
                let (len, text) = rest.split_once_str(" ").unwrap_or((rest, b""));
                self.tables.add_string(Some(text).filter(|text| hex(len) == Some(text.len() as u64))?);
            }
            b'X' => self.program = words(rest).next().map(|path| base_name(path).into()),
            b'#' => self.has_trailer |= rest.starts_with(b"strings:"),
            _ => {
                self.numbers.clear();
                for word in rest.trim_ascii_end().split(|&byte| byte == b' ') {
                    self.numbers.push(hex(word)?);
                }
                match (letter, &self.numbers[..]) {
                    (b'i', numbers) => self.tables.add_instruction(numbers)?,
                    (b't', &[instruction, caller]) => self.tables.add_stack(instruction, caller)?,
                    (b'a', &[size, stack]) => {
                        self.heap.add_shape(size, self.tables.stacks.nodes.checked(stack)?)
                    }
                    (b'c', &[milliseconds]) => self.tick(milliseconds),
                    _ => return None,
                }
            }
        }
        Some(())
    }

    fn tick(&mut self, milliseconds: u64) {
        self.milliseconds = self.milliseconds.max(milliseconds);
        self.allocated.end_tick();
        self.temporary.end_tick();
        self.snapshots.take_if_due(&self.heap, self.milliseconds);
    }
}

struct Heaptrack {
    lines: LineCursor,
    events: Events,
    recording: Recording,
    /// What is left to hand on, once all lines have been read.
    last_groups: Option<VecDeque<Group>>,
    damage: Option<Diagnostic>,
}

impl Heaptrack {
    /// Reads until a batch is full. Returns whether there are more lines.
    fn read_on(&mut self) -> Result<bool, DecodeError> {
        let recording = &mut self.recording;
        while recording.allocated.shares.len() + recording.temporary.shares.len() < SHARES_PER_BATCH {
            let outcome = match self.lines.next() {
                Some((line, true)) => recording.read_line(line),
                Some((_, false)) | None if recording.has_trailer => return Ok(false),
                Some((_, false)) | None => Err(Stop::Damage(
                    "the recording is cut off, so `leaked` is what was in use here, and `peak` the most until then",
                )),
            };
            match outcome {
                Ok(()) => {}
                Err(Stop::Refusal(cause)) => return Err(DecodeError::Unreadable(cause)),
                Err(Stop::Damage(cause)) => {
                    self.damage = Some(self.lines.damage_here(cause));
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn last_groups(&mut self) -> VecDeque<Group> {
        let (heap, events) = (std::mem::take(&mut self.recording.heap), &self.events);
        let mut groups = VecDeque::new();
        let mut add = |event: &Arc<Event>, shares: Vec<Share>, snapshot| {
            let group =
                |shares: &[Share]| Group { events: vec![event.clone()], shares: shares.to_vec(), snapshot };
            groups.extend(shares.chunks(SHARES_PER_BATCH).map(group));
        };
        add(&events.peak, merged(heap.at_peak()), None);
        add(&events.leaked, merged(heap.live()), None);
        for (number, shares) in (0..).zip(std::mem::take(&mut self.recording.snapshots).into_list()) {
            add(&events.snapshots, shares, Some(number));
        }
        groups
    }
}

impl Decoder for Heaptrack {
    fn step(&mut self) -> Result<Step, DecodeError> {
        let groups = match &mut self.last_groups {
            Some(groups) => match groups.pop_front() {
                Some(group) => vec![group],
                None => return Ok(Step::End),
            },
            None => {
                if !self.read_on()? {
                    self.last_groups = Some(self.last_groups());
                }
                let (recording, Events { alloc, allocations, temporary, .. }) =
                    (&mut self.recording, &self.events);
                vec![
                    Group {
                        events: vec![alloc.clone(), allocations.clone()],
                        shares: recording.allocated.take(),
                        snapshot: None,
                    },
                    Group {
                        events: vec![temporary.clone()],
                        shares: recording.temporary.take(),
                        snapshot: None,
                    },
                ]
            }
        };
        let (stacks, program) = (self.recording.tables.stacks.clone(), self.recording.program.clone());
        Ok(Step::Batch(Box::new(ShareBatch { stacks, program, groups, line: self.lines.number })))
    }

    fn header(&self) -> TraceHeader {
        let Events { peak, leaked, alloc, allocations, temporary, snapshots } = &self.events;
        TraceHeader {
            time_zero: Some(0),
            last_time: self
                .last_groups
                .as_ref()
                .map(|_| self.recording.milliseconds.saturating_mul(1_000_000)),
            events: [peak, leaked, alloc, allocations, temporary, snapshots].map(Arc::clone).into(),
            default_event: Some(peak.clone()),
            ..TraceHeader::default()
        }
    }

    fn finish(self: Box<Self>) -> Findings {
        Findings {
            diagnostics: self.lines.damage.into_iter().chain(self.damage).collect(),
            ..Findings::default()
        }
    }
}
