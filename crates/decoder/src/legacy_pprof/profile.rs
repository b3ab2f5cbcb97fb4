//! A profile as it is collected, and the batches that it is handed on in.

use std::ops::Range;
use std::sync::Arc;

use stackmill_model::{
    Batch, Diagnostic, Event, EventKind, Frame, Interner, Label, LabelValue, Location, Sample, Site, Stack,
    Text, Unit, Visitor,
};

use crate::damage::DamageList;
use crate::labels::stack_label;
use crate::line_cursor::LineCursor;
use crate::{DecodeError, Decoder, Findings, Step, TraceHeader};

const MAX_BYTES: usize = 384 << 20;
/// A batch ends after this many frames.
const FRAMES_PER_BATCH: usize = 1 << 18;

/// A frame before the end of the file has told what lies where.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum StoredFrame {
    /// In Java's profiles, an address is only the number of a name.
    Address {
        address: u64,
        is_return: bool,
    },
    Named(Arc<Frame>),
}

/// Which of the two events of a profile.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Column {
    #[default]
    First,
    /// All that a heap profile has seen allocated.
    Allocated,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    pub column: Column,
    pub stack: u32,
    pub weight: u64,
    pub count: u64,
    /// `None` where the format does not show it.
    pub is_truncated: Option<bool>,
    pub tid: Option<i64>,
    pub comm: Option<Text>,
    pub label: Option<(&'static str, i64)>,
}

#[derive(Default)]
pub(super) struct Profile {
    /// By [`Column`].
    pub events: Vec<Arc<Event>>,
    pub frames: Interner<StoredFrame>,
    /// Leaf first.
    pub stacks: Interner<Arc<[u32]>>,
    pub records: Vec<Record>,
    pub duration: Option<u64>,
    pub damage: DamageList,
    pub warnings: Vec<Diagnostic>,
    /// About how much memory the frames, the stacks and the names take.
    pub bytes: usize,
}

impl Profile {
    /// The counts of heap and contention profiles are scaled up, and so are no numbers of samples.
    pub fn declare(&mut self, name: &str, unit: Unit, kind: Option<EventKind>) {
        let is_sampled = kind == Some(EventKind::Cpu) || unit == Unit::Samples;
        let rank = self.events.len() as u32;
        self.events.push(Arc::new(Event { kind, is_sampled, rank, ..Event::new(name, unit) }));
    }

    /// Returns the number of a stack, which is given leaf first.
    pub fn add_stack(&mut self, frames: impl Iterator<Item = StoredFrame>) -> u32 {
        let (known_frames, known_stacks) = (self.frames.values.len(), self.stacks.values.len());
        let numbers: Arc<[u32]> = frames.map(|frame| self.frames.intern(frame)).collect();
        let size = 96 + size_of_val(&*numbers);
        let stack = self.stacks.intern(numbers);
        self.bytes += size * (self.stacks.values.len() - known_stacks);
        for frame in &self.frames.values[known_frames..] {
            self.bytes += 128;
            if let StoredFrame::Named(frame) = frame {
                self.bytes += 256 + frame.function.len() + frame.file.as_ref().map_or(0, |file| file.len());
            }
        }
        stack
    }

    /// A stack of return addresses.
    pub fn add_callers(&mut self, addresses: &[u64]) -> u32 {
        // Go fills up a short stack with zeros.
        let frames = addresses.iter().filter(|&&address| address != 0);
        self.add_stack(frames.map(|&address| StoredFrame::Address { address, is_return: true }))
    }

