//! The parallel stage: decodes a batch, filters, unwinds and counts, all on one thread and without
//! allocating for a sample.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackmill_aggregator::{ContextKey, RootField, Transforms, Trie};
use stackmill_filter::Filter;
use stackmill_model::text::Decimal;
use stackmill_model::{
    Counts, Event, Location, Module, Place, RowBlock, Sample, Site, SiteId, SiteTable, Stack, Text, Unit,
    Visitor,
};
use stackmill_symbolizer::{ModuleRegistry, StackEnd, StackWalker};

use crate::aliases::Aliases;
use crate::census::Census;
use crate::feed::{Job, Settled};
use crate::naming::Named;
use crate::rows::RowBuilder;
use crate::{Amount, CacheCounts, Summary};

/// How many rejected records are reported one by one.
pub(crate) const MAX_REJECTIONS: usize = 5;
const SPARE_SITES: usize = 4096;

/// What the outputs need of the samples.
#[derive(Clone, Debug, Default)]
pub(crate) struct Needs {
    /// A tree, whose roots tell these fields apart.
    pub tree: Option<Vec<RootField>>,
    /// The time and the thread of each of the tree's samples.
    pub timeline: bool,
    pub rows: bool,
    pub census: bool,
    /// The reports of a format that has its own.
    pub tables: bool,
    /// Files and lines, even without `--lines`.
    pub lines: bool,
    /// Whether rows have them. What other outputs need must not show in these.
    pub row_lines: bool,
    pub counts_samples: bool,
    pub transforms: Transforms,
    /// Whether the caller applies those to the tree.
    pub reshapes_later: bool,
}

/// What has to be taken in the order of the input.
#[derive(Debug, Default)]
pub(crate) struct BatchResult {
    pub rows: Option<RowBlock>,
    pub rejections: Vec<(Place, String)>,
    pub lines: u64,
    /// How many samples came, kept or not, and the latest of their times.
    pub samples: u64,
    pub latest: u64,
    pub settled: Option<Arc<Settled>>,
}

/// The samples of one event.
#[derive(Clone, Debug)]
pub(crate) struct EventCount {
    pub event: Arc<Event>,
    pub is_selected: bool,
    /// The batch and the position in it of its first sample.
    pub first_seen: (u64, usize),
    pub read: u64,
    pub kept: u64,
    pub kept_weight: Amount,
}

/// What a worker has counted besides stacks.
#[derive(Debug, Default)]
pub(crate) struct WorkerStats {
    pub summary: Summary,
    pub events: Vec<EventCount>,
    pub remarks: BTreeMap<String, u64>,
    pub skipped_lines: u64,
    pub deepest: usize,
    /// How naming went for the sites that earlier workers have dropped.
    pub retired: Named,
}

/// All that a worker leaves behind.
pub(crate) struct Harvest {
    pub sites: SiteTable,
    /// For each site, the number of frames at it; `None` where nothing needs its names.
    pub hits: Vec<Option<u64>>,
    pub trie: Option<Trie>,
    pub census: Option<Census>,
    pub counts: WorkerStats,
}

pub(crate) struct Worker {
    /// One bit for each [`RootField`] that the roots tell apart.
    root_fields: u8,
    counts_samples: bool,
    file: Text,
    filter: Option<Filter>,
    /// The zero of time, if a timeline is wanted.
    origin: Option<u64>,
    sites: SiteTable,
    unknown: Option<SiteId>,
    walker: StackWalker,
    trie: Option<Trie>,
    /// Unless an output tells addresses apart.
    aliases: Option<Aliases>,
    /// Counted here only if there is no trie to do it.
    hits: Vec<u64>,
    rows: Option<RowBuilder>,
    census: Option<Census>,
    counts: WorkerStats,
    /// An index into `counts.events`.
    event: usize,
    /// The current batch's number, and how many of its samples have come.
    position: (u64, usize),
    result: BatchResult,
    /// How many of the last batch's sites were known before it; `None` until any could have been.
    reused_sites: Option<usize>,
}

