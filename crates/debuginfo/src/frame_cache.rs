//! The frames that earlier runs found in a binary, and those that this run adds to them. A run that meets no new
//! address reads neither DWARF nor symbols.

use std::mem;
use std::sync::{Arc, Mutex};

use foldhash::HashSet;
use stackmill_cache::{Cache, Key};
use stackmill_sys::threads::lock;

use crate::binary::{NameSource, SourceFrame};
use crate::elf::Elf;
use crate::frame_table::{Found, FrameTable, FrameTableBuilder, Lookup};

#[derive(Debug)]
pub(crate) struct FrameCache {
    cache: Arc<Cache>,
    key: Key,
    pub stored: Option<FrameTable>,
    /// The units that the stored frames in use came from. They count as indexed, so that statistics stay the same.
    used_units: Mutex<HashSet<u32>>,
    added: Mutex<FrameTableBuilder>,
}

impl FrameCache {
    /// `others` are all other files that the frames can come from.
    pub fn open<'a>(binary: &Elf, others: impl IntoIterator<Item = &'a Elf>) -> Option<Self> {
        let (cache, mut key) = binary.cache_key("frames")?;
        for other in others {
            key = key.with(other.stamp.as_ref()?);
        }
        let stored = cache.get(&key).and_then(FrameTable::parse);
        Some(Self {
            cache: cache.clone(),
            key,
            stored,
            used_units: Mutex::default(),
            added: Mutex::default(),
        })
    }

    pub fn frames<'a>(&'a self, lookup: Lookup, find: impl FnOnce() -> Found<'a>) -> Vec<SourceFrame<'a>> {
        if let Some(found) = self.stored.as_ref().and_then(|stored| stored.get(lookup)) {
            lock(&self.used_units).extend(found.unit);
            return found.frames;
        }
        let found = find();
        lock(&self.added).add(lookup, &found);
        found.frames
    }

    pub fn used_units(&self) -> HashSet<u32> {
        lock(&self.used_units).clone()
    }

    /// Stores what has been added. `describe` gives the name source and the number of units, unless the frames cannot
    /// be kept. It is asked after they have been taken, so that it covers them all.
    pub fn save(&self, describe: impl FnOnce() -> Option<(NameSource, u32)>) {
        let mut added = mem::take(&mut *lock(&self.added));
        if added.is_empty() {
            return;
        }
        let Some((name_source, units)) = describe() else { return };
        let (cache, key) = (self.cache.clone(), self.key.clone());
        self.cache.put(self.key.clone(), move || {
            // The table is read anew, since another run may have added to it.
            if let Some(stored) = cache.get(&key).and_then(FrameTable::parse) {
                added.add_table(&stored);
            }
            added.finish(name_source, units)
        });
    }

    pub fn footprint(&self) -> u64 {
        lock(&self.added).len_in_bytes() as u64
    }
}
