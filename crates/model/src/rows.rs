//! Named samples, for the outputs that keep each one.

use std::ops::Range;
use std::sync::Arc;

use crate::text::Decimal;
use crate::{Event, LabelSet, Location, Text};

#[derive(Clone, Debug)]
pub struct Row {
    /// The row's place among all samples of its batch, kept or not, from 1.
    pub ordinal: u64,
    pub time: Option<u64>,
    /// Whether the weight is the length of an interval that starts at `time`.
    pub is_interval: bool,
    pub unix_ns: Option<i64>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<i64>,
    pub comm: Option<Text>,
    pub file: Option<Text>,
    /// The labels that have no field above.
    pub labels: LabelSet,
    /// The event. Its unit is that of the weight, also where samples are counted.
    pub event: Arc<Event>,
    pub weight: Decimal,
    /// How many recorded samples the row stands for.
    pub count: u64,
    /// The row's range of [`RowBlock::stacks`].
    pub stack: Range<usize>,
}

/// The kept samples of one batch, in order.
#[derive(Clone, Debug, Default)]
pub struct RowBlock {
    pub rows: Vec<Row>,
    /// Each row's stack, root first, as indexes into `locations`.
    pub stacks: Vec<u32>,
    /// The run-time address of each entry of `stacks`. Empty unless an output shows them.
    pub addresses: Vec<Option<u64>>,
    /// Locations have files and lines if any output needs those.
    pub locations: Vec<Arc<Location>>,
    /// Whether `--lines` asks for them in the outputs that do not always store them.
    pub shows_lines: bool,
    /// The events that the rows' trace is known to have, with its default first.
    pub trace_events: Arc<[Arc<Event>]>,
}

impl RowBlock {
    /// A location as an output has it that stores lines only on request.
    pub fn shown_location(&self, index: usize) -> Arc<Location> {
        let mut location = self.locations[index].clone();
        if !self.shows_lines && location.frames.iter().any(|frame| frame.file.is_some() || frame.line != 0) {
            Arc::make_mut(&mut location).drop_lines();
        }
        location
    }

    pub fn stack(&self, row: &Row) -> &[u32] {
        &self.stacks[row.stack.clone()]
    }
}