impl Worker {
    pub fn new(needs: &Needs, registry: &Arc<ModuleRegistry>, file: Text) -> Self {
        Self {
            root_fields: needs.tree.iter().flatten().fold(0, |bits, &field| bits | 1 << field as u8),
            counts_samples: needs.counts_samples,
            file: file.clone(),
            filter: None,
            origin: needs.timeline.then_some(0),
            sites: SiteTable::default(),
            unknown: None,
            walker: StackWalker::new(registry.clone(), needs.rows),
            trie: needs.tree.as_ref().map(|_| Trie::default()),
            aliases: (!needs.lines).then(|| Aliases::new(registry.clone())),
            hits: Vec::new(),
            rows: needs.rows.then(|| RowBuilder::new(registry.clone(), needs, file.clone())),
            census: needs.census.then(Census::default),
            counts: WorkerStats::default(),
            event: 0,
            position: (0, 0),
            result: BatchResult::default(),
            reused_sites: None,
        }
    }

    /// Returns the modules that the batch was the first to touch.
    pub fn run(&mut self, job: Job) -> Vec<Arc<Module>> {
        if self.filter.is_none() {
            self.filter = job.settled.as_ref().map(|settled| settled.filter.clone());
            self.origin =
                self.origin.map(|_| job.settled.as_ref().and_then(|settled| settled.origin).unwrap_or(0));
        }
        self.position = (job.number, 0);
        let known = self.sites.as_slice().len();
        job.batch.decode(self);
        drop(job.batch);
        self.result.rows = self.rows.as_mut().map(RowBuilder::take);
        (self.result.samples, self.result.settled) = (self.position.1 as u64, job.settled);
        let (used, new) = (
            self.result.rows.as_ref().map_or(0, |rows| rows.locations.len()),
            self.sites.as_slice().len() - known,
        );
        // A batch without samples says nothing about what is still needed.
        self.reused_sites = (known > 0 && used + new > 0).then(|| used.saturating_sub(new));
        // The collector is gone only if the run has failed.
        let _ = job.reply.send(std::mem::take(&mut self.result));
        if let Some((aliases, trie)) = self.aliases.as_mut().zip(self.trie.as_mut()) {
            aliases.update(&self.sites, trie);
        }
        self.walker.take_new_modules()
    }

    /// Whether it holds mostly what it no longer needs. Without a trie, nothing ties it to its sites,
    /// and replacing it keeps the memory of an endless stream flat.
    pub fn is_stale(&self) -> bool {
        self.trie.is_none()
            && self.census.is_none()
            && self.reused_sites.is_some_and(|reused| self.sites.as_slice().len() > SPARE_SITES + 8 * reused)
    }

    /// Takes over the accounts of the worker that it replaces.
    pub fn succeed(&mut self, counts: WorkerStats) {
        self.counts = counts;
    }

    pub fn finish(mut self) -> Harvest {
        let cfi = self.walker.cache_counts();
        self.counts.summary.caches.cfi += CacheCounts { hits: cfi.hits, misses: cfi.misses };
        let mut hits = match &mut self.trie {
            Some(trie) => trie.close().to_vec(),
            None => self.hits.into_iter().map(Some).collect(),
        };
        hits.resize(self.sites.as_slice().len(), None);
        Harvest { sites: self.sites, hits, trie: self.trie, census: self.census, counts: self.counts }
    }

    #[cold]
    fn switch_event(&mut self, event: &Arc<Event>) {
        let events = &mut self.counts.events;
        let known = events.iter().position(|known| Arc::ptr_eq(&known.event, event));
        self.event =
            known.or_else(|| events.iter().position(|known| known.event == *event)).unwrap_or(events.len());
        match events.get_mut(self.event) {
            // Text decoders make their events anew for each batch.
            Some(known) if !Arc::ptr_eq(&known.event, event) => known.event = event.clone(),
            Some(_) => {}
            None => events.push(EventCount {
                event: event.clone(),
                is_selected: self.filter.as_ref().is_some_and(|filter| filter.selects(event)),
                first_seen: self.position,
                read: 0,
                kept: 0,
                kept_weight: Amount::default(),
            }),
        }
    }
}

