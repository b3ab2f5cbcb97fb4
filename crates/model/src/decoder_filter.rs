//! The filters as a decoder sees them, when it sums events itself.

use std::ops::Range;

use crate::Text;

/// The process, thread and CPU that an event belongs to. What the input lacks is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<u32>,
    pub comm: Option<Text>,
}

/// The filters, for a decoder that counts events itself.
pub trait DecoderFilter {
    /// The times that pass, on the trace's clock.
    fn time_range(&self) -> Range<u64>;

    /// Whether the events of this owner pass. An event that has no thread passes the filter on threads.
    fn includes(&mut self, owner: &Owner) -> bool;

    /// Whether any filter looks at threads' names.
    fn filters_by_comm(&self) -> bool;
}
