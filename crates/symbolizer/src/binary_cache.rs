//! Binaries that many traces share, each indexed once.

use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::SystemTime;

use foldhash::HashMap;
use stackmill_debuginfo::{Binary, Debuginfod, Refusal, UnitCounts};
use stackmill_model::{BuildId, Text};

use crate::kernel::Kallsyms;
use crate::memo::Memo;

/// How much the binaries that no trace is using may hold.
const MAX_IDLE_BYTES: u64 = 1 << 30;
const MAX_IDLE_BINARIES: usize = 1024;
const MAX_SEARCHES: usize = 8;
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
type Table = Result<Arc<Kallsyms>, Refusal>;

/// All that decides which file is found for a module with a build ID.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Search {
    pub build_id: BuildId,
    pub path: Text,
    pub folders: Vec<PathBuf>,
}

#[derive(Debug)]
struct Shelved {
    binary: Arc<Binary>,
    memo: Arc<Memo>,
    /// The last few that ended at this binary.
    searches: Vec<Search>,
}

/// What outlives a single trace.
#[derive(Debug, Default)]
pub struct BinaryCache {
    /// The most recently used comes last. A stripped copy of a build lies beside one that has more to say.
    binaries: Mutex<Vec<Shelved>>,
    /// Whether names and searches are remembered. A single trace repeats neither.
    is_for_many: bool,
    kallsyms: Mutex<HashMap<Version, Arc<OnceLock<Table>>>>,
    pub(crate) running_kernel: OnceLock<Table>,
    pub debuginfod: Option<Arc<Debuginfod>>,
}

impl BinaryCache {
    pub fn new(debuginfod: Option<Debuginfod>, is_for_many: bool) -> Self {
        Self { debuginfod: debuginfod.map(Arc::new), is_for_many, ..Self::default() }
    }

    /// Takes all binaries off, for the caller to free.
    pub fn clear(&self) -> impl Send + use<> {
        std::mem::take(&mut *lock(&self.binaries))
    }

    pub fn unit_counts(&self) -> UnitCounts {
        let mut counts = UnitCounts::default();
        lock(&self.binaries).iter().for_each(|shelved| counts += shelved.binary.unit_counts());
        counts
    }

    /// The shelved binary of the same build that gives the same names, or else this one, now shelved.
    pub(crate) fn share(&self, binary: Binary) -> Arc<Binary> {
        if binary.elf.build_id.is_none() || !binary.elf.has_code() {
            return Arc::new(binary);
        }
        let (binary, mut refused) = (Arc::new(binary), Vec::new());
        loop {
            let mut binaries = lock(&self.binaries);
            let is_untried = |own: &&Arc<Binary>| {
                own.elf.build_id == binary.elf.build_id
                    && !refused.iter().any(|other| Arc::ptr_eq(own, other))
            };
            let Some(candidate) = binaries.iter().map(|shelved| &shelved.binary).rfind(is_untried).cloned()
            else {
                binaries.push(Shelved { binary: binary.clone(), memo: Arc::default(), searches: Vec::new() });
                evict(&mut binaries);
                return binary;
            };
            // Comparing can mean a search for debug files, and even a download.
            drop(binaries);
            if candidate.serves_as(&binary) {
                self.take_where(|shelved| Arc::ptr_eq(&shelved.binary, &candidate));
                return candidate;
            }
            refused.push(candidate);
        }
    }

    /// Also marks it as the most recently used.
    fn take_where(&self, is_wanted: impl Fn(&Shelved) -> bool) -> Option<Arc<Binary>> {
        let mut binaries = lock(&self.binaries);
        let index = binaries.iter().rposition(is_wanted)?;
        binaries[index..].rotate_left(1);
        binaries.last().map(|shelved| shelved.binary.clone())
    }

    pub(crate) fn recall(&self, search: &Search) -> Option<Arc<Binary>> {
        self.take_where(|shelved| shelved.searches.contains(search))
    }

    pub(crate) fn remember(&self, search: Search, binary: &Arc<Binary>) {
        let mut binaries = lock(&self.binaries);
        let shelved = binaries.iter_mut().rfind(|shelved| Arc::ptr_eq(&shelved.binary, binary));
        if let Some(Shelved { searches, .. }) = shelved.filter(|_| self.is_for_many) {
            searches.insert(0, search);
            searches.truncate(MAX_SEARCHES);
        }
    }

    pub(crate) fn memo_of(&self, binary: &Arc<Binary>) -> Option<Arc<Memo>> {
        let binaries = self.is_for_many.then(|| lock(&self.binaries))?;
        binaries
            .iter()
            .rfind(|shelved| Arc::ptr_eq(&shelved.binary, binary))
            .map(|shelved| shelved.memo.clone())
    }

    pub(crate) fn kallsyms(&self, path: &Path) -> Table {
        let file = path.metadata()?;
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
fn evict(binaries: &mut Vec<Shelved>) {
    let (mut idle, mut bytes) = (0, 0);
    for index in (0..binaries.len()).rev() {
        let Shelved { binary, memo, .. } = &binaries[index];
        if Arc::strong_count(binary) == 1 {
            (idle, bytes) = (idle + 1, bytes + binary.footprint() + memo.footprint());
            if idle > 1 && (bytes > MAX_IDLE_BYTES || idle > MAX_IDLE_BINARIES) {
                binaries.remove(index);
            }
        }
    }
}
