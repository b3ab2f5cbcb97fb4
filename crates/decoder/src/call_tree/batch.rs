//! A call tree as a batch of samples.

use std::ops::Range;
use std::sync::Arc;

use stackmill_model::{Batch, Event, Owner, Place, Sample, Site, SiteId, Stack, Visitor};

use super::{Node, NodeTotals, TreeSample};

pub(crate) struct CallTreeBatch {
    pub events: Vec<Arc<Event>>,
    pub nodes: Vec<Node>,
    pub owners: Vec<(Owner, u64)>,
    pub frames: Vec<(Vec<u8>, Site)>,
    pub window: Option<Range<u64>>,
    pub sums: Vec<Vec<NodeTotals>>,
    pub samples: Vec<TreeSample>,
    pub rejections: Vec<(u64, String)>,
}

/// The last stack that was kept. The next one mostly starts alike.
#[derive(Default)]
struct StackCache {
    nodes: Vec<u32>,
    sites: Vec<SiteId>,
    of_frame: Vec<Option<SiteId>>,
}

impl CallTreeBatch {
    fn emit(&self, stored: TreeSample, count: u64, cache: &mut StackCache, visitor: &mut dyn Visitor) {
        let leaf = &self.nodes[stored.node as usize];
        let (Owner { pid, tid, cpu, ref comm }, _) = self.owners[leaf.root as usize];
        let plain = Sample::new(&self.events[usize::from(stored.event)], stored.weight);
        let mut sample = Sample {
            time: Some(stored.time),
            is_interval: stored.is_interval,
            pid,
            tid,
            cpu,
            comm: comm.as_deref(),
            count,
            ..plain
        };
        if !visitor.admit(&mut sample) {
            return;
        }
        cache.nodes.resize(leaf.depth as usize, 0);
        cache.sites.resize(leaf.depth as usize, SiteId(0));
        let mut node = stored.node;
        for (known, site) in cache.nodes.iter_mut().zip(&mut cache.sites).rev() {
            if *known == node {
                break;
            }
            *known = node;
            let Node { parent, frame, .. } = self.nodes[node as usize];
            let (key, new) = &self.frames[frame as usize];
            *site = *cache.of_frame[frame as usize].get_or_insert_with(|| visitor.sites().intern(key, new));
            node = parent;
        }
        visitor.keep(&sample, Stack::Sites(&cache.sites));
    }
}

impl Batch for CallTreeBatch {
    fn byte_size(&self) -> usize {
        size_of_val(&self.nodes[..]) + size_of_val(&self.samples[..])
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let mut cache = StackCache { of_frame: vec![None; self.frames.len()], ..StackCache::default() };
        for &stored in &self.samples {
            self.emit(stored, stored.is_counted.into(), &mut cache, visitor);
        }
        let window = self.window.clone().unwrap_or_default();
        for (event, sums) in (0..).zip(&self.sums) {
            for (node, sum) in (0..).zip(sums) {
                // The sums are clipped already, and only need a time that the filter agrees with.
                let (_, since) = self.owners[self.nodes[node as usize].root as usize];
                if sum.weight | sum.inside != 0 {
                    let time = since.min(window.end - 1).max(window.start);
                    self.emit(
                        TreeSample::point(event, node, time, sum.weight),
                        sum.inside,
                        &mut cache,
                        visitor,
                    );
                }
                if sum.outside != 0 {
                    self.emit(
                        TreeSample::point(event, node, window.end, 0),
                        sum.outside,
                        &mut cache,
                        visitor,
                    );
                }
            }
        }
        for (offset, cause) in &self.rejections {
            visitor.reject(Place::Byte(*offset), cause);
        }
    }
}
