//! What passes between the stages.

use std::sync::Arc;

use stackmill_model::{Batch, Place, RowBlock};

use crate::filters::ResolvedFilters;
use crate::live::{Attachment, Timing};
use crate::result::WindowKey;

/// How many rejected records are reported one by one.
pub(crate) const MAX_REJECTIONS: usize = 5;

/// A point between two batches, at which the builders' counts are collected.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cut {
    /// The windows that start at or before this time close. `None` closes none.
    pub until: Option<u64>,
    pub is_last: bool,
    /// The samples that the recorder has dropped so far.
    pub lost: u64,
}

#[derive(Default)]
pub(crate) struct Job {
    /// From 1, in the order of the input.
    pub number: u64,
    pub batch: Option<Box<dyn Batch>>,
    /// `None` before the first sample.
    pub filters: Option<Arc<ResolvedFilters>>,
    /// The epoch of the batch, which is the number of cuts before it.
    pub epoch: u64,
    /// The cut lies after the batch.
    pub cut: Option<Cut>,
    pub attachment: Option<Attachment>,
    pub timing: Timing,
    /// In a live input, the name of the batch's trace and the number of its lines before the batch.
    pub origin: Option<(Arc<str>, u64)>,
    /// Lines before the batch that were in no batch.
    pub lines_before: u64,
}

/// What a job has given that has to be taken in the order of the input.
#[derive(Default)]
pub(crate) struct JobResult {
    pub items: Vec<ResultItem>,
    /// Kept or not.
    pub samples: u64,
    pub lines_before: u64,
    pub lines: u64,
    pub filters: Option<Arc<ResolvedFilters>>,
    pub origin: Option<(Arc<str>, u64)>,
    pub cut: Option<Cut>,
    pub attachment: Option<Attachment>,
}

pub(crate) enum ResultItem {
    Rows { window: WindowKey, branch: usize, block: RowBlock },
    Rejection(Place, String),
    UnreadFrames { lines: u64, first: Place, first_text: String },
}
