//! Names for the kernel and its modules, from sources that are known to be the recorded kernel's.

mod kallsyms;
mod running;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use stackmill_debuginfo::{Attempt, Elf, NameSource, Refusal, SearchPlace};
use stackmill_model::text::base_name;
use stackmill_model::{Host, Module, uncompressed_module_path};

pub use self::kallsyms::Kallsyms;
use self::running::RUNNING;
use crate::mapped_file::path_of;
use crate::registry::ModuleRegistry;
use crate::symbol_source::{ModuleImage, Status, SymbolSource, SymbolStatus};

/// Where `perf record --kcore` copies it to, in the folder that is the trace.
const KCORE_COPY: &str = "kcore_dir/kallsyms";

#[derive(Debug, Default)]
pub(crate) struct Kernel {
    pub image: Option<ModuleImage>,
    /// The symbols, and what is added to a recorded address to undo KASLR.
    symbols: Option<(Arc<Kallsyms>, u64)>,
    /// Whether the trace was recorded on this machine since it started.
    pub is_this_boot: bool,
    attempts: Vec<Attempt>,
}

impl Kernel {
    pub fn find(host: &Host, registry: &ModuleRegistry) -> Self {
        let mut kernel = Self::default();
        match &registry.options.kallsyms {
            Some(path) => {
                kernel.try_kallsyms(path.as_path(), registry.binary_cache.kallsyms(path), |table| {
                    // Without an anchor, the user's word is all there is.
                    host.kernel_anchor.as_ref().map_or(Ok(0), |_| shift_in(table, host))
                })
            }
            None if let Some(text) = &host.kallsyms => {
                let table = Kallsyms::parse(text.to_vec(), "the trace".to_owned()).map(Arc::new);
                kernel.try_kallsyms(SearchPlace::KallsymsInTrace, table, |_| Ok(0));
            }
            None => kernel.find_kallsyms(host, registry),
        }
        kernel.find_image(host, registry);
        kernel
    }

    fn find_kallsyms(&mut self, host: &Host, registry: &ModuleRegistry) {
        let is_same_build = is_running(host).filter(|_| host.kernel_build_id.is_some());
        let table = if is_running(host) == Some(false) {
            Err(Refusal::OtherKernelRunning)
        } else {
            running_symbols(registry)
        };
        self.try_kallsyms(Path::new(RUNNING), table, |table| {
            // Without a build ID, the kernel has to lie exactly where the recorded one did.
            let ends_alike = || host.kernel_end.is_some_and(|end| table.has_symbol_at(end));
            match shift_in(table, host)? {
                shift if is_same_build == Some(true) => Ok(shift),
                0 if host.release.is_some() || ends_alike() => Ok(0),
                _ => Err(Refusal::OtherBoot),
            }
        });
        self.is_this_boot = matches!(self.symbols, Some((_, 0)));
        // The trace's own copy also has the modules as they were then.
        let mut copies = registry.finder.folders.iter().map(|folder| folder.join(KCORE_COPY));
        if let Some(path) = copies.rfind(|path| path.is_file()) {
            self.try_kallsyms(path.as_path(), registry.binary_cache.kallsyms(&path), |table| {
                if shift_in(table, host)? == 0 { Ok(0) } else { Err(Refusal::OtherBoot) }
            });
        }
        if self.symbols.is_none()
            && let Some(id) = &host.kernel_build_id
            && let Some(path) =
                registry.finder.by_build_id(&id.0, &["/kallsyms"]).into_iter().find(|path| path.is_file())
        {
            self.try_kallsyms(path.as_path(), registry.binary_cache.kallsyms(&path), |table| {
                shift_in(table, host)
            });
        }
        // With a copy of the right symbols, it is no fault that this machine has others.
        if self.symbols.is_some() {
            self.attempts.clear();
        }
    }

    fn try_kallsyms(
        &mut self,
        place: impl Into<SearchPlace>,
        table: Result<Arc<Kallsyms>, Refusal>,
        shift: impl FnOnce(&Kallsyms) -> Result<u64, Refusal>,
    ) {
        match table.and_then(|table| Ok((table.clone(), shift(&table)?))) {
            Ok(symbols) => self.symbols = Some(symbols),
            Err(refusal) => self.attempts.push(Attempt::refused(place, refusal)),
        }
    }

    fn find_image(&mut self, host: &Host, registry: &ModuleRegistry) {
        let id = host.kernel_build_id.as_ref().map(|id| &*id.0);
        let found = match (&registry.options.vmlinux, id) {
            (Some(path), _) => match Elf::open(path).map_err(Refusal::from) {
                Ok(elf) if id.is_none_or(|id| elf.has_build_id(id)) => Some(elf),
                opened => {
                    let refusal = opened.err().unwrap_or(Refusal::OtherKernelBuildId);
                    self.attempts.insert(0, Attempt::refused(path.as_path(), refusal));
                    None
                }
            },
            (None, Some(id)) => {
                let on_disk = installed_images(host, id, registry)
                    .iter()
                    .find_map(|path| Elf::open(path).ok().filter(|elf| elf.has_build_id(id)));
                // A kernel's debug file is huge, so it is downloaded only when nothing else gives names.
                if on_disk.is_none() && self.symbols.is_none() {
                    registry.finder.lone_debug_file(Path::new("vmlinux"), id)
                } else {
                    on_disk
                }
            }
            (None, None) => None,
        };
        self.image = found.and_then(|elf| {
            let path = elf.path.clone();
            let place = SearchPlace::File(path.clone());
            let binary = registry.share_binary(elf, path);
            let shift = match &host.kernel_anchor {
                Some((name, address)) => {
                    let linked = binary.address_of_symbol(name).ok_or_else(|| lacks_anchor(name));
                    linked.map(|linked| linked.0.wrapping_sub(*address))
                }
                None => registry.options.vmlinux.as_ref().map(|_| 0).ok_or(Refusal::NoAnchorRecorded),
            };
            let refuse = |refusal| self.attempts.insert(0, Attempt::refused(place, refusal));
            let shift = shift.map_err(refuse).ok()?;
            Some(ModuleImage { binary, shift: Some(shift), is_verified: id.is_some() })
        });
    }

