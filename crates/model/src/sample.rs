//! A sample apart from its stack.

use std::sync::Arc;

use crate::{Event, Label};

/// Everything that filters look at. What the input lacks is `None`.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// Nanoseconds on the trace's clock.
    pub time: Option<u64>,
    /// Whether the weight is the length of an interval that starts at `time`.
    pub is_interval: bool,
    /// The date that the record itself bears. Without one, the trace's [`Clock`](crate::Clock) gives it.
    pub unix_ns: Option<i64>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<u32>,
    pub comm: Option<&'a [u8]>,
    /// The other labels that the record bears. They are only borrowed, so those that nobody asks for cost nothing.
    pub labels: &'a [Label<'a>],
    pub event: &'a Arc<Event>,
    /// The weight, in units of `10^-decimals`.
    pub weight: u64,
    pub decimals: u8,
    /// How many recorded samples this stands for: more than one only in a stored profile.
    pub count: u64,
}

impl<'a> Sample<'a> {
    /// One sample of which nothing else is known.
    pub fn new(event: &'a Arc<Event>, weight: u64) -> Self {
        Self {
            time: None,
            is_interval: false,
            unix_ns: None,
            pid: None,
            tid: None,
            cpu: None,
            comm: None,
            labels: &[],
            event,
            weight,
            decimals: 0,
            count: 1,
        }
    }
}
