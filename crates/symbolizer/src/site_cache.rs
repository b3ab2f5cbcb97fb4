//! From addresses to sites, for one worker.
//!
//! Entries are keyed by module and offset, never by process address, so none can outlive its
//! mapping through `dlopen`, `exec` or a reused pid.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{
    AddressSpace, CodeSite, FileOffset, KernelSpace, Mapping, Mode, Module, ModuleKind, ProcessAddr, Site,
    SiteId, SiteTable,
};

use crate::registry::ModuleRegistry;
use crate::site_index::{Key, SiteIndex};
use crate::symbol_source::SymbolSource;

pub(crate) struct SiteCache {
    pub registry: Arc<ModuleRegistry>,
    /// Interrupted addresses, and apart from them return addresses, which are fewer and far hotter.
    known: [SiteIndex; 2],
    backings: HashMap<u64, Option<Arc<SymbolSource>>>,
    foreign: [Arc<Module>; 3],
    pub new_modules: Vec<Arc<Module>>,
    /// Set on meeting an address whose site depends on the time.
    pub met_history: bool,
}

/// What the last mapping met makes of its addresses. Most frames lie in the same one as the last.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    start: u64,
    len: u64,
    /// The key of `start`.
    first: Key,
}

impl Span {
    #[inline(always)]
    fn key_of(&self, pointer: Pointer) -> Option<Key> {
        let offset = self.first.offset.wrapping_add(pointer.address.0.wrapping_sub(self.start));
        (pointer.instruction().0.wrapping_sub(self.start) < self.len).then_some(Key { offset, ..self.first })
    }
}

/// An address space at the time of a sample.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub space: &'a AddressSpace,
    pub time: Option<u64>,
}

/// One address of a stack.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pointer {
    pub address: ProcessAddr,
    pub is_return: bool,
}

impl Pointer {
    /// An address inside the instruction that the frame is executing.
    #[inline]
    pub fn instruction(self) -> ProcessAddr {
        ProcessAddr(self.address.0.wrapping_sub(self.is_return.into()))
    }
}

impl SiteCache {
    pub fn new(registry: Arc<ModuleRegistry>) -> Self {
        let foreign = ["[hypervisor]", "[guest.kernel.kallsyms]", "[guest]"]
            .map(|name| Arc::new(Module::new(name.as_bytes().into(), ModuleKind::Foreign, Arc::default())));
        let (known, backings) = Default::default();
        Self { registry, known, backings, foreign, new_modules: Vec::new(), met_history: false }
    }

    /// Starts the fetch of what an interrupted address will need.
    #[inline]
    pub fn prefetch(&self, pointer: Pointer, span: &Span) {
        span.key_of(pointer).into_iter().for_each(|key| self.known[0].prefetch(key));
    }

    /// `span` has to be empty, or of the same version of the address space.
    #[inline(always)]
    pub fn user(
        &mut self,
        pointer: Pointer,
        span: &mut Span,
        setting: Setting<'_>,
        sites: &mut SiteTable,
    ) -> SiteId {
        match span.key_of(pointer).and_then(|key| self.known[usize::from(pointer.is_return)].get(key)) {
            Some(known) => known,
            None => self.search(pointer, span, setting, sites),
        }
    }

    #[inline(never)]
    fn search(
        &mut self,
        pointer: Pointer,
        span: &mut Span,
        setting: Setting<'_>,
        sites: &mut SiteTable,
    ) -> SiteId {
        let Some(mapping @ Mapping { module, start, end, .. }) = setting.space.find(pointer.instruction())
        else {
            let (key, site) = (Key { owner: 0, offset: pointer.address.0 }, Site::Unmapped(pointer.address));
            return self.known[0].get(key).unwrap_or_else(|| self.known[0].insert(key, sites.push(site)));
        };
        let generation = match module.kind {
            ModuleKind::Jit { dump: Some(_), .. } => self.generation(module, pointer, setting.time),
            _ => {
                *span =
                    Span { start: start.0, len: end.0 - start.0, first: key_of(module, mapping.offset, 0) };
                0
            }
        };
        self.code(module, mapping.file_offset(pointer.address), pointer.is_return, generation, sites)
    }

    /// For any mode but the user's.
    #[inline]
    pub fn privileged(
        &mut self,
        pointer: Pointer,
        mode: Mode,
        kernel: &KernelSpace,
        sites: &mut SiteTable,
    ) -> SiteId {
        let as_offset = FileOffset(pointer.address.0);
        let foreign = match (mode, kernel.loaded.find(pointer.instruction())) {
            (Mode::Hypervisor, _) => 0,
            (Mode::GuestKernel, _) => 1,
            (Mode::GuestUser, _) => 2,
            (_, Some(loaded)) => {
                return self.code(
                    &loaded.module,
                    loaded.file_offset(pointer.address),
                    pointer.is_return,
                    0,
                    sites,
                );
            }
            (_, None) => return self.code(&kernel.image, as_offset, pointer.is_return, 0, sites),
        };
        self.code(&self.foreign[foreign].clone(), as_offset, false, 0, sites)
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
        self.backings.entry(site.module.id).or_insert_with(|| {
            self.new_modules.push(site.module.clone());
            None
        });
        let key = key_of(&site.module, site.offset, site.generation);
        self.known[usize::from(site.is_return)].insert(key, sites.push(Site::Code(site)))
    }

    fn generation(&mut self, module: &Arc<Module>, pointer: Pointer, time: Option<u64>) -> u32 {
        match &**self.symbol_source(module) {
            SymbolSource::Jit(jit) if jit.has_history() => {
                let generation = jit.generation(pointer.instruction().0, time);
                self.met_history = true;
                generation
            }
            _ => 0,
        }
    }

    pub fn symbol_source(&mut self, module: &Arc<Module>) -> &Arc<SymbolSource> {
        self.backings.entry(module.id).or_default().get_or_insert_with(|| self.registry.symbol_source(module))
    }
}

/// No module has the id 0.
#[inline]
fn key_of(module: &Module, offset: FileOffset, generation: u32) -> Key {
    Key { owner: module.id << 28 | u64::from(generation), offset: offset.0 }
}