    /// The name of an address that lies in no recorded module.
    pub fn symbol(&self, address: u64) -> Option<&[u8]> {
        let (table, shift) = self.symbols.as_ref()?;
        // Only the image moves as a whole from boot to boot.
        table
            .find(address.wrapping_add(*shift))
            .filter(|symbol| symbol.module.is_none() || *shift == 0)
            .map(|symbol| symbol.name)
    }

    pub fn module(&self, module: &Module, start: u64, registry: &ModuleRegistry) -> SymbolSource {
        let path = module_file(&module.path);
        let name = base_name(&path).strip_suffix(b".ko").unwrap_or_default().replace("-", "_");
        let kallsyms = match &self.symbols {
            Some((symbols, 0)) => Some(symbols.clone()),
            _ => None,
        };
        let mut attempts = Vec::new();
        if let Some(id) = &module.build_id {
            match registry.finder.kernel_module(path_of(&path), &id.0) {
                Ok(elf) => {
                    let binary = registry.share_binary(elf, path_of(&path).to_owned());
                    // Without DWARF the file knows no more than kallsyms, which also knows where the code was put.
                    let is_listed =
                        kallsyms.as_ref().is_some_and(|symbols| symbols.find_in(&name, start).is_some());
                    if !is_listed || binary.name_source() == NameSource::Dwarf {
                        return SymbolSource::Image(ModuleImage {
                            binary,
                            shift: Some(0),
                            is_verified: true,
                        });
                    }
                }
                Err(tried) => attempts = tried,
            }
        }
        match kallsyms {
            Some(symbols) => SymbolSource::KernelModule { symbols, name, start },
            None => {
                attempts.push(Attempt::not_found(SearchPlace::KallsymsOfBoot));
                SymbolSource::Missing(attempts)
            }
        }
    }

    pub fn symbol_status(&self) -> SymbolStatus {
        match (&self.image, &self.symbols) {
            (Some(image), _) => image.symbol_status(),
            (None, Some((table, _))) => SymbolStatus {
                source: Some(table.source.clone()),
                ..SymbolStatus::with_attempts(Status::Kallsyms, &self.attempts)
            },
            (None, None) => SymbolStatus::with_attempts(Status::Missing, &self.attempts),
        }
    }
}

impl ModuleRegistry {
    /// Reads this machine's kernel symbols if the trace will need them: Linux is slow to print them.
    pub fn expect_kernel(&self, host: &Host) {
        if self.options.kallsyms.is_none() && host.kallsyms.is_none() && is_running(host) == Some(true) {
            _ = running_symbols(self);
        }
    }
}

/// The path of a module's uncompressed file. perf writes `[snd_pcm]` for a module whose file it did not find.
fn module_file(recorded: &[u8]) -> Vec<u8> {
    match uncompressed_module_path(recorded) {
        Some(path) => path.to_vec(),
        None => [recorded.trim_with(|c| c == '[' || c == ']'), b".ko"].concat(),
    }
}

fn running_symbols(registry: &ModuleRegistry) -> Result<Arc<Kallsyms>, Refusal> {
    let shared = &registry.binary_cache;
    shared.running_kernel.get_or_init(|| running::symbols(shared.on_disk.as_ref()).map(Arc::new)).clone()
}

fn shift_in(table: &Kallsyms, host: &Host) -> Result<u64, Refusal> {
    let (name, address) = host.kernel_anchor.as_ref().ok_or(Refusal::NoAnchorRecorded)?;
    Ok(table.address_of(name).ok_or_else(|| lacks_anchor(name))?.wrapping_sub(*address))
}

fn lacks_anchor(name: &[u8]) -> Refusal {
    Refusal::NoAnchorSymbol { symbol: name.to_str_lossy().into_owned() }
}

/// Where distributions put an uncompressed kernel.
fn installed_images(host: &Host, id: &[u8], registry: &ModuleRegistry) -> Vec<PathBuf> {
    let mut paths = registry.finder.by_build_id(id, &[".debug", "/elf"]);
    paths.extend(registry.finder.folders.iter().map(|folder| folder.join("vmlinux")));
    if let Some(release) = &host.release {
        let installed = [
            format!("/usr/lib/debug/boot/vmlinux-{release}"),
            format!("/usr/lib/debug/lib/modules/{release}/vmlinux"),
            format!("/lib/modules/{release}/build/vmlinux"),
            format!("/boot/vmlinux-{release}"),
        ];
        paths.extend(installed.iter().flat_map(|path| registry.finder.rooted(Path::new(path))));
    }
    paths
}

pub(crate) fn running_release() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/osrelease").ok()?.trim().to_owned())
}

/// Whether this machine runs the recorded kernel; `None` if the trace does not say which that was.
pub(crate) fn is_running(host: &Host) -> Option<bool> {
    match (&host.kernel_build_id, stackmill_sys::kernel_build_id()) {
        // No more than 16 bytes, since a shorter ID may have been padded to 20.
        (Some(id), Some(own)) => Some(own.starts_with(&id.0[..id.0.len().min(16)])),
        _ => Some(Some(host.release.as_ref()?) == running_release().as_ref()),
    }
}
