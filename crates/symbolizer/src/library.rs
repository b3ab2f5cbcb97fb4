//! The modules of one trace, and what stands behind each.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::SystemTime;

use foldhash::HashMap;
use stackmill_debuginfo::{Binary, Detail, Finder, UnitCounts};
use stackmill_model::{Host, Inode, Module, ModuleKind};

use crate::backing::{Backing, Image, Standing};
use crate::jit::Jit;
use crate::kernel::Kernel;
use crate::shelf::{Search, Shelf, lock, once};
use crate::{files, vdso};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub no_inline: bool,
    pub no_demangle: bool,
    pub lines: bool,
    /// Show unnamed frames with their offsets.
    pub addresses: bool,
    /// Searched for binaries and debug files, by name and by build ID.
    pub folders: Vec<PathBuf>,
    pub sysroot: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    /// When the trace was last written. A binary changed since then is not the recorded one.
    pub recorded_until: Option<SystemTime>,
    /// These two exist only to measure what the cache and the index buy.
    pub without_rule_cache: bool,
    pub without_inline_index: bool,
}

type Cell = Arc<OnceLock<Arc<Backing>>>;

#[derive(Debug, Default)]
struct Backings {
    by_module: HashMap<u64, (Weak<Module>, Cell)>,
    /// The number of entries at which to look for those of modules that have gone.
    sweep_at: usize,
}

#[derive(Debug)]
pub struct Library {
    pub(crate) options: Options,
    pub(crate) finder: Arc<Finder>,
    pub(crate) shelf: Arc<Shelf>,
    backings: Mutex<Backings>,
    kernels: Mutex<HashMap<Host, Arc<OnceLock<Arc<Kernel>>>>>,
}

impl Library {
    pub fn new(options: Options, shelf: Arc<Shelf>) -> Self {
        let (sysroot, folders) = (options.sysroot.clone(), options.folders.clone());
        let finder = Arc::new(Finder { sysroot, folders, debuginfod: shelf.debuginfod.clone() });
        Self { options, finder, shelf, backings: Mutex::default(), kernels: Mutex::default() }
    }

    pub(crate) fn detail(&self) -> Detail {
        let Options { no_inline, lines, without_inline_index, .. } = self.options;
        Detail { inlines: !no_inline, lines, indexed: !without_inline_index }
    }

    pub(crate) fn backing(&self, module: &Arc<Module>) -> Arc<Backing> {
        let cell = {
            let mut backings = lock(&self.backings);
            if backings.by_module.len() > backings.sweep_at {
                backings.by_module.retain(|_, (module, _)| module.strong_count() > 0);
                backings.sweep_at = 2 * backings.by_module.len() + 64;
            }
            backings
                .by_module
                .entry(module.id)
                .or_insert_with(|| (Arc::downgrade(module), Cell::default()))
                .1
                .clone()
        };
        cell.get_or_init(|| Arc::new(self.find(module))).clone()
    }

    fn find(&self, module: &Module) -> Backing {
        let kernel =
            || once(&self.kernels, Host::clone(&module.host), || Arc::new(Kernel::find(&module.host, self)));
        match &module.kind {
            ModuleKind::File { inode } => self.find_file(module, *inode),
            ModuleKind::Vdso { is_64_bit } => vdso::find(module, *is_64_bit, self, kernel),
            ModuleKind::Jit { pid, dump } => {
                Backing::Jit(Box::new(Jit::find(*pid, dump.as_ref(), &self.finder)))
            }
            ModuleKind::Kernel => Backing::Kernel(kernel()),
            ModuleKind::KernelModule { start } => kernel().module(module, *start, self),
            ModuleKind::KernelSymbol { name } => Backing::Named(name.clone()),
            ModuleKind::Foreign => Backing::Foreign,
        }
    }

    fn find_file(&self, module: &Module, inode: Option<Inode>) -> Backing {
        let Some(build_id) = module.build_id.clone() else { return files::find(module, inode, self) };
        let search = Search { build_id, path: module.path.clone(), folders: self.finder.folders.clone() };
        if let Some(binary) = self.shelf.recall(&search) {
            return Backing::Image(Image { binary, shift: None, is_verified: true });
        }
        let backing = files::find(module, inode, self);
        if let Backing::Image(Image { binary, shift: None, is_verified: true }) = &backing {
            self.shelf.remember(search, binary);
        }
        backing
    }

    pub fn shelve(&self, elf: stackmill_debuginfo::Elf, home: PathBuf) -> Arc<Binary> {
        self.shelf.share(Binary::new(elf, home, self.finder.clone()))
    }

    /// Those that are searched by file name.
    pub fn folders(&self) -> &[PathBuf] {
        &self.finder.folders
    }

    /// The paths under which files of a build are sought. `id` is hexadecimal.
    pub fn places_of_build(&self, id: &str) -> Vec<PathBuf> {
        let pairs = id.as_bytes().chunks(2).map(str::from_utf8);
        let id = Vec::from_iter(pairs.filter_map(|pair| u8::from_str_radix(pair.ok()?, 16).ok()));
        self.finder.by_build_id(&id, &["", ".debug", "/debug", "/elf", "/vdso", "/kallsyms"])
    }

    /// Opens and unpacks what naming the module will need, so that it can overlap with reading.
    pub fn prepare(&self, module: &Arc<Module>) {
        self.backing(module).binary().inspect(|binary| binary.prepare());
    }

    /// Where a module's names come from, or why there are none.
    pub fn standing(&self, module: &Arc<Module>) -> Standing {
        self.backing(module).standing()
    }

    /// Summed over the binaries in use.
    pub fn unit_counts(&self) -> UnitCounts {
        let backings: Vec<_> =
            lock(&self.backings).by_module.values().filter_map(|(_, cell)| cell.get().cloned()).collect();
        let binaries = backings.iter().filter_map(|backing| backing.binary());
        let distinct: HashMap<_, _> = binaries.map(|binary| (Arc::as_ptr(binary), binary)).collect();
        let mut counts = UnitCounts::default();
        distinct.values().for_each(|binary| counts += binary.unit_counts());
        counts
    }
}
