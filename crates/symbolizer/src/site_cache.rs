//! From addresses to sites, for one worker.
//!
//! Entries are keyed by module and offset, never by process address, so none can outlive its
//! mapping through `dlopen`, `exec` or a reused pid.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{
    AddressSpace, CodeSite, CpuMode, FileOffset, KernelSpace, Mapping, Module, ModuleKind, ProcessAddr, Site,
    SiteId, SiteTable,
};

use crate::registry::ModuleRegistry;
use crate::site_index::{SiteIndex, SiteKey};
use crate::symbol_source::SymbolSource;

/// The low bits of a key's owner, which hold the generation of JIT code.
const GENERATION_BITS: u32 = 28;

pub(crate) struct SiteCache {
    pub registry: Arc<ModuleRegistry>,
    /// The sites, indexed by `is_return`. Return addresses are kept apart, since they are fewer and far hotter.
    known: [SiteIndex; 2],
    sources: HashMap<u64, Option<Arc<SymbolSource>>>,
    /// The generation of each JIT module's perf map, as it was last seen.
    map_generations: HashMap<u64, u32>,
    hypervisor: Arc<Module>,
    guest_kernel: Arc<Module>,
    guest_user: Arc<Module>,
    pub new_modules: Vec<Arc<Module>>,
    /// Set on meeting an address whose site depends on the time.
    pub depends_on_time: bool,
}

/// The mapping of the previous frame, in which the next frame mostly lies too.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LastMapping {
    start: u64,
    len: u64,
    /// The key of `start`.
    first: SiteKey,
}

impl LastMapping {
    #[inline(always)]
    fn key_of(&self, frame_address: FrameAddress) -> Option<SiteKey> {
        let offset = self.first.offset.wrapping_add(frame_address.address.0.wrapping_sub(self.start));
        (frame_address.instruction().0.wrapping_sub(self.start) < self.len)
            .then_some(SiteKey { offset, ..self.first })
    }
}

/// An address space at the time of a sample.
#[derive(Clone, Copy)]
pub(crate) struct SpaceAtTime<'a> {
    pub space: &'a AddressSpace,
    pub time: Option<u64>,
}

/// One address of a stack.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FrameAddress {
    pub address: ProcessAddr,
    pub is_return: bool,
}

impl FrameAddress {
    /// An address inside the instruction that the frame is executing.
    #[inline]
    pub fn instruction(self) -> ProcessAddr {
        ProcessAddr(self.address.0.wrapping_sub(self.is_return.into()))
    }
}

impl SiteCache {
    pub fn new(registry: Arc<ModuleRegistry>) -> Self {
        let foreign =
            |name: &str| Arc::new(Module::new(name.as_bytes().into(), ModuleKind::Foreign, Arc::default()));
        Self {
            registry,
            known: Default::default(),
            sources: HashMap::default(),
            map_generations: HashMap::default(),
            hypervisor: foreign("[hypervisor]"),
            guest_kernel: foreign("[guest.kernel.kallsyms]"),
            guest_user: foreign("[guest]"),
            new_modules: Vec::new(),
            depends_on_time: false,
        }
    }

    /// Prefetches the slot of an interrupted address.
    #[inline]
    pub fn prefetch(&self, frame_address: FrameAddress, last_mapping: &LastMapping) {
        if let Some(key) = last_mapping.key_of(frame_address) {
            self.known[0].prefetch(key);
        }
    }

    /// The site of an address in user mode. `last_mapping` has to be empty, or of the same version of the
    /// address space.
    #[inline(always)]
    pub fn user(
        &mut self,
        frame_address: FrameAddress,
        last_mapping: &mut LastMapping,
        space_at_time: SpaceAtTime<'_>,
        sites: &mut SiteTable,
    ) -> SiteId {
        match last_mapping
            .key_of(frame_address)
            .and_then(|key| self.known[usize::from(frame_address.is_return)].get(key))
        {
            Some(known) => known,
            None => self.search(frame_address, last_mapping, space_at_time, sites),
        }
    }

