//! The names already found in one binary. The traces of a batch mostly hit the same addresses.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, RwLock};

use foldhash::HashMap;
use stackmill_model::Location;
use stackmill_sys::threads::{read_lock, write_lock};

/// A full cache takes no more. By then it has what most traces hit.
const MAX_BYTES: u64 = 128 << 20;

/// All that an address's frames depend on, besides its binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SymbolKey {
    pub offset: u64,
    pub shift: Option<u64>,
    pub is_return: bool,
    pub no_inline: bool,
    pub no_demangle: bool,
    pub lines: bool,
}

#[derive(Debug, Default)]
pub(crate) struct SymbolCache {
    locations: RwLock<HashMap<SymbolKey, Arc<Location>>>,
    bytes: AtomicU64,
}

impl SymbolCache {
    pub fn get(&self, key: &SymbolKey) -> Option<Arc<Location>> {
        read_lock(&self.locations).get(key).cloned()
    }

    pub fn insert(&self, key: SymbolKey, location: &Arc<Location>) {
        if self.footprint() < MAX_BYTES {
            // Linkage names are about as long again.
            let names: usize = location.frames.iter().map(|frame| 2 * frame.function.len()).sum();
            let bytes = size_of::<(SymbolKey, Location)>() + size_of_val(&location.frames[..]) + names;
            self.bytes.fetch_add(bytes as u64, Relaxed);
            write_lock(&self.locations).insert(key, location.clone());
        }
    }

    pub fn footprint(&self) -> u64 {
        self.bytes.load(Relaxed)
    }
}
