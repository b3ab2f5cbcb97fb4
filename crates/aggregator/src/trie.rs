//! One worker's count of stacks, each shared prefix stored once.
//!
//! A thread's consecutive samples differ only near the leaf, so insertion starts from the path of
//! the thread's last stack and touches only the frames that changed.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use stackmill_mapped::prefetch_value;
use stackmill_model::text::Decimal;
use stackmill_model::{Context, Row, Sample, SiteId, Tally, Text};

use crate::index::PathIndex;
use crate::log::Log;
use crate::naming::RootField;
use crate::nodes::{Nodes, RawNode};

/// No node. Node 0 is a root, so it is nobody's child or sibling.
pub(crate) const NONE: u32 = 0;
const PATHS: usize = 64;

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

/// A site's place on a path.
#[derive(Clone, Copy, Debug)]
struct Link {
    node: u32,
    /// Of the path up to here.
    hash: u32,
    /// How many samples the path had had when the site joined it.
    since: u64,
}

/// The last stack of some thread.
#[derive(Clone, Debug, Default)]
struct Path {
    /// An index into `Trie::roots`.
    root: Option<usize>,
    sites: Vec<SiteId>,
    links: Vec<Link>,
    samples: u64,
}

/// A stack whose links from `shared` on have no nodes yet.
#[derive(Clone, Copy, Debug)]
struct Unfound {
    slot: usize,
    shared: usize,
    parent: u32,
    tally: Tally,
}

#[derive(Debug)]
pub struct Trie {
    pub(crate) nodes: Nodes,
    pub(crate) roots: Vec<(Context, u32)>,
    root_index: HashTable<usize>,
    index: PathIndex,
    hasher: RandomState,
    paths: Vec<Path>,
    unfound: Option<Unfound>,
    uncounted: Option<(u32, Tally)>,
    /// For each site, the one that stands for it in new nodes.
    aliases: Vec<u32>,
    /// For each site, how many frames of how many samples lay at it, up to the current paths.
    pub(crate) hits: Vec<u64>,
    /// Set once a sample has been noted.
    pub(crate) log: Option<Log>,
    /// Weights are in units of `10^-decimals`.
    pub(crate) decimals: u8,
    pub(crate) total_weight: u128,
}

impl Default for Trie {
    fn default() -> Self {
        let (nodes, roots, root_index, index, hasher, hits) = Default::default();
        let paths = vec![Path::default(); PATHS];
        Self {
            nodes,
            roots,
            root_index,
            index,
            hasher,
            paths,
            unfound: None,
            uncounted: None,
            aliases: Vec::new(),
            hits,
            log: None,
            decimals: 0,
            total_weight: 0,
        }
    }
}

impl Trie {
    /// Counts a stack, root first, and returns its node. `thread` is any number that stays the same for one thread.
    pub fn add(
        &mut self,
        context: &ContextKey<'_>,
        thread: u64,
        stack: &[SiteId],
        tally: Tally,
        decimals: u8,
    ) -> u32 {
        self.add_soon(context, thread, stack, tally, decimals);
        self.settle()
    }

    /// The same in steps, each of which fetches from memory what the next call will need. Closing completes it.
    #[inline]
    pub fn add_soon(
        &mut self,
        context: &ContextKey<'_>,
        thread: u64,
        stack: &[SiteId],
        mut tally: Tally,
        decimals: u8,
    ) {
        self.advance();
        if decimals != self.decimals {
            self.settle();
            self.refine(decimals);
            let weight = u128::from(tally.weight) * 10u128.pow((self.decimals - decimals).into());
            // What does not fit still counts towards the total, which then shows the overflow.
            self.total_weight = self.total_weight.saturating_add(weight - u128::from(weight as u64));
            tally.weight = weight as u64;
        }
        self.total_weight = self.total_weight.saturating_add(tally.weight.into());

        let slot = thread as usize % PATHS;
        let same_root = self.paths[slot].root.filter(|&root| ContextKey::of(&self.roots[root].0) == *context);
        let root = same_root.unwrap_or_else(|| self.root(context));
        let shared = if same_root.is_some() { common_prefix(&self.paths[slot].sites, stack) } else { 0 };
        self.shorten(slot, shared);
        let (path, fresh) = (&mut self.paths[slot], &stack[shared..]);
        let top = self.roots[root].1;
        let (parent, mut hash) = path.links.last().map_or((top, top), |link| (link.node, link.hash));
        self.index.reserve(&self.nodes, fresh.len());
        // Until it is found, a link holds its site in place of its node.
        path.links.extend(fresh.iter().map(|&SiteId(site)| {
            let site = self.aliases.get(site as usize).copied().unwrap_or(site);
            hash = self.index.extend(hash, site);
            self.index.prefetch(hash);
            Link { node: site, hash, since: path.samples }
        }));
        path.sites.extend_from_slice(fresh);
        (path.root, path.samples) = (Some(root), path.samples.wrapping_add(tally.samples));
        self.unfound = Some(Unfound { slot, shared, parent, tally });
    }

