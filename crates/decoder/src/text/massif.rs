//! Valgrind's massif. Snapshots are states of one heap, so only one is read: the peak, or else the
//! last detailed one.

use std::sync::Arc;

use stackmill_model::{Event, EventKind, Unit};

use super::builder::{FrameRef, SampleBuilder, SampleContext};
use super::lines::Parser;
use super::syntax::{LOST_INDENTATION, group, hex, indent, number};
use super::{line_format, pattern, valgrind};
use crate::Format;

pub const FORMAT: Format = line_format!("massif", r"^cmd: .*\s+time_unit: ", Massif);

#[derive(Default)]
struct Snapshot {
    is_peak: bool,
    /// The stacks, leaf first, each with its bytes.
    stacks: Vec<(u64, Vec<FrameRef>)>,
    /// From the allocator down to the current node, whose children are its callers.
    path: Vec<FrameRef>,
    /// The nodes that were announced and have not come.
    due: u64,
}

#[derive(Default)]
struct Massif {
    current: Option<Snapshot>,
    chosen: Option<Snapshot>,
}

impl Massif {
    fn close(&mut self, builder: &mut SampleBuilder) {
        match self.current.take() {
            Some(snapshot) if snapshot.due > 0 => builder.reject("the snapshot's tree is incomplete"),
            Some(snapshot) if !self.chosen.as_ref().is_some_and(|chosen| chosen.is_peak) => {
                self.chosen = Some(snapshot)
            }
            _ => {}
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
            self.close(builder);
            self.current = (kind != b"empty").then(|| Snapshot {
                is_peak: kind == b"peak",
                due: 1,
                ..Snapshot::default()
            });
        } else {
            return pattern!(r"^(#-|desc:|cmd:|time|snapshot=|mem_)").is_match(line);
        }
        true
    }

    fn interrupt(&mut self, _: &mut SampleBuilder) {
        self.current = None;
    }

    fn end(&mut self, builder: &mut SampleBuilder) {
        self.close(builder);
        let heap =
            Arc::new(Event { is_sampled: false, ..Event::new("heap", Unit::Bytes).of_kind(EventKind::Heap) });
        for (bytes, mut stack) in self.chosen.take().into_iter().flat_map(|snapshot| snapshot.stacks) {
            builder.add_weighted(&heap, &SampleContext::default(), bytes, &mut stack);
        }
    }
}
