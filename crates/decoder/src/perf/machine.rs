//! Applies the records that change the recorded machine: mappings, names, forks and exits.

use std::sync::Arc;

use stackmill_model::{
    AddressSpace, CpuMode, FileOffset, JitDump, KernelSpace, Mapping, Module, ModuleKind, ProcessAddr, Text,
};

use super::abi::{self, misc, record};
use super::events::Events;
use super::metadata::{KERNEL_NAME, Metadata, is_kernel_module};
use super::modules::{MapRecord, Modules};
use super::order::QueuedRecord;
use super::tasks::Tasks;
use crate::fields::{Fields, until_nul};

const KSYMBOL_UNREGISTER: u16 = 1;

pub struct Machine {
    pub tasks: Tasks,
    pub metadata: Metadata,
    modules: Modules,
    /// Whether perf gave up reading the mappings of a running process.
    pub maps_timed_out: bool,
}

impl Machine {
    pub fn new(metadata: Metadata) -> Self {
        let kernel = KernelSpace { image: kernel_image(&metadata), loaded: AddressSpace::default() };
        Self { tasks: Tasks::new(kernel), metadata, modules: Modules::default(), maps_timed_out: false }
    }

    /// Makes the kernel's module agree with the metadata.
    pub fn refresh_kernel(&mut self) {
        if self.tasks.kernel.image.host != self.metadata.host {
            Arc::make_mut(&mut self.tasks.kernel).image = kernel_image(&self.metadata);
        }
    }

    /// `None` means that the record is too short for its type.
    pub fn apply(&mut self, entry: &QueuedRecord, events: &Events) -> Option<()> {
        let bytes = entry.record.bytes();
        let flags = events.endian.u16(bytes, 4)?;
        let mut fields = Fields::new(bytes.get(8..)?, events.endian);
        match entry.kind {
            record::MMAP | record::MMAP2 => {
                let map = MapRecord::parse(entry.kind, flags, fields.rest, events.endian)?;
                self.maps_timed_out |= flags & misc::MAPS_TIMED_OUT != 0;
                match abi::mode(flags) {
                    CpuMode::Kernel => self.map_kernel(&map),
                    CpuMode::User if flags & misc::MMAP_DATA != 0 => {
                        self.tasks.map_data(map.pid, map.start, map.end)
                    }
                    CpuMode::User => self.map_code(&map, events),
                    _ => {}
                }
            }
            record::COMM => {
                let pid = fields.i32()?;
                let tid = fields.i32()?;
                self.tasks.rename(pid, tid, until_nul(fields.rest), flags & misc::COMM_EXEC != 0);
            }
            record::FORK | record::EXIT => {
                let pid = fields.i32()?;
                let parent_pid = fields.i32()?;
                let tid = fields.i32()?;
                let parent_tid = fields.i32()?;
                match entry.kind {
                    record::EXIT => self.tasks.exit(tid, entry.time),
                    _ => self.tasks.fork(
                        (pid, tid),
                        (parent_pid, parent_tid),
                        flags & misc::FORK_SYNTHESIZED == 0,
                    ),
                }
            }
            record::KSYMBOL => self.kernel_symbol(fields)?,
            _ => {}
        }
        Some(())
    }

    fn map_code(&mut self, map: &MapRecord<'_>, events: &Events) {
        if map.is_jit_dump() {
            let monotonic = events.all().first().is_some_and(|first| first.attr.uses_monotonic_clock());
            let dump = JitDump { path: map.path.into(), monotonic, tsc: self.metadata.tsc };
            for earlier in self.tasks.set_jit_dump(map.pid, dump.clone()) {
                let kind = ModuleKind::Jit { pid: map.pid, dump: Some(dump.clone()) };
                let module = Module::new(earlier.module.path.clone(), kind, self.metadata.host.clone());
                self.tasks
                    .map(map.pid, Mapping { module: Arc::new(Module { pid: map.pid, ..module }), ..earlier });
            }
            return;
        }
        let mapping = self.modules.user_mapping(map, self.tasks.jit_dump(map.pid), &self.metadata);
        self.tasks.map(map.pid, mapping);
    }

    fn map_kernel(&mut self, map: &MapRecord<'_>) {
        if let Some(anchor) = map.path.strip_prefix(KERNEL_NAME) {
            let host = Arc::make_mut(&mut self.metadata.host);
            // The "offset" is the run-time address of the symbol that the name ends with.
            host.kernel_anchor = (map.offset != 0 && !anchor.is_empty()).then(|| (anchor.into(), map.offset));
            host.kernel_end = Some(map.end.0);
            host.kernel_build_id = map.build_id.clone().or(host.kernel_build_id.take());
            self.refresh_kernel();
        } else if is_kernel_module(map.path) {
            let mapping = self.modules.kernel_mapping(map, &self.metadata);
            Arc::make_mut(&mut self.tasks.kernel).loaded.map(mapping);
        }
    }

    fn kernel_symbol(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let address = fields.u64()?;
        let len = fields.u32()?;
        let _kind = fields.u16()?;
        let flags = fields.u16()?;
        let start = ProcessAddr(address);
        let end = ProcessAddr(address.saturating_add(len.into()));
        let loaded = &mut Arc::make_mut(&mut self.tasks.kernel).loaded;
        if flags & KSYMBOL_UNREGISTER != 0 {
            loaded.unmap(start, end);
            return Some(());
        }
        let name = Text::from(until_nul(fields.rest));
        let path = if name.starts_with(b"bpf_") { &b"[bpf]"[..] } else { KERNEL_NAME };
        let module = Module::new(path.into(), ModuleKind::KernelSymbol { name }, self.metadata.host.clone());
        loaded.map(Mapping { start, end, offset: FileOffset(address), module: Arc::new(module) });
        Some(())
    }
}

fn kernel_image(metadata: &Metadata) -> Arc<Module> {
    let module = Module::new(KERNEL_NAME.into(), ModuleKind::Kernel, metadata.host.clone());
    Arc::new(Module { build_id: metadata.host.kernel_build_id.clone(), ..module })
}
