//! The windows that a builder has open in its current epoch.

use foldhash::HashMap;
use stackmill_model::{SiteId, Stats};

use super::rows::RowBuilder;
use super::tree::TreeBuilder;
use crate::epoch::WindowCounts;
use crate::job::ResultItem;
use crate::requirements::Requirements;

pub(super) struct BranchBuilder {
    pub tree: Option<TreeBuilder>,
    pub rows: RowBuilder,
}

pub(super) struct WindowBuilder {
    start: u64,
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
            start: self.start,
            stats: self.stats,
            tries: self.branches.into_iter().map(|branch| Some(branch.tree?.trie.freeze())).collect(),
            hits: (0..).map(SiteId).zip(self.hits).filter(|&(_, hits)| hits > 0).collect(),
        }
    }
}

#[derive(Default)]
pub(super) struct OpenWindows {
    windows: Vec<WindowBuilder>,
    indexes: HashMap<u64, usize>,
    current: usize,
}

impl OpenWindows {
    #[inline]
    pub fn at(&mut self, start: u64, requirements: &Requirements, aliases: &[SiteId]) -> &mut WindowBuilder {
        if self.windows.get(self.current).is_none_or(|window| window.start != start) {
            self.switch_to(start, requirements, aliases);
        }
        &mut self.windows[self.current]
    }

    #[cold]
    fn switch_to(&mut self, start: u64, requirements: &Requirements, aliases: &[SiteId]) {
        self.current = *self.indexes.entry(start).or_insert(self.windows.len());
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
        self.windows.push(WindowBuilder { start, stats: Stats::default(), branches, hits: Vec::new() });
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
                    items.push(ResultItem::Rows { window: window.start, branch, block });
                }
            }
        }
    }

    pub fn finish(self) -> Vec<WindowCounts> {
        self.windows.into_iter().map(WindowBuilder::finish).collect()
    }
}