    #[inline(never)]
    fn search(
        &mut self,
        frame_address: FrameAddress,
        last_mapping: &mut LastMapping,
        space_at_time: SpaceAtTime<'_>,
        sites: &mut SiteTable,
    ) -> SiteId {
        let Some(mapping @ Mapping { module, start, end, .. }) =
            space_at_time.space.find(frame_address.instruction())
        else {
            let key = SiteKey { owner: 0, offset: frame_address.address.0 };
            let site = Site::Unmapped(frame_address.address);
            return self.known[0].get(key).unwrap_or_else(|| self.known[0].insert(key, sites.push(site)));
        };
        let generation = match module.kind {
            ModuleKind::Jit { dump: Some(_), .. } => {
                self.generation(module, frame_address, space_at_time.time)
            }
            _ => {
                let generation = self.map_generation(module);
                let first = key_of(module, mapping.offset, generation);
                *last_mapping = LastMapping { start: start.0, len: end.0 - start.0, first };
                generation
            }
        };
        self.code(
            module,
            mapping.file_offset(frame_address.address),
            frame_address.is_return,
            generation,
            sites,
        )
    }

    /// The site of an address in any mode but the user's.
    #[inline]
    pub fn privileged(
        &mut self,
        frame_address: FrameAddress,
        mode: CpuMode,
        kernel: &KernelSpace,
        sites: &mut SiteTable,
    ) -> SiteId {
        let as_offset = FileOffset(frame_address.address.0);
        let foreign = match (mode, kernel.loaded.find(frame_address.instruction())) {
            (CpuMode::Hypervisor, _) => self.hypervisor.clone(),
            (CpuMode::GuestKernel, _) => self.guest_kernel.clone(),
            (CpuMode::GuestUser, _) => self.guest_user.clone(),
            (_, Some(loaded)) => {
                return self.code(
                    &loaded.module,
                    loaded.file_offset(frame_address.address),
                    frame_address.is_return,
                    0,
                    sites,
                );
            }
            (_, None) => return self.code(&kernel.image, as_offset, frame_address.is_return, 0, sites),
        };
        self.code(&foreign, as_offset, false, 0, sites)
    }

    #[inline(always)]
    fn code(
        &mut self,
        module: &Arc<Module>,
        offset: FileOffset,
        is_return: bool,
        generation: u32,
        sites: &mut SiteTable,
    ) -> SiteId {
        match self.known[usize::from(is_return)].get(key_of(module, offset, generation)) {
            Some(known) => known,
            None => self.add(CodeSite { module: module.clone(), offset, is_return, generation }, sites),
        }
    }

    #[cold]
    fn add(&mut self, site: CodeSite, sites: &mut SiteTable) -> SiteId {
        self.sources.entry(site.module.id).or_insert_with(|| {
            self.new_modules.push(site.module.clone());
            None
        });
        let key = key_of(&site.module, site.offset, site.generation);
        self.known[usize::from(site.is_return)].insert(key, sites.push(Site::Code(site)))
    }

    fn generation(&mut self, module: &Arc<Module>, frame_address: FrameAddress, time: Option<u64>) -> u32 {
        match &**self.symbol_source(module) {
            SymbolSource::Jit(jit) if jit.has_history() => {
                let generation = jit.generation(frame_address.instruction().0, time);
                self.depends_on_time = true;
                generation
            }
            _ => 0,
        }
    }

    /// While a trace is being written, a JIT's addresses become new sites when its perf map is written anew, so
    /// that they are named anew.
    #[inline]
    fn map_generation(&mut self, module: &Arc<Module>) -> u32 {
        if !matches!(module.kind, ModuleKind::Jit { .. }) || self.registry.options.recorded_until.is_some() {
            return 0;
        }
        if let Some(&known) = self.map_generations.get(&module.id) {
            return known;
        }
        let SymbolSource::Jit(jit) = &*self.registry.symbol_source(module) else { return 0 };
        let generation = jit.map_generation() % (1 << GENERATION_BITS);
        self.map_generations.insert(module.id, generation);
        generation
    }

    /// Has each perf map looked at again when it is next needed. Returns whether any was in use.
    pub fn expire_map_generations(&mut self) -> bool {
        let had_any = !self.map_generations.is_empty();
        self.map_generations.clear();
        had_any
    }

    pub fn symbol_source(&mut self, module: &Arc<Module>) -> &Arc<SymbolSource> {
        self.sources.entry(module.id).or_default().get_or_insert_with(|| self.registry.symbol_source(module))
    }
}

/// No module has the id 0.
#[inline]
fn key_of(module: &Module, offset: FileOffset, generation: u32) -> SiteKey {
    SiteKey { owner: module.id << GENERATION_BITS | u64::from(generation), offset: offset.0 }
}
