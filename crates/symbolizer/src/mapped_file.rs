//! Finds the file behind a mapping, and decides whether it is the recorded one.

use std::cell::{Cell, RefCell};
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stackmill_debuginfo::{Elf, Refusal, Route, WantedBinary};
use stackmill_model::{Inode, Module};
use stackmill_sys::{MapsLine, maps_of};

use crate::kernel;
use crate::registry::ModuleRegistry;
use crate::symbol_source::{ModuleImage, SymbolSource};

const DELETED: &[u8] = b" (deleted)";

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn find(module: &Module, inode: Option<Inode>, registry: &ModuleRegistry) -> SymbolSource {
    let installed = module.path.strip_suffix(DELETED).unwrap_or(&module.path);
    let path = path_of(installed);
    let build_id = module.build_id.as_ref().map(|id| &*id.0);
    if let Some(image) = from_held_file(module, inode, registry) {
        return SymbolSource::Image(image);
    }
    let (offset, len) = module.span;
    let refused = RefCell::new(Vec::new());
    let is_verified = Cell::new(true);
    let verify = |file: &File, elf: &Elf, route| {
        let metadata = file.metadata()?;
        let identity = (metadata.dev(), metadata.ino());
        if !elf.fits_mapping(offset, len) {
            return Err(Refusal::OtherLayout);
        }
        let verdict = is_recorded_file(file, module, inode, registry);
        // The trace's folder often holds the very file that the recorded path led to.
        match &verdict {
            Err(refusal) if route == Route::Recorded || refused.borrow().contains(&identity) => {
                refused.borrow_mut().push(identity);
                return Err(refusal.clone());
            }
            _ => is_verified.set(verdict.is_ok() && (inode.is_some() || !module.host.is_unstated)),
        }
        Ok(())
    };
    let wanted =
        WantedBinary { path, build_id, aliases: in_live_process(module.pid, installed), verify: &verify };
    match registry.finder.binary(&wanted) {
        Ok(elf) => {
            // The debug files of a container lie in its own root.
            let installed_at = if elf.path.starts_with("/proc")
                && elf.path.ends_with(path.strip_prefix("/").unwrap_or(path))
            {
                elf.path.clone()
            } else {
                path.to_owned()
            };
            SymbolSource::Image(ModuleImage {
                binary: registry.share_binary(elf, installed_at),
                shift: None,
                is_verified: is_verified.get(),
            })
        }
        Err(attempts) => {
            from_debug_file_alone(module, path, registry).unwrap_or(SymbolSource::Missing(attempts))
        }
    }
}

/// The file that the recorder opened when it was mapped.
fn from_held_file(module: &Module, inode: Option<Inode>, registry: &ModuleRegistry) -> Option<ModuleImage> {
    let held_files = &registry.options.held_files;
    let held = match &module.build_id {
        Some(id) => held_files.get(&id.0),
        None => held_files.get(&inode?.key()),
    }?;
    let elf = Elf::from_file(&held.file, &held.path).ok()?;
    Some(ModuleImage {
        binary: registry.share_binary(elf, held.path.clone()),
        shift: None,
        is_verified: true,
    })
}

/// Without a build ID, only the file's identity on this machine can tell.
fn is_recorded_file(
    file: &File,
    module: &Module,
    inode: Option<Inode>,
    registry: &ModuleRegistry,
) -> Result<(), Refusal> {
    let metadata = file.metadata()?;
    match inode {
        Some(inode) => {
            // perf makes up the generation of its own records: 0 for what was mapped before it started, and
            // 1 for the files of `perf inject --jit`.
            let generation = stackmill_sys::inode_generation(file).filter(|_| inode.generation > 1);
            if metadata.ino() != inode.number
                || generation.is_some_and(|own| u64::from(own) != inode.generation)
            {
                return Err(Refusal::OtherInode);
            }
        }
        None if module.host.is_unstated => {}
        None if module.host.release.is_some() && module.host.release == kernel::running_release() => {}
        None => return Err(Refusal::OtherSystem),
    }
    match registry.options.recorded_until.zip(metadata.modified().ok()) {
        Some((recorded, modified)) if modified > recorded => Err(Refusal::ChangedSinceRecording),
        _ => Ok(()),
    }
}

/// Where a process that still runs keeps the file: in its own root, or, if deleted, only in its maps.
fn in_live_process(pid: i32, path: &[u8]) -> Vec<PathBuf> {
    let is_of_file = |line: &MapsLine| line.path.strip_suffix(DELETED).unwrap_or(&line.path).ends_with(path);
    let Some(MapsLine { addresses, .. }) = maps_of(pid).into_iter().find(is_of_file) else {
        return Vec::new();
    };
    let Range { start, end } = addresses;
    let in_root = [format!("/proc/{pid}/root").as_bytes(), path].concat();
    let mapped = [format!("/proc/{pid}/map_files/{start:x}-{end:x}"), format!("/proc/{pid}/exe")];
    [path_of(&in_root).to_owned()].into_iter().chain(mapped.map(PathBuf::from)).collect()
}

/// The debug file of a missing binary. It gives names, though no unwinding unless it holds `.debug_frame`.
fn from_debug_file_alone(module: &Module, path: &Path, registry: &ModuleRegistry) -> Option<SymbolSource> {
    let elf = registry.finder.lone_debug_file(path, &module.build_id.as_ref()?.0)?;
    let (offset, len) = module.span;
    let shift = elf.address_of_code_mapping(len)?.0.wrapping_sub(offset);
    Some(SymbolSource::Image(ModuleImage {
        binary: registry.share_binary(elf, path.to_owned()),
        shift: Some(shift),
        is_verified: true,
    }))
}
