//! Turns a sample's call chain and registers into a stack of sites.

use std::sync::Arc;

use stackmill_debuginfo::registers::AARCH64_LR;
use stackmill_model::{
    Arch, Captured, ChainSegment, CpuMode, Module, NativeStack, ProcessAddr, Sample, SiteId, SiteTable,
    StackEnd, UserState, Word,
};

use crate::frame_pointer::FramePointers;
use crate::interpreted;
use crate::registry::ModuleRegistry;
use crate::rule_cache::{CacheCounts, RuleCache};
use crate::site_cache::{FrameAddress, LastMapping, SiteCache, SpaceAtTime};
use crate::unwind::{Unwinder, address_mask, returns_by_link_register};

/// Only a loop through signal frames gives this many more frames than the copied stack has words.
const MAX_SPARE_FRAMES: usize = 8192;
const RECENT_THREADS: usize = 64;
/// How much trace time passes between two looks at whether a perf map was written anew.
const MAP_CHECK_NS: u64 = 100_000_000;

/// The callers in a thread's last call chain. The next one mostly has the same.
#[derive(Clone, Debug, Default)]
struct LastChain {
    /// The version of the address space that the sites hold for.
    version: Option<u64>,
    last_mapping: LastMapping,
    /// The callers' addresses, leaf first as recorded.
    callers: Vec<Word>,
    /// The callers' sites, root first.
    sites: Vec<SiteId>,
    /// Where the frames of the thread's last unwound stack ended.
    frame_ends: Vec<u64>,
}

/// One worker's unwinder and caches. They are tied to one site table.
pub struct StackWalker {
    cache: SiteCache,
    rules: RuleCache,
    frame_pointers: FramePointers,
    recent: Vec<LastChain>,
    maps_checked_at: u64,
    stack: Vec<SiteId>,
    /// The run-time address of each frame, if they are wanted.
    addresses: Option<Vec<u64>>,
}

impl StackWalker {
    pub fn new(registry: Arc<ModuleRegistry>, wants_addresses: bool) -> Self {
        Self {
            rules: RuleCache::new(registry.options.without_rule_cache),
            cache: SiteCache::new(registry),
            frame_pointers: FramePointers::default(),
            recent: vec![LastChain::default(); RECENT_THREADS],
            maps_checked_at: 0,
            stack: Vec::new(),
            addresses: wants_addresses.then(Vec::new),
        }
    }

    /// The last stack resolved, root first.
    pub fn stack(&self) -> &[SiteId] {
        &self.stack
    }

    pub fn addresses(&self) -> &[u64] {
        self.addresses.as_deref().unwrap_or_default()
    }

    /// The modules first met since the last call.
    pub fn take_new_modules(&mut self) -> Vec<Arc<Module>> {
        std::mem::take(&mut self.cache.new_modules)
    }

    pub fn cache_counts(&self) -> CacheCounts {
        self.rules.counts
    }

    /// Returns how the stack ends, if it had to be unwound.
    #[inline]
    pub fn resolve(
        &mut self,
        sample: &Sample<'_>,
        native: &NativeStack<'_>,
        sites: &mut SiteTable,
    ) -> Option<StackEnd> {
        if let Some(time) = sample.time
            && time.abs_diff(self.maps_checked_at) >= MAP_CHECK_NS
        {
            self.check_maps(time);
        }
        self.clear();
        let has_user_chain = native.segments.last().is_some_and(|last| last.mode == CpuMode::User);
        let to_unwind = native.user.filter(|user| !has_user_chain && user.memory.is_some());
        let ending = to_unwind.map(|user| self.unwind(user, sample, native, sites));
        for segment in native.segments.iter().rev() {
            if segment.mode == CpuMode::User {
                self.add_user_chain(segment, sample, native, sites);
                continue;
            }
            for (depth, &word) in segment.addresses.iter().enumerate().rev() {
                let frame_address =
                    FrameAddress { address: ProcessAddr(u64::from_le_bytes(word)), is_return: depth > 0 };
                let site = self.cache.privileged(frame_address, segment.mode, native.kernel, sites);
                self.push(site, frame_address);
            }
        }
        ending
    }

    #[cold]
    fn check_maps(&mut self, time: u64) {
        self.maps_checked_at = time;
        if self.cache.expire_map_generations() {
            for chain in &mut self.recent {
                chain.version = None;
            }
        }
    }

