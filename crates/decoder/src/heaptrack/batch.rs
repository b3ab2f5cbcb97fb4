//! Shares of the heap as samples.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{
    Batch, Event, Label, LabelValue, Place, Sample, Site, SiteId, SiteTable, Stack, Text, Unit, Visitor,
};

use super::heap::Share;
use super::tables::Stacks;
use crate::depth::{MAX_FRAMES, TOO_DEEP};
use crate::labels::stack_label;

/// heaptrack unwinds 64 frames, of which two are its own.
const RECORDED_FRAMES: u32 = 62;

/// Shares that count for the same events.
pub(super) struct Group {
    pub events: Vec<Arc<Event>>,
    pub shares: Vec<Share>,
    /// Set if they are one snapshot.
    pub snapshot: Option<i64>,
}

pub(super) struct ShareBatch {
    pub stacks: Stacks,
    pub program: Option<Text>,
    pub groups: Vec<Group>,
    /// How far the recording had been read, in lines.
    pub line: u64,
}

impl ShareBatch {
    fn read_stack(
        &self,
        mut stack: u32,
        known: &mut HashMap<u32, Option<SiteId>>,
        table: &mut SiteTable,
        sites: &mut Vec<SiteId>,
    ) {
        sites.clear();
        while let Some(node) = self.stacks.nodes.get(stack) {
            sites.extend(*known.entry(node.instruction).or_insert_with(|| {
                let location = self.stacks.instructions.get(node.instruction)?.clone()?;
                Some(table.intern(&node.instruction.to_le_bytes(), &Site::Named(location)))
            }));
            stack = node.caller;
        }
        sites.reverse();
    }
}

impl Batch for ShareBatch {
    fn byte_size(&self) -> usize {
        self.groups.iter().map(|group| size_of_val(&*group.shares)).sum()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let (mut known, mut sites, mut labels) = (HashMap::default(), Vec::new(), Vec::new());
        for group in &self.groups {
            let snapshot =
                group.snapshot.map(|number| Label { key: b"snapshot", value: LabelValue::of_number(number) });
            for share in &group.shares {
                let depth = self.stacks.nodes.get(share.stack).map_or(0, |node| node.depth);
                labels.clear();
                if depth > 0 {
                    labels.push(stack_label(depth >= RECORDED_FRAMES));
                }
                labels.extend(snapshot);
                for event in &group.events {
                    let weight = if event.unit == Unit::Bytes { share.bytes } else { share.blocks };
                    let mut sample = Sample {
                        time: Some(share.milliseconds.saturating_mul(1_000_000)),
                        comm: self.program.as_deref(),
                        labels: &labels,
                        count: share.blocks,
                        ..Sample::new(event, weight)
                    };
                    if !visitor.admit(&mut sample) {
                        continue;
                    }
                    if depth as usize > MAX_FRAMES {
                        visitor.reject(Place::Line(self.line), TOO_DEEP);
                        continue;
                    }
                    self.read_stack(share.stack, &mut known, visitor.sites(), &mut sites);
                    visitor.keep(&sample, Stack::Sites(&sites));
                }
            }
        }
    }
}
