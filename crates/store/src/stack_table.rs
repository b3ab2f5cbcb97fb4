//! Distinct stacks and locations in memory, with ids that come from their content.

use std::sync::Arc;

use foldhash::HashMap;
use sha2::{Digest, Sha256};
use stackmill_columns::Definition;
use stackmill_model::{Location, Origin};

#[derive(Debug, Default)]
pub(crate) struct StackTable {
    pub locations: Vec<(i64, Arc<Location>)>,
    location_numbers: HashMap<i64, u32>,
    /// Each stack's id, and where it ends in `cells`.
    stacks: Vec<(i64, usize)>,
    stack_numbers: HashMap<i64, u32>,
    /// Indexes into `locations`, root first.
    cells: Vec<u32>,
    /// The frames of all locations.
    pub frame_count: usize,
    id_bytes: Vec<u8>,
}

impl StackTable {
    pub fn len(&self) -> usize {
        self.stacks.len()
    }

    pub fn cell_count(&self) -> usize {
        self.cells.len()
    }

    pub fn id(&self, stack: u32) -> i64 {
        self.stacks[stack as usize].0
    }

    pub fn stack(&self, stack: u32) -> &[u32] {
        let start = stack.checked_sub(1).map_or(0, |before| self.stacks[before as usize].1);
        &self.cells[start..self.stacks[stack as usize].1]
    }

    pub fn find(&self, id: i64) -> Option<u32> {
        self.stack_numbers.get(&id).copied()
    }

    /// Addresses that differ from one process or boot to the next are dropped, so that equal code gets equal ids.
    pub fn add_location(&mut self, location: &Arc<Location>) -> u32 {
        let mut location = location.clone();
        if !location.is_unnamed {
            let offset = location.offset.filter(|_| location.origin == Origin::User);
            if location.address.is_some() || offset != location.offset {
                location = Arc::new(Location { address: None, offset, ..Location::clone(&location) });
            }
        }
        self.insert_location(Definition::of(&location).id, || location)
    }

    pub fn insert_location(&mut self, id: i64, location: impl FnOnce() -> Arc<Location>) -> u32 {
        *self.location_numbers.entry(id).or_insert_with(|| {
            let location = location();
            self.frame_count += location.frames.len();
            self.locations.push((id, location));
            self.locations.len() as u32 - 1
        })
    }

    pub fn add_stack(&mut self, locations: &[u32]) -> u32 {
        self.id_bytes.clear();
        for &location in locations {
            self.id_bytes.extend_from_slice(&self.locations[location as usize].0.to_le_bytes());
        }
        let id = Sha256::digest(&self.id_bytes).first_chunk().copied().map_or(0, i64::from_le_bytes);
        self.insert_stack(id, locations)
    }

    pub fn insert_stack(&mut self, id: i64, locations: &[u32]) -> u32 {
        *self.stack_numbers.entry(id).or_insert_with(|| {
            self.cells.extend_from_slice(locations);
            self.stacks.push((id, self.cells.len()));
            self.stacks.len() as u32 - 1
        })
    }

    /// Adds a stack of another table. `buffer` is only room to work in.
    pub fn copy_stack(&mut self, other: &Self, stack: u32, buffer: &mut Vec<u32>) -> u32 {
        if let Some(known) = self.find(other.id(stack)) {
            return known;
        }
        buffer.clear();
        for &location in other.stack(stack) {
            let (id, location) = &other.locations[location as usize];
            buffer.push(self.insert_location(*id, || location.clone()));
        }
        self.insert_stack(other.id(stack), buffer)
    }
}
