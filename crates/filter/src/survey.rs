//! A look at a trace's first samples, which settle the default event and the zero of time.

use std::sync::Arc;

use stackmill_model::{Event, Place, Sample, SiteTable, Stack, Visitor};

/// How many samples are looked at for an event that ranks before those seen so far.
const MAX_SAMPLES: u64 = 100_000;

/// A visitor that notes what samples carry, and reads no stacks.
#[derive(Debug, Default)]
pub struct Survey {
    pub(crate) samples: u64,
    pub(crate) first_time: Option<u64>,
    pub has_pid: bool,
    pub has_tid: bool,
    pub has_cpu: bool,
    pub has_comm: bool,
    /// In the order of their first samples.
    pub(crate) events: Vec<Arc<Event>>,
    sites: SiteTable,
}

impl Survey {
    pub fn is_empty(&self) -> bool {
        self.samples == 0
    }

    pub fn events(&self) -> &[Arc<Event>] {
        &self.events
    }

    pub fn has_times(&self) -> bool {
        self.first_time.is_some()
    }

    pub fn first_time(&self) -> Option<u64> {
        self.first_time
    }

    pub(crate) fn is_full(&self) -> bool {
        self.samples >= MAX_SAMPLES
    }
}

impl Visitor for Survey {
    fn admit(&mut self, sample: &mut Sample<'_>) -> bool {
        if !self.is_full() {
            self.samples += 1;
            self.first_time = self.first_time.or(sample.time);
            self.has_pid |= sample.pid.is_some();
            self.has_tid |= sample.tid.is_some();
            self.has_cpu |= sample.cpu.is_some();
            self.has_comm |= sample.comm.is_some();
            if self.events.len() < 256 && !self.events.contains(sample.event) {
                self.events.push(sample.event.clone());
            }
        }
        false
    }

    fn keep(&mut self, _: &Sample<'_>, _: Stack<'_>) {}

    fn reject(&mut self, _: Place, _: &str) {}

    fn sites(&mut self) -> &mut SiteTable {
        &mut self.sites
    }
}
