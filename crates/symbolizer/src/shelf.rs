//! Binaries that many traces share, each indexed once.

use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::SystemTime;

use foldhash::HashMap;
use stackmill_debuginfo::{Binary, Debuginfod, UnitCounts};

use crate::kernel::Kallsyms;

/// How much the binaries that no trace is using may hold.
const MAX_IDLE_BYTES: u64 = 1 << 30;
const MAX_IDLE_BINARIES: usize = 1024;
/// Each takes about 16 MB.
const MAX_KALLSYMS: usize = 8;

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

/// A file's path, size and time of modification.
type Version = (PathBuf, u64, Option<SystemTime>);
type Table = Result<Arc<Kallsyms>, String>;

/// What outlives a single trace.
#[derive(Debug, Default)]
pub struct Shelf {
    /// The most recently used comes last. A stripped copy of a build lies beside one that has more to say.
    binaries: Mutex<Vec<Arc<Binary>>>,
    kallsyms: Mutex<HashMap<Version, Arc<OnceLock<Table>>>>,
    pub(crate) running_kernel: OnceLock<Table>,
    pub debuginfod: Option<Arc<Debuginfod>>,
}

impl Shelf {
    pub fn new(debuginfod: Option<Debuginfod>) -> Self {
        Self { debuginfod: debuginfod.map(Arc::new), ..Self::default() }
    }

    pub fn unit_counts(&self) -> UnitCounts {
        let mut counts = UnitCounts::default();
        lock(&self.binaries).iter().for_each(|binary| counts += binary.unit_counts());
        counts
    }

    /// The shelved binary of the same build that gives the same names, or else this one, now shelved.
    pub(crate) fn share(&self, binary: Binary) -> Arc<Binary> {
        if binary.elf.build_id.is_none() || !binary.elf.has_code() {
            return Arc::new(binary);
        }
        let mut binaries = lock(&self.binaries);
        let serves =
            |shelved: &Arc<Binary>| shelved.elf.build_id == binary.elf.build_id && shelved.serves_as(&binary);
        let known = binaries.iter().rposition(serves);
        let shared = known.map_or_else(|| Arc::new(binary), |index| binaries.remove(index));
        binaries.push(shared.clone());
        evict(&mut binaries);
        shared
    }

    pub(crate) fn kallsyms(&self, path: &Path) -> Table {
        let file = path.metadata().map_err(|error| error.to_string())?;
        let version = (path.to_owned(), file.len(), file.modified().ok());
        let mut tables = lock(&self.kallsyms);
        if tables.len() >= MAX_KALLSYMS && !tables.contains_key(&version) {
            tables.clear();
        }
        drop(tables);
        once(&self.kallsyms, version, || Kallsyms::read(path).map(Arc::new))
    }
}

/// Drops the least recently used of the idle binaries that exceed the limits.
fn evict(binaries: &mut Vec<Arc<Binary>>) {
    let (mut idle, mut bytes) = (0, 0);
    for index in (0..binaries.len()).rev() {
        if Arc::strong_count(&binaries[index]) == 1 {
            (idle, bytes) = (idle + 1, bytes + binaries[index].footprint());
            if idle > 1 && (bytes > MAX_IDLE_BYTES || idle > MAX_IDLE_BINARIES) {
                binaries.remove(index);
            }
        }
    }
}
