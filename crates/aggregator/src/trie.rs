//! One worker's count of stacks, each shared prefix stored once.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use stackmill_model::text::Decimal;
use stackmill_model::{Context, Counts, Row, Sample, SiteId, Text};

use crate::log::Log;
use crate::naming::RootField;
use crate::nodes::{Kin, NONE, Nodes};
use crate::paths::Paths;

const RECENT_THREADS: usize = 32;

/// A [`Context`], borrowed from a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ContextKey<'a> {
    pub comm: Option<&'a [u8]>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<u32>,
    pub event: Option<&'a [u8]>,
    pub file: Option<&'a [u8]>,
}

impl<'a> ContextKey<'a> {
    #[inline]
    pub fn of(context: &'a Context) -> Self {
        let Context { comm, pid, tid, cpu, event, file } = context;
        Self {
            comm: comm.as_deref(),
            pid: *pid,
            tid: *tid,
            cpu: *cpu,
            event: event.as_deref(),
            file: file.as_deref(),
        }
    }

    pub fn of_row(row: &'a Row) -> Self {
        let (event, file) = (Some(row.event.family.as_bytes()), Some(&*row.file));
        Self { comm: row.comm.as_deref(), pid: row.pid, tid: row.tid, cpu: row.cpu, event, file }
    }

    /// Without the other fields.
    pub fn only(self, fields: &[RootField]) -> Self {
        let has = |field| fields.contains(&field);
        Self {
            comm: self.comm.filter(|_| has(RootField::Comm)),
            pid: self.pid.filter(|_| has(RootField::Pid)),
            tid: self.tid.filter(|_| has(RootField::Tid)),
            cpu: self.cpu.filter(|_| has(RootField::Cpu)),
            event: self.event.filter(|_| has(RootField::Event)),
            file: self.file.filter(|_| has(RootField::File)),
        }
    }

    fn to_context(self) -> Context {
        let Self { comm, pid, tid, cpu, event, file } = self;
        Context {
            comm: comm.map(Text::from),
            pid,
            tid,
            cpu,
            event: event.map(Text::from),
            file: file.map(Text::from),
        }
    }
}

#[derive(Debug, Default)]
pub struct Trie {
    pub(crate) nodes: Nodes,
    pub(crate) roots: Vec<(Context, u32)>,
    root_index: HashTable<usize>,
    hasher: RandomState,
    /// For each thread, its last index into `roots`.
    recent_roots: [usize; RECENT_THREADS],
    paths: Paths,
    /// For each site that has a node, how many frames of the samples lay at it. Set by closing.
    pub(crate) hits: Vec<Option<u64>>,
    /// For each node, the share of the samples that lie under it, rounded up. Set by closing.
    pub(crate) bulk: Vec<u16>,
    /// Set once a sample has been noted.
    pub(crate) log: Option<Log>,
    /// Weights are in units of `10^-decimals`.
    pub(crate) decimals: u8,
    pub(crate) total_weight: u128,
}

impl Trie {
    /// Counts a stack, root first, and returns its node. `thread` is any number that stays the same for one thread.
    pub fn add(
        &mut self,
        context: &ContextKey<'_>,
        thread: u64,
        stack: &[SiteId],
        tally: Counts,
        decimals: u8,
    ) -> u32 {
        self.add_soon(context, thread, stack, tally, decimals);
        self.paths.settle(&mut self.nodes)
    }

