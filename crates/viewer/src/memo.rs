//! Keeps a costly part of the last answer, since a step in the page changes few of its parameters.

use std::sync::{Arc, Mutex};

use stackmill_sys::threads::lock;

/// The parameters that a value depends on.
pub(crate) type MemoKey = Vec<(String, String)>;

pub(crate) struct Memo<T>(Mutex<Option<(MemoKey, Arc<T>)>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Memo<T> {
    pub fn get(&self, key: MemoKey, compute: impl FnOnce() -> T) -> Arc<T> {
        // Another value is dropped first, so that two need not fit in memory.
        let last = lock(&self.0).take().filter(|(own, _)| *own == key);
        let value = last.map_or_else(|| Arc::new(compute()), |(_, value)| value);
        *lock(&self.0) = Some((key, value.clone()));
        value
    }
}
