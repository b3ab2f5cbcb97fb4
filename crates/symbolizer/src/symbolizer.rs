//! Gives a site its names.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use stackmill_debuginfo::{LinkAddr, SourceFrame};
use stackmill_model::names::demangle;
use stackmill_model::{
    CodeSite, FileOffset, Frame, Location, ModuleKind, ModuleName, Origin, Site, Text, is_injected_jit_code,
};

use crate::registry::{ModuleRegistry, Options};
use crate::symbol_cache::{SymbolCache, SymbolKey};
use crate::symbol_source::{ModuleImage, SymbolSource};

struct KnownModule {
    symbol_source: Arc<SymbolSource>,
    name: Arc<ModuleName>,
    symbol_cache: Option<Arc<SymbolCache>>,
}

/// One thread's naming, with its caches of modules and demangled names.
pub struct Symbolizer {
    registry: Arc<ModuleRegistry>,
    modules: HashMap<u64, Arc<KnownModule>>,
    /// Demangled names, by the address and length of the mangled name's bytes, which `modules` keeps alive.
    functions: HashMap<(usize, usize), Frame>,
    files: HashSet<Text>,
}

impl Symbolizer {
    pub fn new(registry: Arc<ModuleRegistry>) -> Self {
        Self {
            registry,
            modules: HashMap::default(),
            functions: HashMap::default(),
            files: HashSet::default(),
        }
    }

    pub fn name(&mut self, site: &Site) -> Arc<Location> {
        let with_address = self.registry.options.addresses;
        match site {
            Site::Code(site) => self.name_code(site),
            Site::Unmapped(address) => Arc::new(
                Location { address: Some(address.0), ..Location::default() }.into_unnamed(with_address),
            ),
            Site::Named(location) => self.apply_options(location),
        }
    }

    /// Applies the options to names that came with the trace.
    fn apply_options(&self, given: &Arc<Location>) -> Arc<Location> {
        let options = &self.registry.options;
        if given.is_unnamed && given.has_function_start() {
            return given.clone();
        }
        if given.is_unnamed {
            if let Some(frame) = options.names_jit_late.then(|| self.late_jit_frame(given)).flatten() {
                return Arc::new(Location {
                    frames: vec![frame],
                    is_unnamed: false,
                    ..Location::clone(given)
                });
            }
            let start = || {
                let binary = self.registry.binary_named(given.module.as_ref()?)?;
                Some(binary.function_of_stored_frame(binary.elf.address_of(given.offset?)?)?.start)
            };
            if let Some(start) = options.split_unnamed.then(start).flatten() {
                return Arc::new(Location::clone(given).into_unnamed_function(start));
            }
            return Arc::new(Location::clone(given).into_unnamed(options.addresses));
        }
        let convert = |frame: &Frame| {
            let Frame { function, linkage_name, .. } = match &frame.linkage_name {
                Some(mangled) if options.no_demangle => Frame::named(mangled.clone()),
                Some(_) => frame.clone(),
                None => self.frame_named(frame.function.clone()),
            };
            let (file, line) = if options.lines { (frame.file.clone(), frame.line) } else { (None, 0) };
            Frame { function, linkage_name, file, line, inlined: frame.inlined }
        };
        let mut frames = Vec::with_capacity(given.frames.len());
        frames.extend(given.frames.iter().filter(|frame| !(frame.inlined && options.no_inline)).map(convert));
        if frames == given.frames {
            given.clone()
        } else {
            Arc::new(Location { frames, module: given.module.clone(), ..**given })
        }
    }

    fn late_jit_frame(&self, given: &Location) -> Option<Frame> {
        let SymbolSource::Jit(jit) = &*self.registry.jit_named(given.module.as_ref()?)? else { return None };
        let address = given.address?;
        // Most addresses are those of returns, which belong to the call before them.
        let found = jit.frame(address.wrapping_sub(1), 0).or_else(|| jit.frame(address, 0))?;
        Some(self.frame_named(found.function))
    }