impl Visitor for Worker {
    #[inline]
    fn admit(&mut self, sample: &mut Sample<'_>) -> bool {
        self.position.1 += 1;
        self.result.latest = self.result.latest.max(sample.time.unwrap_or(0));
        if !self.counts.events.get(self.event).is_some_and(|last| Arc::ptr_eq(&last.event, sample.event)) {
            self.switch_event(sample.event);
        }
        let (event, count) = (&mut self.counts.events[self.event], sample.count);
        event.read = event.read.saturating_add(count);
        let is_admitted =
            event.is_selected && self.filter.as_mut().is_some_and(|filter| filter.admits(sample));
        let filtered = &mut self.counts.summary.samples.filtered;
        *filtered = filtered.saturating_add(if is_admitted { count - sample.count } else { count });
        is_admitted
    }

    #[inline]
    fn keep(&mut self, sample: &Sample<'_>, stack: Stack<'_>) {
        let (summary, count) = (&mut self.counts.summary, sample.count);
        let (mut stack, addresses) = match stack {
            Stack::Sites(sites) => (sites, &[][..]),
            Stack::Native(native) => {
                match self.walker.resolve(sample, native, &mut self.sites) {
                    Some(StackEnd::Complete) => summary.stacks.complete += count,
                    Some(StackEnd::Truncated) => summary.stacks.truncated += count,
                    Some(StackEnd::Broken) => summary.stacks.broken += count,
                    None => {}
                }
                (self.walker.stack(), self.walker.addresses())
            }
        };
        self.counts.deepest = self.counts.deepest.max(stack.len());
        let is_empty = stack.is_empty();
        if is_empty {
            let unknown = || self.sites.push(Site::Described(Arc::new(Location::unknown())));
            stack = std::slice::from_ref(self.unknown.get_or_insert_with(unknown));
        }
        let weight = match self.counts_samples && sample.event.unit != Unit::Samples {
            true => Decimal { units: count, decimals: 0 },
            false => Decimal { units: sample.weight, decimals: sample.decimals },
        };
        let is_dropped = self.rows.as_mut().is_some_and(|rows| {
            !rows.add(
                sample,
                (self.position.1 as u64 - 1, self.result.latest),
                weight,
                if is_empty { &[] } else { stack },
                addresses,
                &self.sites,
            )
        });
        if let Some(trie) = &mut self.trie {
            let has = |field: RootField| self.root_fields >> field as u8 & 1 == 1;
            let context = ContextKey {
                comm: sample.comm.filter(|_| has(RootField::Comm)),
                pid: sample.pid.filter(|_| has(RootField::Pid)),
                tid: sample.tid.filter(|_| has(RootField::Tid)),
                cpu: sample.cpu.filter(|_| has(RootField::Cpu)),
                event: has(RootField::Event).then_some(sample.event.family.as_bytes()),
                file: has(RootField::File).then_some(&self.file),
            };
            let tally = Counts { weight: weight.units, samples: count };
            let thread = sample.tid.unwrap_or(0) as u64;
            if let Some(origin) = self.origin {
                let node = trie.add(&context, thread, stack, tally, weight.decimals);
                trie.note(node, sample, origin, weight, sample.is_interval && !self.counts_samples);
            } else {
                trie.add_soon(&context, thread, stack, tally, weight.decimals);
            }
        } else {
            self.hits.resize(self.sites.as_slice().len(), 0);
            stack.iter().for_each(|site| {
                self.hits[site.0 as usize] = self.hits[site.0 as usize].saturating_add(count)
            });
        }
        // A trie is transformed at the end, and what that drops is counted then.
        let counter = if is_dropped && self.trie.is_none() {
            &mut summary.samples.filtered
        } else {
            &mut summary.samples.kept
        };
        *counter = counter.saturating_add(count);
        let event = &mut self.counts.events[self.event];
        event.kept = event.kept.saturating_add(count);
        if let Some(census) = &mut self.census {
            event.kept_weight += Amount::of(weight);
            census.observe(sample, self.position, stack, &self.sites);
        }
    }

    fn reject(&mut self, place: Place, cause: &str) {
        self.counts.summary.samples.rejected += 1;
        if self.result.rejections.len() < MAX_REJECTIONS {
            self.result.rejections.push((place, cause.to_owned()));
        }
    }

    #[inline]
    fn sites(&mut self) -> &mut SiteTable {
        &mut self.sites
    }

    fn count_lines(&mut self, all: u64, skipped: u64) {
        self.result.lines += all;
        self.counts.skipped_lines += skipped;
    }

    fn remark(&mut self, what: &str, count: u64) {
        *self.counts.remarks.entry(what.to_owned()).or_default() += count;
    }
}
