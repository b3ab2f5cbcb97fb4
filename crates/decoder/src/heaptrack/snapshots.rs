//! States of the heap at even steps, over a recording whose length is not known beforehand.

use super::heap::{Heap, Share};

/// When there are more snapshots than this, or more shares in them, every other snapshot goes.
const MAX_SNAPSHOTS: usize = 64;
const MAX_SHARES: usize = 1 << 20;

pub(super) struct Snapshots {
    taken: Vec<Vec<Share>>,
    /// In milliseconds.
    step: u64,
    due: u64,
}

impl Default for Snapshots {
    fn default() -> Self {
        Self { taken: Vec::new(), step: 1, due: 0 }
    }
}

impl Snapshots {
    pub fn take_if_due(&mut self, heap: &Heap, milliseconds: u64) {
        if milliseconds < self.due {
            return;
        }
        self.taken.push(merged(heap.snapshot(milliseconds)));
        let shares: usize = self.taken.iter().map(Vec::len).sum();
        if self.taken.len() > MAX_SNAPSHOTS || shares > MAX_SHARES && self.taken.len() > 1 {
            self.taken = self.taken.drain(..).step_by(2).collect();
            self.step = self.step.saturating_mul(2).max(milliseconds / self.taken.len() as u64);
        }
        self.due = milliseconds.saturating_add(self.step);
    }

    pub fn into_list(self) -> Vec<Vec<Share>> {
        self.taken
    }
}

/// One share for each time and stack, in the order of time.
pub(super) fn merged(shares: impl Iterator<Item = Share>) -> Vec<Share> {
    let mut shares = Vec::from_iter(shares);
    let key = |share: &Share| (share.milliseconds, share.stack);
    shares.sort_unstable_by_key(key);
    shares.dedup_by(|later, earlier| {
        let is_same = key(later) == key(earlier);
        if is_same {
            earlier.blocks += later.blocks;
            earlier.bytes = earlier.bytes.saturating_add(later.bytes);
        }
        is_same
    });
    shares.shrink_to_fit();
    shares
}
