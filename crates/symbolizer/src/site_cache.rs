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

use crate::backing::Backing;
use crate::library::Library;

pub(crate) struct SiteCache {
    pub library: Arc<Library>,
    /// By the module's id, the incarnation and the kind of address, packed; and the offset.
    known: HashMap<(u64, u64), SiteId>,
    backings: HashMap<u64, Option<Arc<Backing>>>,
    foreign: [Arc<Module>; 3],
    pub new_modules: Vec<Arc<Module>>,
    /// Set on meeting an address whose site depends on the time.
    pub met_history: bool,
}

/// Finds the mappings of a stack's addresses, most of which lie in the same one as the last.
pub(crate) struct MappingCursor<'a> {
    space: &'a AddressSpace,
    last: Option<&'a Mapping>,
}

impl<'a> MappingCursor<'a> {
    pub fn new(space: &'a AddressSpace) -> Self {
        Self { space, last: None }
    }

    #[inline]
    pub fn find(&mut self, address: ProcessAddr) -> Option<&'a Mapping> {
        if !self.last.is_some_and(|last| last.contains(address)) {
            self.last = self.space.find(address);
        }
        self.last
    }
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
    pub fn new(library: Arc<Library>) -> Self {
        let foreign = ["[hypervisor]", "[guest.kernel.kallsyms]", "[guest]"]
            .map(|name| Arc::new(Module::new(name.as_bytes().into(), ModuleKind::Foreign, Arc::default())));
        let (known, backings) = Default::default();
        Self { library, known, backings, foreign, new_modules: Vec::new(), met_history: false }
    }

    #[inline]
    pub fn user(
        &mut self,
        pointer: Pointer,
        mapping: Option<&Mapping>,
        time: Option<u64>,
        sites: &mut SiteTable,
    ) -> SiteId {
        let Some(mapping) = mapping else {
            let address = pointer.address;
            return *self.known.entry((0, address.0)).or_insert_with(|| sites.push(Site::Unmapped(address)));
        };
        let incarnation = match mapping.module.kind {
            ModuleKind::Jit { dump: Some(_), .. } => self.incarnation(&mapping.module, pointer, time),
            _ => 0,
        };
        self.code(
            &mapping.module,
            mapping.file_offset(pointer.address),
            pointer.is_return,
            incarnation,
            sites,
        )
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

    #[inline]
    fn code(
        &mut self,
        module: &Arc<Module>,
        offset: FileOffset,
        is_return: bool,
        incarnation: u32,
        sites: &mut SiteTable,
    ) -> SiteId {
        let key = (module.id << 29 | u64::from(incarnation) << 1 | u64::from(is_return), offset.0);
        match self.known.get(&key) {
            Some(&known) => known,
            None => self.add(key, CodeSite { module: module.clone(), offset, is_return, incarnation }, sites),
        }
    }

    #[cold]
    fn add(&mut self, key: (u64, u64), site: CodeSite, sites: &mut SiteTable) -> SiteId {
        self.backings.entry(site.module.id).or_insert_with(|| {
            self.new_modules.push(site.module.clone());
            None
        });
        *self.known.entry(key).or_insert(sites.push(Site::Code(site)))
    }

    fn incarnation(&mut self, module: &Arc<Module>, pointer: Pointer, time: Option<u64>) -> u32 {
        match &**self.backing(module) {
            Backing::Jit(jit) if jit.has_history() => {
                let incarnation = jit.incarnation(pointer.instruction().0, time);
                self.met_history = true;
                incarnation
            }
            _ => 0,
        }
    }

    pub fn backing(&mut self, module: &Arc<Module>) -> &Arc<Backing> {
        self.backings.entry(module.id).or_default().get_or_insert_with(|| self.library.backing(module))
    }
}
