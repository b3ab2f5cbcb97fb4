//! Distinct places in code, before they have names.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::{FileOffset, Location, Module, ProcessAddr};

/// An index into one worker's [`SiteTable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SiteId(pub u32);

#[derive(Clone, Debug)]
pub struct CodeSite {
    pub module: Arc<Module>,
    pub offset: FileOffset,
    /// A return address belongs to the call before it.
    pub is_return: bool,
    /// Which of the functions that a JIT put here over time; 0 elsewhere.
    pub incarnation: u32,
}

#[derive(Clone, Debug)]
pub enum Site {
    Code(CodeSite),
    /// An address outside every module.
    Unmapped(ProcessAddr),
    /// A frame that the trace itself names.
    Described(Arc<Location>),
}

#[derive(Clone, Copy, Debug)]
struct Keyed {
    start: usize,
    len: u32,
    id: SiteId,
}

/// The sites that one worker has met.
#[derive(Debug, Default)]
pub struct SiteTable {
    sites: Vec<Site>,
    keyed: HashTable<Keyed>,
    keys: Vec<u8>,
    hasher: RandomState,
    /// Kept only for its room.
    lookups: Vec<(u64, Option<Keyed>)>,
}

impl SiteTable {
    /// Adds a site that the caller knows to be new.
    pub fn push(&mut self, site: Site) -> SiteId {
        self.sites.push(site);
        SiteId(self.sites.len() as u32 - 1)
    }

    /// The site that `key` stands for, such as a line of a log. `describe` runs only for a new
    /// key, and may find that it is no frame.
    #[inline]
    pub fn describe(&mut self, key: &[u8], describe: impl FnOnce() -> Option<Location>) -> Option<SiteId> {
        let hash = self.hasher.hash_one(key);
        self.find(hash, key).or_else(|| Some(self.insert(hash, key, Site::Described(Arc::new(describe()?)))))
    }

    /// Adds the sites of several keys to `sites`, unless one is no frame.
    ///
    /// A look-up misses the cache three times in a row. In passes over all keys, their misses overlap.
    #[inline]
    pub fn describe_all(
        &mut self,
        keys: &[&[u8]],
        sites: &mut Vec<SiteId>,
        describe: impl Fn(&[u8]) -> Option<Location>,
    ) -> Option<()> {
        let mut lookups = std::mem::take(&mut self.lookups);
        lookups.clear();
        lookups.extend(keys.iter().map(|key| (self.hasher.hash_one(key), None)));
        lookups.iter_mut().for_each(|(hash, likely)| *likely = self.keyed.find(*hash, |_| true).copied());
        let ends = lookups.iter().filter_map(|(_, likely)| self.key_of(likely.as_ref()?).split_last());
        std::hint::black_box(
            ends.fold(0, |touched, (last, rest)| touched ^ last ^ rest.first().unwrap_or(&0)),
        );
        for (key, &(hash, likely)) in keys.iter().zip(&lookups) {
            let known = likely
                .filter(|known| self.key_of(known) == *key)
                .map(|known| known.id)
                .or_else(|| self.find(hash, key));
            sites.push(
                known.or_else(|| Some(self.insert(hash, key, Site::Described(Arc::new(describe(key)?)))))?,
            );
        }
        self.lookups = lookups;
        Some(())
    }

    #[inline]
    fn key_of(&self, known: &Keyed) -> &[u8] {
        &self.keys[known.start..][..known.len as usize]
    }

    /// The site that `key` stands for, which is `site` if the key is new.
    pub fn enter(&mut self, key: &[u8], site: &Site) -> SiteId {
        let hash = self.hasher.hash_one(key);
        self.find(hash, key).unwrap_or_else(|| self.insert(hash, key, site.clone()))
    }

    #[inline]
    fn find(&self, hash: u64, key: &[u8]) -> Option<SiteId> {
        self.keyed.find(hash, |known| self.key_of(known) == key).map(|known| known.id)
    }

    #[cold]
    fn insert(&mut self, hash: u64, key: &[u8], site: Site) -> SiteId {
        let id = self.push(site);
        let entry = Keyed { start: self.keys.len(), len: key.len() as u32, id };
        self.keys.extend_from_slice(key);
        let rehash = |known: &Keyed| self.hasher.hash_one(&self.keys[known.start..][..known.len as usize]);
        self.keyed.insert_unique(hash, entry, rehash);
        id
    }

    pub fn get(&self, id: SiteId) -> &Site {
        &self.sites[id.0 as usize]
    }

    pub fn as_slice(&self) -> &[Site] {
        &self.sites
    }
}
