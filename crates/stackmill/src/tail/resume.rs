//! Passes over the samples that an earlier run has put into windows.

use stackmill_model::{Batch, Place, Sample, SiteTable, Stack, Visitor};

/// Hides the first `due` samples from a visitor, if there is one. Rejections among them go too.
struct Skipper<'v> {
    due: u64,
    inner: Option<&'v mut dyn Visitor>,
    seen: u64,
    sites: SiteTable,
}

impl Visitor for Skipper<'_> {
    fn admit(&mut self, sample: &mut Sample<'_>) -> bool {
        self.seen += 1;
        self.seen > self.due && self.inner.as_mut().is_some_and(|inner| inner.admit(sample))
    }

    fn keep(&mut self, sample: &Sample<'_>, stack: Stack<'_>) {
        self.inner.iter_mut().for_each(|inner| inner.keep(sample, stack));
    }

    fn reject(&mut self, place: Place, cause: &str) {
        self.inner.iter_mut().filter(|_| self.seen >= self.due).for_each(|inner| inner.reject(place, cause));
    }

    fn sites(&mut self) -> &mut SiteTable {
        self.inner.as_mut().map_or(&mut self.sites, |inner| inner.sites())
    }

    fn count_lines(&mut self, all: u64, _skipped: u64) {
        self.inner.iter_mut().for_each(|inner| inner.count_lines(all, 0));
    }
}

pub(super) fn count_samples(batch: &dyn Batch) -> u64 {
    let mut counter = Skipper { due: 0, inner: None, seen: 0, sites: SiteTable::default() };
    batch.decode(&mut counter);
    counter.seen
}

/// A batch without its first samples.
pub(super) struct Remainder(pub Box<dyn Batch>, pub u64);

impl Batch for Remainder {
    fn byte_size(&self) -> usize {
        self.0.byte_size()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        self.0.decode(&mut Skipper {
            due: self.1,
            inner: Some(visitor),
            seen: 0,
            sites: SiteTable::default(),
        });
    }
}

/// A batch without samples, which lets the later stages see time pass.
pub(super) struct Tick;

impl Batch for Tick {
    fn byte_size(&self) -> usize {
        0
    }

    fn decode(&self, _: &mut dyn Visitor) {}
}
