//! The modules of one trace, and the source of names for each.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::SystemTime;

use foldhash::HashMap;
use stackmill_debuginfo::{Binary, Detail, Finder, UnitCounts};
use stackmill_model::{Host, Inode, Module, ModuleKind, ModuleName};
use stackmill_sys::HeldFiles;
use stackmill_sys::threads::lock;

use crate::binary_cache::{BinaryCache, BinaryLookup, once};
use crate::jit::Jit;
use crate::kernel::Kernel;
use crate::symbol_source::{ModuleImage, SymbolSource, SymbolStatus};
use crate::{mapped_file, vdso};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub no_inline: bool,
    pub no_demangle: bool,
    pub lines: bool,
    /// Show unnamed frames with their offsets.
    pub addresses: bool,
    /// Show unnamed frames with the addresses of their functions.
    pub split_unnamed: bool,
    /// A runtime may write its map only as it ends. So JIT code is put into a module named after that map, and where it
    /// comes back without a name, it is looked up again.
    pub names_jit_late: bool,
    pub held_files: Arc<HeldFiles>,
    /// The folders that are searched for binaries and debug files, by name and by build ID.
    pub folders: Vec<PathBuf>,
    pub sysroot: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    /// When the trace was last written. A binary changed since then is not the recorded one.
    pub recorded_until: Option<SystemTime>,
    /// Only to measure what the cache of unwind rules buys.
    pub without_rule_cache: bool,
    /// Only to measure what the index of inlined calls buys.
    pub without_inline_index: bool,
}

type LazySource = Arc<OnceLock<Arc<SymbolSource>>>;

#[derive(Debug, Default)]
struct SourceTable {
    by_module: HashMap<u64, (Weak<Module>, LazySource)>,
    /// The number of entries at which to drop the entries of modules that have gone.
    sweep_at: usize,
}

#[derive(Debug)]
pub struct ModuleRegistry {
    pub(crate) options: Options,
    pub(crate) finder: Arc<Finder>,
    pub(crate) binary_cache: Arc<BinaryCache>,
    sources: Mutex<SourceTable>,
    /// The modules that stand for those that a profile only names.
    named: Mutex<HashMap<ModuleName, Arc<Module>>>,
    kernels: Mutex<HashMap<Host, Arc<OnceLock<Arc<Kernel>>>>>,
}

impl ModuleRegistry {
    pub fn new(options: Options, binary_cache: Arc<BinaryCache>) -> Self {
        let finder = Arc::new(Finder {
            sysroot: options.sysroot.clone(),
            folders: options.folders.clone(),
            debuginfod: binary_cache.debuginfod.clone(),
            cache: binary_cache.on_disk.clone(),
        });
        Self {
            options,
            finder,
            binary_cache,
            sources: Mutex::default(),
            named: Mutex::default(),
            kernels: Mutex::default(),
        }
    }

    pub(crate) fn detail(&self) -> Detail {
        let Options { no_inline, lines, without_inline_index, .. } = self.options;
        Detail { inlines: !no_inline, lines, indexed: !without_inline_index }
    }

    pub(crate) fn symbol_source(&self, module: &Arc<Module>) -> Arc<SymbolSource> {
        let cell = {
            let mut sources = lock(&self.sources);
            if sources.by_module.len() > sources.sweep_at {
                sources.by_module.retain(|_, (module, _)| module.strong_count() > 0);
                sources.sweep_at = 2 * sources.by_module.len() + 64;
            }
            let (_, cell) = sources
                .by_module
                .entry(module.id)
                .or_insert_with(|| (Arc::downgrade(module), LazySource::default()));
            cell.clone()
        };
        cell.get_or_init(|| Arc::new(self.find(module))).clone()
    }

    fn find(&self, module: &Module) -> SymbolSource {
        let kernel =
            || once(&self.kernels, Host::clone(&module.host), || Arc::new(Kernel::find(&module.host, self)));
        match &module.kind {
            ModuleKind::File { inode } => self.find_file(module, *inode),
            ModuleKind::Image => match self.find_file(module, None) {
                SymbolSource::Image(image) => SymbolSource::Image(ModuleImage {
                    shift: Some(image.binary.elf.base_address().0),
                    ..image
                }),
                missing => missing,
            },
            ModuleKind::Vdso { is_64_bit } => vdso::find(module, *is_64_bit, self, kernel),
            ModuleKind::Jit { pid, dump } => {
                SymbolSource::Jit(Box::new(Jit::find(*pid, dump.as_ref(), &self.finder, self.options.lines)))
            }
            ModuleKind::Kernel => SymbolSource::Kernel(kernel()),
            ModuleKind::KernelModule { start } => kernel().module(module, *start, self),
            ModuleKind::KernelSymbol { name } => SymbolSource::Named(name.clone()),
            ModuleKind::Foreign => SymbolSource::Foreign,
        }
    }

