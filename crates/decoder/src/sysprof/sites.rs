//! From a recorded address to a site: by the JIT maps, the embedded symbols, or else a module that has to be found.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{
    BuildId, CodeSite, CpuMode, FileOffset, Frame, Host, Inode, Location, Module, ModuleKind, ModuleName,
    Origin, ProcessAddr, Site, Text,
};

use super::frame::{self, FrameBody};
use super::processes::{ProcessMapping, Processes};
use super::symbols::EmbeddedFiles;

/// One address of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameAddress {
    pub pid: i32,
    pub address: u64,
    pub mode: CpuMode,
    pub is_return: bool,
}

/// All that the capture says about names. It is kept whatever the filters say.
#[derive(Default)]
pub struct SymbolSources {
    pub processes: Processes,
    pub embedded: EmbeddedFiles,
    jit: HashMap<u64, Text>,
    modules: HashMap<(Text, Option<BuildId>, ModuleKind), Arc<Module>>,
}

impl SymbolSources {
    /// Returns whether an address may now have another name.
    pub fn learn(&mut self, frame: &frame::CaptureFrame<'_>) -> bool {
        match frame.body {
            FrameBody::Map(ref map) => self.processes.map(frame.pid, frame.time, map),
            FrameBody::Process(name) => self.processes.name(frame.pid, frame.time, name),
            FrameBody::Fork(child) if child != frame.pid => self.processes.fork(frame.pid, frame.time, child),
            FrameBody::JitMap(ref names) => {
                self.jit.extend(names.iter().map(|&(address, name)| (address, name.into())))
            }
            FrameBody::FileChunk { is_last, path, data } => self.embedded.add(path, data, is_last),
            _ => return false,
        }
        true
    }

    /// The site of an address, and whether it is the same at any time.
    pub fn site(
        &mut self,
        FrameAddress { pid, address, mode, is_return }: FrameAddress,
        time: u64,
    ) -> (Site, bool) {
        let described = |name: &[u8], location| {
            Site::Named(Arc::new(Location { frames: vec![Frame::named(name)], ..location }))
        };
        // The keys of a JIT map are serial numbers, not addresses.
        if let Some(name) = self.jit.get(&address) {
            return (described(name, Location { origin: Origin::Jit, ..Location::default() }), true);
        }
        let (mapped, is_constant) = match mode {
            CpuMode::User => self.processes.mapping_at(pid, time, address.wrapping_sub(is_return.into())),
            _ => (None, true),
        };
        let (path, kind): (&[u8], _) = match (mode, mapped) {
            (CpuMode::Kernel, _) => (b"[kernel.kallsyms]", ModuleKind::Kernel),
            (CpuMode::Hypervisor, _) => (b"[hypervisor]", ModuleKind::Foreign),
            (CpuMode::GuestKernel | CpuMode::GuestUser, _) => (b"[guest]", ModuleKind::Foreign),
            (CpuMode::User, None) => (b"", ModuleKind::Foreign),
            (CpuMode::User, Some(ProcessMapping { path, .. })) if **path == *b"[vdso]" => {
                (path, ModuleKind::Vdso { is_64_bit: address > u32::MAX.into() })
            }
            (CpuMode::User, Some(ProcessMapping { path, .. }))
                if !path.starts_with(b"/") || path.starts_with(b"//") =>
            {
                (b"//anon", ModuleKind::Jit { pid, dump: None })
            }
            (CpuMode::User, Some(&ProcessMapping { ref path, inode, .. })) => (
                path,
                ModuleKind::File {
                    inode: (inode != 0).then_some(Inode { major: 0, minor: 0, number: inode, generation: 0 }),
                },
            ),
        };
        let in_file = mapped.filter(|_| !matches!(kind, ModuleKind::Jit { .. }));
        let offset = in_file.map(|mapped| address.wrapping_sub(mapped.start).wrapping_add(mapped.offset));
        let build_id = mapped.and_then(|mapped| mapped.build_id.clone());
        if let Some(name) = self.embedded.symbols.as_ref().and_then(|symbols| symbols.name(pid, address)) {
            let module = (!path.is_empty()).then(|| Arc::new(ModuleName { path: path.into(), build_id }));
            let origin = Origin::of(path, None);
            let address = offset.is_none().then_some(address);
            return (
                described(name, Location { module, offset, address, origin, ..Location::default() }),
                is_constant,
            );
        }
        if path.is_empty() {
            return (Site::Unmapped(ProcessAddr(address)), is_constant);
        }
        let module =
            self.modules.entry((path.into(), build_id, kind)).or_insert_with_key(|(path, build_id, kind)| {
                let host = Host {
                    is_unstated: true,
                    kallsyms: self.embedded.kallsyms.clone().filter(|_| mode == CpuMode::Kernel),
                    ..Host::default()
                };
                let span =
                    in_file.map_or((0, 0), |mapped| (mapped.offset, mapped.end.saturating_sub(mapped.start)));
                Arc::new(Module {
                    build_id: build_id.clone(),
                    pid,
                    span,
                    ..Module::new(path.clone(), kind.clone(), Arc::new(host))
                })
            });
        let site = CodeSite {
            module: module.clone(),
            offset: FileOffset(offset.unwrap_or(address)),
            is_return,
            generation: 0,
        };
        (Site::Code(site), is_constant)
    }
}

/// Bytes that are equal only for equal sites.
pub fn identity(site: &Site) -> Vec<u8> {
    let (kind, numbers, texts): (u8, _, [&[u8]; 2]) = match site {
        Site::Code(code) => (code.is_return.into(), [code.module.id, code.offset.0], [b"", b""]),
        Site::Unmapped(address) => (2, [0, address.0], [b"", b""]),
        Site::Named(location) => {
            let path = location.module.as_ref().map_or(&b""[..], |module| &module.path);
            (
                3 + location.origin as u8,
                [location.offset, location.address].map(Option::unwrap_or_default),
                [path, &location.frames[0].function],
            )
        }
    };
    [&[kind][..], &numbers[0].to_le_bytes(), &numbers[1].to_le_bytes(), texts[0], b"\0", texts[1]].concat()
}
