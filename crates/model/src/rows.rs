//! Named samples, for the outputs that keep each one.

use std::ops::Range;
use std::sync::Arc;

use crate::text::Decimal;
use crate::{Event, Location, Sample, Text, Unit};

#[derive(Clone, Debug)]
pub struct Row {
    pub time: Option<u64>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<u32>,
    pub comm: Option<Text>,
    pub event: Arc<Event>,
    pub weight: Decimal,
    /// What the weight counts, which is not the event's unit if samples are counted.
    pub unit: Unit,
    /// How many recorded samples it stands for.
    pub count: u64,
    /// Whether the weight is the length of a wait that starts at `time`.
    pub is_interval: bool,
    /// The trace that it is from.
    pub file: Text,
    /// How many samples of its batch came before it, kept or not.
    pub ordinal: u64,
    /// The latest time among those and itself.
    pub latest: u64,
    /// Its part of [`RowBlock::stacks`].
    pub stack: Range<usize>,
}

impl Row {
    pub fn sample(&self) -> Sample<'_> {
        let Self { time, is_interval, pid, tid, cpu, count, weight: Decimal { units, decimals }, .. } = *self;
        Sample {
            time,
            is_interval,
            pid,
            tid,
            cpu,
            count,
            decimals,
            comm: self.comm.as_deref(),
            ..Sample::new(&self.event, units)
        }
    }
}

/// The kept samples of one batch, in order.
#[derive(Clone, Debug, Default)]
pub struct RowBlock {
    pub rows: Vec<Row>,
    /// Each row's stack, root first: an index into `locations` and the run-time address.
    pub stacks: Vec<(u32, Option<u64>)>,
    pub locations: Vec<Arc<Location>>,
}

impl RowBlock {
    pub fn stack(&self, row: &Row) -> &[(u32, Option<u64>)] {
        &self.stacks[row.stack.clone()]
    }
}
