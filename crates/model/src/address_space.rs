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

/// A node of the tree is split when it grows past this many mappings or children.
const NODE_LIMIT: usize = 64;

/// The executable mappings of one process at one moment.
///
/// Samples in flight hold snapshots, so every change may start with a copy. The mappings lie in a B-tree
/// of shared nodes, of which a change copies one path: a JIT may have a mapping for each function.
#[derive(Clone, Debug, Default)]
pub struct AddressSpace {
    version: u64,
    root: Node,
}

/// Mappings are sorted and disjoint. Only the root may be empty.
#[derive(Clone, Debug)]
enum Node {
    Leaf(Vec<Mapping>),
    Branch(Vec<Child>),
}

#[derive(Clone, Debug)]
struct Child {
    /// The end of the highest mapping under the node.
    end: ProcessAddr,
    node: Arc<Node>,
}

impl AddressSpace {
    /// Equal versions mean equal mappings.
    #[inline]
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn find(&self, address: ProcessAddr) -> Option<&Mapping> {
        self.root.first_ending_after(address).filter(|mapping| mapping.start <= address)
    }

    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        // Every mapping ends after address 0, since none is empty.
        let first = self.root.first_ending_after(ProcessAddr(0));
        std::iter::successors(first, |mapping| self.root.first_ending_after(mapping.end))
    }

    /// The end of the highest mapping.
    pub fn end(&self) -> ProcessAddr {
        self.root.end().unwrap_or(ProcessAddr(0))
    }

    pub fn overlaps(&self, start: ProcessAddr, end: ProcessAddr) -> bool {
        self.root.first_ending_after(start).is_some_and(|mapping| mapping.start < end)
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
            && self.overlaps(start, end)
            && let Some(old) = self.root.remove_first_ending_after(start)
        {
            if old.start < start {
                self.insert(Mapping { end: start, ..old.clone() });
            }
            if end < old.end {
                self.insert(Mapping { start: end, offset: old.file_offset(end), ..old });
            }
        }
    }

    fn insert(&mut self, mapping: Mapping) {
        if let Some(upper) = self.root.insert(mapping) {
            let lower = std::mem::take(&mut self.root);
            self.root = Node::Branch(vec![Child::of(lower), Child::of(upper)]);
        }
    }
}

impl Default for Node {
    fn default() -> Self {
        Self::Leaf(Vec::new())
    }
}

impl Child {
    fn of(node: Node) -> Self {
        Self { end: node.end().unwrap_or(ProcessAddr(0)), node: Arc::new(node) }
    }
}

impl Node {
    /// `None` if the node is empty.
    fn end(&self) -> Option<ProcessAddr> {
        match self {
            Self::Leaf(mappings) => mappings.last().map(|last| last.end),
            Self::Branch(children) => children.last().map(|last| last.end),
        }
    }

    /// The index of the first mapping or child that ends after `address`.
    #[inline]
    fn index_of(&self, address: ProcessAddr) -> usize {
        match self {
            Self::Leaf(mappings) => mappings.partition_point(|mapping| mapping.end <= address),
            Self::Branch(children) => children.partition_point(|child| child.end <= address),
        }
    }

    fn first_ending_after(&self, address: ProcessAddr) -> Option<&Mapping> {
        let index = self.index_of(address);
        match self {
            Self::Leaf(mappings) => mappings.get(index),
            Self::Branch(children) => children.get(index)?.node.first_ending_after(address),
        }
    }

    fn remove_first_ending_after(&mut self, address: ProcessAddr) -> Option<Mapping> {
        let index = self.index_of(address);
        match self {
            Self::Leaf(mappings) => (index < mappings.len()).then(|| mappings.remove(index)),
            Self::Branch(children) => {
                let child = children.get_mut(index)?;
                let removed = Arc::make_mut(&mut child.node).remove_first_ending_after(address);
                match child.node.end() {
                    Some(end) => child.end = end,
                    None if children.len() == 1 => *self = Self::default(),
                    None => drop(children.remove(index)),
                }
                removed
            }
        }
    }

    /// Adds a mapping that overlaps none. If the node has to be split, returns its upper half.
    fn insert(&mut self, mapping: Mapping) -> Option<Self> {
        let index = self.index_of(mapping.start);
        match self {
            Self::Leaf(mappings) => {
                mappings.insert(index, mapping);
                (mappings.len() > NODE_LIMIT).then(|| Self::Leaf(mappings.split_off(NODE_LIMIT / 2)))
            }
            Self::Branch(children) => {
                let index = index.min(children.len() - 1);
                let child = &mut children[index];
                let upper = Arc::make_mut(&mut child.node).insert(mapping);
                child.end = child.node.end().unwrap_or(child.end);
                children.insert(index + 1, Child::of(upper?));
                (children.len() > NODE_LIMIT).then(|| Self::Branch(children.split_off(NODE_LIMIT / 2)))
            }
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

    #[test]
    fn a_snapshot_of_many_mappings_outlasts_later_changes() {
        let module = Arc::new(Module::new(b"lib"[..].into(), ModuleKind::Foreign, Arc::default()));
        let mut space = AddressSpace::default();
        for start in (0..10_000).rev().map(|index| 16 * index) {
            space.map(Mapping {
                start: ProcessAddr(start),
                end: ProcessAddr(start + 8),
                offset: FileOffset(0),
                module: module.clone(),
            });
        }
        let snapshot = space.clone();
        let starts = |space: &AddressSpace| Vec::from_iter(space.mappings().map(|mapping| mapping.start.0));
        space.unmap(ProcessAddr(16), ProcessAddr(159_980));
        assert_eq!(starts(&space), [0, 159_984]);
        space.unmap(ProcessAddr(0), ProcessAddr(u64::MAX));
        assert_eq!((starts(&space), space.end()), (Vec::new(), ProcessAddr(0)));
        assert_eq!(starts(&snapshot), Vec::from_iter((0..160_000).step_by(16)));
        assert_eq!(snapshot.end(), ProcessAddr(159_992));
    }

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
