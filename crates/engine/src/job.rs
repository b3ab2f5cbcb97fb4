//! What passes between the stages.

use std::sync::Arc;

use stackmill_model::{Batch, InputPosition, Place, RowBlock};

use crate::filters::ResolvedFilters;

/// How many rejected records are reported one by one.
pub(crate) const MAX_REJECTIONS: usize = 5;

/// A point in the stream of samples, at which the builders' counts are collected.
#[derive(Clone, Debug, Default)]
pub struct Cut {
    /// How many samples of its batch lie before it.
    pub(crate) ordinal: u64,
    /// The windows that start at or before this time close. `None` closes none.
    pub(crate) until: Option<u64>,
    pub(crate) is_last: bool,
    /// The latest time of the samples before it.
    pub watermark: u64,
    /// Where a later run can go on.
    pub position: InputPosition,
    /// The samples that the recorder has dropped so far.
    pub lost: u64,
}

pub(crate) struct Job {
    /// From 1, in the order of the input.
    pub number: u64,
    /// The last job has none, but only the last cut.
    pub batch: Option<Box<dyn Batch>>,
    /// `None` before the first sample.
    pub filters: Option<Arc<ResolvedFilters>>,
    /// The epoch in which the batch starts, which is the number of cuts before it.
    pub epoch: u64,
    /// In order.
    pub cuts: Vec<Cut>,
    /// The latest time before the batch.
    pub watermark: u64,
    /// The date of samples that have no time, where windows go by their arrival.
    pub arrival: Option<u64>,
    /// Lines before the batch that were in no batch.
    pub lines_before: u64,
}

/// What a job has given that has to be taken in the order of the input.
#[derive(Debug, Default)]
pub(crate) struct JobResult {
    pub items: Vec<ResultItem>,
    /// Kept or not.
    pub samples: u64,
    pub lines_before: u64,
    pub lines: u64,
    pub filters: Option<Arc<ResolvedFilters>>,
}

#[derive(Debug)]
pub(crate) enum ResultItem {
    Rows { window: u64, branch: usize, block: RowBlock },
    Rejection(Place, String),
    UnreadFrames { lines: u64, first: Place, first_text: String },
    Cut(Cut),
}
