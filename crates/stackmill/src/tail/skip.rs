//! Passes over the samples that an earlier run has put into windows.

use stackmill_model::{Batch, Place, Sample, SiteTable, Stack, Visitor};

/// Hides the first `to_skip` samples from a visitor, if there is one. Rejections among them go too.
struct SkippingVisitor<'v> {
    to_skip: u64,
    inner: Option<&'v mut dyn Visitor>,
    seen: u64,
    sites: SiteTable,
}

impl Visitor for SkippingVisitor<'_> {
    fn admit(&mut self, sample: &mut Sample<'_>) -> bool {
        self.seen += 1;
        self.seen > self.to_skip && self.inner.as_mut().is_some_and(|inner| inner.admit(sample))
    }

    fn keep(&mut self, sample: &Sample<'_>, stack: Stack<'_>) {
        if let Some(inner) = &mut self.inner {
            inner.keep(sample, stack);
        }
    }

    fn reject(&mut self, place: Place, cause: &str) {
        if self.seen >= self.to_skip
            && let Some(inner) = &mut self.inner
        {
            inner.reject(place, cause);
        }
    }

    fn sites(&mut self) -> &mut SiteTable {
        self.inner.as_mut().map_or(&mut self.sites, |inner| inner.sites())
    }

    fn count_lines(&mut self, all: u64, _skipped: u64) {
        if let Some(inner) = &mut self.inner {
            inner.count_lines(all, 0);
        }
    }
}

pub(super) fn count_samples(batch: &dyn Batch) -> u64 {
    let mut counter = SkippingVisitor { to_skip: 0, inner: None, seen: 0, sites: SiteTable::default() };
    batch.decode(&mut counter);
    counter.seen
}

/// A batch without its first samples.
pub(super) struct SkippingBatch {
    pub batch: Box<dyn Batch>,
    pub to_skip: u64,
}

impl Batch for SkippingBatch {
    fn byte_size(&self) -> usize {
        self.batch.byte_size()
    }

    fn decode(&self, visitor: &mut dyn Visitor) {
        self.batch.decode(&mut SkippingVisitor {
            to_skip: self.to_skip,
            inner: Some(visitor),
            seen: 0,
            sites: SiteTable::default(),
        });
    }
}

/// A batch without samples, which lets the later stages see time pass.
pub(super) struct EmptyBatch;

impl Batch for EmptyBatch {
    fn byte_size(&self) -> usize {
        0
    }

    fn decode(&self, _: &mut dyn Visitor) {}
}