    #[inline]
    fn push(&mut self, site: SiteId, frame_address: FrameAddress) {
        self.stack.push(site);
        if let Some(addresses) = &mut self.addresses {
            addresses.push(frame_address.address.0);
        }
    }

    #[inline]
    fn add_user_chain(
        &mut self,
        chain: &ChainSegment<'_>,
        sample: &Sample<'_>,
        native: &NativeStack<'_>,
        sites: &mut SiteTable,
    ) {
        let Some((&leaf, callers)) = chain.addresses.split_first() else { return };
        let leaf = FrameAddress { address: ProcessAddr(u64::from_le_bytes(leaf)), is_return: false };
        let space_at_time = SpaceAtTime { space: native.space, time: sample.time };
        let recent = &mut self.recent[recent_index(sample)];
        let version = chain.has_return_addresses.then(|| native.space.version());
        let is_same_space = version.is_some() && recent.version == version;
        let mut last_mapping = if is_same_space { recent.last_mapping } else { LastMapping::default() };
        self.cache.prefetch(leaf, &last_mapping);
        let shared = if is_same_space { common_suffix(&recent.callers, callers) } else { 0 };
        recent.callers.clear();
        recent.callers.extend_from_slice(callers);
        recent.sites.resize(callers.len(), SiteId(0));
        self.cache.depends_on_time = false;
        for (site, &word) in
            recent.sites[shared..].iter_mut().zip(callers[..callers.len() - shared].iter().rev())
        {
            let address = ProcessAddr(u64::from_le_bytes(word));
            let frame_address = FrameAddress { address, is_return: chain.has_return_addresses };
            *site = self.cache.user(frame_address, &mut last_mapping, space_at_time, sites);
        }
        recent.version = version.filter(|_| !self.cache.depends_on_time);
        self.stack.extend_from_slice(&recent.sites);
        if let Some(addresses) = &mut self.addresses {
            addresses.extend(callers.iter().rev().map(|&word| u64::from_le_bytes(word)));
        }
        let nearest_caller = callers.first().map(|&word| u64::from_le_bytes(word));

        let site = self.cache.user(leaf, &mut last_mapping, space_at_time, sites);
        recent.last_mapping = last_mapping;
        // On aarch64 a leaf often keeps its caller in the link register, where no chain shows it.
        if let Some(UserState { arch: Some(arch @ Arch::Aarch64), registers, .. }) = native.user
            && let Some(link) =
                registers.get(AARCH64_LR).map(|link| link & address_mask(*arch, native.space, 0))
            && nearest_caller != Some(link)
            && self.rules.get(site, *arch, sites, &mut self.cache).is_some_and(returns_by_link_register)
        {
            let caller = FrameAddress { address: ProcessAddr(link), is_return: true };
            let site = self.cache.user(caller, &mut last_mapping, space_at_time, sites);
            self.push(site, caller);
        }
        self.push(site, leaf);
    }

    fn unwind(
        &mut self,
        user: &UserState<'_>,
        sample: &Sample<'_>,
        native: &NativeStack<'_>,
        sites: &mut SiteTable,
    ) -> StackEnd {
        let ending = match user.captured.filter(|captured| !captured.joints.is_empty()) {
            Some(captured) => self.unwind_joined(captured, user, sample, native, sites),
            None => self.unwind_copy(user, sample, native, sites),
        };
        if let Some(captured) = user.captured.filter(|captured| !captured.interpreted.is_empty()) {
            let addresses = self.addresses().iter().copied().chain(std::iter::repeat(0));
            let frames = Vec::from_iter(self.stack.iter().copied().zip(addresses));
            let frame_ends = &self.recent[recent_index(sample)].frame_ends;
            let merged = interpreted::merge(&frames, frame_ends, &captured.interpreted, sites);
            self.clear();
            for (site, address) in merged {
                self.push(site, FrameAddress { address: ProcessAddr(address), is_return: false });
            }
        }
        self.stack.reverse();
        if let Some(addresses) = &mut self.addresses {
            addresses.reverse();
        }
        ending
    }

    fn clear(&mut self) {
        self.stack.clear();
        if let Some(addresses) = &mut self.addresses {
            addresses.clear();
        }
    }

