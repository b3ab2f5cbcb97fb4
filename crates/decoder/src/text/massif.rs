//! Valgrind's massif. Snapshots are states of one heap, so the event `heap` is only one of them: the peak, or else the
//! last detailed one. The event `snapshots` has them all, each at its time.

use std::sync::{Arc, LazyLock};

use stackmill_model::{Event, EventKind, Unit};

use super::builder::{FrameRef, SampleBuilder, SampleContext};
use super::lines::Parser;
use super::syntax::{LOST_INDENTATION, group, hex, indent, number};
use super::{line_format, pattern, valgrind};
use crate::{DecodeError, Decoder, Findings, Format, Step, TraceHeader};

pub const FORMAT: Format = Format { open: |trace| Ok(Box::new(WithEvents((LINES.open)(trace)?))), ..LINES };
const LINES: Format = line_format!("massif", r"^cmd: .*\s+time_unit: ", Massif);

static HEAP: LazyLock<Arc<Event>> = LazyLock::new(|| {
    Arc::new(Event { is_sampled: false, ..Event::new("heap", Unit::Bytes).of_kind(EventKind::Heap) })
});
static SNAPSHOTS: LazyLock<Arc<Event>> =
    LazyLock::new(|| Arc::new(Event { is_sampled: false, rank: 1, ..Event::new("snapshots", Unit::Bytes) }));

/// Declares the default event, whose samples come last, and the zero of time, at which there is no sample.
struct WithEvents(Box<dyn Decoder>);

impl Decoder for WithEvents {
    fn step(&mut self) -> Result<Step, DecodeError> {
        self.0.step()
    }

    fn header(&self) -> TraceHeader {
        let events = [HEAP.clone(), SNAPSHOTS.clone()].into();
        TraceHeader { time_zero: Some(0), events, default_event: Some(HEAP.clone()), ..self.0.header() }
    }

    fn conclude(&mut self, is_over: bool) {
        self.0.conclude(is_over);
    }

    fn finish(self: Box<Self>) -> Findings {
        self.0.finish()
    }
}

#[derive(Default)]
struct Snapshot {
    is_peak: bool,
    time: Option<u64>,
    number: Vec<u8>,
    /// The stacks, leaf first, each with its bytes.
    stacks: Vec<(u64, Vec<FrameRef>)>,
    /// From the allocator down to the current node, whose children are its callers.
    path: Vec<FrameRef>,
    /// The nodes that were announced and have not come.
    due: u64,
}

impl Snapshot {
    fn add_to_snapshots(&self, builder: &mut SampleBuilder) {
        let mut context = SampleContext { time: self.time, ..SampleContext::default() };
        context.add_label(b"snapshot", &self.number);
        for (bytes, stack) in &self.stacks {
            builder.add_weighted(&SNAPSHOTS, &context, *bytes, &mut stack.clone());
        }
    }
}

#[derive(Default)]
struct Massif {
    /// Otherwise time is in instructions or bytes, each of which counts as a nanosecond.
    is_in_milliseconds: bool,
    /// What the lines before the next tree have said.
    next: Snapshot,
    next_bytes: u64,
    current: Option<Snapshot>,
    chosen: Option<Snapshot>,
}

impl Massif {
    fn close(&mut self, builder: &mut SampleBuilder) {
        match self.current.take() {
            Some(snapshot) if snapshot.due > 0 => builder.reject("the snapshot's tree is incomplete"),
            Some(snapshot) => {
                snapshot.add_to_snapshots(builder);
                if !self.chosen.as_ref().is_some_and(|chosen| chosen.is_peak) {
                    self.chosen = Some(snapshot);
                }
            }
            None => {}
        }
    }

    fn start_tree(&mut self, kind: &[u8], builder: &mut SampleBuilder) {
        self.close(builder);
        let (mut snapshot, bytes) = (std::mem::take(&mut self.next), std::mem::take(&mut self.next_bytes));
        if kind != b"empty" {
            self.current = Some(Snapshot { is_peak: kind == b"peak", due: 1, ..snapshot });
        } else if bytes > 0 {
            snapshot.stacks.push((bytes, vec![builder.literal(b"[snapshot without stacks]")]));
            snapshot.add_to_snapshots(builder);
        }
    }
}

impl Parser for Massif {
    fn line(&mut self, line: &[u8], builder: &mut SampleBuilder) -> bool {
        if let Some(node) = pattern!(r"^ *n(\d+): (\d+) (?:(0x[0-9A-Fa-f]+): )?(.*)").captures(line) {
            let depth = indent(line);
            let children = number(group(&node, 1)).unwrap_or(0);
            // Only the root has no address.
            if depth == 0 && node.get(3).is_some() && self.current.take().is_some() {
                builder.reject(LOST_INDENTATION);
            }
            let Some(snapshot) = self.current.as_mut().filter(|snapshot| depth <= snapshot.path.len() + 1)
            else {
                return true;
            };
            if builder.ends_abruptly && depth > 0 && !line.ends_with(b")") && !line.ends_with(b"???") {
                return true;
            }
            snapshot.due = snapshot.due.saturating_add(children).saturating_sub(1);
            snapshot.path.truncate(depth.saturating_sub(1));
            match hex(group(&node, 3)) {
                _ if depth == 0 => {}
                Some(address) => {
                    valgrind::push_frame(&mut snapshot.path, Some(address), group(&node, 4), builder)
                }
                None => snapshot.path.push(builder.literal(b"[below massif's threshold]")),
            }
            if children == 0
                && let Some(bytes @ 1..) = number(group(&node, 2))
            {
                snapshot.stacks.push((bytes, snapshot.path.clone()));
            }
        } else if let Some(kind) = line.strip_prefix(b"heap_tree=") {
            self.start_tree(kind, builder);
        } else if let Some(unit) = line.strip_prefix(b"time_unit: ") {
            self.is_in_milliseconds = unit == b"ms";
        } else if let Some(number) = line.strip_prefix(b"snapshot=") {
            self.next.number = number.to_vec();
        } else if let Some(time) = line.strip_prefix(b"time=") {
            let scale = if self.is_in_milliseconds { 1_000_000 } else { 1 };
            self.next.time = number(time).and_then(|time| time.checked_mul(scale));
        } else if let Some(bytes) = line.strip_prefix(b"mem_heap_B=") {
            self.next_bytes = number(bytes).unwrap_or(0);
        } else {
            return pattern!(r"^(#-|desc:|cmd:|time|mem_)").is_match(line);
        }
        true
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        self.current = None;
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        self.close(builder);
        let Some(Snapshot { time, stacks, .. }) = self.chosen.take() else { return };
        for (bytes, mut stack) in stacks {
            builder.add_weighted(
                &HEAP,
                &SampleContext { time, ..SampleContext::default() },
                bytes,
                &mut stack,
            );
        }
    }
}