    /// Counts the stack before last, and finds the nodes of the last.
    #[inline]
    fn advance(&mut self) {
        if let Some((node, tally)) = self.uncounted.take() {
            self.nodes[node as usize].own += tally;
        }
        let Some(Unfound { slot, shared, parent: mut node, tally }) = self.unfound.take() else { return };
        for link in &mut self.paths[slot].links[shared..] {
            let (parent, site, new) = (node, link.node, self.nodes.len() as u32);
            node = self.index.find_or_insert(link.hash, parent, site, new);
            if node == new {
                let next_sibling = std::mem::replace(&mut self.nodes[parent as usize].first_child, new);
                self.nodes.push(RawNode { site, parent, next_sibling, ..RawNode::default() });
            }
            link.node = node;
        }
        prefetch_value(&self.nodes[node as usize].own);
        self.uncounted = Some((node, tally));
    }

    /// Returns the node of the last stack, if that was still under way.
    fn settle(&mut self) -> u32 {
        self.advance();
        let node = self.uncounted.map_or(NONE, |(node, _)| node);
        self.advance();
        node
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// From now on, stacks are stored as if `site` were `other`, which has to have the same names.
    pub fn alias(&mut self, SiteId(site): SiteId, SiteId(other): SiteId) {
        self.aliases.extend(self.aliases.len() as u32..=site);
        self.aliases[site as usize] = other;
    }

    /// Also keeps the time and the thread of the sample that was just added.
    #[inline]
    pub fn note(&mut self, node: u32, sample: &Sample<'_>, origin: u64, weight: Decimal, is_interval: bool) {
        let weight = weight.units.wrapping_mul(10u64.pow((self.decimals - weight.decimals).into()));
        self.log.get_or_insert_default().add(sample, origin, node, weight, is_interval);
    }

    #[inline]
    fn shorten(&mut self, slot: usize, len: usize) {
        let path = &mut self.paths[slot];
        for (site, &Link { since, .. }) in path.sites[len..].iter().zip(&path.links[len..]) {
            let site = site.0 as usize;
            if site >= self.hits.len() {
                self.hits.resize(site + 1, 0);
            }
            self.hits[site] = self.hits[site].saturating_add(path.samples.wrapping_sub(since));
        }
        path.sites.truncate(len);
        path.links.truncate(len);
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
                roots.push((
                    context.to_context(),
                    self.nodes.push(RawNode { parent: self.nodes.len() as u32, ..RawNode::default() }),
                ));
                roots.len() - 1
            })
            .get()
    }

    /// Changes to at least this many decimals.
    pub(crate) fn refine(&mut self, decimals: u8) {
        if decimals > self.decimals {
            let factor = 10u64.pow((decimals - self.decimals).into());
            self.nodes.iter_mut().for_each(|node| node.own.weight = node.own.weight.wrapping_mul(factor));
            self.log
                .iter_mut()
                .flat_map(|log| &mut log.moments)
                .for_each(|moment| moment.weight = moment.weight.wrapping_mul(factor));
            self.total_weight = self.total_weight.saturating_mul(factor.into());
            self.decimals = decimals;
        }
    }

    /// Calls `visit` with each distinct stack, root first, and its node.
    pub(crate) fn for_each_stack(&self, mut visit: impl FnMut(&Context, &[SiteId], Tally, u32)) {
        let mut path = Vec::new();
        for (context, root) in &self.roots {
            let mut pending = vec![(self.nodes[*root as usize].first_child, 0)];
            while let Some((index, depth)) = pending.pop() {
                if index == NONE {
                    continue;
                }
                let node = &self.nodes[index as usize];
                pending.extend([(node.next_sibling, depth), (node.first_child, depth + 1)]);
                path.truncate(depth);
                path.push(SiteId(node.site));
                if !node.own.is_empty() {
                    visit(context, &path, node.own, index);
                }
            }
        }
    }

    /// Ends insertion. Returns, for each site, how many frames of the samples lay at it.
    pub fn close(&mut self) -> Vec<u64> {
        self.settle();
        (0..PATHS).for_each(|slot| self.shorten(slot, 0));
        (self.index, self.root_index, self.paths) = Default::default();
        self.hits.clone()
    }
}

#[inline]
fn common_prefix(a: &[SiteId], b: &[SiteId]) -> usize {
    let blocks = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let whole = 8 * blocks.take_while(|(a, b)| a.map(|site| site.0) == b.map(|site| site.0)).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}
