//! The workers of a batch, shared out among its traces. Memory in flight follows the workers, so this is its budget.

use std::sync::{Condvar, Mutex, PoisonError};

use super::lock;

pub(super) struct Seats {
    /// Held while waiting, so that small traces cannot starve a large one.
    queue: Mutex<()>,
    free: Mutex<usize>,
    freed: Condvar,
}

pub(super) struct Taken<'a>(&'a Seats, usize);

impl Seats {
    pub fn new(count: usize) -> Self {
        Self { queue: Mutex::default(), free: Mutex::new(count), freed: Condvar::new() }
    }

    pub fn take(&self, count: usize) -> Taken<'_> {
        let _first_in_line = lock(&self.queue);
        *self
            .freed
            .wait_while(lock(&self.free), |free| *free < count)
            .unwrap_or_else(PoisonError::into_inner) -= count;
        Taken(self, count)
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        *lock(&self.0.free) += self.1;
        self.0.freed.notify_one();
    }
}
