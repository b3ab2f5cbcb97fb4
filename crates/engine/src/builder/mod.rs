//! The parallel stage: decodes a batch, filters, unwinds and counts, all on one thread and without allocating for a
//! sample.

mod aliases;
mod call_chain;
mod events;
mod rows;
mod sites;
mod tree;
mod visitor;
mod windows;

use std::collections::VecDeque;
use std::sync::Arc;

use stackmill_filter::Filter;
use stackmill_model::{CacheCounts, Module};
use stackmill_symbolizer::ModuleRegistry;

use self::events::EventTable;
use self::sites::SiteState;
use self::windows::OpenWindows;
use crate::epoch::Epoch;
use crate::filters::ResolvedFilters;
use crate::inventory::InventoryBuilder;
use crate::job::{Cut, Job, JobResult, ResultItem};
use crate::requirements::Requirements;
use crate::site_names::is_mostly_unused;
use crate::tally::{SamplePosition, Tally};

/// A builder's own copies of the filters, which remember their last answers.
struct OwnFilters {
    resolved: Arc<ResolvedFilters>,
    pipeline: Filter,
    branches: Vec<Filter>,
}

/// The counts of the epoch that a builder is in.
#[derive(Default)]
struct OpenEpoch {
    number: u64,
    tally: Tally,
    events: EventTable,
    windows: OpenWindows,
    inventory: InventoryBuilder,
}

/// Where a builder is in its current job.
#[derive(Default)]
struct JobState {
    position: SamplePosition,
    cuts: VecDeque<Cut>,
    watermark: u64,
    arrival: Option<u64>,
    /// In this job and since its last cut.
    rejections: usize,
    result: JobResult,
}

pub(crate) struct Builder<'a> {
    requirements: &'a Requirements,
    registry: &'a Arc<ModuleRegistry>,
    filters: Option<OwnFilters>,
    sites: SiteState,
    /// The part of the walker's counts that finished epochs have.
    reported_rule_counts: CacheCounts,
    epoch: OpenEpoch,
    finished: Vec<Epoch>,
    /// The most sites that an epoch has used since the site table was last weighed against that.
    used_sites: usize,
    job: JobState,
}

impl<'a> Builder<'a> {
    pub fn new(requirements: &'a Requirements, registry: &'a Arc<ModuleRegistry>) -> Self {
        Self {
            requirements,
            registry,
            filters: None,
            sites: SiteState::new(registry, requirements),
            reported_rule_counts: CacheCounts::default(),
            epoch: OpenEpoch::default(),
            finished: Vec::new(),
            used_sites: 0,
            job: JobState::default(),
        }
    }

    pub fn run(&mut self, job: Job) -> JobResult {
        if let (None, Some(resolved)) = (&self.filters, &job.filters) {
            let (pipeline, branches) = (resolved.pipeline.clone(), resolved.branches.clone());
            self.filters = Some(OwnFilters { resolved: resolved.clone(), pipeline, branches });
        }
        self.enter_epoch(job.epoch);
        self.job = JobState {
            position: (job.number, 0),
            cuts: job.cuts.into(),
            watermark: job.watermark,
            arrival: job.arrival,
            rejections: 0,
            result: JobResult {
                lines_before: job.lines_before,
                filters: job.filters,
                ..JobResult::default()
            },
        };
        self.epoch.tally.skipped_lines += job.lines_before;
        if let Some(batch) = job.batch {
            batch.decode(self);
            self.update_aliases();
        }
        self.epoch.windows.take_rows(&mut self.job.result.items);
        while let Some(cut) = self.job.cuts.pop_front() {
            self.job.result.items.push(ResultItem::Cut(cut));
        }
        self.job.result.samples = self.job.position.1;
        std::mem::take(&mut self.job.result)
    }

    /// The modules that it has been the first to touch since this was last asked.
    pub fn take_new_modules(&mut self) -> Vec<Arc<Module>> {
        self.sites.walker.take_new_modules()
    }

    /// Gives up all that it has counted up to the end of an epoch.
    pub fn take_epochs_through(&mut self, last: u64, is_end: bool) -> Vec<Epoch> {
        self.enter_epoch(last + 1);
        if is_end {
            // Its caches go before the names come, which keeps the peak of memory low.
            self.drop_sites();
        }
        let count = self.finished.partition_point(|epoch| epoch.number <= last);
        self.finished.drain(..count).collect()
    }

    /// Sites can be dropped only here: between two batches, when no decoder holds their ids, and with no trie open.
    fn enter_epoch(&mut self, number: u64) {
        // An epoch that began within the last batch is finished in two parts, so that this is reached however many
        // cuts the batches have.
        if number <= self.epoch.number && self.used_sites == 0 {
            return;
        }
        self.finish_epoch(number.max(self.epoch.number));
        if is_mostly_unused(self.sites.table.as_slice().len(), std::mem::take(&mut self.used_sites)) {
            self.drop_sites();
        }
    }

    fn drop_sites(&mut self) {
        self.sites = SiteState::new(self.registry, self.requirements);
        self.reported_rule_counts = CacheCounts::default();
    }

    /// Passes the cuts that lie before the next sample.
    #[cold]
    fn pass_cuts(&mut self) {
        while let Some(cut) = self.job.cuts.pop_front_if(|cut| cut.ordinal <= self.job.position.1) {
            self.epoch.windows.take_rows(&mut self.job.result.items);
            self.job.result.items.push(ResultItem::Cut(cut));
            self.job.rejections = 0;
            self.finish_epoch(self.epoch.number + 1);
        }
    }

    fn finish_epoch(&mut self, next: u64) {
        let open = std::mem::replace(&mut self.epoch, OpenEpoch { number: next, ..OpenEpoch::default() });
        let mut tally = Tally { events: open.events.into_counts(), ..open.tally };
        let rule_counts = self.sites.walker.cache_counts();
        tally.stats.unwind_rules.hits = rule_counts.hits - self.reported_rule_counts.hits;
        tally.stats.unwind_rules.misses = rule_counts.misses - self.reported_rule_counts.misses;
        (self.reported_rule_counts.hits, self.reported_rule_counts.misses) =
            (rule_counts.hits, rule_counts.misses);

        let windows = open.windows.finish();
        let mut used = Vec::new();
        for window in &windows {
            let hits = window.tries.iter().flatten().flat_map(|trie| trie.hits()).chain(&window.hits);
            used.extend(hits.map(|&(site, _)| site));
        }
        used.sort_by_key(|site| site.0);
        used.dedup();
        let sites = used.iter().map(|&site| (site, self.sites.table.get(site).clone())).collect();
        let inventory = self.requirements.inventory.then(|| open.inventory.finish());
        self.finished.push(Epoch { number: open.number, tally, inventory, windows, sites });
        self.used_sites = self.used_sites.max(used.len());
    }

    fn update_aliases(&mut self) {
        if self.requirements.addresses {
            return;
        }
        let nodes = self.epoch.windows.current_trees().map(|tree| tree.trie.node_count()).sum();
        self.sites.aliases.update(&self.sites.table, nodes);
        for tree in self.epoch.windows.current_trees() {
            tree.trie.update_aliases(self.sites.aliases.by_site());
        }
    }
}
