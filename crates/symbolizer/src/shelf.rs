//! Binaries that many traces share, each indexed once.

use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use foldhash::HashMap;
use stackmill_debuginfo::{Binary, Debuginfod, UnitCounts};
use stackmill_model::BuildId;

use crate::kernel::Kallsyms;

/// How much the binaries that no trace is using may hold.
const MAX_IDLE_BYTES: u64 = 1 << 30;
const MAX_IDLE_BINARIES: usize = 1024;

/// Locks a cache. A panic elsewhere ends the run anyway, and leaves no cache half-changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The value for a key, made at most once and without holding up other keys.
pub(crate) fn once<K: Hash + Eq, V: Clone>(
    cache: &Mutex<HashMap<K, Arc<OnceLock<V>>>>,
    key: K,
    make: impl FnOnce() -> V,
) -> V {
    let cell = lock(cache).entry(key).or_default().clone();
    cell.get_or_init(make).clone()
}

#[derive(Debug, Default)]
struct Binaries {
    /// Each with the time of its last use, counted in uses.
    by_id: HashMap<BuildId, (Arc<Binary>, u64)>,
    clock: u64,
}

/// What outlives a single trace.
#[derive(Debug, Default)]
pub struct Shelf {
    binaries: Mutex<Binaries>,
    pub(crate) running_kernel: OnceLock<Result<Arc<Kallsyms>, String>>,
    pub debuginfod: Option<Arc<Debuginfod>>,
}

impl Shelf {
    pub fn new(debuginfod: Option<Debuginfod>) -> Self {
        Self { debuginfod: debuginfod.map(Arc::new), ..Self::default() }
    }

    pub fn unit_counts(&self) -> UnitCounts {
        let mut counts = UnitCounts::default();
        lock(&self.binaries).by_id.values().for_each(|(binary, _)| counts += binary.unit_counts());
        counts
    }

    /// The shelved binary with this one's build ID, or else this one, now shelved.
    pub(crate) fn share(&self, binary: Binary) -> Arc<Binary> {
        let Some(id) = binary.elf.build_id.clone().filter(|_| binary.elf.has_code()) else {
            return Arc::new(binary);
        };
        let mut binaries = lock(&self.binaries);
        binaries.clock += 1;
        let clock = binaries.clock;
        let key = BuildId(id);
        // A stripped copy must not stand in for one that has more to say.
        binaries.by_id.retain(|known, (shelved, _)| *known != key || shelved.serves_as(&binary));
        let entry = binaries.by_id.entry(key).or_insert_with(|| (Arc::new(binary), clock));
        entry.1 = clock;
        let shared = entry.0.clone();
        binaries.evict();
        shared
    }
}

impl Binaries {
    /// Drops the least recently used of the idle binaries that exceed the limits.
    fn evict(&mut self) {
        let idle = self.by_id.iter().filter(|(_, (binary, _))| Arc::strong_count(binary) == 1);
        let mut idle: Vec<_> =
            idle.map(|(id, (binary, used))| (*used, binary.footprint(), id.clone())).collect();
        idle.sort_unstable_by(|a, b| b.cmp(a));
        let mut bytes = 0;
        for (position, (_, footprint, id)) in idle.into_iter().enumerate() {
            bytes += footprint;
            if position > 0 && (bytes > MAX_IDLE_BYTES || position >= MAX_IDLE_BINARIES) {
                self.by_id.remove(&id);
            }
        }
    }
}
