//! Some of a document's samples, as a batch.

use std::sync::Arc;

use stackmill_model::{Batch, Label, LabelSet, Owner, Place, Sample, Site, SiteId, Stack, Visitor};

use super::series::SeriesHeader;
use super::stack_table::{MISSING, NO_LABELS, StackNode};
use crate::depth::{MAX_FRAMES, TOO_DEEP};

/// What all batches of a document share.
pub struct SharedTables {
    pub sites: Vec<Site>,
    pub nodes: Vec<StackNode>,
    pub label_sets: Vec<LabelSet>,
    pub headers: Vec<SeriesHeader>,
}

/// One sample, or the sum of several.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub series: u32,
    pub stack: u32,
    pub time: Option<u64>,
    pub weight: u64,
    pub count: u64,
}

pub struct DocumentBatch {
    pub tables: Arc<SharedTables>,
    pub entries: Vec<Entry>,
}

/// The last stack that was kept. The next one mostly starts alike.
#[derive(Default)]
struct LastStack {
    nodes: Vec<u32>,
    sites: Vec<SiteId>,
}

impl LastStack {
    fn move_to(&mut self, mut stack: u32, tables: &SharedTables, visitor: &mut dyn Visitor) {
        let depth = tables.nodes[stack as usize].depth as usize;
        self.nodes.resize(depth, MISSING);
        self.sites.resize(depth, SiteId(0));
        let table = visitor.sites();
        for (known, site) in self.nodes.iter_mut().zip(&mut self.sites).rev() {
            if *known == stack {
                break;
            }
            let StackNode { parent, frame, .. } = tables.nodes[stack as usize];
            *known = stack;
            *site = table.intern(&frame.to_le_bytes(), &tables.sites[frame as usize]);
            stack = parent;
        }
    }
}

impl Batch for DocumentBatch {
    fn byte_size(&self) -> usize {
        size_of_val(&self.entries[..])
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let tables = &*self.tables;
        let (mut last, mut labels) = (LastStack::default(), Vec::new());
        for entry in &self.entries {
            let header = &tables.headers[entry.series as usize];
            let node = tables.nodes.get(entry.stack as usize);
            let of_stack = &tables.label_sets[node.map_or(NO_LABELS, |node| node.labels) as usize];
            let all = of_stack.iter().chain(header.labels.iter());
            labels.clear();
            labels.extend(all.map(|(key, value)| Label { key: key.name(), value: value.borrowed() }));
            let Owner { pid, tid, cpu, ref comm } = header.owner;
            let mut sample = Sample {
                time: entry.time,
                is_interval: header.is_interval,
                pid,
                tid,
                cpu,
                comm: comm.as_deref(),
                labels: &labels,
                decimals: header.decimals,
                count: entry.count,
                ..Sample::new(&header.event, entry.weight)
            };
            if !visitor.admit(&mut sample) {
                continue;
            }
            let place = Place::Byte(header.offset);
            match node {
                None => visitor.reject(place, "a sample refers to a frame that is missing"),
                Some(node) if node.depth as usize > MAX_FRAMES => visitor.reject(place, TOO_DEEP),
                Some(_) => {
                    last.move_to(entry.stack, tables, visitor);
                    visitor.keep(&sample, Stack::Sites(&last.sites));
                }
            }
        }
    }
}