    fn name_code(&mut self, site: &CodeSite) -> Arc<Location> {
        let module = &site.module;
        let offset = site.offset.0;
        let known = self.modules.entry(module.id).or_insert_with(|| {
            let symbol_source = self.registry.symbol_source(module);
            let own_id = || Some(stackmill_model::BuildId(symbol_source.binary()?.elf.build_id.clone()?));
            let path = match module.kind {
                ModuleKind::Jit { pid, .. } if self.registry.options.names_jit_late => {
                    format!("perf-{pid}.map").as_bytes().into()
                }
                _ => module.path.clone(),
            };
            let name = ModuleName { path, build_id: own_id().or_else(|| module.build_id.clone()) };
            let symbol_cache =
                symbol_source.binary().and_then(|binary| self.registry.binary_cache.symbol_cache_of(binary));
            Arc::new(KnownModule { symbol_source, name: Arc::new(name), symbol_cache })
        });
        let known = known.clone();
        let (origin, offset_in_file, address) = match module.kind {
            ModuleKind::File { .. } | ModuleKind::Vdso { .. } => (Origin::User, Some(offset), None),
            ModuleKind::Image => {
                let in_file = match &*known.symbol_source {
                    SymbolSource::Image(image) => {
                        image.address(site.offset).and_then(|address| image.binary.elf.offset_of(address))
                    }
                    _ => None,
                };
                (Origin::User, in_file.or(Some(offset)), None)
            }
            ModuleKind::Jit { .. } => (Origin::Jit, None, Some(offset)),
            ModuleKind::KernelModule { start } => {
                (Origin::Kernel, Some(offset), Some(start.wrapping_add(offset)))
            }
            ModuleKind::Kernel | ModuleKind::KernelSymbol { .. } => (Origin::Kernel, None, Some(offset)),
            ModuleKind::Foreign if module.path.ends_with(b"kallsyms]") => {
                (Origin::Kernel, None, Some(offset))
            }
            ModuleKind::Foreign => (Origin::User, None, Some(offset)),
        };
        let origin = if is_injected_jit_code(&module.path) { Origin::Jit } else { origin };
        let location_of = |frames| Location {
            module: Some(known.name.clone()),
            offset: offset_in_file,
            address,
            origin,
            frames,
            is_unnamed: false,
        };
        let symbol_cache = match (&*known.symbol_source, &known.symbol_cache) {
            (SymbolSource::Image(image), Some(symbol_cache)) => {
                let Options { no_inline, no_demangle, lines, .. } = self.registry.options;
                let key = SymbolKey {
                    offset,
                    shift: image.shift,
                    is_return: site.is_return,
                    no_inline,
                    no_demangle,
                    lines,
                };
                Some((symbol_cache, key))
            }
            _ => None,
        };
        if let Some(earlier) = symbol_cache.and_then(|(symbol_cache, key)| symbol_cache.get(&key)) {
            // The same build can be installed under another path.
            let is_same = earlier.module.as_ref() == Some(&known.name) && earlier.address == address;
            return if is_same { earlier } else { Arc::new(location_of(earlier.frames.clone())) };
        }
        let location = location_of(self.frames(&known.symbol_source, site));
        if location.frames.is_empty() {
            if self.registry.options.split_unnamed
                && let SymbolSource::Image(image) = &*known.symbol_source
                && let Some(address) = image.address(FileOffset(offset.wrapping_sub(site.is_return.into())))
                && let Some(range) = image.binary.function_range(address)
            {
                return Arc::new(location.into_unnamed_function(range.start));
            }
            return Arc::new(location.into_unnamed(self.registry.options.addresses));
        }
        let location = Arc::new(location);
        if let Some((symbol_cache, key)) = symbol_cache {
            symbol_cache.insert(key, &location);
        }
        location
    }

    fn frames(&mut self, symbol_source: &SymbolSource, site: &CodeSite) -> Vec<Frame> {
        // A return address belongs to the call before it.
        let offset = site.offset.0.wrapping_sub(site.is_return.into());
        let name = match symbol_source {
            SymbolSource::Image(image) => return self.frames_in(image, site),
            SymbolSource::Kernel(kernel) => {
                let frames =
                    kernel.image.as_ref().map(|image| self.frames_in(image, site)).unwrap_or_default();
                if !frames.is_empty() {
                    return frames;
                }
                kernel.symbol(offset)
            }
            SymbolSource::KernelModule { symbols, name, start } => {
                symbols.find_in(name, start.wrapping_add(offset)).map(|symbol| symbol.name)
            }
            SymbolSource::Jit(jit) => {
                let frame = jit.frame(offset, site.generation);
                let named = frame.map(|frame| Frame {
                    file: frame.file,
                    line: frame.line,
                    ..self.frame_named(frame.function)
                });
                return named.into_iter().collect();
            }
            SymbolSource::Named(name) => Some(&**name),
            SymbolSource::Foreign | SymbolSource::Missing(_) => None,
        };
        name.map(|name| self.cached_frame(name)).into_iter().collect()
    }

    fn frames_in(&mut self, image: &ModuleImage, site: &CodeSite) -> Vec<Frame> {
        let is_signal_return = |address: LinkAddr| image.binary.is_signal_return(address);
        let follows_call = site.is_return && !image.address(site.offset).is_some_and(is_signal_return);
        let Some(address) = image.address(FileOffset(site.offset.0.wrapping_sub(follows_call.into()))) else {
            return Vec::new();
        };
        let found = image.binary.frames(address, self.registry.detail());
        let convert = |SourceFrame { name, file, line, inlined }| {
            let file = file.map(|path: Vec<u8>| self.shared_path(&path));
            Frame { file, line, inlined, ..self.cached_frame(name) }
        };
        found.into_iter().map(convert).collect()
    }

    fn shared_path(&mut self, path: &[u8]) -> Text {
        self.files.get(path).cloned().unwrap_or_else(|| {
            let shared = Text::from(path);
            self.files.insert(shared.clone());
            shared
        })
    }

    fn cached_frame(&mut self, name: &[u8]) -> Frame {
        let key = (name.as_ptr().addr(), name.len());
        self.functions.get(&key).cloned().unwrap_or_else(|| {
            let frame = self.frame_named(name.into());
            self.functions.insert(key, frame.clone());
            frame
        })
    }

    fn frame_named(&self, name: Text) -> Frame {
        if self.registry.options.no_demangle {
            return Frame::named(name);
        }
        match demangle(&name) {
            Some(readable) => Frame { linkage_name: Some(name), ..Frame::named(readable.as_bytes()) },
            None => Frame::named(name),
        }
    }
}
