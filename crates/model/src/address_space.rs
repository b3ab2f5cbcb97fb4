//! Address spaces: which module lies at which address.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Module;

/// An address in the profiled process, as a sample records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessAddr(pub u64);

/// A byte position in a module; the same in every process that maps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// The half-open range `start..end`, showing `module` from `offset` on.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub start: ProcessAddr,
    pub end: ProcessAddr,
    pub offset: FileOffset,
    pub module: Arc<Module>,
}

impl Mapping {
    /// Where an address of this mapping lies in the module.
    #[inline]
    pub fn file_offset(&self, address: ProcessAddr) -> FileOffset {
        FileOffset(self.offset.0.wrapping_add(address.0.wrapping_sub(self.start.0)))
    }
}

/// A page of mappings is split when it grows past this.
const PAGE_LIMIT: usize = 128;

/// The executable mappings of one process at one moment.
///
/// Samples in flight hold snapshots, so every change may start with a copy. The mappings lie in
/// shared pages, which keeps that copy cheap for a JIT with a mapping per function.
#[derive(Clone, Debug, Default)]
pub struct AddressSpace {
    version: u64,
    /// Sorted and disjoint; no page is empty.
    pages: Vec<Arc<Vec<Mapping>>>,
}

impl AddressSpace {
    /// Equal versions mean equal mappings.
    #[inline]
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn find(&self, address: ProcessAddr) -> Option<&Mapping> {
        let (page, index) = self.first_ending_after(address)?;
        Some(&self.pages[page][index]).filter(|mapping| mapping.start <= address)
    }

    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.pages.iter().flat_map(|page| page.iter())
    }

    /// The end of the highest mapping.
    pub fn end(&self) -> ProcessAddr {
        self.pages.last().and_then(|page| page.last()).map_or(ProcessAddr(0), |last| last.end)
    }

    pub fn overlaps(&self, start: ProcessAddr, end: ProcessAddr) -> bool {
        self.first_ending_after(start).is_some_and(|(page, index)| self.pages[page][index].start < end)
    }

    /// Adds a mapping in place of whatever it overlaps.
    pub fn map(&mut self, mapping: Mapping) {
        if mapping.start < mapping.end {
            self.unmap(mapping.start, mapping.end);
            self.insert(mapping);
        }
    }

    /// Removes a range, keeping the parts of mappings that reach beyond it.
    pub fn unmap(&mut self, start: ProcessAddr, end: ProcessAddr) {
        static NEXT_VERSION: AtomicU64 = AtomicU64::new(1);
        self.version = NEXT_VERSION.fetch_add(1, Ordering::Relaxed);
        while start < end
            && let Some((page, index)) = self.first_ending_after(start)
            && self.pages[page][index].start < end
        {
            let old = Arc::make_mut(&mut self.pages[page]).remove(index);
            if self.pages[page].is_empty() {
                self.pages.remove(page);
            }
            if old.start < start {
                self.insert(Mapping { end: start, ..old.clone() });
            }
            if end < old.end {
                self.insert(Mapping { start: end, offset: old.file_offset(end), ..old });
            }
        }
    }

    fn first_ending_after(&self, address: ProcessAddr) -> Option<(usize, usize)> {
        let page = self.pages.partition_point(|page| page.last().is_some_and(|last| last.end <= address));
        Some((page, self.pages.get(page)?.partition_point(|mapping| mapping.end <= address)))
    }

    fn insert(&mut self, mapping: Mapping) {
        let at_end = || Some((self.pages.len().checked_sub(1)?, self.pages.last()?.len()));
        let Some((page, index)) = self.first_ending_after(mapping.start).or_else(at_end) else {
            self.pages.push(Arc::new(vec![mapping]));
            return;
        };
        let mappings = Arc::make_mut(&mut self.pages[page]);
        mappings.insert(index, mapping);
        if mappings.len() > PAGE_LIMIT {
            let upper = mappings.split_off(PAGE_LIMIT / 2);
            self.pages.insert(page + 1, Arc::new(upper));
        }
    }
}

/// The kernel's code at one moment.
#[derive(Clone, Debug)]
pub struct KernelSpace {
    /// Owns every address that `loaded` does not: old traces misstate the image's extent.
    pub image: Arc<Module>,
    /// Modules and BPF programs.
    pub loaded: AddressSpace,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::ModuleKind;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_address_shows_the_last_mapping_over_it(
            changes in prop::collection::vec((0..2000u64, 0..12u64, 0..5000u64, 0..8u8), 0..900),
        ) {
            let module = Arc::new(Module::new(b"lib"[..].into(), ModuleKind::Foreign, Arc::default()));
            let mut space = AddressSpace::default();
            let mut expected = vec![None; 2012];
            for (start, len, offset, choice) in changes {
                let (from, to) = (ProcessAddr(start), ProcessAddr(start + len));
                match choice {
                    0 => space.unmap(from, to),
                    _ => space.map(Mapping { start: from, end: to, offset: FileOffset(offset), module: module.clone() }),
                }
                for step in 0..len {
                    expected[(start + step) as usize] = (choice > 0).then_some(FileOffset(offset + step));
                }
            }
            for (address, expected) in (0..).map(ProcessAddr).zip(expected) {
                prop_assert_eq!(space.find(address).map(|mapping| mapping.file_offset(address)), expected);
            }
        }
    }
}
