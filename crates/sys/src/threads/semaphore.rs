//! A counting semaphore that serves its callers in turn.

use std::sync::{Condvar, Mutex};

use super::{lock, wait};

pub struct Semaphore {
    /// Held while waiting, so that small requests cannot starve a large one.
    queue: Mutex<()>,
    free: Mutex<usize>,
    freed: Condvar,
}

/// Gives its permits back when it is dropped.
pub struct Permits<'a> {
    semaphore: &'a Semaphore,
    count: usize,
}

impl Semaphore {
    pub fn new(count: usize) -> Self {
        Self { queue: Mutex::default(), free: Mutex::new(count), freed: Condvar::new() }
    }

    pub fn acquire(&self, count: usize) -> Permits<'_> {
        let _first_in_line = lock(&self.queue);
        let mut free = lock(&self.free);
        while *free < count {
            free = wait(&self.freed, free);
        }
        *free -= count;
        Permits { semaphore: self, count }
    }
}

impl Drop for Permits<'_> {
    fn drop(&mut self) {
        *lock(&self.semaphore.free) += self.count;
        self.semaphore.freed.notify_one();
    }
}