    pub fn add(&mut self, record: Record) {
        if record.weight != 0 || record.count != 0 {
            self.records.push(record);
        }
    }

    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.frames.values.iter().filter_map(|frame| match frame {
            StoredFrame::Address { address, .. } => Some(*address),
            StoredFrame::Named(_) => None,
        })
    }

    pub fn add_damage_of(&mut self, lines: LineCursor) {
        if let Some(damage) = lines.damage {
            self.damage.add(damage);
        }
    }

    pub fn check_size(&self) -> Result<(), DecodeError> {
        if self.bytes + self.records.capacity() * size_of::<Record>() > MAX_BYTES {
            return Err(DecodeError::Unreadable("its stacks take more than the limit of 384 MiB".to_owned()));
        }
        Ok(())
    }

    /// `site_of` also tells whether an address lies in the allocator, whose frames are left out at a stack's leaf.
    pub fn into_decoder(self, mut site_of: impl FnMut(u64, bool) -> (Site, bool)) -> Box<dyn Decoder> {
        let sites = self.frames.values.into_iter().map(|frame| match frame {
            StoredFrame::Address { address, is_return } => site_of(address, is_return),
            StoredFrame::Named(frame) => {
                let location = Location { frames: vec![Arc::unwrap_or_clone(frame)], ..Location::default() };
                (Site::Named(Arc::new(location)), false)
            }
        });
        let (sites, is_allocator) = sites.unzip();
        let header =
            TraceHeader { events: self.events.into(), duration: self.duration, ..TraceHeader::default() };
        let tables =
            Tables { header, sites, is_allocator, stacks: self.stacks.values, records: self.records };
        let mut diagnostics = self.damage.into_diagnostics();
        diagnostics.extend(self.warnings);
        Box::new(Records { tables: Arc::new(tables), next: 0, diagnostics })
    }
}

struct Tables {
    header: TraceHeader,
    /// By the number of a frame.
    sites: Vec<Site>,
    is_allocator: Vec<bool>,
    stacks: Vec<Arc<[u32]>>,
    records: Vec<Record>,
}

struct Records {
    tables: Arc<Tables>,
    next: usize,
    diagnostics: Vec<Diagnostic>,
}

impl Decoder for Records {
    fn step(&mut self) -> Result<Step, DecodeError> {
        let (start, mut frames) = (self.next, 0);
        while frames < FRAMES_PER_BATCH
            && let Some(record) = self.tables.records.get(self.next)
        {
            frames += 1 + self.tables.stacks[record.stack as usize].len();
            self.next += 1;
        }
        if start == self.next {
            return Ok(Step::End);
        }
        Ok(Step::Batch(Box::new(RecordRun { tables: self.tables.clone(), range: start..self.next })))
    }

    fn header(&self) -> TraceHeader {
        self.tables.header.clone()
    }

    fn finish(self: Box<Self>) -> Findings {
        Findings { diagnostics: self.diagnostics, ..Findings::default() }
    }
}

struct RecordRun {
    tables: Arc<Tables>,
    range: Range<usize>,
}

impl Batch for RecordRun {
    fn byte_size(&self) -> usize {
        self.range.len() * size_of::<Record>()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let tables = &*self.tables;
        let (mut sites, mut labels) = (Vec::new(), Vec::new());
        for record in &tables.records[self.range.clone()] {
            let Some(event) = tables.header.events.get(record.column as usize) else { continue };
            labels.clear();
            labels.extend(record.is_truncated.map(stack_label));
            labels.extend(
                record
                    .label
                    .map(|(key, value)| Label { key: key.as_bytes(), value: LabelValue::of_number(value) }),
            );
            let mut sample = Sample {
                tid: record.tid,
                comm: record.comm.as_deref(),
                labels: &labels,
                count: record.count,
                ..Sample::new(event, record.weight)
            };
            if !visitor.admit(&mut sample) {
                continue;
            }
            let stack = &*tables.stacks[record.stack as usize];
            let leaf = stack.iter().position(|&frame| !tables.is_allocator[frame as usize]).unwrap_or(0);
            let table = visitor.sites();
            sites.clear();
            sites.extend(
                stack[leaf..]
                    .iter()
                    .rev()
                    .map(|&frame| table.intern(&frame.to_le_bytes(), &tables.sites[frame as usize])),
            );
            visitor.keep(&sample, Stack::Sites(&sites));
        }
    }
}
