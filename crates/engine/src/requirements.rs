//! What the outputs of a run need of the samples. What none of them needs is not computed.

use std::num::NonZeroU64;

use stackmill_aggregator::Transforms;
use stackmill_filter::Criteria;
use stackmill_model::LabelSelection;

#[derive(Clone, Debug, Default)]
pub struct Requirements {
    /// Chooses the samples that reach the branches.
    pub criteria: Criteria,
    /// The first has to take every sample that reaches it, since the run's figures are its figures.
    pub branches: Vec<BranchRequirements>,
    /// Whether trees tell apart the addresses within a function.
    pub addresses: bool,
    /// Whether rows show files and lines. What another output needs must not show in them.
    pub row_lines: bool,
    /// Whether rows have the run-time address of each frame.
    pub row_addresses: bool,
    /// The threads, modules and label values of the samples.
    pub inventory: bool,
    /// The reports of a format that has its own.
    pub tables: bool,
    /// The keys of the labels that records bear.
    pub label_keys: bool,
    pub windows: Option<Windowing>,
    /// Whether the trees of each batch are delivered as pieces, and are no part of the result. It keeps few in memory,
    /// where batches are large and share no roots. Not with windows.
    pub pieces: bool,
}

#[derive(Clone, Debug, Default)]
pub struct BranchRequirements {
    pub criteria: Criteria,
    /// Whether each sample weighs one, whatever its event's unit.
    pub counts_samples: bool,
    /// A tree, whose roots tell these labels apart.
    pub tree: Option<LabelSelection>,
    /// The time and the thread of each of the tree's samples.
    pub timeline: bool,
    pub rows: bool,
    /// Applied in turn. In the first branch, what the first of them drops counts as filtered.
    pub transforms: Vec<Transforms>,
}

/// How a stream is divided into windows of time.
#[derive(Clone, Debug)]
pub struct Windowing {
    /// In nanoseconds.
    pub length: NonZeroU64,
    /// A window comes in a partition for each event and each set of values of these labels.
    pub partition: LabelSelection,
    /// Whether a window of dates comes in a partition for each clock, and tells its start on that.
    pub keeps_clocks: bool,
}

impl Windowing {
    #[inline]
    pub fn start_of(&self, time: u64) -> u64 {
        time - time % self.length
    }
}

impl Requirements {
    /// Whether the builders keep something that refers to all sites of an epoch.
    pub(crate) fn holds_sites(&self) -> bool {
        self.inventory || self.branches.iter().any(|branch| branch.tree.is_some())
    }

    /// Whether a decoder may give the samples of one stack and owner as one.
    pub(crate) fn needs_only_sums(&self) -> bool {
        !self.uses_times() && !self.branches.iter().any(|branch| branch.criteria.has_times())
    }

    /// Whether the times of the samples that pass the filters show in an output.
    pub fn uses_times(&self) -> bool {
        let has_steps =
            |branch: &BranchRequirements| branch.tree.as_ref().is_some_and(LabelSelection::has_dates);
        self.uses_exact_times() || self.branches.iter().any(has_steps)
    }

    /// Whether they show other than as the steps that a tree tells apart.
    pub fn uses_exact_times(&self) -> bool {
        self.inventory
            || self.windows.is_some()
            || self.branches.iter().any(|branch| branch.rows || branch.timeline)
    }
}
