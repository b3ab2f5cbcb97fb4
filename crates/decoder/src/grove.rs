//! Collects samples in the decoder itself, for formats whose stacks depend on all that came before.
//!
//! Stacks are nodes of a tree with a root for each owner, so that a call costs one step however deep
//! it is. Where only sums are wanted, millions of events leave as one sample for each node.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Batch, Event, Owner, Place, Sample, Site, SiteId, Stack, Visitor, overlap};

/// It is full at this many nodes, or samples that are kept one by one.
const CAPACITY: usize = 1 << 17;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub parent: u32,
    /// 0 at a root.
    pub depth: u32,
    pub root: u32,
    /// An index into the keys.
    pub frame: u32,
    /// Its first children and their keys, which most frames have no more of.
    first: [(u32, u64); 4],
}

/// Something that happened in a stack.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hit {
    /// An index into the format's events.
    pub event: u8,
    pub node: u32,
    pub time: u64,
    pub weight: u64,
    /// False for the later pieces of an interval.
    pub is_counted: bool,
    pub is_interval: bool,
}

impl Hit {
    pub fn point(event: u8, node: u32, time: u64, weight: u64) -> Self {
        Self { event, node, time, weight, is_counted: true, is_interval: false }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sum {
    pub weight: u64,
    pub inside: u64,
    outside: u64,
}

#[derive(Debug)]
pub(crate) struct Grove<R> {
    pub nodes: Vec<Node>,
    /// Each with the time at which it was first needed.
    pub roots: Vec<(R, u64)>,
    /// The distinct frames, in the format's own terms.
    pub keys: Vec<u64>,
    frames: HashMap<u64, u32>,
    children: HashMap<(u32, u64), u32>,
    /// The time window, if only sums are wanted.
    window: Option<Range<u64>>,
    /// By event and node.
    pub sums: Vec<Vec<Sum>>,
    hits: Vec<Hit>,
    rejections: Vec<(u64, String)>,
}

impl<R> Grove<R> {
    pub fn new(events: usize, window: Option<Range<u64>>) -> Self {
        let (nodes, roots, keys, frames, children, hits, rejections) = Default::default();
        Self {
            nodes,
            roots,
            keys,
            frames,
            children,
            window,
            sums: vec![Vec::new(); events],
            hits,
            rejections,
        }
    }

    /// Leaves an empty one, in which no earlier node is valid.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.sums.len(), self.window.clone()))
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.rejections.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.nodes.len().max(self.hits.len()).max(self.rejections.len()) >= CAPACITY
    }

    pub fn has(&self, event: u8) -> bool {
        !self.sums[usize::from(event)].is_empty() || self.hits.iter().any(|hit| hit.event == event)
    }

    pub fn root(&mut self, owner: R, time: u64) -> u32 {
        let (node, root) = (self.nodes.len() as u32, self.roots.len() as u32);
        self.roots.push((owner, time));
        self.nodes.push(Node { parent: node, depth: 0, root, frame: 0, first: [(0, 0); 4] });
        node
    }

    #[inline(always)]
    pub fn child(&mut self, parent: u32, key: u64) -> u32 {
        let known = self.nodes[parent as usize].first.iter().find(|&&(child, own)| own == key && child != 0);
        known.map(|&(child, _)| child).unwrap_or_else(|| self.find_child(parent, key))
    }

    #[inline(never)]
    fn find_child(&mut self, parent: u32, key: u64) -> u32 {
        let child = *self.children.entry((parent, key)).or_insert_with(|| {
            let frame = *self.frames.entry(key).or_insert_with(|| {
                self.keys.push(key);
                self.keys.len() as u32 - 1
            });
            let Node { depth, root, .. } = self.nodes[parent as usize];
            self.nodes.push(Node { parent, depth: depth + 1, root, frame, first: [(0, 0); 4] });
            self.nodes.len() as u32 - 1
        });
        self.nodes[parent as usize]
            .first
            .iter_mut()
            .filter(|(own, _)| *own == 0)
            .take(1)
            .for_each(|slot| *slot = (child, key));
        child
    }

    #[inline(always)]
    pub fn add(&mut self, hit: Hit) {
        let Some(window) = &self.window else { return self.hits.push(hit) };
        let sums = &mut self.sums[usize::from(hit.event)];
        if hit.node as usize >= sums.len() {
            std::hint::cold_path();
            sums.resize(self.nodes.len(), Sum::default());
        }
        let (sum, is_inside) = (&mut sums[hit.node as usize], window.contains(&hit.time));
        if is_inside && hit.weight <= window.end - hit.time {
            (sum.weight, sum.inside) =
                (sum.weight.saturating_add(hit.weight), sum.inside + u64::from(hit.is_counted));
            return;
        }
        sum.weight = sum.weight.saturating_add(match hit.is_interval {
            true => overlap(window, hit.time, hit.time.saturating_add(hit.weight)),
            false => hit.weight * u64::from(is_inside),
        });
        sum.inside += u64::from(hit.is_counted & is_inside);
        sum.outside += u64::from(hit.is_counted & !is_inside);
    }

    pub fn reject(&mut self, offset: u64, cause: impl Into<String>) {
        self.rejections.push((offset, cause.into()));
    }

    /// `frames` go with the keys. Equal texts among them, here or in another batch, mean equal sites.
    pub fn into_batch(
        mut self,
        events: &[Arc<Event>],
        owners: Vec<Owner>,
        frames: Vec<(Vec<u8>, Site)>,
        order: Order,
    ) -> Box<dyn Batch> {
        if order == Order::Time {
            self.hits.sort_by_key(|hit| hit.time);
        }
        let owners = owners.into_iter().zip(self.roots.iter().map(|(_, time)| *time)).collect();
        let Self { nodes, window, sums, hits, rejections, .. } = self;
        Box::new(Harvest { events: events.to_vec(), nodes, owners, frames, window, sums, hits, rejections })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Time,
    /// A growing file's batches end wherever its bytes did, and its samples' order must not depend on that.
    File,
}

struct Harvest {
    events: Vec<Arc<Event>>,
    nodes: Vec<Node>,
    owners: Vec<(Owner, u64)>,
    frames: Vec<(Vec<u8>, Site)>,
    window: Option<Range<u64>>,
    sums: Vec<Vec<Sum>>,
    hits: Vec<Hit>,
    rejections: Vec<(u64, String)>,
}

/// The last stack that was kept. The next one mostly starts alike.
#[derive(Default)]
struct Path {
    nodes: Vec<u32>,
    sites: Vec<SiteId>,
    of_frame: Vec<Option<SiteId>>,
}

impl Harvest {
    fn show(&self, hit: Hit, count: u64, path: &mut Path, visitor: &mut dyn Visitor) {
        let leaf = &self.nodes[hit.node as usize];
        let Owner { pid, tid, cpu, ref comm } = self.owners[leaf.root as usize].0;
        let plain = Sample::new(&self.events[usize::from(hit.event)], hit.weight);
        let mut sample = Sample {
            time: Some(hit.time),
            is_interval: hit.is_interval,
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
        path.nodes.resize(leaf.depth as usize, 0);
        path.sites.resize(leaf.depth as usize, SiteId(0));
        let mut node = hit.node;
        for (known, site) in path.nodes.iter_mut().zip(&mut path.sites).rev() {
            if std::mem::replace(known, node) == node {
                break;
            }
            let Node { parent, frame, .. } = self.nodes[node as usize];
            let (key, new) = &self.frames[frame as usize];
            *site = *path.of_frame[frame as usize].get_or_insert_with(|| visitor.sites().enter(key, new));
            node = parent;
        }
        visitor.keep(&sample, Stack::Sites(&path.sites));
    }
}

impl Batch for Harvest {
    fn weight(&self) -> usize {
        size_of_val(&self.nodes[..]) + size_of_val(&self.hits[..])
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        let mut path = Path { of_frame: vec![None; self.frames.len()], ..Path::default() };
        self.hits.iter().for_each(|&hit| self.show(hit, hit.is_counted.into(), &mut path, visitor));
        let window = self.window.clone().unwrap_or_default();
        for (event, sums) in (0..).zip(&self.sums) {
            for (node, sum) in (0..).zip(sums) {
                // The sums are clipped already, and only need a time that the filter agrees with.
                let since = self.owners[self.nodes[node as usize].root as usize].1;
                if sum.weight | sum.inside != 0 {
                    let time = since.min(window.end - 1).max(window.start);
                    self.show(Hit::point(event, node, time, sum.weight), sum.inside, &mut path, visitor);
                }
                if sum.outside != 0 {
                    self.show(Hit::point(event, node, window.end, 0), sum.outside, &mut path, visitor);
                }
            }
        }
        self.rejections.iter().for_each(|(offset, cause)| visitor.reject(Place::Byte(*offset), cause));
    }
}
