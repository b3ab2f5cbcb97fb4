//! The parallel stage: decodes a batch, filters, unwinds and counts, all on one thread and without allocating for a
//! sample.

mod aliases;
mod call_chain;
mod events;
mod inlined;
mod rows;
mod sites;
mod tree;
mod visitor;
mod windows;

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
use crate::job::{Job, JobResult};
use crate::live::Timing;
use crate::requirements::Requirements;
use crate::site_names::is_mostly_unused;
use crate::tally::{SamplePosition, Tally};

/// A builder's own copies of the filters, which remember their last answers.
struct OwnFilters {
    /// Rises whenever the builder goes on to another trace, whose labels may differ.
    number: u64,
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
    timing: Timing,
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
            job: JobState::default(),
        }
    }

    pub fn run(&mut self, job: Job) -> JobResult {
        self.enter_epoch(job.epoch);
        if let Some(resolved) = &job.filters {
            self.switch_filters(resolved);
        }
        // Each trace has filters of its own.
        self.sites.table.enter_trace(self.filters.as_ref().map_or(0, |own| own.number));
        self.job = JobState {
            position: (job.number, 0),
            timing: job.timing,
            rejections: 0,
            result: JobResult {
                lines_before: job.lines_before,
                filters: job.filters,
                origin: job.origin,
                cut: job.cut,
                attachment: job.attachment,
                ..JobResult::default()
            },
        };
        self.epoch.tally.skipped_lines += job.lines_before;
        if let Some(batch) = job.batch {
            batch.decode(self);
            self.update_aliases();
        }
        self.epoch.windows.take_rows(&mut self.job.result.items);
        self.job.result.samples = self.job.position.1;
        std::mem::take(&mut self.job.result)
    }

    fn switch_filters(&mut self, resolved: &Arc<ResolvedFilters>) {
        if self.filters.as_ref().is_some_and(|own| Arc::ptr_eq(&own.resolved, resolved)) {
            return;
        }
        self.filters = Some(OwnFilters {
            number: self.filters.as_ref().map_or(0, |own| own.number + 1),
            resolved: resolved.clone(),
            pipeline: resolved.pipeline.clone(),
            branches: resolved.branches.clone(),
        });
        self.epoch.events.forget_recent();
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
        if number <= self.epoch.number {
            return;
        }
        let used_sites = self.finish_epoch(number);
        if is_mostly_unused(self.sites.table.as_slice().len(), used_sites) {
            self.drop_sites();
        }
    }

    fn drop_sites(&mut self) {
        self.sites = SiteState::new(self.registry, self.requirements);
        self.reported_rule_counts = CacheCounts::default();
    }

    /// Returns how many sites the epoch has used.
    fn finish_epoch(&mut self, next: u64) -> usize {
        let open = std::mem::replace(&mut self.epoch, OpenEpoch { number: next, ..OpenEpoch::default() });
        let mut tally = Tally { events: open.events.into_counts(), ..open.tally };
        let rule_counts = self.sites.walker.cache_counts();
        tally.stats.unwind_rules.hits = rule_counts.hits - self.reported_rule_counts.hits;
        tally.stats.unwind_rules.misses = rule_counts.misses - self.reported_rule_counts.misses;
        self.reported_rule_counts.hits = rule_counts.hits;
        self.reported_rule_counts.misses = rule_counts.misses;

        let windows = open.windows.finish();
        let mut used = Vec::new();
        for window in &windows {
            let hits = window.tries.iter().flatten().flat_map(|trie| trie.hits()).chain(&window.hits);
            used.extend(hits.map(|&(site, _)| site));
        }
        used.sort_by_key(|site| site.0);
        used.dedup();
        let sites = used.iter().map(|&site| (site, self.sites.table.get(site).clone())).collect();
        let mut locations = vec![None; used.last().map_or(0, |last| last.0 as usize + 1)];
        for &site in &used {
            locations[site.0 as usize] = self.sites.aliases.location_of(site);
        }
        let inventory = self.requirements.inventory.then(|| open.inventory.finish());
        self.finished.push(Epoch { number: open.number, tally, inventory, windows, sites, locations });
        used.len()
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