    fn find_file(&self, module: &Module, inode: Option<Inode>) -> SymbolSource {
        let Some(build_id) = module.build_id.clone() else { return mapped_file::find(module, inode, self) };
        let lookup =
            BinaryLookup { build_id, path: module.path.clone(), folders: self.finder.folders.clone() };
        if let Some(binary) = self.binary_cache.find_by_lookup(&lookup) {
            return SymbolSource::Image(ModuleImage { binary, shift: None, is_verified: true });
        }
        let symbol_source = mapped_file::find(module, inode, self);
        if let SymbolSource::Image(ModuleImage { binary, shift: None, is_verified: true }) = &symbol_source {
            self.binary_cache.add_lookup(lookup, binary);
        }
        symbol_source
    }

    /// The binary of a module that has already been named, as in a stored profile.
    pub fn binary_named(&self, name: &ModuleName) -> Option<Arc<Binary>> {
        let new_module = || {
            let host = Arc::new(Host { is_unstated: true, ..Host::default() });
            let module = Module::new(name.path.clone(), ModuleKind::File { inode: None }, host);
            // An empty mapping at the start would fit no file, and this one fits any.
            Arc::new(Module { build_id: name.build_id.clone(), span: (0, u64::MAX), ..module })
        };
        let module = lock(&self.named).entry(name.clone()).or_insert_with(new_module).clone();
        match &*self.symbol_source(&module) {
            SymbolSource::Image(image) if image.shift.is_none() => Some(image.binary.clone()),
            _ => None,
        }
    }

    /// The source of names for a module that [`Options::names_jit_late`] has named.
    pub(crate) fn jit_named(&self, name: &ModuleName) -> Option<Arc<SymbolSource>> {
        let pid =
            str::from_utf8(name.path.strip_prefix(b"perf-")?.strip_suffix(b".map")?).ok()?.parse().ok()?;
        let new_module =
            || Arc::new(Module::new(name.path.clone(), ModuleKind::Jit { pid, dump: None }, Arc::default()));
        let module = lock(&self.named).entry(name.clone()).or_insert_with(new_module).clone();
        Some(self.symbol_source(&module))
    }

    pub fn share_binary(&self, elf: stackmill_debuginfo::Elf, installed_at: PathBuf) -> Arc<Binary> {
        self.binary_cache.share(Binary::new(elf, installed_at, self.finder.clone()))
    }

    /// The folders that are searched by file name.
    pub fn folders(&self) -> &[PathBuf] {
        &self.finder.folders
    }

    /// The paths under which files of a build are sought. `id` is hexadecimal.
    pub fn places_of_build(&self, id: &str) -> Vec<PathBuf> {
        let Some(id) = stackmill_model::BuildId::from_hex(id.as_bytes()) else { return Vec::new() };
        self.finder.by_build_id(&id.0, &["", ".debug", "/debug", "/elf", "/vdso", "/kallsyms"])
    }

    /// Opens and unpacks what naming the module will need, so that it can overlap with reading.
    pub fn prepare(&self, module: &Arc<Module>) {
        if let Some(binary) = self.symbol_source(module).binary() {
            binary.prepare();
        }
    }

    /// Where a module's names come from, or why there are none.
    pub fn symbol_status(&self, module: &Arc<Module>) -> SymbolStatus {
        self.symbol_source(module).symbol_status()
    }

    /// The counts of DWARF units, summed over the binaries in use.
    pub fn unit_counts(&self) -> UnitCounts {
        let sources: Vec<_> =
            lock(&self.sources).by_module.values().filter_map(|(_, cell)| cell.get().cloned()).collect();
        let binaries = sources.iter().filter_map(|symbol_source| symbol_source.binary());
        let distinct: HashMap<_, _> = binaries.map(|binary| (Arc::as_ptr(binary), binary)).collect();
        let mut counts = UnitCounts::default();
        for binary in distinct.values() {
            counts += binary.unit_counts();
        }
        counts
    }
}
