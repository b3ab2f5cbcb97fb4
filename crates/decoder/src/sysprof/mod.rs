//! Sysprof's captures, `.syscap`.
//!
//! Names come after their use, so a capture is first prescanned for them. That is quick,
//! since each frame has a length.

mod frame;
mod processes;
mod sites;
mod symbols;
mod tables;

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{CpuMode, Diagnostic, Event, EventKind, Interner, Owner, Site, Unit, Word};

use self::frame::{CaptureFrame, CaptureHeader, FrameBody, HEADER, next_len};
use self::sites::{FrameAddress, SymbolSources, identity};
use self::tables::SysprofTables;
use crate::call_tree::{CallTree, SampleOrder, TreeSample};
use crate::cursor::{Availability, Cursor};
use crate::date::recorded_clock;
use crate::perf::marker;
use crate::{DecodeError, Decoder, Findings, Format, Request, Step, Trace, TraceHeader};

pub(crate) const FORMAT: Format = Format {
    needs_seeking: |_| true,
    ..Format::new("sysprof", |head| frame::MAGIC.iter().any(|magic| head.starts_with(magic)), open)
};

const SAMPLES: u8 = 0;
const ALLOCATIONS: u8 = 1;

struct Sysprof {
    cursor: Cursor,
    /// Reads ahead for the names. A pipe that is being followed has none.
    prescan: Option<Cursor>,
    header: Option<CaptureHeader>,
    is_live: bool,
    events: Vec<Arc<Event>>,
    /// For each event, whether it occurs.
    occurs: [bool; 2],
    sources: SymbolSources,
    stacks: StackBuilder,
    tables: Option<SysprofTables>,
    last_sample_time: Option<u64>,
    has_ended: bool,
    diagnostics: Vec<Diagnostic>,
}

/// The samples that have yet to be returned as a batch.
struct StackBuilder {
    /// The keys are indexes of `sites`.
    tree: CallTree<Owner>,
    roots: HashMap<Owner, u32>,
    identities: Interner<Vec<u8>>,
    sites: Vec<Site>,
    known: HashMap<FrameAddress, u32>,
    keys: Vec<u32>,
}

fn open(trace: Trace) -> Result<Box<dyn Decoder>, DecodeError> {
    let events = [
        Event::new("samples", Unit::Samples).of_kind(EventKind::Cpu),
        Event { rank: 1, ..Event::new("allocations", Unit::Bytes).of_kind(EventKind::Alloc) },
    ];
    let mut sysprof = Sysprof {
        cursor: Cursor::new(trace.source),
        prescan: None,
        header: None,
        is_live: trace.is_live,
        occurs: [false; 2],
        sources: SymbolSources::default(),
        stacks: StackBuilder::new(CallTree::new(events.len(), None)),
        events: events.map(Arc::new).into(),
        tables: None,
        last_sample_time: None,
        has_ended: false,
        diagnostics: Vec::new(),
    };
    sysprof.header = CaptureHeader::read(&mut sysprof.cursor).map_err(DecodeError::Unreadable)?;
    if sysprof.cursor.source().size().is_some() {
        sysprof.prescan = Some(sysprof.cursor.reopen_at(HEADER as u64)?);
    }
    Ok(Box::new(sysprof))
}

/// The event, the weight and the stack of a frame that is a sample or an allocation.
fn sample_of<'a>(frame: &CaptureFrame<'a>) -> Option<(u8, u64, &'a [Word])> {
    match frame.body {
        FrameBody::Sample { stack, .. } => Some((SAMPLES, 1, stack)),
        FrameBody::Allocation { size: size @ 1.., stack, .. } => Some((ALLOCATIONS, size, stack)),
        _ => None,
    }
}

fn owner_of(frame: &CaptureFrame<'_>, sources: &SymbolSources) -> Owner {
    let tid = if let FrameBody::Sample { tid, .. } | FrameBody::Allocation { tid, .. } = frame.body {
        Some(tid.into())
    } else {
        None
    };
    let comm = sources
        .processes
        .name_at(frame.pid, frame.time)
        .cloned()
        .unwrap_or_else(|| format!(":{}", frame.pid).as_bytes().into());
    Owner { pid: Some(frame.pid.into()), tid, cpu: frame.cpu, comm: Some(comm) }
}

impl StackBuilder {
    fn new(tree: CallTree<Owner>) -> Self {
        Self {
            tree,
            roots: HashMap::default(),
            identities: Interner::default(),
            sites: Vec::new(),
            known: HashMap::default(),
            keys: Vec::new(),
        }
    }

    fn learn(&mut self, frame: &CaptureFrame<'_>, sources: &mut SymbolSources) {
        if sources.learn(frame) && !self.known.is_empty() {
            self.known = HashMap::default();
        }
    }

    fn add(&mut self, frame: &CaptureFrame<'_>, sources: &mut SymbolSources) {
        let Some((event, weight, stack)) = sample_of(frame) else { return };
        let mut mode = CpuMode::User;
        let mut is_return = event == ALLOCATIONS;
        self.keys.clear();
        for address in stack.iter().map(|&word| u64::from_le_bytes(word)) {
            if address >= marker::LOWEST {
                mode = marker::mode(address).unwrap_or(mode);
                is_return = false;
                continue;
            }
            let frame_address = FrameAddress { pid: frame.pid, address, mode, is_return };
            is_return = true;
            let key = self.known.get(&frame_address).copied().unwrap_or_else(|| {
                let (site, is_constant) = sources.site(frame_address, frame.time);
                let key = self.identities.intern(identity(&site));
                if key as usize == self.sites.len() {
                    self.sites.push(site);
                }
                if is_constant {
                    self.known.insert(frame_address, key);
                }
                key
            });
            self.keys.push(key);
        }
        let root = *self
            .roots
            .entry(owner_of(frame, sources))
            .or_insert_with_key(|owner| self.tree.add_root(owner.clone(), frame.time));
        let node = self.keys.iter().rev().fold(root, |node, &key| self.tree.child(node, key.into()));
        self.tree.add(TreeSample::point(event, node, frame.time, weight));
    }
}

