//! A hash table for entries that lie elsewhere and are too many for any cache.
//!
//! Unlike a general one, it touches one cache line for a look-up, and can fetch that ahead. What it
//! finds is only a candidate, which the caller checks.

const FIRST_SIZE: usize = 256;
/// Below this size it grows fourfold, since entering all values again costs more than the room.
const SMALL_SIZE: usize = 1 << 17;

/// The upper half of a hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tag(u32);

impl Tag {
    #[inline]
    pub fn of(hash: u64) -> Self {
        Self((hash >> 32) as u32)
    }
}

/// A slot with the value 0 is free.
#[derive(Clone, Copy, Debug, Default)]
struct Slot {
    /// Places rise with it, so growing reads and writes in order.
    tag: Tag,
    value: u32,
}

/// From tags to values above 0, by open addressing.
#[derive(Debug)]
pub struct TagIndex {
    slots: Vec<Slot>,
}

impl Default for TagIndex {
    fn default() -> Self {
        Self { slots: vec![Slot::default(); FIRST_SIZE] }
    }
}

impl TagIndex {
    /// Makes room for so many values in all.
    #[inline]
    pub fn reserve(&mut self, values: usize) {
        while 10 * values >= 7 * self.slots.len() {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        let size = self.slots.len() / 2 * if self.slots.len() < SMALL_SIZE { 8 } else { 3 };
        let old = std::mem::replace(&mut self.slots, vec![Slot::default(); size]);
        for slot in old.into_iter().filter(|slot| slot.value != 0) {
            self.insert(slot.tag, slot.value);
        }
    }

    #[inline]
    fn home(&self, tag: Tag) -> usize {
        ((u128::from(tag.0) * self.slots.len() as u128) >> 32) as usize
    }

    #[inline]
    fn after(&self, at: usize) -> usize {
        if at + 1 == self.slots.len() { 0 } else { at + 1 }
    }

    /// Starts the fetch of the first slot that a look-up would meet.
    #[inline]
    pub fn prefetch(&self, tag: Tag) {
        stackmill_sys::prefetch_value(&self.slots[self.home(tag)]);
    }

    /// The first value with this tag that `is_wanted`.
    #[inline]
    pub fn find(&self, tag: Tag, mut is_wanted: impl FnMut(u32) -> bool) -> Option<u32> {
        let mut at = self.home(tag);
        loop {
            match self.slots[at] {
                Slot { value: 0, .. } => return None,
                known if known.tag == tag && is_wanted(known.value) => return Some(known.value),
                _ => at = self.after(at),
            }
        }
    }

    /// Room has to have been reserved.
    #[inline]
    pub fn insert(&mut self, tag: Tag, value: u32) {
        let mut at = self.home(tag);
        while self.slots[at].value != 0 {
            at = self.after(at);
        }
        self.slots[at] = Slot { tag, value };
    }
}
