//! Distinct places in code, before they have names.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

use foldhash::fast::RandomState;
use stackmill_sys::prefetch_value;

use crate::{FileOffset, Location, Module, ProcessAddr, Tag, TagIndex};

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
    pub generation: u32,
}

#[derive(Clone, Debug)]
pub enum Site {
    Code(CodeSite),
    /// An address outside every module.
    Unmapped(ProcessAddr),
    /// A frame that the trace itself names.
    Named(Arc<Location>),
}

/// Keys start at multiples of this, after as many bytes that hold their length and their site.
const KEY_HEADER: usize = 8;

/// The sites that one worker has met.
#[derive(Debug, Default)]
pub struct SiteTable {
    sites: Vec<Site>,
    /// Where each key starts, in units of `KEY_HEADER`.
    index: TagIndex,
    keys: Vec<u8>,
    hasher: RandomState,
    trace: u64,
    /// A buffer that `intern_in_trace` reuses.
    key_in_trace: Vec<u8>,
    /// A buffer that `intern_all_named` reuses.
    tags: Vec<Tag>,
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
    pub fn intern_named(
        &mut self,
        key: &[u8],
        describe: impl FnOnce() -> Option<Location>,
    ) -> Option<SiteId> {
        let tag = self.tag_of(key);
        if let Some(site) = self.find(tag, key) {
            return Some(site);
        }
        let location = describe()?;
        Some(self.insert(tag, key, Site::Named(Arc::new(location))))
    }

    /// Adds the sites of several keys to `sites`, unless one is no frame.
    ///
    /// A look-up misses the cache twice in a row. In passes over all keys, their misses overlap.
    #[inline]
    pub fn intern_all_named(
        &mut self,
        keys: &[&[u8]],
        sites: &mut Vec<SiteId>,
        describe: impl Fn(&[u8]) -> Option<Location>,
    ) -> Option<()> {
        self.tags.clear();
        for key in keys.iter().rev() {
            let tag = self.tag_of(key);
            self.index.prefetch(tag);
            self.tags.push(tag);
        }
        for (key, &tag) in keys.iter().rev().zip(&self.tags) {
            let start = KEY_HEADER * self.index.find(tag, |_| true).unwrap_or(0) as usize;
            let ends = [start.wrapping_sub(KEY_HEADER), start + key.len() / 2, start + key.len()];
            for at in ends {
                if let Some(byte) = self.keys.get(at) {
                    prefetch_value(byte);
                }
            }
        }
        for key in keys {
            let tag = self.tags.pop()?;
            let site = match self.find(tag, key) {
                Some(site) => site,
                None => self.insert(tag, key, Site::Named(Arc::new(describe(key)?))),
            };
            sites.push(site);
        }
        Some(())
    }

    #[inline]
    fn tag_of(&self, key: &[u8]) -> Tag {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        Tag::of(hasher.finish())
    }

    /// The key that starts at `slot * KEY_HEADER`, and its site.
    #[inline]
    fn entry(&self, slot: u32) -> (&[u8], SiteId) {
        let (before, rest) = self.keys.split_at(KEY_HEADER * slot as usize);
        let header = before.last_chunk().copied().map_or(0, u64::from_le_bytes);
        (&rest[..header as u32 as usize], SiteId((header >> 32) as u32))
    }

    /// Says which trace the next samples are of, where one worker reads several.
    pub fn enter_trace(&mut self, trace: u64) {
        self.trace = trace;
    }

    /// As [`Self::intern_named`], for a key that means something else in another trace, such as an index.
    #[inline]
    pub fn intern_in_trace(&mut self, key: &[u8], describe: impl FnOnce() -> Option<Site>) -> Option<SiteId> {
        let mut whole = std::mem::take(&mut self.key_in_trace);
        whole.clear();
        whole.extend_from_slice(&self.trace.to_le_bytes());
        whole.extend_from_slice(key);
        let tag = self.tag_of(&whole);
        let site = self.find(tag, &whole).or_else(|| Some(self.insert(tag, &whole, describe()?)));
        self.key_in_trace = whole;
        site
    }

    /// As [`Self::intern_in_trace`], for a site that is at hand.
    #[inline]
    pub fn intern(&mut self, key: &[u8], site: &Site) -> SiteId {
        self.intern_in_trace(key, || Some(site.clone())).unwrap_or_else(|| self.push(site.clone()))
    }

    #[inline]
    fn find(&self, tag: Tag, key: &[u8]) -> Option<SiteId> {
        self.index.find(tag, |slot| self.entry(slot).0 == key).map(|slot| self.entry(slot).1)
    }

    #[cold]
    fn insert(&mut self, tag: Tag, key: &[u8], site: Site) -> SiteId {
        let id = self.push(site);
        self.keys.resize(self.keys.len().next_multiple_of(KEY_HEADER), 0);
        self.keys.extend((u64::from(id.0) << 32 | key.len() as u64).to_le_bytes());
        self.index.reserve(self.sites.len());
        self.index.insert(tag, (self.keys.len() / KEY_HEADER) as u32);
        self.keys.extend_from_slice(key);
        id
    }

    pub fn get(&self, id: SiteId) -> &Site {
        &self.sites[id.0 as usize]
    }

    pub fn as_slice(&self) -> &[Site] {
        &self.sites
    }
}