    /// The same, but faster, since it waits for some more stacks. Closing completes it.
    #[inline]
    pub fn add_soon(
        &mut self,
        context: &ContextKey<'_>,
        thread: u64,
        stack: &[SiteId],
        mut tally: Counts,
        decimals: u8,
    ) {
        if decimals != self.decimals {
            self.refine(decimals);
            let weight = u128::from(tally.weight) * 10u128.pow((self.decimals - decimals).into());
            // What does not fit still counts towards the total, which then shows the overflow.
            self.total_weight = self.total_weight.saturating_add(weight - u128::from(weight as u64));
            tally.weight = weight as u64;
        }
        self.total_weight = self.total_weight.saturating_add(tally.weight.into());

        let slot = thread as usize % RECENT_THREADS;
        if self.roots.get(self.recent_roots[slot]).is_none_or(|(known, _)| ContextKey::of(known) != *context)
        {
            self.recent_roots[slot] = self.root(context);
        }
        self.paths.add(&mut self.nodes, self.roots[self.recent_roots[slot]].1, thread, stack, tally);
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// From now on, stacks are stored as if `site` were `other`, which has to have the same names.
    pub fn alias(&mut self, site: SiteId, other: SiteId) {
        self.paths.alias(site, other);
    }

    /// Also keeps the time and the thread of the sample that was just added.
    #[inline]
    pub fn note(&mut self, node: u32, sample: &Sample<'_>, origin: u64, weight: Decimal, is_interval: bool) {
        let weight = weight.units.wrapping_mul(10u64.pow((self.decimals - weight.decimals).into()));
        self.log.get_or_insert_default().add(sample, origin, node, weight, is_interval);
    }

    fn root(&mut self, context: &ContextKey<'_>) -> usize {
        let (roots, hasher) = (&mut self.roots, &self.hasher);
        let key_of = |&root: &usize| ContextKey::of(&roots[root].0);
        let entry = self.root_index.entry(
            hasher.hash_one(context),
            |root| key_of(root) == *context,
            |root| hasher.hash_one(key_of(root)),
        );
        *entry
            .or_insert_with(|| {
                roots.push((context.to_context(), self.nodes.add_root()));
                roots.len() - 1
            })
            .get()
    }

    /// Changes to at least this many decimals.
    pub(crate) fn refine(&mut self, decimals: u8) {
        if decimals > self.decimals {
            self.paths.settle(&mut self.nodes);
            let factor = 10u64.pow((decimals - self.decimals).into());
            self.nodes.scale_weights(factor);
            self.log
                .iter_mut()
                .flat_map(|log| &mut log.moments)
                .for_each(|moment| moment.weight = moment.weight.wrapping_mul(factor));
            self.total_weight = self.total_weight.saturating_mul(factor.into());
            self.decimals = decimals;
        }
    }

    /// Calls `visit` with each distinct stack, root first, and its node.
    pub(crate) fn for_each_stack(&self, mut visit: impl FnMut(&Context, &[SiteId], Counts, u32)) {
        let (mut path, kin) = (Vec::new(), self.nodes.kin());
        for (context, root) in &self.roots {
            let mut pending = vec![(kin[*root as usize].first_child, 0)];
            while let Some((node, depth)) = pending.pop() {
                if node == NONE {
                    continue;
                }
                let (Kin { first_child, next_sibling }, own) = (kin[node as usize], self.nodes.own(node));
                pending.extend([(next_sibling, depth), (first_child, depth + 1)]);
                path.truncate(depth);
                path.push(SiteId(self.nodes[node].site));
                if !own.is_empty() {
                    visit(context, &path, own, node);
                }
            }
        }
    }

    /// Ends insertion. Returns, for each site that has a node, how many frames of
    /// the samples lay at it.
    pub fn close(&mut self) -> &[Option<u64>] {
        self.paths.settle(&mut self.nodes);
        (self.root_index, self.paths, self.hits) = Default::default();
        let passing = self.nodes.totals(|own| own.samples);
        for (node, &samples) in (0..).zip(&passing) {
            let (site, parent) = (self.nodes[node].site as usize, self.nodes[node].parent);
            if parent != node {
                self.hits.resize(self.hits.len().max(site + 1), None);
                self.hits[site] = Some(self.hits[site].unwrap_or(0).saturating_add(samples));
            }
        }
        let roots = self.roots.iter().map(|&(_, root)| passing[root as usize] as f64);
        let scale = f64::from(u16::MAX) / roots.sum::<f64>();
        self.bulk = passing.iter().map(|&samples| (samples as f64 * scale + 1.0) as u16).collect();
        drop(passing);
        // Here it is worked out on the worker's thread.
        self.nodes.kin();
        &self.hits
    }

    /// Whether a node may lie at a site.
    pub(crate) fn uses(&self, site: usize) -> bool {
        self.bulk.len() < self.nodes.len() || matches!(self.hits.get(site), Some(Some(_)))
    }
}
