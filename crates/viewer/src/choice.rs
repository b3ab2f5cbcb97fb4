//! What a query chooses of a timeline, and the stacks that this gives.

use std::ops::Range;

use stackmill_aggregator::{Selection, Shaping};
use stackmill_model::{StackTree, Timeline};
use stackmill_sys::threads;

use crate::names::PageNames;
use crate::query::PageQuery;

pub(crate) struct Choice<'a> {
    pub selection: Selection<'a>,
    pub shaping: Shaping,
    pub times: Option<Range<u64>>,
    /// The baseline of a comparison.
    pub versus: Option<Range<u64>>,
    /// For each track, whether it passes the filters on threads and labels.
    pub tracks: Vec<bool>,
    /// The label whose values are the roots.
    pub group: Option<usize>,
    /// For each name, whether the search finds it.
    pub search: Option<Vec<bool>>,
    /// The name of the function whose callers and callees are shown.
    pub function: Option<usize>,
}

impl<'a> Choice<'a> {
    pub fn of(timeline: &'a Timeline, names: &PageNames, query: &PageQuery<'_>) -> Result<Self, String> {
        let count = timeline.stacks.names.len();
        let mut selection = Selection::new(timeline);
        if let Some(flags) = query.matches("focus", &query.all("focus"), timeline)? {
            selection = selection.within(&flags);
        }
        for pattern in query.all("within") {
            selection = selection.within(&query.matches("within", &[pattern], timeline)?.unwrap_or_default());
        }
        let shaping = Shaping {
            hidden: query.matches("hide", &query.all("hide"), timeline)?.unwrap_or(vec![false; count]),
            hides_standard: query.has("hide-std"),
            merges_recursion: query.has("collapse-recursion"),
        };
        let search = match query.last("find") {
            Some(text) => Some(names.containing(timeline, text)?),
            None => query.matches("search", &query.all("search"), timeline)?,
        };
        Ok(Self {
            selection,
            shaping,
            times: query.range("time")?,
            versus: query.range("versus")?,
            tracks: query.tracks(timeline),
            group: query.label("by", timeline),
            search,
            function: query.last("function").and_then(|key| names.find(key)),
        })
    }

    /// The range of the selection, and then that of the baseline.
    pub fn ranges(&self) -> impl Iterator<Item = Option<&Range<u64>>> {
        [self.times.as_ref()].into_iter().chain(self.versus.as_ref().map(Some))
    }

    pub fn sides(&self) -> Vec<StackTree> {
        let stacks = |times| match self.group {
            Some(label) => self.selection.grouped_stacks(times, &self.tracks, &self.shaping, label),
            None => self.selection.stacks(times, &self.tracks, &self.shaping),
        };
        threads::map(2, self.ranges().collect(), stacks)
    }

    /// The weight that some samples have on each track, within all ranges.
    pub fn track_weights(&self, selection: &Selection<'_>) -> Vec<u64> {
        let mut weights = vec![0u64; self.tracks.len()];
        for times in self.ranges() {
            selection.clipped(times).for_each(|(timed, counts)| {
                weights[timed.thread as usize] = weights[timed.thread as usize].saturating_add(counts.weight);
            });
        }
        weights
    }

    /// The part of the selection that holds a match of the search, or else the chosen function.
    pub fn marked(&self, timeline: &Timeline) -> Option<Selection<'a>> {
        if self.search.is_none() && self.function.is_none() {
            return None;
        }
        let is_marked = |name| self.search.as_ref().map_or(self.function == Some(name), |flags| flags[name]);
        let name_at = |node: usize| timeline.stacks.tree.nodes[node].key_id as usize;
        Some(self.selection.through(|node| is_marked(name_at(node)) && !self.shaping.hides(timeline, node)))
    }
}
