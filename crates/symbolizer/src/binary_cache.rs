//! Binaries that many traces share, each indexed once.

use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use foldhash::HashMap;
use stackmill_cache::Cache;
use stackmill_debuginfo::{Binary, Debuginfod, Refusal, UnitCounts};
use stackmill_model::{BuildId, Text};
use stackmill_sys::threads::lock;

use crate::kernel::Kallsyms;
use crate::symbol_cache::SymbolCache;

/// How much the binaries that no trace is using may hold.
const MAX_IDLE_BYTES: u64 = 1 << 30;
const MAX_IDLE_BINARIES: usize = 1024;
const MAX_LOOKUPS: usize = 8;
/// A kallsyms table takes about 16 MB.
const MAX_KALLSYMS: usize = 8;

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
type FileVersion = (PathBuf, u64, Option<SystemTime>);
type KallsymsResult = Result<Arc<Kallsyms>, Refusal>;

/// All that decides which file is found for a module with a build ID.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct BinaryLookup {
    pub build_id: BuildId,
    pub path: Text,
    pub folders: Vec<PathBuf>,
}

#[derive(Debug)]
struct CachedBinary {
    binary: Arc<Binary>,
    symbol_cache: Arc<SymbolCache>,
    /// The last few look-ups that found this binary.
    lookups: Vec<BinaryLookup>,
}

/// The binaries and kernel symbols that outlive a single trace.
#[derive(Debug, Default)]
pub struct BinaryCache {
    /// The binaries, with the most recently used last. A build can have a stripped and a full copy here.
    binaries: Mutex<Vec<CachedBinary>>,
    /// Whether names and searches are remembered. A single trace repeats neither.
    is_for_many: bool,
    kallsyms: Mutex<HashMap<FileVersion, Arc<OnceLock<KallsymsResult>>>>,
    pub(crate) running_kernel: OnceLock<KallsymsResult>,
    pub debuginfod: Option<Arc<Debuginfod>>,
    pub(crate) on_disk: Option<Arc<Cache>>,
}

impl BinaryCache {
    pub fn new(debuginfod: Option<Debuginfod>, is_for_many: bool) -> Self {
        Self { debuginfod: debuginfod.map(Arc::new), is_for_many, ..Self::default() }
    }

    /// Also keeps what is costly to derive for later runs.
    pub fn with_cache_on_disk(self, cache: Option<Cache>) -> Self {
        Self { on_disk: cache.map(Arc::new), ..self }
    }

    /// Starts writing what has been found to the cache on disk.
    fn save(&self) {
        let binaries = Vec::from_iter(lock(&self.binaries).iter().map(|cached| cached.binary.clone()));
        binaries.iter().for_each(|binary| binary.save());
    }

    /// Returns once the cache on disk has all that has been found.
    pub fn flush(&self) {
        if let Some(cache) = &self.on_disk {
            self.save();
            cache.flush();
        }
    }

    /// Removes all binaries, for the caller to free.
    pub fn clear(&self) -> impl Send + use<> {
        self.save();
        std::mem::take(&mut *lock(&self.binaries))
    }

    pub fn unit_counts(&self) -> UnitCounts {
        let mut counts = UnitCounts::default();
        for cached in lock(&self.binaries).iter() {
            counts += cached.binary.unit_counts();
        }
        counts
    }

    /// The cached binary of the same build that gives the same names, or else this one, now cached.
    pub(crate) fn share(&self, binary: Binary) -> Arc<Binary> {
        if binary.elf.build_id.is_none() || !binary.elf.has_code() {
            return Arc::new(binary);
        }
        let binary = Arc::new(binary);
        let mut refused = Vec::new();
        loop {
            let mut binaries = lock(&self.binaries);
            let is_untried = |own: &&Arc<Binary>| {
                own.elf.build_id == binary.elf.build_id
                    && !refused.iter().any(|other| Arc::ptr_eq(own, other))
            };
            let Some(candidate) = binaries.iter().map(|cached| &cached.binary).rfind(is_untried).cloned()
            else {
                binaries.push(CachedBinary {
                    binary: binary.clone(),
                    symbol_cache: Arc::default(),
                    lookups: Vec::new(),
                });
                evict(&mut binaries);
                return binary;
            };
            // Comparing can mean a search for debug files, and even a download.
            drop(binaries);
            if candidate.serves_as(&binary) {
                self.find_and_touch(|cached| Arc::ptr_eq(&cached.binary, &candidate));
                return candidate;
            }
            refused.push(candidate);
        }
    }

    /// Finds a binary, and marks it as the most recently used.
    fn find_and_touch(&self, is_wanted: impl Fn(&CachedBinary) -> bool) -> Option<Arc<Binary>> {
        let mut binaries = lock(&self.binaries);
        let index = binaries.iter().rposition(is_wanted)?;
        binaries[index..].rotate_left(1);
        binaries.last().map(|cached| cached.binary.clone())
    }

    pub(crate) fn find_by_lookup(&self, lookup: &BinaryLookup) -> Option<Arc<Binary>> {
        self.find_and_touch(|cached| cached.lookups.contains(lookup))
    }

    pub(crate) fn add_lookup(&self, lookup: BinaryLookup, binary: &Arc<Binary>) {
        let mut binaries = lock(&self.binaries);
        let cached = binaries.iter_mut().rfind(|cached| Arc::ptr_eq(&cached.binary, binary));
        if let Some(CachedBinary { lookups, .. }) = cached.filter(|_| self.is_for_many) {
            lookups.insert(0, lookup);
            lookups.truncate(MAX_LOOKUPS);
        }
    }

    pub(crate) fn symbol_cache_of(&self, binary: &Arc<Binary>) -> Option<Arc<SymbolCache>> {
        if !self.is_for_many {
            return None;
        }
        lock(&self.binaries)
            .iter()
            .rfind(|cached| Arc::ptr_eq(&cached.binary, binary))
            .map(|cached| cached.symbol_cache.clone())
    }

    pub(crate) fn kallsyms(&self, path: &Path) -> KallsymsResult {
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
fn evict(binaries: &mut Vec<CachedBinary>) {
    let mut idle = 0;
    let mut bytes = 0;
    for index in (0..binaries.len()).rev() {
        let CachedBinary { binary, symbol_cache, .. } = &binaries[index];
        if Arc::strong_count(binary) == 1 {
            idle += 1;
            bytes += binary.footprint() + symbol_cache.footprint();
            if idle > 1 && (bytes > MAX_IDLE_BYTES || idle > MAX_IDLE_BINARIES) {
                binaries.remove(index);
            }
        }
    }
}
