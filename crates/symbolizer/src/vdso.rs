//! The vDSO, which has no file. Our own will do if the kernel is the recorded one.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use stackmill_debuginfo::{Attempt, Elf, SearchPlace, WantedBinary};
use stackmill_model::Module;

use crate::kernel::{self, Kernel};
use crate::registry::ModuleRegistry;
use crate::symbol_source::{ModuleImage, SymbolSource};

const NAME: &str = "[vdso]";

pub(crate) fn find(
    module: &Module,
    is_64_bit: bool,
    registry: &ModuleRegistry,
    kernel: impl FnOnce() -> Arc<Kernel>,
) -> SymbolSource {
    let path = Path::new(NAME);
    let found = match &module.build_id {
        Some(id) => own().filter(|elf| elf.has_build_id(&id.0)).or_else(|| {
            let wanted =
                WantedBinary { path, build_id: Some(&id.0), aliases: Vec::new(), verify: &|_, _, _| Ok(()) };
            registry.finder.binary(&wanted).ok()
        }),
        None if is_64_bit != cfg!(target_pointer_width = "64") => None,
        None if kernel::is_running(&module.host).unwrap_or_else(|| kernel().is_this_boot) => own(),
        None => None,
    };
    match found {
        Some(elf) => SymbolSource::Image(ModuleImage {
            binary: registry.share_binary(elf, path.to_owned()),
            shift: None,
            is_verified: true,
        }),
        None => SymbolSource::Missing(vec![Attempt::not_found(SearchPlace::Vdso)]),
    }
}

/// The vDSO of this process.
fn own() -> Option<Elf> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let (start, end) = maps.lines().find(|line| line.ends_with(NAME))?.split(' ').next()?.split_once('-')?;
    let start = u64::from_str_radix(start, 16).ok()?;
    let end = u64::from_str_radix(end, 16).ok()?;
    let mut image = vec![0; usize::try_from(end.checked_sub(start)?).ok()?];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, start).ok()?;
    Elf::parse(image.into(), Path::new(NAME)).ok()
}
