//! The windows that a builder has open in its current epoch.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{Event, LabelSelection, LabelSet, SampleLabels, SiteId, Stats};

use super::events::EventEntry;
use super::rows::RowBuilder;
use super::tree::TreeBuilder;
use crate::epoch::{WindowCounts, WindowOrigin};
use crate::filters::ResolvedFilters;
use crate::job::ResultItem;
use crate::live::Timing;
use crate::requirements::Requirements;
use crate::result::WindowKey;

pub(super) struct BranchBuilder {
    pub tree: Option<TreeBuilder>,
    pub rows: RowBuilder,
}

pub(super) struct WindowBuilder {
    key: WindowKey,
    partition: usize,
    origin: WindowOrigin,
    pub stats: Stats,
    pub branches: Vec<BranchBuilder>,
    /// By site, and counted only if the first branch has no trie to do it.
    hits: Vec<u64>,
}

impl WindowBuilder {
    #[inline]
    pub fn count_hits(&mut self, stack: &[SiteId], site_count: usize, samples: u64) {
        self.hits.resize(site_count, 0);
        for site in stack {
            let hits = &mut self.hits[site.0 as usize];
            *hits = hits.saturating_add(samples);
        }
    }

    fn finish(self) -> WindowCounts {
        WindowCounts {
            key: self.key,
            origin: self.origin,
            stats: self.stats,
            tries: self.branches.into_iter().map(|branch| Some(branch.tree?.trie.freeze())).collect(),
            hits: (0..).map(SiteId).zip(self.hits).filter(|&(_, hits)| hits > 0).collect(),
        }
    }
}

#[derive(Default)]
pub(super) struct OpenWindows {
    windows: Vec<WindowBuilder>,
    /// By start, start on the clock, and partition.
    indexes: HashMap<(u64, u64, usize), usize>,
    current: usize,
    partitions: Partitions,
}

/// Numbers the events and label sets by which windows are divided. Without windows, all is in number 0.
#[derive(Default)]
struct Partitions {
    list: Vec<(Arc<Event>, LabelSet)>,
    indexes: HashMap<(Arc<Event>, LabelSet), usize>,
    current: usize,
    /// The last sample's trace, event and own labels, encoded, and room for the next one's.
    last_key: Vec<u8>,
    key: Vec<u8>,
}

impl OpenWindows {
    /// Makes [`Self::at`] give the partition of this sample.
    #[inline]
    pub fn choose_partition(
        &mut self,
        filters_number: u64,
        event: &EventEntry,
        labels: SampleLabels<'_>,
        selection: &LabelSelection,
    ) {
        let partitions = &mut self.partitions;
        partitions.key.clear();
        partitions.key.extend_from_slice(&filters_number.to_le_bytes());
        partitions.key.extend_from_slice(&event.index.to_le_bytes());
        labels.encode(selection, &mut partitions.key);
        if partitions.key == partitions.last_key {
            return;
        }
        std::mem::swap(&mut partitions.key, &mut partitions.last_key);
        let partition = (event.count.event.clone(), labels.select(selection));
        partitions.current = *partitions.indexes.entry(partition.clone()).or_insert(partitions.list.len());
        if partitions.current == partitions.list.len() {
            partitions.list.push(partition);
        }
    }

    #[inline]
    pub fn at(
        &mut self,
        start: u64,
        requirements: &Requirements,
        aliases: &[SiteId],
        filters: &Arc<ResolvedFilters>,
        timing: Timing,
    ) -> &mut WindowBuilder {
        let keeps_clock =
            timing.uses_dates && requirements.windows.as_ref().is_some_and(|windows| windows.keeps_clocks);
        let start_on_clock = match timing.clock {
            Some(clock) if keeps_clock && filters.facts.has_times() => clock.time_of(start as i64),
            _ => start,
        };
        let is_wanted = |window: &WindowBuilder| {
            window.key.start == start
                && window.key.start_on_clock == start_on_clock
                && window.partition == self.partitions.current
        };
        if !self.windows.get(self.current).is_some_and(is_wanted) {
            self.switch_to(
                start,
                start_on_clock,
                requirements,
                aliases,
                WindowOrigin { filters: filters.clone(), timing },
            );
        }
        &mut self.windows[self.current]
    }

    #[cold]
    fn switch_to(
        &mut self,
        start: u64,
        start_on_clock: u64,
        requirements: &Requirements,
        aliases: &[SiteId],
        origin: WindowOrigin,
    ) {
        let partition = self.partitions.current;
        self.current = *self.indexes.entry((start, start_on_clock, partition)).or_insert(self.windows.len());
        if self.current < self.windows.len() {
            return;
        }
        let mut branches = Vec::new();
        for branch in &requirements.branches {
            let mut tree = branch.tree.as_ref().map(|_| TreeBuilder::default());
            // The windows that a long wait reaches into are many, and get too few stacks to gain from aliases.
            if let Some(tree) = tree.as_mut().filter(|_| self.windows.is_empty()) {
                tree.trie.update_aliases(aliases);
            }
            branches.push(BranchBuilder { tree, rows: RowBuilder::default() });
        }
        let key = match self.partitions.list.get(partition) {
            Some((event, labels)) => {
                WindowKey { start, start_on_clock, event: Some(event.clone()), labels: labels.clone() }
            }
            None => WindowKey { start, start_on_clock, ..WindowKey::default() },
        };
        self.windows.push(WindowBuilder {
            key,
            partition,
            origin,
            stats: Stats::default(),
            branches,
            hits: Vec::new(),
        });
    }

    /// The trees of the window that was used last.
    pub fn current_trees(&mut self) -> impl Iterator<Item = &mut TreeBuilder> {
        let branches = self.windows.get_mut(self.current).into_iter().flat_map(|window| &mut window.branches);
        branches.filter_map(|branch| branch.tree.as_mut())
    }

    pub fn take_rows(&mut self, items: &mut Vec<ResultItem>) {
        for window in &mut self.windows {
            for (branch, builder) in window.branches.iter_mut().enumerate() {
                if let Some(block) = builder.rows.take() {
                    items.push(ResultItem::Rows { window: window.key.clone(), branch, block });
                }
            }
        }
    }

    pub fn finish(self) -> Vec<WindowCounts> {
        self.windows.into_iter().map(WindowBuilder::finish).collect()
    }
}