impl Sysprof {
    fn run_prescan(&mut self) {
        let Some(prescan) = &mut self.prescan else { return };
        while let Ok(len) = next_len(prescan) {
            if let Some(frame) = CaptureFrame::parse(&prescan.rest()[..len]) {
                self.stacks.learn(&frame, &mut self.sources);
                if let Some((event, ..)) = sample_of(&frame) {
                    self.occurs[usize::from(event)] = true;
                }
            }
            prescan.skip(len as u64);
        }
    }

    fn read_frame(&mut self, len: usize) {
        if self.prescan.as_ref().is_some_and(|prescan| prescan.offset() <= self.cursor.offset()) {
            self.run_prescan();
        }
        match CaptureFrame::parse(&self.cursor.rest()[..len]) {
            None => self
                .stacks
                .tree
                .reject(self.cursor.offset(), "the frame is too short for what it says it holds"),
            Some(frame) => {
                if self.prescan.is_none() {
                    self.stacks.learn(&frame, &mut self.sources);
                }
                if sample_of(&frame).is_some() {
                    self.last_sample_time = self.last_sample_time.max(Some(frame.time));
                }
                self.stacks.add(&frame, &mut self.sources);
                if let Some(tables) = &mut self.tables {
                    tables.count(&frame, || owner_of(&frame, &self.sources));
                }
            }
        }
        self.cursor.skip(len as u64);
    }

    fn take_batch_or(&mut self, otherwise: Step) -> Step {
        if self.stacks.tree.is_empty() {
            return otherwise;
        }
        let tree = self.stacks.tree.take();
        let empty = StackBuilder::new(self.stacks.tree.take());
        let StackBuilder { identities, sites, .. } = std::mem::replace(&mut self.stacks, empty);
        let owners = tree.roots.iter().map(|(owner, _)| owner.clone()).collect();
        let frames = tree
            .keys
            .iter()
            .map(|&key| (identities.values[key as usize].clone(), sites[key as usize].clone()))
            .collect();
        Step::Batch(tree.into_batch(
            &self.events,
            owners,
            frames,
            if self.is_live { SampleOrder::File } else { SampleOrder::Time },
        ))
    }
}

impl Decoder for Sysprof {
    fn prepare(&mut self, request: Request) -> Result<(), DecodeError> {
        self.stacks.tree =
            CallTree::new(self.events.len(), request.only_sums.then(|| request.scope.time_range()));
        self.tables = request.tables.then(|| SysprofTables::new(request.scope));
        Ok(())
    }

    fn step(&mut self) -> Result<Step, DecodeError> {
        if self.header.is_none() {
            self.header = CaptureHeader::read(&mut self.cursor).map_err(DecodeError::Unreadable)?;
        }
        while self.header.is_some() && !self.has_ended && !self.stacks.tree.is_full() {
            match next_len(&mut self.cursor) {
                Ok(len) => self.read_frame(len),
                // The symbols are the last thing that the recorder writes.
                Err((Availability::Waiting, _))
                    if self.sources.embedded.symbols.is_none()
                        || !self.cursor.has_caught_up_with(self.prescan.as_ref()) =>
                {
                    break;
                }
                Err((_, damage)) => {
                    self.diagnostics.extend(damage);
                    self.has_ended = true;
                }
            }
        }
        Ok(self.take_batch_or(if self.has_ended { Step::End } else { Step::Waiting }))
    }

    fn header(&self) -> TraceHeader {
        let occurs = |event: &Event| self.occurs[event.rank as usize];
        TraceHeader {
            time_zero: self.header.as_ref().map(|header| header.start),
            clock: self
                .header
                .as_ref()
                .and_then(|header| Some(recorded_clock(header.start, header.unix_ns?))),
            last_time: self.last_sample_time.filter(|_| self.has_ended),
            events: self.events.iter().filter(|event| self.is_live || occurs(event)).cloned().collect(),
            default_event: self.events.iter().find(|event| occurs(event)).cloned(),
            ..TraceHeader::default()
        }
    }

    fn finish(mut self: Box<Self>) -> Findings {
        let embedded = &self.sources.embedded;
        self.diagnostics.extend(self.cursor.failure().iter().chain(&embedded.damage).map(Diagnostic::damage));
        let len = self.cursor.offset();
        let is_unfinished = embedded.is_cut_off()
            || self
                .header
                .as_ref()
                .is_some_and(|header| len > HEADER as u64 && header.end == 0 || header.last_index >= len);
        if is_unfinished && !self.is_live && self.diagnostics.is_empty() {
            self.diagnostics.push(Diagnostic::Unfinished {
                cause:
                    "the capture is unfinished: it is cut off, or its recorder was killed or is still running"
                        .to_owned(),
            });
        }
        let tables = self.tables.map(SysprofTables::finish).unwrap_or_default();
        Findings { diagnostics: self.diagnostics, tables, is_sound_at_start: true, ..Findings::default() }
    }
}