    /// Other samples' bytes count only if they complete the stack, and if each sample has the frame in which it takes over.
    fn unwind_joined(
        &mut self,
        captured: &Captured,
        user: &UserState<'_>,
        sample: &Sample<'_>,
        native: &NativeStack<'_>,
        sites: &mut SiteTable,
    ) -> StackEnd {
        let own = UserState { memory: captured.stack.get(..captured.joints[0].at), ..user.clone() };
        let ending = self.unwind_copy(&own, sample, native, sites);
        if ending != StackEnd::Truncated {
            return ending;
        }
        self.clear();
        let is_complete = self.unwind_copy(user, sample, native, sites) == StackEnd::Complete;
        let bottom = user
            .arch
            .and_then(|arch| Unwinder::new(arch, user, native.space))
            .map_or(0, |own| own.stack_pointer());
        let ends = &self.recent[recent_index(sample)].frame_ends;
        let shares_frames = captured.joints.iter().all(|joint| {
            let below = ends.partition_point(|end| end.wrapping_sub(bottom) <= joint.at as u64);
            // A frame ends with its return address.
            let has_equal_caller = |end: &u64| end.wrapping_sub(bottom) >= joint.equal_from as u64 + 8;
            below == ends.len() || ends[..below].last().is_some_and(has_equal_caller)
        });
        if is_complete && shares_frames {
            return StackEnd::Joined;
        }
        self.clear();
        self.unwind_copy(&own, sample, native, sites)
    }

    /// Leaves the stack with its leaf first.
    fn unwind_copy(
        &mut self,
        user: &UserState<'_>,
        sample: &Sample<'_>,
        native: &NativeStack<'_>,
        sites: &mut SiteTable,
    ) -> StackEnd {
        let mut last_mapping = LastMapping::default();
        let space_at_time = SpaceAtTime { space: native.space, time: sample.time };
        let Some((arch, mut unwinder)) =
            user.arch.and_then(|arch| Some((arch, Unwinder::new(arch, user, native.space)?)))
        else {
            if let Some(address) = user.pc.map(ProcessAddr) {
                let frame_address = FrameAddress { address, is_return: false };
                let site = self.cache.user(frame_address, &mut last_mapping, space_at_time, sites);
                self.push(site, frame_address);
            }
            return StackEnd::Broken;
        };
        // The copy is cold, and each frame tells where the next is. But they mostly lie where they did last time.
        let recent = recent_index(sample);
        let mut frame_ends = std::mem::take(&mut self.recent[recent].frame_ends);
        for end in frame_ends.drain(..) {
            unwinder.prefetch_frame(end);
        }
        let lacks_registers = user.captured.is_some_and(|captured| captured.lacks_registers);
        if lacks_registers {
            unwinder.forget_registers();
        }
        let max_frames = MAX_SPARE_FRAMES + user.memory.map_or(0, <[u8]>::len) / 8;
        let ending = loop {
            let frame_address = unwinder.frame_address;
            let site = self.cache.user(frame_address, &mut last_mapping, space_at_time, sites);
            self.push(site, frame_address);
            let rule = self.rules.get(site, arch, sites, &mut self.cache);
            if lacks_registers && rule.is_some_and(|rule| unwinder.lacks_frame_pointer_for(rule)) {
                unwinder.set_frame_pointer(self.frame_pointers.find(site, &unwinder, sites, &mut self.cache));
            }
            match unwinder.step(rule) {
                Ok(()) if self.stack.len() < max_frames => frame_ends.push(unwinder.stack_pointer()),
                Ok(()) => break StackEnd::Broken,
                Err(ending) => break ending,
            }
        };
        self.recent[recent].frame_ends = frame_ends;
        ending
    }
}

#[inline]
fn recent_index(sample: &Sample<'_>) -> usize {
    sample.tid.unwrap_or(0) as usize % RECENT_THREADS
}

#[inline]
fn common_suffix(a: &[Word], b: &[Word]) -> usize {
    let blocks = a.as_rchunks::<4>().1.iter().rev().zip(b.as_rchunks::<4>().1.iter().rev());
    let whole = 4 * blocks.take_while(|(a, b)| a == b).count();
    let words = a[..a.len() - whole].iter().rev().zip(b[..b.len() - whole].iter().rev());
    whole + words.take_while(|(a, b)| a == b).count()
}
